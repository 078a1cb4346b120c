// 64-bit Arm. neon_bytes.hpp has what it shares with 32-bit NEON.
#pragma once

#include <arm_neon.h>

namespace {
namespace tuned {

#define TUNED_HAS_TILES
// With 24 sums, GCC spills some of them.
constexpr int REGISTERS = 32, MOST_SUMS = 20, TILE_VECTORS = 4, MOST_WINDOWS = 8;

#define TUNED_HAS_FLOATS
inline Vector multiply_add(Vector a, Vector b, Vector c) { return vfmaq_f32(c, a, b); }
inline Vector at_least(Vector x, Vector bound) { return vmaxq_f32(x, bound); }
inline Vector at_most(Vector x, Vector bound) { return vminq_f32(x, bound); }
inline Vector square_root(Vector x) { return vsqrtq_f32(x); }

#define TUNED_HAS_ROUNDING
inline Vector rounded(Vector x) { return vrndnq_f32(x); }

#define TUNED_HAS_LANE_PRODUCTS
template <int LANE> TUNED_INLINE inline Vector add_lane_product(Vector sums, Vector a, Vector b)
{
    // With the intrinsic, GCC moves sums from one register to another within the loop.
    __asm__("fmla %0.4s, %1.4s, %2.s[%3]" : "+w"(sums) : "w"(a), "w"(b), "n"(LANE));
    return sums;
}

#define TUNED_HAS_HALVES
template <int COUNT> TUNED_INLINE inline Vector load(Lanes<COUNT>, const Half *from)
{
    return vcvt_f32_f16(first_of<float16x4_t, COUNT>(from));
}

#ifdef __ARM_FEATURE_FP16_VECTOR_ARITHMETIC

#define TUNED_HAS_HALF_PRODUCTS
constexpr int HALF_LANES = 8;
typedef float16x8_t HalfVector;

TUNED_INLINE inline HalfVector halves_at(const Half *from)
{
    return first_of<HalfVector, HALF_LANES>(from);
}

template <int COUNT> TUNED_INLINE inline void store(Lanes<COUNT>, Half *to, Vector x)
{
    const float16x4_t halves = vcvt_f16_f32(x);
    std::memcpy(to, &halves, COUNT * sizeof(Half));
}

template <int LANE>
TUNED_INLINE inline HalfVector add_lane_product(HalfVector sums, HalfVector a, HalfVector b)
{
    // For the intrinsic, GCC first copies the lane across a register.
    __asm__("fmla %0.8h, %1.8h, %2.h[%3]" : "+w"(sums) : "w"(a), "x"(b), "n"(LANE));
    return sums;
}

TUNED_INLINE inline Vector part_of(HalfVector x, int number)
{
    return number == 0 ? vcvt_f32_f16(vget_low_f16(x)) : vcvt_high_f32_f16(x);
}

TUNED_INLINE inline float largest_lane(Vector x) { return vmaxvq_f32(x); }

#endif

// What neon_bytes.hpp needs of either width.
TUNED_INLINE inline int32x4_t add_neighbours(int32x4_t a, int32x4_t b) { return vpaddq_s32(a, b); }

TUNED_INLINE inline int16x8_t high_products(int8x16_t a, int8x16_t b)
{
    return vmull_high_s8(a, b);
}

TUNED_INLINE inline int16x8_t add_high_products(int16x8_t sums, int8x16_t a, int8x16_t b)
{
    return vmlal_high_s8(sums, a, b);
}

TUNED_INLINE inline int32x4_t add_high_products(int32x4_t sums, int16x8_t a, int16x8_t b)
{
    return vmlal_high_s16(sums, a, b);
}

TUNED_INLINE inline uint8x8_t lowest_bytes(Integers x)
{
    return vqtbl1_u8(vreinterpretq_u8_s32(x), vcreate_u8(0x0c080400));
}

#ifdef __ARM_FEATURE_DOTPROD

#define TUNED_HAS_DOTS
#define TUNED_HAS_DOT_STEPS
constexpr bool QUADS_ARE_SIGNED = true;
constexpr int PLANES = 1, MOST_DOTS = MOST_SUMS, DOT_VECTORS = TILE_VECTORS;
template <bool> constexpr int DOT_STEPS = 4;
typedef int8x16_t Factors;
typedef int32x4_t Dots;

TUNED_INLINE inline Factors factors_at(const std::int8_t *from) { return vld1q_s8(from); }
TUNED_INLINE inline Dots starting_at(Integers x) { return x; }
TUNED_INLINE inline Integers total(Dots dots) { return dots; }

TUNED_INLINE inline Dots dot(Dots dots, Factors factors, const Quad *quad, Size)
{
    return vdotq_lane_s32(dots, factors, vcreate_s8(*quad), 0);
}

template <int HEIGHT, int VECTORS, typename Right>
TUNED_INLINE inline void dot_steps(Dots (&dots)[HEIGHT][VECTORS], const Quad *quads, Size pitch,
                                   Right right)
{
    int8x16_t x[HEIGHT];
    UNROLLED_FOR (int r = 0; r < HEIGHT; ++r)
        x[r] = first_of<int8x16_t, 4>(quads + r * pitch);
    for_constants<4>([&](auto step) TUNED_INLINE {
        Factors factors[VECTORS];
        UNROLLED_FOR (int v = 0; v < VECTORS; ++v)
            factors[v] = right(step, v);
        UNROLLED_FOR (int r = 0; r < HEIGHT; ++r)
            UNROLLED_FOR (int v = 0; v < VECTORS; ++v)
                dots[r][v] = vdotq_laneq_s32(dots[r][v], factors[v], x[r], step.value);
        keep_in_order();
    });
}

#endif

} // namespace tuned
} // namespace
