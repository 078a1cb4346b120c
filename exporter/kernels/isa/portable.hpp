// Every operation in plain C++, for the instruction sets that have no better way.
//
// This is also the list of what a header may define. It says so with the group's macro.
#pragma once

namespace {
namespace tuned {

#ifndef TUNED_HAS_TILES
// MOST_SUMS is the vectors that a matrix product can keep in registers beside its operands, and
// TILE_VECTORS how many of those lie side by side. A window has up to MOST_WINDOWS results at once.
constexpr int MOST_SUMS = 12, TILE_VECTORS = 4, MOST_WINDOWS = 8;
#endif

#ifndef TUNED_HAS_FLOATS
// `at_least` and `at_most` keep a NaN in `x`.
TUNED_INLINE inline Vector multiply_add(Vector a, Vector b, Vector c) { return a * b + c; }
TUNED_INLINE inline Vector at_least(Vector x, Vector bound) { return bound > x ? bound : x; }
TUNED_INLINE inline Vector at_most(Vector x, Vector bound) { return bound < x ? bound : x; }

inline Vector square_root(Vector x)
{
    return Vector{std::sqrt(x[0]), std::sqrt(x[1]), std::sqrt(x[2]), std::sqrt(x[3])};
}
#endif

#ifndef TUNED_HAS_ROUNDING
inline Vector rounded(Vector x)
{
    return Vector{std::rint(x[0]), std::rint(x[1]), std::rint(x[2]), std::rint(x[3])};
}
#endif

// Marks a kernel of a product or a window, in which a denormal may be dropped.
#ifndef TUNED_SUMMING_KERNEL
#define TUNED_SUMMING_KERNEL TUNED_KERNEL
#endif

#ifndef TUNED_HAS_SUMS
// Sums are a Vector while a product or a window adds to it.
typedef Vector Sums;

TUNED_INLINE inline Sums as_sums(Vector x) { return x; }
TUNED_INLINE inline Vector as_vector(Sums sums) { return sums; }

TUNED_INLINE inline Sums add_product(Sums sums, Vector a, Vector b)
{
    return multiply_add(a, b, sums);
}

TUNED_INLINE inline Sums add_product(Sums sums, Vector a, float b)
{
    return multiply_add(a, b - Vector{}, sums);
}
#endif

// Some processors multiply by one lane of a register, so that one load serves LANES steps.
#ifdef TUNED_HAS_LANE_PRODUCTS
constexpr bool has_lane_products(int registers) { return registers < REGISTERS; }
#else
constexpr bool has_lane_products(int) { return false; }
template <int LANE> Sums add_lane_product(Sums sums, Vector a, Vector b);
#endif

#ifndef TUNED_HAS_MASKS
// These touch only the first COUNT floats in memory.
template <int COUNT> TUNED_INLINE inline Vector load_first(const float *from)
{
    return load_by_lanes<Vector, COUNT>(from);
}

template <int COUNT> TUNED_INLINE inline void store_first(float *to, Vector x)
{
    UNROLLED_FOR (int lane = 0; lane < COUNT; ++lane)
        to[lane] = x[lane];
}
#endif

#ifndef TUNED_HAS_BYTES
// `widened` loads a byte into each lane, and `store_bytes` keeps the lowest byte of each.
template <int COUNT, typename T> TUNED_INLINE inline Integers widened(Lanes<COUNT>, const T *from)
{
    return load_by_lanes<Integers, COUNT>(from);
}

template <int COUNT> TUNED_INLINE inline void store_bytes(Lanes<COUNT>, void *to, Integers x)
{
    UNROLLED_FOR (int lane = 0; lane < COUNT; ++lane)
        static_cast<std::uint8_t *>(to)[lane] = std::uint8_t(x[lane]);
}
#endif

#ifndef TUNED_HAS_QUANTIZING
// The nearest whole number, plus the zero point, kept between LOW and HIGH.
template <int LOW, int HIGH> TUNED_INLINE inline Integers quantized(Vector x, std::int32_t zero)
{
    const Vector low = float(LOW - zero) - Vector{}, high = float(HIGH - zero) - Vector{};
    const Wrapping bits = Wrapping(at_most(at_least(x, low), high) + ROUNDER);
    return Integers(bits - std::uint32_t(BITS_OF_ROUNDER - zero));
}
#endif

#ifndef TUNED_HAS_REQUANTIZING
// Scales COUNT sums, and stores them quantized.
template <int COUNT, int LOW, int HIGH, typename T>
TUNED_INLINE inline void store_requantized(T *to, const Integers *sums, const Vector *scales,
                                           std::int32_t zero)
{
    for_constants<(COUNT + LANES - 1) / LANES>([&](auto v) TUNED_INLINE {
        const Vector steps = __builtin_convertvector(sums[v], Vector) * scales[v];
        const Integers whole = quantized<LOW, HIGH>(steps, zero);
        store_bytes(Lanes<std::min(COUNT - v * LANES, LANES)>{}, to + v * LANES, whole);
    });
}
#endif

#ifndef TUNED_HAS_BYTE_WINDOWS
constexpr int MOST_BYTE_WINDOWS = MOST_WINDOWS;
#endif

#ifndef TUNED_HAS_SHORTS
// Shorts hold SHORT_LANES bytes in the form that the processor multiplies fastest, and ShortSums
// the sums of their products. `centred` takes the zero point off. `part_of` gives LANES of the
// sums.
constexpr int SHORT_LANES = LANES;
typedef Integers Shorts, ShortSums;

template <int COUNT, typename T>
TUNED_INLINE inline Shorts shorts(Lanes<COUNT> lanes, const T *from)
{
    return widened(lanes, from);
}

template <int COUNT, typename T>
TUNED_INLINE inline Shorts centred(Lanes<COUNT> lanes, const T *from, std::int16_t zero)
{
    return widened(lanes, from) - zero;
}

TUNED_INLINE inline ShortSums short_sums(const std::int32_t *from)
{
    return first_of<Integers, LANES>(from);
}

TUNED_INLINE inline Integers part_of(ShortSums sums, int) { return sums; }
#endif

#ifndef TUNED_HAS_SHORT_PRODUCTS
TUNED_INLINE inline Integers multiply_add(Shorts x, Shorts weight, Integers sum)
{
    return Integers(Wrapping(sum) + Wrapping(x * weight));
}
#endif

#ifndef TUNED_HAS_HALVES
// For finite values, which are all that are stored so. The product mends the exponent's bias.
template <int COUNT> TUNED_INLINE inline Vector load(Lanes<COUNT>, const Half *from)
{
    Integers bits = {};
    UNROLLED_FOR (int lane = 0; lane < COUNT; ++lane)
        bits[lane] = std::int32_t(from[lane]);
    const Vector size = Vector((bits & 0x7fff) << 13) * 0x1p112f;
    return bits >= 0x8000 ? -size : size;
}
#endif

#ifndef TUNED_HAS_DOTS
// A step of a product of bytes multiplies a Quad, which is four bytes of a row on the left, by
// Factors, which are the same four depths of LANES columns on the right. Dots hold the exact sums.
//
// QUADS_ARE_SIGNED says how the processor wants the left's bytes. With two PLANES it wants them
// 16 bits wide, the even ones in the first plane and the odd ones in the second.
// MOST_DOTS and DOT_VECTORS are to Dots what MOST_SUMS and TILE_VECTORS are to floats.
constexpr bool QUADS_ARE_SIGNED = true;
constexpr int PLANES = 1, MOST_DOTS = std::min(MOST_SUMS, 8), DOT_VECTORS = 4;
typedef const std::int8_t *Factors;
typedef Wrapping Dots;

TUNED_INLINE inline Factors factors_at(const std::int8_t *from) { return from; }
TUNED_INLINE inline Dots starting_at(Integers x) { return Dots(x); }
TUNED_INLINE inline Integers total(Dots dots) { return Integers(dots); }

inline Dots dot(Dots dots, Factors factors, const Quad *quad, Size)
{
    const auto *x = reinterpret_cast<const std::int8_t *>(quad);
    UNROLLED_FOR (int lane = 0; lane < LANES; ++lane, factors += 4)
        dots[lane] += x[0] * factors[0] + x[1] * factors[1] + x[2] * factors[2] + x[3] * factors[3];
    return dots;
}
#endif

#ifndef TUNED_HAS_DOT_STEPS
// A processor may do DOT_STEPS quads of a whole tile faster at once, unless a weight is -128.
// `right(step, v)` gives the factors, and the rows are `pitch` quads apart.
template <bool HAS_LOWEST> constexpr int DOT_STEPS = 1;
template <int HEIGHT, int VECTORS, typename Right>
void dot_steps(Dots (&dots)[HEIGHT][VECTORS], const Quad *quads, Size pitch, Right right);
#endif

// TUNED_HAS_HALF_PRODUCTS is for products/half_products.hpp, and neon64.hpp has what that takes.
//
// With TUNED_HAS_SCALAR_DOTS, products/scalar_dots.hpp multiplies bytes instead. `prepare_row` puts
// one of HEIGHT rows into `words_of_rows` words: less its zero point if ROWS_ARE_CENTRED, and
// otherwise as signed bytes. `dot_panel` sums a DotPanel whose quads are PITCH bytes apart.
//
// A processor whose vectors the compiler cannot use has whole loops instead:
// - TUNED_HAS_WINDOW_SUMS: `sum_window` sums a ByteWindow.
// - TUNED_HAS_ROW_REQUANTIZING: `requantize_row` is `store_requantized` for any count.
// - TUNED_HAS_RUN_PRODUCTS: `add_run` adds a run of a product to four rows of one vector.

} // namespace tuned
} // namespace
