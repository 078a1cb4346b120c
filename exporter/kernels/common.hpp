// Shared by doctor's kernels. Their tensors are dense, in ONNX order, and never overlap.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

namespace {
namespace own {

using Size = std::int64_t;
constexpr int MAX_RANK = 8;

struct Shape {
    int rank;
    Size dims[MAX_RANK];

    // Elements in the axes from `first` on.
    Size size(int first = 0) const
    {
        Size product = 1;
        for (int axis = first; axis < rank; ++axis)
            product *= dims[axis];
        return product;
    }
};

// A tensor seen as [outer, length, inner] around one axis.
struct Axis {
    Size outer, length, inner;
};

} // namespace own
} // namespace
