// NEON under a 32-bit system. It drops denormal floats, so the compiler computes a Vector lane by
// lane, as vfp.hpp does. Only products and weighted windows use it for floats.
#pragma once

#include <arm_neon.h>

namespace {
namespace tuned {

constexpr int REGISTERS = 16;

#ifndef DOCTOR_KEEPS_DENORMALS

// The first option is the only way to have GCC use NEON for the epilogue too. The others take back
// all else that it allows.
#ifndef __clang__
#define TUNED_SUMMING_KERNEL                                                                       \
    TUNED_KERNEL                                                                                   \
    __attribute__((optimize("unsafe-math-optimizations", "no-associative-math",                    \
                            "no-reciprocal-math", "signed-zeros", "fp-contract=off")))
#endif

#define TUNED_HAS_TILES
constexpr int MOST_SUMS = 8, TILE_VECTORS = 2, MOST_WINDOWS = 8;

#define TUNED_HAS_SUMS
typedef Vector Sums;

TUNED_INLINE inline Sums as_sums(Vector x) { return x; }
TUNED_INLINE inline Vector as_vector(Sums sums) { return sums; }
TUNED_INLINE inline Sums add_product(Sums sums, Vector a, Vector b)
{
    return vmlaq_f32(sums, a, b);
}

TUNED_INLINE inline Sums add_product(Sums sums, Vector a, float b)
{
    return vmlaq_n_f32(sums, a, b);
}

#define TUNED_HAS_LANE_PRODUCTS
template <int LANE> TUNED_INLINE inline Sums add_lane_product(Sums sums, Vector a, Vector b)
{
    return vmlaq_lane_f32(sums, a, LANE < 2 ? vget_low_f32(b) : vget_high_f32(b), LANE % 2);
}

#endif

// What neon_bytes.hpp needs of either width.
TUNED_INLINE inline int32x4_t add_neighbours(int32x4_t a, int32x4_t b)
{
    return vcombine_s32(vpadd_s32(vget_low_s32(a), vget_high_s32(a)),
                        vpadd_s32(vget_low_s32(b), vget_high_s32(b)));
}

TUNED_INLINE inline int16x8_t high_products(int8x16_t a, int8x16_t b)
{
    return vmull_s8(vget_high_s8(a), vget_high_s8(b));
}

TUNED_INLINE inline int16x8_t add_high_products(int16x8_t sums, int8x16_t a, int8x16_t b)
{
    return vmlal_s8(sums, vget_high_s8(a), vget_high_s8(b));
}

TUNED_INLINE inline int32x4_t add_high_products(int32x4_t sums, int16x8_t a, int16x8_t b)
{
    return vmlal_s16(sums, vget_high_s16(a), vget_high_s16(b));
}

TUNED_INLINE inline uint8x8_t lowest_bytes(Integers x)
{
    const int16x4_t halves = vmovn_s32(x);
    return vreinterpret_u8_s8(vmovn_s16(vcombine_s16(halves, halves)));
}

} // namespace tuned
} // namespace
