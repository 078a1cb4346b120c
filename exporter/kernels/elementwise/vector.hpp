// Formulas of each element, and copies into another order.
#pragma once

#include "kernels/common/matrices.hpp"
#include "kernels/common/tasks.hpp"

namespace {
namespace tuned {

template <typename Source, typename Result> TUNED_KERNEL void map(Source source, Result result)
{
    constexpr Size ROWS = Result::Rows::COUNT, COLUMNS = Result::Columns::COUNT;
    // A long row is cut into parts, so that threads can share it.
    constexpr Size PART = THREADS > 1 && COLUMNS > 8192 ? 4096 : COLUMNS;
    constexpr Size PARTS = pieces_of(COLUMNS, PART), LAST = COLUMNS - (PARTS - 1) * PART;
    for_rows<ROWS * PARTS, PART * COST_OF_A_MOVE>([=](Size part) TUNED_INLINE {
        const Size row = part / PARTS, first = part % PARTS * PART;
        const auto compute = [&](auto lanes, Size column) TUNED_INLINE {
            result.store(lanes, row, first + column, source(lanes, row, first + column));
        };
        if (!wants(result.wanted_rows, row))
            return;
        if (LAST == PART || first + PART < COLUMNS)
            for_wanted_vectors<PART>(result.wanted_columns, first, compute);
        else
            for_wanted_vectors<LAST>(result.wanted_columns, first, compute);
    });
}

// For elements of any type, one at a time.
template <typename From, typename To> TUNED_KERNEL void copy(From from, To to)
{
    for (Size row = 0; row < To::Rows::COUNT; ++row)
        for (Size column = 0; column < To::Columns::COUNT; ++column)
            to.at(row, column) = from.at(row, column);
}

// Swaps squares of HALF lanes between two vectors that are HALF rows apart.
template <int HALF, bool IS_UPPER> struct Exchange {
    static constexpr int source(int lane)
    {
        return (lane & HALF ? lane - HALF + LANES : lane) + (IS_UPPER ? HALF : 0);
    }
};

template <int HALF = LANES / 2> TUNED_INLINE inline void transpose_square(Vector (&rows)[LANES])
{
    UNROLLED_FOR (int r = 0; r < LANES; ++r)
        if (!(r & HALF)) {
            const Vector a = rows[r], b = rows[r + HALF];
            rows[r] = shuffled<Exchange<HALF, false>>(a, b);
            rows[r + HALF] = shuffled<Exchange<HALF, true>>(a, b);
        }
    if constexpr (HALF > 1)
        transpose_square<HALF / 2>(rows);
}

// `from` is some matrices of HEIGHT by WIDTH, one below the other, and `to` is their transposes.
template <typename From, typename To> TUNED_KERNEL void transpose(From from, To to)
{
    constexpr Size HEIGHT = To::Columns::COUNT, WIDTH = From::Columns::COUNT;
    constexpr Size MATRICES = From::Rows::COUNT / HEIGHT;
    for_rows<MATRICES, HEIGHT * WIDTH * COST_OF_A_MOVE>([=](Size matrix) TUNED_INLINE {
        for_vectors<WIDTH>([&](auto width, Size column) TUNED_INLINE {
            if (!wants(to.wanted_rows, matrix * WIDTH + column, width))
                return;
            for_wanted_vectors<HEIGHT>(
                to.wanted_columns, 0, [&](auto height, Size row) TUNED_INLINE {
                    Vector square[LANES] = {};
                    UNROLLED_FOR (int r = 0; r < height.value; ++r)
                        square[r] = from.load(width, matrix * HEIGHT + row + r, column);
                    transpose_square(square);
                    UNROLLED_FOR (int c = 0; c < width.value; ++c)
                        to.store(height, matrix * WIDTH + column + c, row, square[c]);
                });
        });
    });
}

// Takes vector PART of those that result from weaving WAYS vectors together, one vector at a time.
template <int WAYS, int PART, int WAY> struct Weave {
    static constexpr int source(int lane)
    {
        const int place = PART * LANES + lane;
        if (place % WAYS == WAY)
            return LANES + place / WAYS;
        return WAY == 1 ? place / WAYS : lane;
    }
};

template <int WAYS, int PART, int WAY = WAYS - 1>
TUNED_INLINE inline Vector woven(const Vector (&rows)[WAYS])
{
    if constexpr (WAY == 0)
        return rows[0];
    else
        return shuffled<Weave<WAYS, PART, WAY>>(woven<WAYS, PART, WAY - 1>(rows), rows[WAY]);
}

template <int WAYS, int COUNT, int PART = 0, typename To>
TUNED_INLINE inline void store_woven(const Vector (&rows)[WAYS], const To &to, Size row,
                                     Size column)
{
    constexpr int LEFT = WAYS * COUNT - PART * LANES;
    to.store(Lanes<std::min(LEFT, LANES)>{}, row, column + PART * LANES, woven<WAYS, PART>(rows));
    if constexpr (LEFT > LANES)
        store_woven<WAYS, COUNT, PART + 1>(rows, to, row, column);
}

// Each row of `to` alternates between a few rows of `from`, as when colour planes become pixels.
template <typename From, typename To> TUNED_KERNEL void interleave(From from, To to)
{
    constexpr int WAYS = To::Columns::COUNT / From::Columns::COUNT;
    for_rows<To::Rows::COUNT, To::Columns::COUNT * COST_OF_A_MOVE>([=](Size row) TUNED_INLINE {
        for_vectors<From::Columns::COUNT>([&](auto lanes, Size column) TUNED_INLINE {
            Vector rows[WAYS];
            UNROLLED_FOR (int way = 0; way < WAYS; ++way)
                rows[way] = from.load(lanes, row * WAYS + way, column);
            store_woven<WAYS, lanes>(rows, to, row, column * WAYS);
        });
    });
}

} // namespace tuned
} // namespace
