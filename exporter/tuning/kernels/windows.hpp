// How a kernel's window moves over an image whose channels lie side by side.
#pragma once

#include "matrices.hpp"

namespace {
namespace tuned {

// One axis of the image. BEFORE is the padding at its start, and STEP the floats between pixels.
template <Size PIXELS, Size PLACES, Size KERNEL, Size MOVE, Size SPACING, Size BEFORE, Size FLOATS>
struct Window {
    static constexpr Size SIZE = PIXELS, RESULTS = PLACES, TAPS = KERNEL;
    static constexpr Size STRIDE = MOVE, DILATION = SPACING, STEP = FLOATS;

    // The pixel under the first tap. It may lie in the padding.
    TUNED_INLINE static constexpr Size first(Size result) { return result * STRIDE - BEFORE; }
    TUNED_INLINE static constexpr Size last(Size result)
    {
        return first(result) + (TAPS - 1) * DILATION;
    }

    TUNED_INLINE static constexpr bool holds(Size pixel) { return std::size_t(pixel) < SIZE; }
};

template <Size COUNT> alignas(64) constexpr float ZEROS[COUNT] = {};

// The left operand of a padded convolution: a run for each tap, which reads zeros in the padding.
template <typename Images, typename Down, typename Across, Size CHANNELS> struct PaddedPatches {
    struct Place {
        Size offset, y, x;
    };
    static constexpr Size RUNS = Down::TAPS * Across::TAPS, LENGTH = CHANNELS, STEP = 1;
    static constexpr int MOST_ROWS = 10;

    const float *data;

    TUNED_INLINE Place place(std::size_t row) const
    {
        const Size y = Down::first(row / Across::RESULTS % Down::RESULTS);
        const Size x = Across::first(row % Across::RESULTS);
        const Size image = Images::offset(row / (Across::RESULTS * Down::RESULTS));
        return {image + y * Down::STEP + x * Across::STEP, y, x};
    }

    TUNED_INLINE const float *run(const Place &place, std::size_t tap) const
    {
        const Size dy = tap / Across::TAPS * Down::DILATION;
        const Size dx = tap % Across::TAPS * Across::DILATION;
        if (!(Down::holds(place.y + dy) & Across::holds(place.x + dx)))
            return ZEROS<CHANNELS>;
        return data + (place.offset + dy * Down::STEP + dx * Across::STEP);
    }
};

} // namespace tuned
} // namespace
