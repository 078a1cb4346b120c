// The product of bytes on a microcontroller, whose sums are in its general registers.
//
// A tile is three rows by two columns. Flash is scarce, so the loops are shared by all layers: a
// layer's own code only finds its rows and its panels.
#pragma once

#include "kernels/products/byte_operands.hpp"
#include "kernels/common/requantizing.hpp"
#include "kernels/common/tasks.hpp"

#ifdef TUNED_HAS_SCALAR_DOTS

namespace {
namespace tuned {

// A deeper product takes one row at a time, to spare the stack.
constexpr Size DEEPEST_OF_THREE_ROWS = 1280;

template <typename T> TUNED_KERNEL std::int32_t sum_of_row(const T *row, Size depth, T zero)
{
    std::int32_t sum = 0;
    for (Size k = 0; k < depth; ++k)
        sum += row[k];
    return sum - depth * zero;
}

TUNED_KERNEL inline void take_off_zeros(std::int32_t *sums, Size columns, const std::int32_t *zeros,
                                        std::uint32_t sum_of_row)
{
    for (Size column = 0; column < columns; ++column)
        sums[column] -= sum_of_row * zeros[column];
}

// HEIGHT rows of one product, from `row` on.
template <int HEIGHT, Size COLUMNS, typename Left, typename Right, typename Epilogue>
TUNED_INLINE inline void multiply_rows(const Left &left, const Right &right,
                                       const Epilogue &epilogue, Size batch, Size row)
{
    using T = typename Left::Element;
    Quad words[words_of_rows(HEIGHT, Right::QUADS)];
    std::int32_t sums_of_rows[HEIGHT];
    ROLLED_FOR (int r = 0; r < HEIGHT; ++r) {
        alignas(4) T copy[Left::IS_IN_WHOLE_QUADS ? 1 : 4 * Right::QUADS];
        const T *bytes = copy;
        if constexpr (Left::IS_IN_WHOLE_QUADS)
            bytes = left.start_of(row + r);
        else
            left.copy_row(row + r, copy);
        prepare_row<HEIGHT>(bytes, Right::QUADS, *left.zero, r, words);
        if constexpr (!Right::IS_CENTRED)
            sums_of_rows[r] = sum_of_row(bytes, Left::DEPTH, *left.zero);
    }
    for_pieces<COLUMNS, PANEL>([&](auto width, Size column) TUNED_INLINE {
        const Right strip = right.strip(batch, column);
        std::int32_t sums[HEIGHT][PANEL];
        const std::int32_t *starts = strip.terms_at(BIAS);
        Wrapping corrected[PANEL / LANES];
        if constexpr (!ROWS_ARE_CENTRED) {
            const std::uint32_t zero = *left.zero - (std::is_signed_v<T> ? 0 : 128);
            for_registers<width>([&](auto, int v) TUNED_INLINE {
                corrected[v] = strip.term(BIAS, v) - zero * strip.term(SUM_OF_WEIGHTS, v);
            });
            starts = reinterpret_cast<const std::int32_t *>(corrected);
        }
        dot_panel<HEIGHT, 4 * round_up(width, PANEL_ALIGNMENT)>(
            {words, Right::QUADS, strip.weights, starts, sums, width});
        if constexpr (!Right::IS_CENTRED)
            ROLLED_FOR (int r = 0; r < HEIGHT; ++r)
                take_off_zeros(sums[r], width, strip.terms_at(ZERO_OF_WEIGHTS), sums_of_rows[r]);
        put_panel<HEIGHT, width>(epilogue, row, column, sums);
    });
}

template <Size BATCHES, Size ROWS, Size COLUMNS, typename Left, typename Right, typename Epilogue>
TUNED_KERNEL void multiply_bytes(Left left, Right right, Epilogue epilogue)
{
    constexpr Size THREES = Left::DEPTH <= DEEPEST_OF_THREE_ROWS ? ROWS / 3 : 0;
    constexpr Size SINGLES = ROWS - 3 * THREES, ROW_WORK = Left::DEPTH * COLUMNS;
    ROLLED_FOR (Size batch = 0; batch < BATCHES; ++batch) {
        if constexpr (THREES > 0)
            for_rows<THREES, 3LL * ROW_WORK>([&](Size tile) TUNED_INLINE {
                const Size row = batch * ROWS + 3 * tile;
                if (wants(epilogue.result.wanted_rows, row, 3))
                    multiply_rows<3, COLUMNS>(left, right, epilogue, batch, row);
            });
        if constexpr (SINGLES > 0)
            for_rows<SINGLES, ROW_WORK>([&](Size single) TUNED_INLINE {
                const Size row = batch * ROWS + 3 * THREES + single;
                if (wants(epilogue.result.wanted_rows, row))
                    multiply_rows<1, COLUMNS>(left, right, epilogue, batch, row);
            });
    }
}

} // namespace tuned
} // namespace

#endif
