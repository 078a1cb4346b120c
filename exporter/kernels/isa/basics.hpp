// What the headers of the instruction sets build on.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

#define TUNED_INLINE __attribute__((always_inline))
#define UNROLLED_FOR _Pragma("GCC unroll 64") for
#define ROLLED_FOR _Pragma("GCC unroll 1") for
// One copy of a kernel serves every layer of its shape, instead of a clone for each.
#ifdef __clang__
#define TUNED_KERNEL __attribute__((noinline))
#else
#define TUNED_KERNEL __attribute__((noipa))
#endif

// A float16, as it is stored. The weights are external, so their type must be too.
enum class DoctorHalf : std::uint16_t {};

namespace {
namespace tuned {

using Size = std::ptrdiff_t;
using Half = DoctorHalf;
typedef std::uint32_t Quad __attribute__((may_alias));

// How many lanes are in use, as a type.
template <int COUNT> using Lanes = std::integral_constant<int, COUNT>;

// A microcontroller has little stack, and no large cache that blocks of work could be fitted to.
#if defined(__ARM_ARCH_PROFILE) && __ARM_ARCH_PROFILE == 'M'
constexpr bool IS_MICROCONTROLLER = true;
#else
constexpr bool IS_MICROCONTROLLER = false;
#endif

constexpr Size PANEL = 16, PANEL_ALIGNMENT = 4; // as in products/packing.py

// A few rows of bytes by up to a panel of columns. Each column's sums begin at its `starts`.
struct DotPanel {
    const Quad *rows;
    Size quads;
    const std::int8_t *weights;
    const std::int32_t *starts;
    std::int32_t (*sums)[PANEL];
    Size columns;
};

// The taps of one window that lie in the image. Each step leads from the end of a line to the next.
template <typename T> struct ByteWindow {
    const T *pixels;
    const std::int8_t *weights;
    const std::int32_t *bias;
    std::int32_t zero;
    Size lines, taps, to_next_line, to_next_weights;
};

// Adding this to a float below 2^22 leaves the nearest whole number in the lowest bits.
constexpr float ROUNDER = 0x1.8p23f;
constexpr std::int32_t BITS_OF_ROUNDER = 0x4b400000;

template <typename Body, int... NUMBER>
TUNED_INLINE inline void for_constants(Body body, std::integer_sequence<int, NUMBER...>)
{
    (body(Lanes<NUMBER>{}), ...);
}

// Calls body(number) COUNT times, with the number as a type.
template <int COUNT, typename Body> TUNED_INLINE inline void for_constants(Body body)
{
    for_constants(body, std::make_integer_sequence<int, COUNT>{});
}

// Keeps the compiler from starting later loads early, for which it would spill sums.
TUNED_INLINE inline void keep_in_order() { __asm__ __volatile__(""); }

// The first COUNT elements, and zeros after them.
template <typename Register, int COUNT, typename T>
TUNED_INLINE inline Register first_of(const T *from)
{
    Register x = {};
    std::memcpy(&x, from, COUNT * sizeof(T));
    return x;
}

template <typename Register, int COUNT, typename T>
TUNED_INLINE inline Register load_by_lanes(const T *from)
{
    Register x = {};
    UNROLLED_FOR (int lane = 0; lane < COUNT; ++lane)
        x[lane] = from[lane];
    return x;
}

} // namespace tuned
} // namespace
