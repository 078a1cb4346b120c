// Kernels that compute each element, or each line of elements, on its own.
#pragma once

#include <type_traits>

#include "common.hpp"

namespace {
namespace own {

template <typename T, typename Function> void map(Size size, Function function, const T *x, T *y)
{
    for (Size i = 0; i < size; ++i)
        y[i] = function(x[i]);
}

// A null bound is no bound. As in ONNX, `high` wins if the two cross.
template <typename T> void clip(Size size, const T *x, const T *low, const T *high, T *y)
{
    for (Size i = 0; i < size; ++i) {
        const T raised = low && x[i] < *low ? *low : x[i];
        y[i] = high && raised > *high ? *high : raised;
    }
}

template <typename T> T remainder_of(T a, T b, bool sign_of_dividend)
{
    T rest;
    if constexpr (std::is_floating_point_v<T>)
        rest = std::fmod(a, b);
    else // these two divisors can trap
        rest = b == 0 || (std::is_signed_v<T> && b == T(-1)) ? 0 : a % b;
    return !sign_of_dividend && rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

// Where element `index` of `full` is in a tensor of the same rank that broadcasts to it.
inline Size broadcast_index(Size index, const Shape &full, const Shape &part)
{
    Size found = 0, stride = 1;
    for (int axis = full.rank - 1; axis >= 0; --axis) {
        found += index % full.dims[axis] % part.dims[axis] * stride;
        stride *= part.dims[axis];
        index /= full.dims[axis];
    }
    return found;
}

template <typename T>
void mod(Shape a_shape, Shape b_shape, Shape shape, bool fmod, const T *a, const T *b, T *y)
{
    for (Size i = 0, size = shape.size(); i < size; ++i)
        y[i] = remainder_of(a[broadcast_index(i, shape, a_shape)],
                            b[broadcast_index(i, shape, b_shape)], fmod);
}

inline void softmax(Axis axis, const float *x, float *y)
{
    for (Size line = 0; line < axis.outer * axis.inner; ++line) {
        const Size first = line / axis.inner * axis.length * axis.inner + line % axis.inner;
        const Size end = first + axis.length * axis.inner;
        float largest = x[first];
        double sum = 0;
        for (Size i = first; i < end; i += axis.inner)
            largest = std::max(largest, x[i]);
        for (Size i = first; i < end; i += axis.inner)
            sum += y[i] = std::exp(x[i] - largest);
        for (Size i = first; i < end; i += axis.inner)
            y[i] = static_cast<float>(y[i] / sum);
    }
}

} // namespace own
} // namespace
