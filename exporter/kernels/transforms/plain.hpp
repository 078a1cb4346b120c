// Overlap-add, and the inverse of small matrices.
#pragma once

#include "kernels/common/plain.hpp"

namespace {
namespace own {

// Along one axis of Col2Im.
struct Blocks {
    Size size, count, taps, stride, dilation, before;
};

// Adds each block to the pixels that it covers.
template <int RANK, typename T>
void overlap_add(Size maps, const Blocks (&axes)[RANK], const T *x, T *y)
{
    Size pixels = 1, taps = 1, blocks = 1;
    for (const Blocks &axis : axes) {
        pixels *= axis.size;
        taps *= axis.taps;
        blocks *= axis.count;
    }
    std::fill_n(y, maps * pixels, T(0));
    const Blocks last = axes[RANK - 1];
    for (Size row = 0; row < maps * taps * blocks / last.count; ++row, x += last.count) {
        Size block = row % (blocks / last.count), tap = row / (blocks / last.count);
        const Size first = tap % last.taps * last.dilation - last.before;
        Size line = 0, pitch = last.size;
        bool is_inside = true;
        tap /= last.taps;
        for (int a = RANK - 2; a >= 0; --a) {
            const Blocks &axis = axes[a];
            const Size at =
                block % axis.count * axis.stride + tap % axis.taps * axis.dilation - axis.before;
            is_inside &= at >= 0 && at < axis.size;
            line += at * pitch;
            pitch *= axis.size;
            block /= axis.count;
            tap /= axis.taps;
        }
        const Size map = tap;
        for (Size i = 0; is_inside && i < last.count; ++i)
            if (const Size at = first + i * last.stride; at >= 0 && at < last.size)
                y[map * pixels + line + at] += x[i];
    }
}

// Solves `a` times `y` = 1 by elimination, with the largest pivot of each column.
template <typename T> void invert(Size size, T *a, T *y)
{
    for (Size i = 0; i < size * size; ++i)
        y[i] = i / size == i % size;
    for (Size k = 0; k < size; ++k) {
        Size pivot = k;
        for (Size row = k + 1; row < size; ++row)
            if (std::abs(a[row * size + k]) > std::abs(a[pivot * size + k]))
                pivot = row;
        for (Size column = 0; column < size; ++column) {
            std::swap(a[k * size + column], a[pivot * size + column]);
            std::swap(y[k * size + column], y[pivot * size + column]);
        }
        for (Size row = k + 1; row < size && a[k * size + k] != 0; ++row) {
            const T factor = a[row * size + k] / a[k * size + k];
            for (Size column = 0; column < size; ++column) {
                a[row * size + column] -= factor * a[k * size + column];
                y[row * size + column] -= factor * y[k * size + column];
            }
        }
    }
    for (Size k = size - 1; k >= 0; --k)
        for (Size column = 0; column < size; ++column) {
            y[k * size + column] /= a[k * size + k];
            for (Size row = 0; row < k; ++row)
                y[row * size + column] -= a[row * size + k] * y[k * size + column];
        }
}

template <typename T> void inverse(Size matrices, Size size, const T *x, T *y, T *scratch)
{
    for (Size i = 0; i < matrices; ++i) {
        std::copy_n(x + i * size * size, size * size, scratch);
        invert(size, scratch, y + i * size * size);
    }
}

} // namespace own
} // namespace
