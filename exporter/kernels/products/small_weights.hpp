// Weights that stay as small as the model had them, and become floats as they are loaded.
#pragma once

#include "kernels/products/operands.hpp"

namespace {
namespace tuned {

// A coding gives a vector of one panel, at this depth and from this lane of the panel on.

template <Size DEPTH> struct Halves {
    const Half *values;

    template <int COUNT>
    TUNED_INLINE Vector at(Lanes<COUNT> lanes, Size panel, Size depth, Size lane) const
    {
        return load(lanes, values + (panel * DEPTH + depth) * PANEL + lane);
    }
};

// A weight is (code - zero) * step. BLOCK depths of a column share a step and a zero. With fewer
// than 8 BITS, a byte has the codes of neighbouring depths. ZERO is all the zeros, unless negative.
template <Size DEPTH, int BITS, Size BLOCK, int ZERO> struct Coded {
    static constexpr std::size_t IN_A_BYTE = 8 / BITS;

    const std::uint8_t *codes;
    const float *steps;
    const std::uint8_t *zeros;

    template <int COUNT>
    TUNED_INLINE Vector at(Lanes<COUNT> lanes, Size panel, std::size_t depth, Size lane) const
    {
        const Size byte = (panel * pieces_of(DEPTH, IN_A_BYTE) + depth / IN_A_BYTE) * PANEL + lane;
        const Size block = (panel * pieces_of(DEPTH, BLOCK) + depth / BLOCK) * PANEL + lane;
        Integers code = widened(lanes, codes + byte);
        if constexpr (BITS < 8)
            code = (code >> int(depth % IN_A_BYTE * BITS)) & ((1 << BITS) - 1);
        const Integers zero = ZERO < 0 ? widened(lanes, zeros + block) : ZERO + Integers{};
        return as_floats(code - zero) * load(lanes, steps + block);
    }
};

// A right operand like Packed, but every panel is whole.
template <Size COLUMNS, typename Coding> struct Small {
    Coding coding;

    struct Strip {
        static constexpr bool IS_PACKED = false, IS_SMALL = true;

        Coding coding;
        Size panel, lane;

        TUNED_INLINE Strip from(Size column) const { return {coding, panel, column}; }

        template <int COUNT> TUNED_INLINE Vector load(Lanes<COUNT>, Size depth, int number) const
        {
            const Size column = number * LANES;
            return coding.at(ALL_LANES, panel + column / PANEL, depth, lane + column % PANEL);
        }
    };

    template <int WIDTH> TUNED_INLINE Strip strip(Size batch, Size column) const
    {
        return {coding, batch * pieces_of(COLUMNS, PANEL) + column / PANEL, 0};
    }

    template <int COUNT>
    TUNED_INLINE Vector at(Lanes<COUNT> lanes, Size depth, std::size_t column) const
    {
        return coding.at(lanes, column / PANEL, depth, column % PANEL);
    }
};

// Gathers from a table that is packed like weights, with an entry in each of its COLUMNS. So an
// embedding stays small, and is stored once if a product uses it too.
template <Size COLUMNS, typename Table, typename Indices, typename Result>
TUNED_KERNEL void gather_columns(Table table, Indices indices, Result result)
{
    for (Size row = 0; row < Result::Rows::COUNT; ++row) {
        const std::int64_t index = indices.at(row, 0);
        const Size column =
            std::clamp<std::int64_t>(index < 0 ? index + COLUMNS : index, 0, COLUMNS - 1);
        for (Size depth = 0; depth < Result::Columns::COUNT; ++depth)
            result.at(row, depth) = table.at(Lanes<1>{}, depth, column)[0];
    }
}

} // namespace tuned
} // namespace
