// Fills what follows the part of a buffer that is in use, as far as anything reads it.
#pragma once

#include "kernels/common/matrices.hpp"

namespace {
namespace tuned {

// A count that comes from the data is never trusted with memory.
inline Size in_use(const std::int64_t *count, Size room)
{
    return Size(std::clamp<std::int64_t>(*count, 0, room));
}

// The columns of `y` are the axis that varies, and Inner are the axes that lie within it.
template <typename Y, typename Inner, typename T>
TUNED_KERNEL void fill_unused(Y y, Inner, Size used, T filling)
{
    const Size end = y.wanted_columns.end_within(0, Y::Columns::COUNT);
    for (Size row = 0; row < Y::Rows::COUNT; ++row)
        for (Size column = used; column < end && wants(y.wanted_rows, row); ++column) {
            T *const start = &y.at(row, column);
            for (Size i = 0; i < Inner::COUNT; ++i)
                start[Inner::offset(i)] = filling;
        }
}

} // namespace tuned
} // namespace
