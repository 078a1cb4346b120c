// The floats of 32-bit Arm, one at a time. There are 32 registers for them.
#pragma once

namespace {
namespace tuned {

#ifndef TUNED_HAS_SUMS

#define TUNED_HAS_TILES
constexpr int MOST_SUMS = 4, TILE_VECTORS = 1, MOST_WINDOWS = 2;

#define TUNED_HAS_SUMS
// The compiler keeps these in registers through a loop, which it does not do for a Vector.
struct Sums {
    float a, b, c, d;
};

TUNED_INLINE inline Sums as_sums(Vector x) { return {x[0], x[1], x[2], x[3]}; }
TUNED_INLINE inline Vector as_vector(Sums x) { return Vector{x.a, x.b, x.c, x.d}; }

TUNED_INLINE inline float add_product(float sum, float a, float b)
{
#if defined(__ARM_FEATURE_FMA) && !defined(DOCTOR_FUSES_SLOWLY)
    return __builtin_fmaf(a, b, sum);
#else
    return sum + a * b;
#endif
}

TUNED_INLINE inline Sums add_product(Sums x, Vector a, Vector b)
{
    return {add_product(x.a, a[0], b[0]), add_product(x.b, a[1], b[1]),
            add_product(x.c, a[2], b[2]), add_product(x.d, a[3], b[3])};
}

TUNED_INLINE inline Sums add_product(Sums x, Vector a, float b)
{
    return add_product(x, a, Vector{b, b, b, b});
}

#endif

#define TUNED_HAS_ROUNDING
// Without a call of the C library. From 2^23 on, every float is whole.
TUNED_INLINE inline float rounded(float x)
{
    const float size = __builtin_fabsf(x);
    return size < 0x1p23f ? __builtin_copysignf(size + 0x1p23f - 0x1p23f, x) : x;
}

TUNED_INLINE inline Vector rounded(Vector x)
{
    return Vector{rounded(x[0]), rounded(x[1]), rounded(x[2]), rounded(x[3])};
}

#if defined(__ARM_FP) && defined(__ARM_FEATURE_DSP)

#define TUNED_HAS_QUANTIZING
template <int LOW, int HIGH> TUNED_INLINE inline std::int32_t quantized(float x, std::int32_t zero)
{
    std::int32_t whole;
    __asm__("vcvtr.s32.f32 %1, %1\n vmov %0, %1" : "=r"(whole), "+t"(x));
    __asm__("qadd %0, %1, %2" : "=r"(whole) : "r"(whole), "r"(zero));
    if constexpr (LOW == -128 && HIGH == 127)
        __asm__("ssat %0, #8, %1" : "=r"(whole) : "r"(whole));
    else if constexpr (LOW == 0 && HIGH == 255)
        __asm__("usat %0, #8, %1" : "=r"(whole) : "r"(whole));
    else
        whole = std::clamp<std::int32_t>(whole, LOW, HIGH);
    return whole;
}

template <int LOW, int HIGH> TUNED_INLINE inline Integers quantized(Vector x, std::int32_t zero)
{
    return Integers{quantized<LOW, HIGH>(x[0], zero), quantized<LOW, HIGH>(x[1], zero),
                    quantized<LOW, HIGH>(x[2], zero), quantized<LOW, HIGH>(x[3], zero)};
}

#endif

} // namespace tuned
} // namespace
