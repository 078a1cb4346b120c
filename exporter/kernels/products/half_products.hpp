// The matrix product in half precision, which takes half the instructions where a processor has it.
//
// Tensors stay floats. A block of rows is narrowed onto the stack, and the epilogue gets floats.
// A block whose sums could overflow, or would lose their digits to underflow, is summed in floats.
#pragma once

#include "kernels/products/small_weights.hpp"
#include "kernels/products/vector.hpp"

namespace {
namespace tuned {

#ifdef TUNED_HAS_HALF_PRODUCTS

// A longer sum is made of subtotals, as each step rounds at the size of the sum so far.
constexpr Size MOST_HALF_STEPS = 64;
// For the largest input times the largest sum of a column's absolute weights.
constexpr float LEAST_REACH = 1.0f / 16, MOST_REACH = 60000;

// Returns the largest absolute value. The row is filled up with zeros.
template <Size PITCH, typename Left>
TUNED_INLINE inline Vector narrow_row(const Left &left, Size row, Half *to, Vector peak)
{
    constexpr Size DEPTH = Left::RUNS * Left::LENGTH;
    const typename Left::template Tile<1> tile(left, row);
    if constexpr (DEPTH < PITCH)
        std::memset(to + DEPTH, 0, (PITCH - DEPTH) * sizeof(Half));
    ROLLED_FOR (Size run = 0; run < Left::RUNS; ++run, to += Left::LENGTH) {
        const float *from[1];
        tile.find_run(run, from);
        const Matrix<const float, Axes<>, Axis<Left::LENGTH, Left::STRIDE>> values = {from[0]};
        for_pieces<Left::LENGTH, 4 * LANES>([&](auto width, Size first) TUNED_INLINE {
            for_registers<width>([&](auto lanes, int v) TUNED_INLINE {
                const Vector x = values.load(lanes, 0, first + v * LANES);
                peak = at_least(peak, absolute(x));
                store(lanes, to + first + v * LANES, x);
            });
        });
    }
    return peak;
}

template <int HEIGHT, int VECTORS, Size PITCH>
TUNED_INLINE inline void sum_halves(HalfVector (&sums)[HEIGHT][VECTORS], const Half *rows,
                                    const Half *weights, Size first, Size end)
{
    UNROLLED_FOR (int i = 0; i < HEIGHT * VECTORS; ++i)
        sums[i / VECTORS][i % VECTORS] = HalfVector{};
    ROLLED_FOR (Size k = first; k < end; k += HALF_LANES) {
        HalfVector x[HEIGHT];
        UNROLLED_FOR (int r = 0; r < HEIGHT; ++r)
            x[r] = halves_at(rows + r * PITCH + k);
        for_constants<HALF_LANES>([&](auto lane) TUNED_INLINE {
            UNROLLED_FOR (int v = 0; v < VECTORS; ++v) {
                const Size panel = v * HALF_LANES / PANEL, column = v * HALF_LANES % PANEL;
                const HalfVector factors =
                    halves_at(weights + (panel * PITCH + k + lane) * PANEL + column);
                UNROLLED_FOR (int r = 0; r < HEIGHT; ++r)
                    sums[r][v] = add_lane_product<lane>(sums[r][v], factors, x[r]);
            }
            keep_in_order();
        });
    }
}

template <int HEIGHT, int WIDTH, Size PITCH, typename Epilogue>
TUNED_KERNEL void half_tile(const Half *rows, const Half *weights, const Epilogue &shared_epilogue,
                            Size row, Size column)
{
    constexpr int VECTORS = pieces_of(WIDTH, HALF_LANES), FLOATS = pieces_of(WIDTH, LANES);
    constexpr Size PART = round_up(even_piece(PITCH, MOST_HALF_STEPS), HALF_LANES);
    HalfVector sums[HEIGHT][VECTORS];
    if constexpr (PART == PITCH) {
        sum_halves<HEIGHT, VECTORS, PITCH>(sums, rows, weights, 0, PITCH);
    } else {
        volatile HalfVector totals[HEIGHT * VECTORS] = {}; // no registers are left for them
        ROLLED_FOR (Size k = 0; k < PITCH; k += PART) {
            sum_halves<HEIGHT, VECTORS, PITCH>(sums, rows, weights, k, std::min(k + PART, PITCH));
            UNROLLED_FOR (int i = 0; i < HEIGHT * VECTORS; ++i)
                totals[i] = sums[i / VECTORS][i % VECTORS] += totals[i];
        }
    }
    const Epilogue epilogue = shared_epilogue; // a copy, so that no store can seem to change it
    UNROLLED_FOR (int r = 0; r < HEIGHT; ++r) {
        Vector floats[1][FLOATS];
        UNROLLED_FOR (int v = 0; v < FLOATS; ++v)
            floats[0][v] = part_of(sums[r][v / 2], v % 2);
        put_tile<1, WIDTH>(epilogue, row + r, column, floats);
    }
}

template <Size COLUMNS, typename Left, typename Right, typename Epilogue>
TUNED_KERNEL void multiply_in_floats(const Left &left, const Right &right, const Epilogue &epilogue,
                                     Size first, Size end)
{
    for_pieces<COLUMNS, PANEL>([&](auto width, Size column) TUNED_INLINE {
        Strip<width, 1, false, Left>::template run<1, 0>(
            left, right.template strip<width>(0, column), epilogue, first, end, column);
    });
}

// `reach` is the largest sum of a column's absolute weights. The depth of the weights is PITCH.
template <Size ROWS, Size COLUMNS, typename Left, Size PITCH, typename Epilogue>
TUNED_KERNEL void multiply_halves(Left left, Small<COLUMNS, Halves<PITCH>> right, float reach,
                                  Epilogue epilogue)
{
    constexpr int WIDTH = std::min(COLUMNS, 2 * PANEL);
    constexpr int HEIGHT = even_piece(ROWS, WIDTH > PANEL ? 5 : 8);
    constexpr Size CACHED_TILES = std::clamp<Size>((32 << 10) / PITCH / HEIGHT, 1, 16);
    constexpr Size TILES = pieces_of(ROWS, HEIGHT),
                   WANTED = tasks_for(1LL * ROWS * PITCH * COLUMNS);
    constexpr Size BLOCK =
        HEIGHT * even_piece(TILES, std::min(CACHED_TILES, pieces_of(TILES, WANTED)));
    for_tasks<pieces_of(ROWS, BLOCK), (WANTED > 1)>([=](Size block, int) TUNED_INLINE {
        const Size first = block * BLOCK, count = std::min(BLOCK, ROWS - first);
        alignas(16) Half rows[BLOCK * PITCH];
        Vector peaks = {};
        ROLLED_FOR (Size r = 0; r < count; ++r)
            peaks = narrow_row<PITCH>(left, first + r, rows + r * PITCH, peaks);
        const float peak = largest_lane(peaks);
        const bool is_large_enough = peak == 0 || std::min(peak, peak * reach) > LEAST_REACH;
        if (!is_large_enough || !(std::max(peak, peak * reach) < MOST_REACH))
            return multiply_in_floats<COLUMNS>(left, right, epilogue, first, first + count);
        for_pieces<COLUMNS, WIDTH>([&](auto width, Size column) TUNED_INLINE {
            const Half *weights = right.coding.values + column * PITCH;
            Size r = 0;
            ROLLED_FOR (; r + HEIGHT <= count; r += HEIGHT)
                half_tile<HEIGHT, width, PITCH>(rows + r * PITCH, weights, epilogue, first + r,
                                                column);
            if constexpr (ROWS % HEIGHT > 0)
                if (r < count)
                    half_tile<ROWS % HEIGHT, width, PITCH>(rows + r * PITCH, weights, epilogue,
                                                           first + r, column);
        });
    });
}

#else

template <Size ROWS, Size COLUMNS, typename Left, typename Right, typename Epilogue>
TUNED_INLINE inline void multiply_halves(Left left, Right right, float, Epilogue epilogue)
{
    multiply<1, ROWS, COLUMNS>(left, right, epilogue);
}

#endif

} // namespace tuned
} // namespace
