// The products of bytes that AVX2 and AVX-512 share, at either width.
#pragma once

namespace {
namespace tuned {

#define TUNED_HAS_DOTS
#define TUNED_HAS_SHORT_PRODUCTS
// Not __m256i, whose may_alias costs a move for each product.
typedef Wrapping Dots;

TUNED_INLINE inline Dots starting_at(Integers x) { return Dots(x); }
TUNED_INLINE inline Integers total(Dots dots) { return Integers(dots); }

#ifdef TUNED_X86_VNNI

constexpr bool QUADS_ARE_SIGNED = false;
constexpr int PLANES = 1, MOST_DOTS = MOST_SUMS, DOT_VECTORS = TILE_VECTORS;
typedef Integers Factors;

TUNED_INLINE inline Factors factors_at(const std::int8_t *from)
{
    return first_of<Factors, 4 * LANES>(from);
}

TUNED_INLINE inline Dots dot(Dots dots, Factors factors, const Quad *quad, Size)
{
    const Register x = Register(*quad + Wrapping{});
    return Dots(TUNED_X86(dpbusd_epi32)(Register(dots), x, Register(factors)));
}

TUNED_INLINE inline Dots add_pairs(Dots dots, Integers a, Integers b)
{
    return Dots(TUNED_X86(dpwssd_epi32)(Register(dots), Register(a), Register(b)));
}

#else

// The instruction that multiplies bytes saturates, so these processors multiply 16 bits.
constexpr bool QUADS_ARE_SIGNED = true;
constexpr int PLANES = 2, MOST_DOTS = LANES == 8 ? 8 : 20, DOT_VECTORS = TILE_VECTORS;
struct Factors {
    Integers even, odd;
};

TUNED_INLINE inline Factors factors_at(const std::int8_t *from)
{
    const Register bytes = first_of<Register, 4 * LANES>(from);
    return {Integers(TUNED_X86(srai_epi16)(TUNED_X86(slli_epi16)(bytes, 8), 8)),
            Integers(TUNED_X86(srai_epi16)(bytes, 8))};
}

TUNED_INLINE inline Dots add_pairs(Dots dots, Integers a, Integers b)
{
    dots += Dots(TUNED_X86(madd_epi16)(Register(a), Register(b)));
    __asm__("" : "+v"(dots)); // or the compiler regroups the sums, and runs out of registers
    return dots;
}

TUNED_INLINE inline Dots dot(Dots dots, Factors factors, const Quad *quad, Size plane)
{
    dots = add_pairs(dots, factors.even, Integers(quad[0] + Wrapping{}));
    return add_pairs(dots, factors.odd, Integers(quad[plane] + Wrapping{}));
}

// With weights from -64 to 64 it cannot saturate, and takes unsigned quads as they are.
#define TUNED_HAS_NARROW_DOTS
TUNED_INLINE inline Dots narrow_dot(Dots dots, const std::int8_t *factors, Quad quad)
{
    const Register weights = first_of<Register, 4 * LANES>(factors);
    const Register pairs = TUNED_X86(maddubs_epi16)(Register(quad + Wrapping{}), weights);
    return add_pairs(dots, Integers(pairs), 0x10001 + Integers{});
}

#endif

// Each lane is a pair of 16 bits to the processor, so the weight's upper half must be zero.
TUNED_INLINE inline Integers multiply_add(Integers x, Integers weight, Integers sum)
{
    return total(add_pairs(starting_at(sum), x, weight & 0xffff));
}

} // namespace tuned
} // namespace
