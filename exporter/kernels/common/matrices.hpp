// Every kernel sees a tensor as rows and columns, and puts a vector across the columns.
// The strides through memory are types, so a slice, a transposition or a broadcast costs no copy.
#pragma once

#include "kernels/common/wanted.hpp"
#include "kernels/elementwise/functions.hpp"

namespace {
namespace tuned {

template <Size LENGTH, Size DISTANCE> struct Axis {
    static constexpr Size COUNT = LENGTH, STRIDE = DISTANCE;
    static constexpr bool IS_DENSE = STRIDE == 1, IS_BROADCAST = STRIDE == 0;

    TUNED_INLINE static Size offset(Size index) { return index * STRIDE; }
};

// An axis whose offsets are in a table: a Gather, a Resize or a mirrored border.
template <Size LENGTH, const std::int32_t *OFFSETS> struct Listed {
    static constexpr Size COUNT = LENGTH;
    static constexpr bool IS_DENSE = false, IS_BROADCAST = false;

    TUNED_INLINE static Size offset(Size index) { return OFFSETS[index]; }
};

// Axes that are counted through as one, the outermost first.
template <typename... Parts> struct Axes {
    using Innermost = Axis<1, 0>;
    static constexpr Size COUNT = 1;
    static constexpr bool IS_ONE_AXIS = true;

    TUNED_INLINE static Size offset(Size) { return 0; }
};

template <typename Outer, typename... Inner> struct Axes<Outer, Inner...> {
    static constexpr Size COUNT = Outer::COUNT * Axes<Inner...>::COUNT;
    static constexpr bool IS_ONE_AXIS = sizeof...(Inner) == 0;
    using Innermost = std::conditional_t<IS_ONE_AXIS, Outer, typename Axes<Inner...>::Innermost>;

    TUNED_INLINE static Size offset(Size index)
    {
        constexpr std::size_t INNER = Axes<Inner...>::COUNT;
        return Outer::offset(index / INNER) + Axes<Inner...>::offset(index % INNER);
    }
};

// The offsets of COUNT rows from `first` on. Mostly only the innermost axis moves between them,
// which spares a division for each.
template <typename Rows, int COUNT>
TUNED_INLINE inline void consecutive_offsets(std::size_t first, Size (&offsets)[COUNT])
{
    using Line = typename Rows::Innermost;
    if (Rows::IS_ONE_AXIS || first % Line::COUNT + COUNT <= Line::COUNT) {
        UNROLLED_FOR (int i = 0; i < COUNT; ++i)
            offsets[i] = Rows::offset(first) + Line::offset(i);
        return;
    }
    ROLLED_FOR (int i = 0; i < COUNT; ++i)
        offsets[i] = Rows::offset(first + i);
}

template <typename T>
constexpr bool FILLS_VECTORS =
    IS_BYTE<T> || std::is_same_v<const T, const float> || std::is_same_v<const T, const Half>;

template <typename T> TUNED_INLINE inline float as_float(T x) { return float(x); }
TUNED_INLINE inline float as_float(Half x) { return load(Lanes<1>{}, &x)[0]; }

// Elements of another type than float are converted as they are loaded and stored.
template <typename T, typename RowAxes, typename ColumnAxis> struct Matrix {
    using Rows = RowAxes;
    using Columns = ColumnAxis;
    static constexpr bool IS_DENSE = Columns::IS_DENSE && FILLS_VECTORS<T>;
    static constexpr AllWanted wanted_rows = {}, wanted_columns = {};

    T *data;

    TUNED_INLINE T &at(Size row, Size column) const
    {
        return *(data + Rows::offset(row) + Columns::offset(column));
    }

    template <int COUNT> TUNED_INLINE Vector load(Lanes<COUNT> lanes, Size row, Size column) const
    {
        if constexpr (IS_DENSE) {
            return tuned::load(lanes, &at(row, column));
        } else if constexpr (Columns::IS_BROADCAST) {
            return splat(as_float(at(row, 0)));
        } else {
            return gathered<COUNT>(data + Rows::offset(row), column,
                                   std::make_integer_sequence<int, LANES>{});
        }
    }

    // A quantized value comes as Integers.
    template <int COUNT, typename Values>
    TUNED_INLINE void store(Lanes<COUNT> lanes, Size row, Size column, Values x) const
    {
        if constexpr (IS_DENSE) {
            tuned::store(lanes, &at(row, column), x);
        } else if constexpr (IS_BYTE<T>) { // by way of a vector, in which a NaN does no harm
            T bytes[LANES];
            tuned::store(ALL_LANES, bytes, x);
            UNROLLED_FOR (int lane = 0; lane < COUNT; ++lane)
                at(row, column + lane) = bytes[lane];
        } else {
            T *start = data + Rows::offset(row);
            UNROLLED_FOR (int lane = 0; lane < COUNT; ++lane)
                start[Columns::offset(column + lane)] = T(x[lane]);
        }
    }

    template <int WIDTH, typename Values>
    TUNED_INLINE void store_row(Size row, Size column, const Values *x) const
    {
        T *start = &at(row, column);
        if constexpr (WIDTH > LANES)
            __asm__("" : "+r"(start)); // or GCC works out each vector's address anew
        for_registers<WIDTH>([&](auto lanes, int v) TUNED_INLINE {
            if constexpr (IS_DENSE)
                tuned::store(lanes, start + v * LANES, x[v]);
            else
                store(lanes, row, column + v * LANES, x[v]);
        });
    }

private:
    template <int COUNT, int... LANE>
    TUNED_INLINE static Vector gathered(T *row, Size column, std::integer_sequence<int, LANE...>)
    {
        return Vector{(LANE < COUNT ? as_float(row[Columns::offset(column + LANE)]) : 0.0f)...};
    }
};

// A Formula is generated from the elementwise nodes that were fused. It has a function `of` that
// takes vectors, and IS_SHORT, which says whether that is worth repeating in the code.

// Returns source(lanes, row, column): the formula of the operands at that place.
template <typename Formula, typename... Operands> auto source(Operands... operands)
{
    return [=]([[maybe_unused]] auto lanes, [[maybe_unused]] Size row, [[maybe_unused]] Size column)
               TUNED_INLINE { return Formula::of(operands.load(lanes, row, column)...); };
}

// epilogue(lanes, row, column, x) stores the formula of x and the operands. This is how a bias, an
// activation and a residual join a layer while its sums are still in registers.
template <typename Formula, typename Result, typename Value> struct Epilogue {
    static constexpr bool IS_SHORT = Formula::IS_SHORT;

    Result result;
    Value value;

    template <int COUNT>
    TUNED_INLINE void operator()(Lanes<COUNT> lanes, Size row, Size column, Vector x) const
    {
        result.store(lanes, row, column, value(lanes, row, column, x));
    }
};

template <typename Formula, typename Result, typename... Operands>
auto epilogue(Result result, Operands... operands)
{
    auto value = [=]([[maybe_unused]] auto lanes, [[maybe_unused]] Size row,
                     [[maybe_unused]] Size column, Vector x)
                     TUNED_INLINE { return Formula::of(x, operands.load(lanes, row, column)...); };
    return Epilogue<Formula, Result, decltype(value)>{result, value};
}

struct Unchanged {
    static constexpr bool IS_SHORT = true;

    TUNED_INLINE static Vector of(Vector x) { return x; }
};

// A function of its own, or the constants of a long formula would crowd the sums out of their
// registers.
template <int WIDTH, typename Epilogue>
TUNED_KERNEL void put_rows(Epilogue epilogue, Size row, Size column, int rows,
                           const Vector (*sums)[pieces_of(WIDTH, LANES)])
{
    ROLLED_FOR (int r = 0; r < rows; ++r)
        for_registers<WIDTH>([&](auto lanes, int v) TUNED_INLINE {
            epilogue(lanes, row + r, column + v * LANES, sums[r][v]);
        });
}

// Hands a tile of sums, from this row and column on, to an epilogue.
template <int ROWS, int WIDTH, typename Epilogue>
TUNED_INLINE inline void put_tile(const Epilogue &epilogue, Size row, Size column,
                                  const Vector (&sums)[ROWS][pieces_of(WIDTH, LANES)])
{
    if constexpr (Epilogue::IS_SHORT) {
        // No store comes between the rows, so they can share the loads of a bias.
        decltype(epilogue.value(ALL_LANES, 0, 0, Vector{})) values[ROWS][pieces_of(WIDTH, LANES)];
        UNROLLED_FOR (int r = 0; r < ROWS; ++r)
            for_registers<WIDTH>([&](auto lanes, int v) TUNED_INLINE {
                values[r][v] = epilogue.value(lanes, row + r, column + v * LANES, sums[r][v]);
            });
        UNROLLED_FOR (int r = 0; r < ROWS; ++r)
            epilogue.result.template store_row<WIDTH>(row + r, column, values[r]);
    } else {
        // The copy lets `sums` itself stay in registers.
        Vector stored[ROWS][pieces_of(WIDTH, LANES)];
        UNROLLED_FOR (int r = 0; r < ROWS; ++r)
            for_registers<WIDTH>([&](auto, int v) TUNED_INLINE { stored[r][v] = sums[r][v]; });
        put_rows<WIDTH>(epilogue, row, column, ROWS, stored);
    }
}

} // namespace tuned
} // namespace
