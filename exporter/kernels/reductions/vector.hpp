// Sums and extremes, along the rows or down the columns.
#pragma once

#include "kernels/common/matrices.hpp"
#include "kernels/common/tasks.hpp"

namespace {
namespace tuned {

struct Sum {
    static constexpr float START = 0;
    TUNED_INLINE static Vector join(Vector a, Vector b) { return a + b; }
};

struct Max {
    static constexpr float START = -INFINITE;
    TUNED_INLINE static Vector join(Vector a, Vector b) { return larger(a, b); }
};

struct Min {
    static constexpr float START = INFINITE;
    TUNED_INLINE static Vector join(Vector a, Vector b) { return smaller(a, b); }
};

// A long sum is made of subtotals of this many terms, or it would lose digits.
constexpr int SUBTOTAL = 256;
// The vectors of columns that one pass down the rows joins.
constexpr int MOST_TOTALS = 8;

template <int DISTANCE> struct Opposite {
    static constexpr int source(int lane) { return lane ^ DISTANCE; }
};

// Every lane of the result joins all the lanes of `x`.
template <typename Kind, int DISTANCE = LANES / 2> TUNED_INLINE inline Vector across_lanes(Vector x)
{
    if constexpr (DISTANCE == 0)
        return x;
    else
        return across_lanes<Kind, DISTANCE / 2>(Kind::join(x, shuffled<Opposite<DISTANCE>>(x, x)));
}

// Joins term(i) for each i below COUNT. Four chains of them overlap in the processor.
template <typename Kind, Size COUNT, typename Term> TUNED_INLINE inline Vector joined(Term term)
{
    constexpr int CHAINS = COUNT < 16 ? 1 : 4;
    Vector total = splat(Kind::START);
    for_pieces<COUNT, SUBTOTAL>([&](auto length, Size first) TUNED_INLINE {
        Vector chains[CHAINS];
        UNROLLED_FOR (int chain = 0; chain < CHAINS; ++chain)
            chains[chain] = splat(Kind::START);
        for_pieces<length, CHAINS>([&](auto count, Size i) TUNED_INLINE {
            UNROLLED_FOR (int chain = 0; chain < count.value; ++chain)
                chains[chain] = Kind::join(chains[chain], term(first + i + chain));
        });
        UNROLLED_FOR (int chain = 1; chain < CHAINS; ++chain)
            chains[0] = Kind::join(chains[0], chains[chain]);
        total = COUNT > SUBTOTAL ? Kind::join(total, chains[0]) : chains[0];
    });
    return total;
}

// Joins term(lanes, column) over a row, but not yet across the lanes.
template <typename Kind, Size COLUMNS, typename Term>
TUNED_INLINE inline Vector along_row(Term term)
{
    constexpr Size WHOLE = COLUMNS / LANES;
    Vector total = splat(Kind::START);
    if constexpr (WHOLE > 0)
        total =
            joined<Kind, WHOLE>([&](Size v) TUNED_INLINE { return term(ALL_LANES, v * LANES); });
    if constexpr (constexpr Lanes<COLUMNS % LANES> REST; REST > 0)
        total = Kind::join(total, filled(REST, term(REST, WHOLE * LANES), Kind::START));
    return total;
}

// Each of the RESULTS joins all that is in LENGTH rows.
template <typename Kind, Size RESULTS, Size LENGTH, Size COLUMNS, typename Source,
          typename Epilogue>
TUNED_KERNEL void reduce_rows(Source source, Epilogue epilogue)
{
    for_rows<RESULTS, LENGTH * COLUMNS * COST_OF_A_MOVE>([=](Size result) TUNED_INLINE {
        if (!wants(epilogue.result.wanted_rows, result))
            return;
        const Vector total = joined<Kind, LENGTH>([&](Size i) TUNED_INLINE {
            return along_row<Kind, COLUMNS>([&](auto lanes, Size column) TUNED_INLINE {
                return source(lanes, result * LENGTH + i, column);
            });
        });
        epilogue(Lanes<1>{}, result, 0, across_lanes<Kind>(total));
    });
}

// Each of the RESULTS is a row, whose every column joins that column of LENGTH rows.
template <typename Kind, Size RESULTS, Size LENGTH, Size COLUMNS, Size AT_A_TIME = SUBTOTAL,
          typename Source, typename Epilogue>
TUNED_KERNEL void reduce_columns(Source source, Epilogue epilogue)
{
    for_rows<RESULTS, LENGTH * COLUMNS * COST_OF_A_MOVE>([=](Size result) TUNED_INLINE {
        for_pieces<COLUMNS, MOST_TOTALS * LANES>([&](auto width, Size column) TUNED_INLINE {
            const auto &y = epilogue.result;
            if (!wants(y.wanted_rows, result) || !wants(y.wanted_columns, column, width))
                return;
            constexpr int VECTORS = pieces_of(width, LANES);
            Vector totals[1][VECTORS], subtotals[VECTORS];
            UNROLLED_FOR (int v = 0; v < VECTORS; ++v)
                totals[0][v] = splat(Kind::START);
            ROLLED_FOR (Size first = 0; first < LENGTH; first += AT_A_TIME) {
                UNROLLED_FOR (int v = 0; v < VECTORS; ++v)
                    subtotals[v] = splat(Kind::START);
                const Size end = std::min(first + AT_A_TIME, LENGTH);
                ROLLED_FOR (Size i = first; i < end; ++i)
                    for_registers<width>([&](auto lanes, int v) TUNED_INLINE {
                        const Vector x = source(lanes, result * LENGTH + i, column + v * LANES);
                        subtotals[v] = Kind::join(subtotals[v], x);
                    });
                UNROLLED_FOR (int v = 0; v < VECTORS; ++v)
                    totals[0][v] = Kind::join(totals[0][v], subtotals[v]);
            }
            put_tile<1, width>(epilogue, result, column, totals);
        });
    });
}

// ONNX Runtime adds a row in this many running sums, which take the terms in turn. The two kernels
// below are the sums above in that order, which makes them drift as it does.
constexpr int RUNNING_SUMS = 8;

template <Size RESULTS, Size LENGTH, Size COLUMNS, typename Source, typename Epilogue>
TUNED_KERNEL void running_sums_of_rows(Source source, Epilogue epilogue)
{
    static_assert(LENGTH == 1);
    constexpr int VECTORS = pieces_of(RUNNING_SUMS, LANES);
    for_rows<RESULTS, COLUMNS * COST_OF_A_MOVE>([=](Size row) TUNED_INLINE {
        Vector sums[VECTORS] = {};
        for_pieces<COLUMNS, RUNNING_SUMS>([&](auto count, Size first) TUNED_INLINE {
            for_registers<count>([&](auto lanes, int v) TUNED_INLINE {
                sums[v] += filled(lanes, source(lanes, row, first + v * LANES), 0);
            });
        });
        const Vector total = joined<Sum, VECTORS>([&](Size v) TUNED_INLINE { return sums[v]; });
        epilogue(Lanes<1>{}, row, 0, across_lanes<Sum>(total));
    });
}

template <Size RESULTS, Size LENGTH, Size COLUMNS, typename Source, typename Epilogue>
TUNED_KERNEL void running_sums_of_columns(Source source, Epilogue epilogue)
{
    for_rows<RESULTS, LENGTH * COLUMNS * COST_OF_A_MOVE>([=](Size result) TUNED_INLINE {
        for_pieces<COLUMNS, MOST_TOTALS * LANES>([&](auto width, Size column) TUNED_INLINE {
            Vector sums[RUNNING_SUMS][pieces_of(width, LANES)] = {};
            ROLLED_FOR (Size i = 0; i < LENGTH; ++i)
                for_registers<width>([&](auto lanes, int v) TUNED_INLINE {
                    sums[i % RUNNING_SUMS][v] +=
                        source(lanes, result * LENGTH + i, column + v * LANES);
                });
            for_registers<width>([&](auto lanes, int v) TUNED_INLINE {
                const auto sum = [&](Size i) TUNED_INLINE { return sums[i][v]; };
                epilogue(lanes, result, column + v * LANES, joined<Sum, RUNNING_SUMS>(sum));
            });
        });
    });
}

} // namespace tuned
} // namespace
