// Functions of each lane. They are good to a few units in the last place over all floats, and keep
// infinities and NaN. Each polynomial is the minimax fit over the range that its comment gives.
#pragma once

#include "kernels/common/vectors.hpp"

namespace {
namespace tuned {

constexpr float INFINITE = std::numeric_limits<float>::infinity();
constexpr float NOT_A_NUMBER = std::numeric_limits<float>::quiet_NaN();
constexpr std::int32_t SIGN_BIT = std::numeric_limits<std::int32_t>::min();
constexpr int FRACTION_BITS = 23, EXPONENT_BIAS = 127;
// ln 2 in two parts. The first has so few digits that a whole multiple of it is exact.
constexpr float LN2_HIGH = 0x1.62ep-1f, LN2_LOW = 3.1946185e-5f;

TUNED_INLINE inline Vector absolute(Vector x) { return Vector(Integers(x) & ~SIGN_BIT); }
TUNED_INLINE inline Vector larger(Vector a, Vector b) { return b != b ? b : at_least(a, b); }
TUNED_INLINE inline Vector smaller(Vector a, Vector b) { return b != b ? b : at_most(a, b); }

// A bool is computed with as 1 or 0.
TUNED_INLINE inline Vector truth(Integers mask) { return Vector(mask & Integers(splat(1))); }

TUNED_INLINE inline Vector with_sign_of(Vector x, Vector magnitude)
{
    return Vector(Integers(magnitude) | (Integers(x) & SIGN_BIT));
}

TUNED_INLINE inline Vector floor(Vector x) { return rounded(x) - truth(rounded(x) > x); }
TUNED_INLINE inline Vector ceil(Vector x) { return -floor(-x); }

TUNED_INLINE inline Vector in_pairs(Vector, Vector, float last) { return splat(last); }

template <typename... Higher>
TUNED_INLINE inline Vector in_pairs(Vector x, Vector square, float a, float b, Higher... higher)
{
    const Vector pair = multiply_add(x, splat(b), splat(a));
    if constexpr (sizeof...(higher) == 0)
        return pair;
    else
        return multiply_add(in_pairs(x, square, higher...), square, pair);
}

// The constant term comes first, and is added last. The others are taken in pairs, which do not
// wait for each other.
template <typename... Higher>
TUNED_INLINE inline Vector polynomial(Vector x, float constant, Higher... higher)
{
    return multiply_add(in_pairs(x, x * x, higher...), x, splat(constant));
}

// Adding this leaves the nearest whole number in the lowest bits, as a float has its exponent.
constexpr float TO_EXPONENT = ROUNDER + EXPONENT_BIAS;

// For a whole number from -126 to 127, to which TO_EXPONENT was added.
TUNED_INLINE inline Vector two_to_the(Vector shifted)
{
    return Vector(Wrapping(shifted) << FRACTION_BITS);
}

// e^x as fraction * 2^(shifted - TO_EXPONENT), for x from -104 to 89.
struct Exponential {
    Vector fraction, shifted;
};

TUNED_INLINE inline Exponential split_exp(Vector x)
{
    const Vector shifted = multiply_add(x, splat(1.442695f), splat(TO_EXPONENT));
    const Vector whole = shifted - TO_EXPONENT;
    const Vector rest =
        multiply_add(whole, splat(-LN2_LOW), multiply_add(whole, splat(-LN2_HIGH), x));
    // For |rest| up to ln 2 / 2.
    return {polynomial(rest, 1.0f, 1.0f, 0.49999994f, 0.16666521f, 0.04166839f, 0.008368735f,
                       0.0013814559f),
            shifted};
}

// For x from -87 to 88, where the result is a normal float.
TUNED_INLINE inline Vector exp_in_range(Vector x)
{
    const Exponential parts = split_exp(x);
    return parts.fraction * two_to_the(parts.shifted);
}

TUNED_INLINE inline Vector exp(Vector x)
{
    // A product that underflows is very slow on x86, and a masked softmax has many.
    const Integers is_zero = x < -104.0f;
    const Exponential parts = split_exp(is_zero ? Vector{} : at_most(x, splat(89)));
    // Two factors reach the denormals and infinity. Their biased exponents are halves of this.
    const Wrapping both = Wrapping(parts.shifted) + EXPONENT_BIAS, half = both >> 1;
    const Vector y = parts.fraction * two_to_the(Vector(half)) * two_to_the(Vector(both - half));
    return is_zero ? Vector{} : y;
}

// Below -87 it is 0, where the true value is less than 2e-38.
TUNED_INLINE inline Vector sigmoid(Vector x)
{
    const Vector y = 1.0f / (1.0f + exp_in_range(at_most(at_least(-x, splat(-87)), splat(87))));
    return x < -87.0f ? Vector{} : y;
}

TUNED_INLINE inline Vector tanh(Vector x)
{
    const Vector size = at_most(absolute(x), splat(10)), square = size * size;
    // For a size up to 0.6.
    const Vector small = size * polynomial(square, 1.0f, -0.333333f, 0.13331959f, -0.053786684f,
                                           0.020805385f, -0.005905868f);
    const Vector large = 1.0f - 2.0f / (exp_in_range(size + size) + 1.0f);
    return with_sign_of(x, size < 0.6f ? small : large);
}

// As 1 - 2^t, with the 1 taken off before it could cancel the digits of a small result.
TUNED_INLINE inline Vector erf(Vector x)
{
    const Vector size = at_most(absolute(x), splat(4));
    // log2(1 - erf) / size, for a size up to 4.
    const Vector slope = polynomial(size, -1.627907f, -0.91844344f, -0.1483299f, 0.027875511f,
                                    -0.0002970117f, -0.0018057305f, 0.00054961344f, -5.8721907e-5f);
    const Vector shifted = multiply_add(size, slope, splat(TO_EXPONENT));
    const Vector rest = multiply_add(size, slope, TO_EXPONENT - shifted);
    // (1 - 2^rest) / rest, for |rest| up to 1/2.
    const Vector ratio = polynomial(rest, -0.6931472f, -0.24022649f, -0.055503573f, -0.009618238f,
                                    -0.001339074f, -0.0001540352f);
    const Vector scale = two_to_the(shifted);
    return with_sign_of(x, multiply_add(ratio, rest * scale, 1.0f - scale));
}

TUNED_INLINE inline Vector log(Vector x)
{
    const Integers is_denormal = x < std::numeric_limits<float>::min();
    const Integers bits = Integers(absolute(is_denormal ? x * 0x1p23f : x));
    // x = m * 2^exponent, with m between sqrt(1/2) and sqrt(2).
    const Integers exponent = (bits - Integers(splat(0.70710677f))) >> FRACTION_BITS;
    const Vector m = Vector(bits - exponent * (1 << FRACTION_BITS));
    const Vector whole = __builtin_convertvector(exponent - (is_denormal & FRACTION_BITS), Vector);
    const Vector s = (m - 1.0f) / (m + 1.0f);
    // 2 atanh(s), for |s| up to 0.172.
    const Vector of_m = s * polynomial(s * s, 2.0f, 0.66666776f, 0.39977443f, 0.29874596f);
    const Vector y =
        multiply_add(whole, splat(LN2_HIGH), multiply_add(whole, splat(LN2_LOW), of_m));
    const Vector special = x == 0.0f ? splat(-INFINITE) : x < 0.0f ? splat(NOT_A_NUMBER) : x;
    return ((x > 0.0f) & (x < INFINITE)) ? y : special;
}

// The rare functions go to the C library, one lane after another.
inline Vector power(Vector base, Vector exponent)
{
    for (int lane = 0; lane < LANES; ++lane)
        base[lane] = std::pow(base[lane], exponent[lane]);
    return base;
}

inline Vector asin(Vector x)
{
    for (int lane = 0; lane < LANES; ++lane)
        x[lane] = std::asin(x[lane]);
    return x;
}

} // namespace tuned
} // namespace
