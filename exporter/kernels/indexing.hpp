// Kernels whose indices are known only at run time. An index out of range is an error in ONNX,
// which a kernel cannot report: it is clamped, so that memory stays safe.
#pragma once

#include "common.hpp"

namespace {
namespace own {

enum class Reduction { none, add, mul, max, min };

template <typename T> T combine(Reduction reduction, T old, T update)
{
    switch (reduction) {
    case Reduction::add: return old + update;
    case Reduction::mul: return old * update;
    case Reduction::max: return std::max(old, update);
    case Reduction::min: return std::min(old, update);
    default: return update;
    }
}

inline Size in_range(Size index, Size length)
{
    return std::clamp<Size>(index < 0 ? index + length : index, 0, length - 1);
}

// Where in `data` element `position` of `indices` points: its own coordinates, but for `axis`.
inline Size element_offset(const Shape &data, const Shape &indices, int axis, Size position, Size index)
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
template <typename Index> Size slice_number(const Shape &data, int first, Size depth, const Index *tuple)
{
    Size number = 0;
    for (Size i = 0; i < depth; ++i)
        number = number * data.dims[first + i] + in_range(tuple[i], data.dims[first + i]);
    return number;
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
        const Size number = slice_number(data, batch_dims, tuples.inner, indices + i * tuples.inner);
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

// Always sorted. Of equal values, the one with the lower index comes first.
template <Size K, typename T>
void top_k(Axis axis, bool largest, const T *x, T *values, std::int64_t *indices)
{
    for (Size line = 0; K && line < axis.outer * axis.inner; ++line) {
        const Size outer = line / axis.inner, inner = line % axis.inner;
        auto value = [&](Size i) { return x[(outer * axis.length + i) * axis.inner + inner]; };
        auto better = [&](Size a, Size b) {
            return value(a) == value(b) ? a < b : (value(a) > value(b)) == largest;
        };
        std::int32_t best[K + 1]; // a heap, with the worst of the best on top
        for (Size i = 0; i < K; ++i)
            best[i] = i;
        std::make_heap(best, best + K, better);
        for (Size i = K; i < axis.length; ++i) {
            if (!better(i, best[0]))
                continue;
            std::pop_heap(best, best + K, better);
            best[K - 1] = i;
            std::push_heap(best, best + K, better);
        }
        std::sort_heap(best, best + K, better);
        for (Size i = 0; i < K; ++i) {
            values[(outer * K + i) * axis.inner + inner] = value(best[i]);
            indices[(outer * K + i) * axis.inner + inner] = best[i];
        }
    }
}

} // namespace own
} // namespace
