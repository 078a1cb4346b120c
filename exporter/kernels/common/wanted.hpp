// Which rows or columns of a result matter, where a size is known only at run time.
// A kernel may leave the others out, or compute them from whatever it finds.
#pragma once

#include "kernels/common/vectors.hpp"

namespace {
namespace tuned {

struct AllWanted {
    static constexpr bool IS_ALL = true;

    TUNED_INLINE static Size next(Size index) { return index; }
    TUNED_INLINE static Size end_within(Size, Size end) { return end; }
};

// Of each PERIOD indices, the first `used`.
template <Size PERIOD> struct Wanted {
    static constexpr bool IS_ALL = false;

    Size used;

    // The first from this one on that may be wanted.
    TUNED_INLINE Size next(Size index) const
    {
        const Size place = std::size_t(index) % PERIOD;
        return place < used ? index : index - place + PERIOD;
    }

    TUNED_INLINE Size end_of_run(Size index) const
    {
        return std::size_t(index) / PERIOD * PERIOD + used;
    }

    // One past the last that is wanted, or `first` if none is.
    TUNED_INLINE Size end_within(Size first, Size end) const
    {
        const Size start = std::size_t(end - 1) / PERIOD * PERIOD;
        return used ? std::clamp(start + used, first, end) : first;
    }
};

// A count that comes from the data may be anything.
inline long long length_of(long long count, Size scale, Size more, Size divisor)
{
    return (std::clamp(count, 0LL, 1LL << 31) * scale + more + divisor - 1) / divisor;
}

// From the elements that are in use, for an axis with this stride and so many rows at each index.
template <Size LENGTH, Size INNER>
TUNED_INLINE inline Wanted<LENGTH * INNER> wanted(long long elements, Size stride)
{
    return {Size(std::clamp<long long>((elements + stride - 1) / stride, 0, LENGTH)) * INNER};
}

template <typename Which> TUNED_INLINE inline bool wants(Which which, Size first, Size count = 1)
{
    return Which::IS_ALL || which.next(first) < first + count;
}

// The end of the last tile, from `first` on, that has a wanted row.
template <Size HEIGHT, typename Which>
TUNED_INLINE inline Size end_of_tiles(Which which, Size first, Size end)
{
    if constexpr (Which::IS_ALL)
        return end;
    else
        return std::min(end, first + round_up(which.end_within(first, end) - first, HEIGHT));
}

// As for_vectors, for the COUNT columns from `start` on. The body counts from there.
template <Size COUNT, typename Which, typename Body>
TUNED_INLINE inline void for_wanted_vectors(Which which, Size start, Body body)
{
    if constexpr (Which::IS_ALL) {
        for_vectors<COUNT>(body);
    } else {
        constexpr Size WHOLE = COUNT / LANES * LANES;
        Size first = 0;
        while ((first = (which.next(start + first) - start) / LANES * LANES) < WHOLE) {
            const Size end = std::min(WHOLE, which.end_of_run(start + first + LANES - 1) - start);
            do
                body(ALL_LANES, first);
            while ((first += LANES) < end);
        }
        if constexpr (WHOLE < COUNT)
            body(Lanes<COUNT - WHOLE>{}, WHOLE);
    }
}

template <typename Whole, typename WantedRows, typename WantedColumns> struct Partly : Whole {
    WantedRows wanted_rows;
    WantedColumns wanted_columns;
};

template <typename Whole, typename WantedRows, typename WantedColumns>
TUNED_INLINE inline auto partly(Whole whole, WantedRows rows, WantedColumns columns)
{
    return Partly<Whole, WantedRows, WantedColumns>{whole, rows, columns};
}

} // namespace tuned
} // namespace
