// RoiAlign and MaxRoiPool on NCHW images, as ONNX Runtime computes them.
#pragma once

#include "kernels/common/plain.hpp"

namespace {
namespace own {

// Two neighbouring pixels along one axis. Both weights are zero outside the image.
template <typename T> struct Blend {
    Size index[2];
    T weight[2];
};

// One side of a region, cut into bins that each have `samples` points.
template <typename T> struct Bins {
    T start, width;
    Size samples, length;

    Blend<T> at(Size bin, Size sample) const
    {
        const T place = start + bin * width + (sample + 0.5f) * width / samples;
        if (!(place >= -1 && place <= length))
            return {};
        const T inside = std::clamp<T>(place, 0, length - 1);
        const Size low = Size(inside);
        return {{low, std::min(low + 1, length - 1)}, {1 - (inside - low), inside - low}};
    }

    // The samples that may lie in the image, so that a huge region takes no longer than a full one.
    Size sample_near(Size bin, T place) const
    {
        const T sample = (place - start - bin * width) / width * samples;
        return Size(std::fmin(std::fmax(sample, T(0)), T(samples)));
    }
    Size first(Size bin) const
    {
        return width > 0 ? std::max<Size>(sample_near(bin, -2) - 1, 0) : 0;
    }
    Size end(Size bin) const
    {
        return width > 0 ? std::min(sample_near(bin, length + 1) + 1, samples) : samples;
    }
};

struct RegionSettings {
    float scale;
    Size samples; // 0 for one to each pixel
    bool half_pixel, takes_maximum;

    template <typename T> Bins<T> bins(T from, T to, Size count, Size length) const
    {
        const T shift = half_pixel ? 0.5f : 0, start = from * scale - shift;
        const T size = to * scale - shift - start;
        const T width = (half_pixel ? size : std::max(size, T(1))) / count;
        const Size needed = Size(std::fmin(std::fmax(std::ceil(width), T(0)), T(1e6)));
        return {start, width, samples > 0 ? samples : needed, length};
    }
};

template <typename T>
T pool_bin(const Bins<T> &rows, Size row, const Bins<T> &columns, Size column, bool takes_maximum,
           const T *plane)
{
    const Size all = rows.samples * columns.samples;
    T sum = 0, largest = -std::numeric_limits<T>::infinity();
    Size visited = 0;
    for (Size i = rows.first(row); i < rows.end(row); ++i) {
        for (Size j = columns.first(column); j < columns.end(column); ++j, ++visited) {
            const Blend<T> down = rows.at(row, i), across = columns.at(column, j);
            for (int corner = 0; corner < 4; ++corner) {
                const int a = corner / 2, b = corner % 2;
                const T pixel = plane[down.index[a] * columns.length + across.index[b]];
                const T share = down.weight[a] * across.weight[b] * pixel;
                sum += share;
                largest = std::max(largest, share);
            }
        }
    }
    if (!takes_maximum)
        return sum / std::max<Size>(all, 1);
    return visited == all && all > 0 ? largest : std::max(largest, T(0));
}

template <typename T>
void roi_align(Shape image, Shape result, RegionSettings settings, const T *x, const T *regions,
               const std::int64_t *items, T *y)
{
    const Size channels = image.dims[1], height = result.dims[2], width = result.dims[3];
    for (Size region = 0; region < result.dims[0]; ++region) {
        const T *box = regions + 4 * region;
        const Bins<T> columns = settings.bins(box[0], box[2], width, image.dims[3]);
        const Bins<T> rows = settings.bins(box[1], box[3], height, image.dims[2]);
        const Size item = std::clamp<Size>(items[region], 0, image.dims[0] - 1);
        for (Size channel = 0; channel < channels; ++channel) {
            const T *plane = x + (item * channels + channel) * image.size(2);
            for (Size bin = 0; bin < height * width; ++bin)
                *y++ = pool_bin(rows, bin / width, columns, bin % width, settings.takes_maximum,
                                plane);
        }
    }
}

struct Pixels {
    Size first, end;
};

// Those of one bin of a region, along one axis.
template <typename T> Pixels pixels_of(T low, T high, float scale, Size bin, Size bins, Size length)
{
    const auto whole = [=](T x) { // a NaN goes to the lower limit
        return Size(std::round(std::min(std::max(T(-1e9), x * scale), T(1e9))));
    };
    const Size start = whole(low);
    const float width = float(std::max<Size>(whole(high) - start + 1, 1)) / float(bins);
    const Size first = Size(std::floor(float(bin) * width));
    const Size end = Size(std::ceil(float(bin + 1) * width));
    return {std::clamp<Size>(start + first, 0, length), std::clamp<Size>(start + end, 0, length)};
}

// Each region is an item of the batch, and the corners. An empty bin gives zero.
template <typename T>
void max_roi_pool(Shape image, Shape result, float scale, const T *x, const T *regions, T *y)
{
    const Size channels = image.dims[1], height = image.dims[2], width = image.dims[3];
    const Size downs = result.dims[2], acrosses = result.dims[3];
    for (Size at = 0; at < result.size(); ++at) {
        const T *region = regions + at / result.size(1) * 5;
        const Size item = Size(std::min(std::max(T(0), region[0]), T(image.dims[0] - 1)));
        const T *map = x + (item * channels + at / result.size(2) % channels) * height * width;
        const Pixels rows =
            pixels_of(region[2], region[4], scale, at / acrosses % downs, downs, height);
        const Pixels columns =
            pixels_of(region[1], region[3], scale, at % acrosses, acrosses, width);
        const bool is_empty = rows.end <= rows.first || columns.end <= columns.first;
        y[at] = is_empty ? 0 : std::numeric_limits<T>::lowest();
        for (Size row = rows.first; row < rows.end; ++row)
            for (Size column = columns.first; column < columns.end; ++column)
                y[at] = std::max(y[at], map[row * width + column]);
    }
}

} // namespace own
} // namespace
