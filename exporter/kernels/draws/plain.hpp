// Random numbers. Each is a hash of the seed, the number of the call, its node and its place, so
// none depends on how many others were drawn. The hash is SplitMix64's.
#pragma once

#include "kernels/common/plain.hpp"

namespace {
namespace own {

inline std::uint64_t mixed(std::uint64_t x)
{
    x += 0x9e3779b97f4a7c15;
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
    x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
    return x ^ (x >> 31);
}

struct Stream {
    std::uint64_t seed, call, node;

    std::uint64_t key() const { return mixed(mixed(mixed(seed) + call) + node); }
};

// From 23 bits, between 0 and 1 and never either.
inline float fraction(std::uint64_t bits) { return (float(bits & 0x7fffff) + 0.5f) * 0x1p-23f; }

inline void draw_uniform(Stream stream, Size count, float *y)
{
    const std::uint64_t key = stream.key();
    for (Size i = 0; i < count; ++i)
        y[i] = fraction(mixed(key ^ mixed(i)));
}

// By Box and Muller's method.
inline void draw_normal(Stream stream, Size count, float *y)
{
    const std::uint64_t key = stream.key();
    for (Size i = 0; i < count; ++i) {
        const std::uint64_t bits = mixed(key ^ mixed(i));
        y[i] =
            std::sqrt(-2 * std::log(fraction(bits))) * std::cos(6.2831853f * fraction(bits >> 32));
    }
}

} // namespace own
} // namespace
