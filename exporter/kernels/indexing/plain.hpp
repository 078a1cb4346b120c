// Kernels whose indices are known only at run time. A node before them reports an index that is
// out of range. They clamp it too, so that memory stays safe whatever the rules did.
#pragma once

#include "kernels/common/arithmetic.hpp"

namespace {
namespace own {

enum class Reduction { none, add, mul, max, min };

template <typename T> T combine(Reduction reduction, T old, T update)
{
    switch (reduction) {
    case Reduction::add:
        return sum(old, update);
    case Reduction::mul:
        return product(old, update);
    case Reduction::max:
        return std::max(old, update);
    case Reduction::min:
        return std::min(old, update);
    default:
        return update;
    }
}

inline Size in_range(Size index, Size length)
{
    return std::clamp<Size>(index < 0 ? index + length : index, 0, length - 1);
}

// Where in `data` element `position` of `indices` points: its own coordinates, but for `axis`.
inline Size element_offset(const Shape &data, const Shape &indices, int axis, Size position,
                           Size index)
{
    Size offset = 0, stride = 1;
    for (int i = data.rank - 1; i >= 0; --i) {
        offset += in_range(i == axis ? index : position % indices.dims[i], data.dims[i]) * stride;
        stride *= data.dims[i];
        position /= indices.dims[i];
    }
    return offset;
}

// Which slice of `data` a tuple of `depth` indices names, counting from axis `first`.
template <typename Index>
Size slice_number(const Shape &data, int first, Size depth, const Index *tuple)
{
    Size number = 0;
    for (Size i = 0; i < depth; ++i)
        number = number * data.dims[first + i] + in_range(tuple[i], data.dims[first + i]);
    return number;
}

template <typename T, typename Index>
void gather(Axis axis, Size count, const T *x, const Index *indices, T *y)
{
    for (Size outer = 0; outer < axis.outer; ++outer) {
        for (Size i = 0; i < count; ++i, y += axis.inner) {
            const Size slice = outer * axis.length + in_range(indices[i], axis.length);
            if (axis.inner == 1) // a call of memmove would cost more than the copy
                *y = x[slice];
            else
                std::copy_n(x + slice * axis.inner, axis.inner, y);
        }
    }
}

template <typename T, typename Index>
void gather_elements(Shape data, Shape shape, int axis, const T *x, const Index *indices, T *y)
{
    for (Size i = 0, size = shape.size(); i < size; ++i)
        y[i] = x[element_offset(data, shape, axis, i, indices[i])];
}

template <typename T, typename Index>
void scatter_elements(Shape data, Shape shape, int axis, Reduction reduction, const T *x,
                      const Index *indices, const T *updates, T *y)
{
    std::copy_n(x, data.size(), y);
    for (Size i = 0, size = shape.size(); i < size; ++i) {
        T &target = y[element_offset(data, shape, axis, i, indices[i])];
        target = combine(reduction, target, updates[i]);
    }
}

// `tuples` sees the indices as [batches, tuples in a batch, indices in a tuple].
template <typename T, typename Index>
void gather_nd(Shape data, int batch_dims, Axis tuples, const T *x, const Index *indices, T *y)
{
    const Size slice = data.size(batch_dims + tuples.inner);
    for (Size i = 0; i < tuples.outer * tuples.length; ++i) {
        const T *batch = x + i / tuples.length * data.size(batch_dims);
        const Size number =
            slice_number(data, batch_dims, tuples.inner, indices + i * tuples.inner);
        std::copy_n(batch + number * slice, slice, y + i * slice);
    }
}

template <typename T, typename Index>
void scatter_nd(Shape data, Size tuples, Size depth, Reduction reduction, const T *x,
                const Index *indices, const T *updates, T *y)
{
    const Size slice = data.size(depth);
    std::copy_n(x, data.size(), y);
    for (Size i = 0; i < tuples; ++i) {
        T *target = y + slice_number(data, 0, depth, indices + i * depth) * slice;
        for (Size j = 0; j < slice; ++j)
            target[j] = combine(reduction, target[j], updates[i * slice + j]);
    }
}

// Always sorted. Of equal values the lower index comes first, and NaN comes after every number.
// `heap` has room for k indices, and keeps the worst of the best on top.
template <typename T>
void top_k(Axis axis, Size k, bool largest, const T *x, T *values, std::int64_t *indices,
           std::int32_t *heap)
{
    for (Size line = 0; line < axis.lines(); ++line) {
        auto value = [&](Size i) { return x[axis.first_of(line) + i * axis.inner]; };
        auto beats = [&](T a, T b) { return (largest ? a > b : a < b) || (a == a && b != b); };
        auto better = [&](Size a, Size b) {
            return beats(value(a), value(b)) || (a < b && !beats(value(b), value(a)));
        };
        for (Size i = 0; i < k; ++i)
            heap[i] = i;
        std::make_heap(heap, heap + k, better);
        for (Size i = k; i < axis.length; ++i) {
            if (!better(i, heap[0]))
                continue;
            std::pop_heap(heap, heap + k, better);
            heap[k - 1] = i;
            std::push_heap(heap, heap + k, better);
        }
        std::sort_heap(heap, heap + k, better);
        const Size first = Axis{axis.outer, k, axis.inner}.first_of(line);
        for (Size i = 0; i < k; ++i) {
            values[first + i * axis.inner] = value(heap[i]);
            indices[first + i * axis.inner] = heap[i];
        }
    }
}

} // namespace own
} // namespace
