// The two operands of a product of bytes, in the forms that byte_products.hpp multiplies.
#pragma once

#include "kernels/products/operands.hpp"

namespace {
namespace tuned {

// The left operand copies a row to where the product wants it. As with floats, a row is runs.
template <typename T, typename Rows, typename Runs, typename Run> struct BytePatches {
    using Element = T;
    static constexpr Size DEPTH = Runs::COUNT * Run::COUNT;
    static constexpr bool IS_IN_WHOLE_QUADS = Runs::COUNT == 1 && Run::IS_DENSE && DEPTH % 4 == 0;

    const T *data, *zero;

    TUNED_INLINE const T *start_of(Size row) const { return data + Rows::offset(row); }

    TUNED_INLINE void copy_row(Size row, T *to) const
    {
        const T *start = start_of(row);
        for (Size run = 0; run < Runs::COUNT; ++run, to += Run::COUNT)
            if constexpr (Run::IS_DENSE)
                std::memcpy(to, start + Runs::offset(run), Run::COUNT);
            else
                for (Size k = 0; k < Run::COUNT; ++k)
                    to[k] = start[Runs::offset(run) + Run::offset(k)];
    }
};

// Those of a padded convolution. A tap that falls in the padding reads the zero point.
template <typename T, typename Images, typename Down, typename Across, Size CHANNELS>
struct PaddedBytePatches {
    using Element = T;
    static constexpr Size LINE = Across::TAPS * CHANNELS, DEPTH = Down::TAPS * LINE;
    static constexpr bool IS_IN_WHOLE_QUADS = false;

    const T *data, *zero;

    TUNED_INLINE void copy_row(std::size_t row, T *to) const
    {
        const Size across = row % Across::RESULTS, down = row / Across::RESULTS % Down::RESULTS;
        const T *image = data + Images::offset(row / (Across::RESULTS * Down::RESULTS));
        for (Size tap = 0; tap < Down::TAPS; ++tap, to += LINE) {
            const Size y = Down::first(down) + tap * Down::DILATION;
            if (Down::holds(y))
                copy_line(image + y * Down::PIXEL_STRIDE, across, to);
            else
                std::memset(to, *zero, LINE);
        }
    }

private:
    TUNED_INLINE void copy_line(const T *line, Size across, T *to) const
    {
        if (Across::DILATION * Across::PIXEL_STRIDE == CHANNELS && Across::is_inside(across)) {
            std::memcpy(to, line + Across::first(across) * Across::PIXEL_STRIDE, LINE);
            return;
        }
        ROLLED_FOR (Size tap = 0; tap < Across::TAPS; ++tap, to += CHANNELS) {
            const Size x = Across::first(across) + tap * Across::DILATION;
            if (Across::holds(x))
                std::memcpy(to, line + x * Across::PIXEL_STRIDE, CHANNELS);
            else
                std::memset(to, *zero, CHANNELS);
        }
    }
};

#ifdef TUNED_HAS_NARROW_DOTS
constexpr bool HAS_NARROW_DOTS = true;
#else
constexpr bool HAS_NARROW_DOTS = false;
#endif

// Beside its weights, a column has its bias, their sum, and their zero point if any has one.
enum Term { BIAS, SUM_OF_WEIGHTS, ZERO_OF_WEIGHTS };

// The right operand is int8 in panels of 16 columns, each as [depth / 4][column][4]. The last
// panel is only as wide as it has to be, and a vector may reach past it into other weights.
// No weight is further from zero than LARGEST.
template <Size DEPTH, Size COLUMNS, bool HAS_ZEROS, int LARGEST = 128> struct PackedBytes {
    static constexpr bool IS_CENTRED = !HAS_ZEROS, IS_NARROW = HAS_NARROW_DOTS && LARGEST <= 64;
    static constexpr int STEPS = DOT_STEPS<LARGEST == 128>;
    static constexpr Size QUADS = pieces_of(DEPTH, 4), PADDED = round_up(COLUMNS, PANEL_ALIGNMENT);
    static constexpr Size TERMS = HAS_ZEROS ? 3 : 2;

    const std::int8_t *weights;
    const std::int32_t *terms; // as [batch][term][column]

    static constexpr Size weight_place(Size batch, Size quad, Size column)
    {
        const Size panel = column / PANEL * PANEL, pitch = std::min(PANEL, PADDED - panel);
        return 4 * ((batch * PADDED + panel) * QUADS + quad * pitch + column % PANEL);
    }

    static constexpr Size term_place(Size batch, Term term, Size column)
    {
        return (batch * TERMS + term) * COLUMNS + column;
    }

    // The columns from this one on, which starts a panel.
    TUNED_INLINE PackedBytes strip(Size batch, Size column) const
    {
        return {weights + 4 * (batch * PADDED + column) * QUADS,
                terms + term_place(batch, BIAS, column)};
    }

    // Vector `number` of a strip that is WIDTH wide.
    template <int WIDTH> TUNED_INLINE const std::int8_t *place(Size quad, int number) const
    {
        using Strip = PackedBytes<DEPTH, WIDTH, HAS_ZEROS>;
        if constexpr (WIDTH <= PANEL) // then `number` need not be a constant
            return weights + Strip::weight_place(0, quad, 0) + 4 * number * LANES;
        return weights + Strip::weight_place(0, quad, number * LANES);
    }

    template <int WIDTH> TUNED_INLINE Factors factors(Size quad, int number) const
    {
        return factors_at(place<WIDTH>(quad, number));
    }

    TUNED_INLINE const std::int32_t *terms_at(Term which) const
    {
        return terms + term_place(0, which, 0);
    }

    TUNED_INLINE Wrapping term(Term which, int number) const
    {
        return Wrapping(load(ALL_LANES, terms_at(which) + number * LANES));
    }
};

// Packs a right operand that the model computes. `from` has a row for each of its columns.
template <Size COLUMNS, typename From, typename T>
TUNED_KERNEL void pack_bytes(From from, const T *zero, std::int8_t *weights, std::int32_t *terms)
{
    constexpr Size DEPTH = From::Columns::COUNT;
    constexpr int SHIFT = std::is_signed_v<T> ? 0 : 128;
    using To = PackedBytes<DEPTH, COLUMNS, true>;
    for (Size row = 0; row < From::Rows::COUNT; ++row) {
        const Size batch = row / COLUMNS, column = row % COLUMNS;
        std::int32_t sum = 0;
        for (Size quad = 0; quad < To::QUADS; ++quad) {
            std::int8_t *to = weights + To::weight_place(batch, quad, column);
            UNROLLED_FOR (Size k = 0; k < 4; ++k)
                sum += to[k] = 4 * quad + k < DEPTH ? from.at(row, 4 * quad + k) - SHIFT : 0;
        }
        terms[To::term_place(batch, BIAS, column)] = 0;
        terms[To::term_place(batch, SUM_OF_WEIGHTS, column)] = sum;
        terms[To::term_place(batch, ZERO_OF_WEIGHTS, column)] = *zero - SHIFT;
    }
}

} // namespace tuned
} // namespace
