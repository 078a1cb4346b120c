// Kernels for tensors whose length depends on the data. Each result has room for so many rows,
// and its count is the true one even if that is more. What is not in use is set to zero.
#pragma once

#include <numeric>

#include "kernels/common/plain.hpp"

namespace {
namespace own {

// A count that comes from the data is never trusted with memory.
inline Size rows_in_use(const std::int64_t *count, Size room)
{
    return std::clamp<Size>(*count, 0, room);
}

// False if it had to move a value. The bounds repeat after every `period` values.
inline bool within(Size count, Size period, const std::int64_t *x, const std::int64_t *low,
                   const std::int64_t *high, std::int64_t *y)
{
    bool is_unchanged = true;
    for (Size i = 0; i < count; ++i) {
        y[i] = std::clamp(x[i], low[i % period], high[i % period]);
        is_unchanged &= y[i] == x[i];
    }
    return is_unchanged;
}

template <typename T>
void fill_unused(Axis axis, const T *x, const std::int64_t *count, const T *filling, T *y)
{
    const Size used = rows_in_use(count, axis.length) * axis.inner,
               whole = axis.length * axis.inner;
    for (Size i = 0; i < axis.outer; ++i) {
        std::copy_n(x + i * whole, used, y + i * whole);
        std::fill_n(y + i * whole + used, whole - used, *filling);
    }
}

template <typename T>
void append(Axis axis, Size rows, const T *x, const std::int64_t *count, const T *more, T *y)
{
    const Size used = rows_in_use(count, axis.length) * axis.inner;
    const Size whole = axis.length * axis.inner, added = rows * axis.inner;
    for (Size i = 0; i < axis.outer; ++i, x += whole, more += added) {
        y = std::copy_n(x, used, y);
        y = std::copy_n(more, added, y);
        y = std::copy_n(x + used, whole - used, y);
    }
}

template <typename T>
void non_zero(Shape shape, Size room, const T *x, std::int64_t *places, std::int64_t *count)
{
    std::fill_n(places, room * shape.rank, 0);
    Size found = 0;
    for (Size i = 0, size = shape.size(); i < size; ++i) {
        if (x[i] == T(0) || found++ >= room)
            continue;
        std::int64_t *place = places + (found - 1) * shape.rank;
        Size rest = i;
        for (int axis = shape.rank - 1; axis > 0; --axis) {
            place[axis] = rest % shape.dims[axis];
            rest /= shape.dims[axis];
        }
        place[0] = rest;
    }
    *count = found;
}

// NaN comes after every number, so that sorting always has an order.
template <typename T> bool comes_before(T a, T b) { return a < b || (a == a && b != b); }

// `order` and `groups` have room for an index of each row.
template <typename T>
void unique(Size room, Size width, bool is_sorted, const T *x, const std::int64_t *given,
            std::int64_t *firsts, std::int64_t *inverse, std::int64_t *repeats, std::int64_t *count,
            std::int32_t *order, std::int32_t *groups)
{
    const Size rows = rows_in_use(given, room);
    auto is_less = [&](Size a, Size b) {
        return std::lexicographical_compare(x + a * width, x + (a + 1) * width, x + b * width,
                                            x + (b + 1) * width, comes_before<T>);
    };
    for (std::int64_t *result : {firsts, inverse, repeats})
        std::fill_n(result, room, 0);
    std::iota(order, order + rows, 0);
    std::sort(order, order + rows,
              [&](Size a, Size b) { return a < b ? !is_less(b, a) : is_less(a, b); });

    // For now, `inverse` has the first row that is equal to each.
    Size found = 0;
    for (Size i = 0; i < rows; ++i) {
        if (i == 0 || is_less(order[i - 1], order[i]))
            firsts[found++] = order[i];
        inverse[order[i]] = firsts[found - 1];
    }
    if (!is_sorted)
        std::sort(firsts, firsts + found);
    for (Size i = 0; i < found; ++i)
        groups[firsts[i]] = i;
    for (Size i = 0; i < rows; ++i)
        ++repeats[inverse[i] = groups[inverse[i]]];
    *count = found;
}

struct Box {
    float left, right, top, bottom;

    static Box of(const float *v, bool is_centred)
    {
        if (is_centred)
            return {v[0] - v[2] / 2, v[0] + v[2] / 2, v[1] - v[3] / 2, v[1] + v[3] / 2};
        return {std::min(v[1], v[3]), std::max(v[1], v[3]), std::min(v[0], v[2]),
                std::max(v[0], v[2])};
    }
};

// Volatile, as each product and sum must round by itself for a tie to fall as in ONNX Runtime.
inline bool overlap_exceeds(const Box &a, const Box &b, float limit)
{
    const float left = std::max(a.left, b.left), right = std::min(a.right, b.right);
    const float top = std::max(a.top, b.top), bottom = std::min(a.bottom, b.bottom);
    if (right <= left || bottom <= top)
        return false;
    const volatile float shared = (right - left) * (bottom - top);
    const volatile float first = (a.right - a.left) * (a.bottom - a.top);
    const volatile float second = (b.right - b.left) * (b.bottom - b.top);
    const volatile float both = first + second;
    const float joined = both - shared;
    return shared > 0 && first > 0 && second > 0 && joined > 0 && shared / joined > limit;
}

// `scores` is [batches, classes, candidates]. `heap` has room for each candidate, and `kept` for
// the four sides of each box that one class can keep. `least` may be null.
inline void non_max_suppression(Axis scored, Size room, bool is_centred, const float *boxes,
                                const float *scores, const std::int64_t *given,
                                const std::int64_t *most, const float *overlap, const float *least,
                                std::int64_t *rows, std::int64_t *count, std::int32_t *heap,
                                float *kept)
{
    std::fill_n(rows, room * 3, 0);
    Size found = 0;
    for (Size line = 0; line < scored.outer * scored.length; ++line) {
        const Size batch = line / scored.length;
        const float *score = scores + line * scored.inner;
        auto is_worse = [&](Size a, Size b) {
            return score[a] < score[b] || (score[a] == score[b] && a > b);
        };
        Size waiting = 0, chosen = 0;
        for (Size i = 0, candidates = rows_in_use(given, scored.inner); i < candidates; ++i)
            if (!least || score[i] > *least)
                heap[waiting++] = i;
        std::make_heap(heap, heap + waiting, is_worse);
        // One row more than there is room for shows that they do not fit.
        while (waiting && chosen < *most && found <= room) {
            std::pop_heap(heap, heap + waiting, is_worse);
            const Size best = heap[--waiting];
            const Box box = Box::of(boxes + (batch * scored.inner + best) * 4, is_centred);
            bool is_suppressed = false;
            for (const float *k = kept; k < kept + 4 * chosen && !is_suppressed; k += 4)
                is_suppressed = overlap_exceeds(box, {k[0], k[1], k[2], k[3]}, *overlap);
            if (is_suppressed || found++ == room)
                continue;
            const float sides[] = {box.left, box.right, box.top, box.bottom};
            const std::int64_t row[] = {batch, line % scored.length, best};
            std::copy_n(sides, 4, kept + 4 * chosen++);
            std::copy_n(row, 3, rows + 3 * (found - 1));
        }
    }
    *count = found;
}

inline bool lie_within(const float *values, Size count, float low, float high)
{
    bool are_inside = true;
    for (Size i = 0; i < count; ++i)
        are_inside &= values[i] >= low && values[i] <= high;
    return are_inside;
}

} // namespace own
} // namespace
