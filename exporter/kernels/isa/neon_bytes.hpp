// NEON's arithmetic on bytes, which is the same under 32 and 64 bits.
#pragma once

namespace {
namespace tuned {

template <int COUNT, typename T> TUNED_INLINE inline int8x8_t eight_bytes(const T *from)
{
    if constexpr (COUNT == 8)
        return vld1_s8(reinterpret_cast<const std::int8_t *>(from));
    else
        return vcreate_s8((first_of<std::uint64_t, COUNT>(from)));
}

#define TUNED_HAS_SHORTS
#define TUNED_HAS_SHORT_PRODUCTS
#define TUNED_HAS_BYTE_WINDOWS
constexpr int SHORT_LANES = 8, MOST_BYTE_WINDOWS = REGISTERS / 4;
typedef int16x8_t Shorts;
struct ShortSums {
    int32x4_t low, high;
};

template <int COUNT, typename T> TUNED_INLINE inline Shorts shorts(Lanes<COUNT>, const T *from)
{
    const int8x8_t bytes = eight_bytes<COUNT>(from);
    return std::is_signed_v<T> ? vmovl_s8(bytes) : Shorts(vmovl_u8(uint8x8_t(bytes)));
}

template <int COUNT, typename T>
TUNED_INLINE inline Shorts centred(Lanes<COUNT>, const T *from, std::int16_t zero)
{
    const int8x8_t bytes = eight_bytes<COUNT>(from), zeros = vdup_n_s8(zero);
    return std::is_signed_v<T> ? vsubl_s8(bytes, zeros)
                               : Shorts(vsubl_u8(uint8x8_t(bytes), uint8x8_t(zeros)));
}

TUNED_INLINE inline ShortSums short_sums(const std::int32_t *from)
{
    return {vld1q_s32(from), vld1q_s32(from + 4)};
}

TUNED_INLINE inline ShortSums multiply_add(Shorts x, Shorts weight, ShortSums sums)
{
    return {vmlal_s16(sums.low, vget_low_s16(x), vget_low_s16(weight)),
            add_high_products(sums.high, x, weight)};
}

TUNED_INLINE inline Integers part_of(ShortSums sums, int number)
{
    return number == 0 ? sums.low : sums.high;
}

#define TUNED_HAS_BYTES
template <int COUNT, typename T>
TUNED_INLINE inline Integers widened(Lanes<COUNT> lanes, const T *from)
{
    return vmovl_s16(vget_low_s16(shorts(lanes, from)));
}

template <int COUNT> TUNED_INLINE inline void store_bytes(Lanes<COUNT>, void *to, Integers x)
{
    const std::uint32_t lowest = vget_lane_u32(uint32x2_t(lowest_bytes(x)), 0);
    std::memcpy(to, &lowest, COUNT);
}

#define TUNED_HAS_REQUANTIZING
// A denormal that 32-bit NEON drops here would have been rounded to 0 anyway.
template <int COUNT, int LOW, int HIGH, typename T>
TUNED_INLINE inline void store_requantized(T *to, const Integers *sums, const Vector *scales,
                                           std::int32_t zero)
{
    const auto four = [&](int number) TUNED_INLINE {
        const int v = std::min(number, (COUNT - 1) / LANES);
        const float32x4_t steps = vmulq_f32(vcvtq_f32_s32(sums[v]), scales[v]);
        const int32x4_t bits = int32x4_t(vaddq_f32(steps, vdupq_n_f32(ROUNDER)));
        return vqmovn_s32(vqsubq_s32(bits, vdupq_n_s32(BITS_OF_ROUNDER - zero)));
    };
    const auto eight = [&](int number) TUNED_INLINE {
        int16x8_t x = vcombine_s16(four(2 * number), four(2 * number + 1));
        if constexpr (HIGH - LOW < 255)
            x = vminq_s16(vmaxq_s16(x, vdupq_n_s16(LOW)), vdupq_n_s16(HIGH));
        return std::is_signed_v<T> ? vqmovn_s16(x) : int8x8_t(vqmovun_s16(x));
    };
    std::int8_t *bytes = reinterpret_cast<std::int8_t *>(to);
    UNROLLED_FOR (int pair = 0; pair < COUNT / 16; ++pair)
        vst1q_s8(bytes + 16 * pair, vcombine_s8(eight(2 * pair), eight(2 * pair + 1)));
    if constexpr (COUNT % 16 >= 8)
        vst1_s8(bytes + COUNT / 16 * 16, eight(COUNT / 16 * 2));
    if constexpr (COUNT % 8 > 0) {
        const int8x8_t rest = eight(COUNT / 8);
        std::memcpy(bytes + COUNT / 8 * 8, &rest, COUNT % 8);
    }
}

#ifndef TUNED_HAS_DOTS

#define TUNED_HAS_DOTS
#define TUNED_HAS_DOT_STEPS
constexpr bool QUADS_ARE_SIGNED = true;
constexpr int PLANES = 1, MOST_DOTS = REGISTERS / 4, DOT_VECTORS = REGISTERS / 8;
// Two products fit 16 bits, unless all four bytes are -128.
template <bool HAS_LOWEST> constexpr int DOT_STEPS = HAS_LOWEST ? 1 : 2;
typedef int8x16_t Factors;

// Each column has two sums until the end.
struct Dots {
    int32x4_t first_two, last_two;
};

TUNED_INLINE inline Factors factors_at(const std::int8_t *from) { return vld1q_s8(from); }

TUNED_INLINE inline Dots starting_at(Integers x)
{
    const uint32x4_t bits = uint32x4_t(x);
    return {int32x4_t(vmovl_u32(vget_low_u32(bits))), int32x4_t(vmovl_u32(vget_high_u32(bits)))};
}

TUNED_INLINE inline Integers total(Dots dots)
{
    return add_neighbours(dots.first_two, dots.last_two);
}

TUNED_INLINE inline int8x16_t in_every_lane(const Quad *quad)
{
    return int8x16_t(vld1q_dup_u32(quad));
}

TUNED_INLINE inline Dots dot(Dots dots, Factors factors, const Quad *quad, Size)
{
    const int8x16_t x = in_every_lane(quad);
    return {vpadalq_s16(dots.first_two, vmull_s8(vget_low_s8(factors), vget_low_s8(x))),
            vpadalq_s16(dots.last_two, high_products(factors, x))};
}

template <int HEIGHT, int VECTORS, typename Right>
TUNED_INLINE inline void dot_steps(Dots (&dots)[HEIGHT][VECTORS], const Quad *quads, Size pitch,
                                   Right right)
{
    int8x16_t x[HEIGHT], y[HEIGHT];
    UNROLLED_FOR (int r = 0; r < HEIGHT; ++r) {
        x[r] = in_every_lane(quads + r * pitch);
        y[r] = in_every_lane(quads + r * pitch + 1);
    }
    UNROLLED_FOR (int v = 0; v < VECTORS; ++v) {
        const Factors a = right(0, v), b = right(1, v);
        UNROLLED_FOR (int r = 0; r < HEIGHT; ++r) {
            int16x8_t low = vmull_s8(vget_low_s8(a), vget_low_s8(x[r]));
            int16x8_t high = high_products(a, x[r]);
            low = vmlal_s8(low, vget_low_s8(b), vget_low_s8(y[r]));
            high = add_high_products(high, b, y[r]);
            dots[r][v] = {vpadalq_s16(dots[r][v].first_two, low),
                          vpadalq_s16(dots[r][v].last_two, high)};
        }
        keep_in_order();
    }
}

#endif

} // namespace tuned
} // namespace
