// Softmax and LayerNormalization. Each reads a row several times while it is in the cache.
#pragma once

#include "kernels/reductions/vector.hpp"

namespace {
namespace tuned {

constexpr Size COST_OF_AN_EXP = 32;

// A NaN need not reach the maximum, since it spoils the sum in any case.
struct Peak : Max {
    TUNED_INLINE static Vector join(Vector a, Vector b) { return at_least(a, b); }
};

template <typename X, typename Y> TUNED_KERNEL void softmax_of_rows(X x, Y y)
{
    constexpr Size COLUMNS = X::Columns::COUNT;
    for_rows<X::Rows::COUNT, COLUMNS * COST_OF_AN_EXP>([=](Size row) TUNED_INLINE {
        if (!wants(y.wanted_rows, row))
            return;
        const Vector peak = across_lanes<Peak>(along_row<Peak, COLUMNS>(
            [&](auto lanes, Size column) TUNED_INLINE { return x.load(lanes, row, column); }));
        const Vector total =
            across_lanes<Sum>(along_row<Sum, COLUMNS>([&](auto lanes, Size column) TUNED_INLINE {
                const Vector term = exp(filled(lanes, x.load(lanes, row, column) - peak, 0));
                y.store(lanes, row, column, term);
                return term;
            }));
        for_vectors<COLUMNS>([&](auto lanes, Size column) TUNED_INLINE {
            y.store(lanes, row, column, y.load(lanes, row, column) / total);
        });
    });
}

// Over each LENGTH rows, for every column apart.
template <Size LENGTH, typename X, typename Y> TUNED_KERNEL void softmax_of_columns(X x, Y y)
{
    constexpr Size COLUMNS = X::Columns::COUNT;
    for_rows<X::Rows::COUNT / LENGTH, LENGTH * COLUMNS * COST_OF_AN_EXP>(
        [=](Size group) TUNED_INLINE {
            const Size first = group * LENGTH;
            for_vectors<COLUMNS>([&](auto lanes, Size column) TUNED_INLINE {
                const Vector peak = joined<Peak, LENGTH>(
                    [&](Size i) TUNED_INLINE { return x.load(lanes, first + i, column); });
                const Vector total = joined<Sum, LENGTH>([&](Size i) TUNED_INLINE {
                    const Vector term = exp(x.load(lanes, first + i, column) - peak);
                    y.store(lanes, first + i, column, term);
                    return term;
                });
                ROLLED_FOR (Size row = first; row < first + LENGTH; ++row)
                    y.store(lanes, row, column, y.load(lanes, row, column) / total);
            });
        });
}

// The epilogue applies the scale and the bias.
template <typename X, typename Epilogue>
TUNED_KERNEL void layer_norm(X x, float epsilon, Epilogue epilogue)
{
    constexpr Size COLUMNS = X::Columns::COUNT;
    for_rows<X::Rows::COUNT, 2 * COLUMNS * COST_OF_A_MOVE>([=](Size row) TUNED_INLINE {
        if (!wants(epilogue.result.wanted_rows, row))
            return;
        const auto mean_of = [&](auto term) TUNED_INLINE {
            return across_lanes<Sum>(along_row<Sum, COLUMNS>(term)) / float(COLUMNS);
        };
        const Vector mean = mean_of([&](auto lanes, Size column)
                                        TUNED_INLINE { return x.load(lanes, row, column); });
        const Vector variance = mean_of([&](auto lanes, Size column) TUNED_INLINE {
            const Vector deviation = x.load(lanes, row, column) - mean;
            return deviation * deviation;
        });
        const Vector scale = splat(1 / std::sqrt(variance[0] + epsilon));
        for_vectors<COLUMNS>([&](auto lanes, Size column) TUNED_INLINE {
            epilogue(lanes, row, column, (x.load(lanes, row, column) - mean) * scale);
        });
    });
}

} // namespace tuned
} // namespace
