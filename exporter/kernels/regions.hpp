// RoiAlign on NCHW images, as ONNX Runtime computes it.
#pragma once

#include "common.hpp"

namespace {
namespace own {

// Two neighbouring pixels along one axis. Both weights are zero outside the image.
struct Blend {
    Size index[2];
    float weight[2];
};

// One side of a region, cut into bins that each have `samples` points.
struct Bins {
    float start, width;
    Size samples, length;

    Blend at(Size bin, Size sample) const
    {
        const float place = start + bin * width + (sample + 0.5f) * width / samples;
        if (!(place >= -1 && place <= length))
            return {};
        const float inside = std::clamp<float>(place, 0, length - 1);
        const Size low = Size(inside);
        return {{low, std::min(low + 1, length - 1)}, {1 - (inside - low), inside - low}};
    }

    // The samples that may lie in the image, so that a huge region takes no longer than a full one.
    Size sample_near(Size bin, float place) const
    {
        const float sample = (place - start - bin * width) / width * samples;
        return Size(std::fmin(std::fmax(sample, 0), samples));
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

    Bins bins(float from, float to, Size count, Size length) const
    {
        const float shift = half_pixel ? 0.5f : 0, start = from * scale - shift;
        const float size = to * scale - shift - start;
        const float width = (half_pixel ? size : std::max(size, 1.0f)) / count;
        const Size needed = Size(std::fmin(std::fmax(std::ceil(width), 0), 1e6f));
        return {start, width, samples > 0 ? samples : needed, length};
    }
};

inline float pool_bin(const Bins &rows, Size row, const Bins &columns, Size column,
                      bool takes_maximum, const float *plane)
{
    const Size all = rows.samples * columns.samples;
    float sum = 0, largest = -std::numeric_limits<float>::infinity();
    Size visited = 0;
    for (Size i = rows.first(row); i < rows.end(row); ++i) {
        for (Size j = columns.first(column); j < columns.end(column); ++j, ++visited) {
            const Blend down = rows.at(row, i), across = columns.at(column, j);
            for (int corner = 0; corner < 4; ++corner) {
                const int a = corner / 2, b = corner % 2;
                const float pixel = plane[down.index[a] * columns.length + across.index[b]];
                const float share = down.weight[a] * across.weight[b] * pixel;
                sum += share;
                largest = std::max(largest, share);
            }
        }
    }
    if (!takes_maximum)
        return sum / std::max<Size>(all, 1);
    return visited == all && all > 0 ? largest : std::max(largest, 0.0f);
}

inline void roi_align(Shape image, Shape result, RegionSettings settings, const float *x,
                      const float *regions, const std::int64_t *items, float *y)
{
    const Size channels = image.dims[1], height = result.dims[2], width = result.dims[3];
    for (Size region = 0; region < result.dims[0]; ++region) {
        const float *box = regions + 4 * region;
        const Bins columns = settings.bins(box[0], box[2], width, image.dims[3]);
        const Bins rows = settings.bins(box[1], box[3], height, image.dims[2]);
        const Size item = std::clamp<Size>(items[region], 0, image.dims[0] - 1);
        for (Size channel = 0; channel < channels; ++channel) {
            const float *plane = x + (item * channels + channel) * image.size(2);
            for (Size bin = 0; bin < height * width; ++bin)
                *y++ = pool_bin(rows, bin / width, columns, bin % width, settings.takes_maximum,
                                plane);
        }
    }
}

} // namespace own
} // namespace
