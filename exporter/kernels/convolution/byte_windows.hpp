// The kinds of window that depthwise.hpp slides over bytes.
#pragma once

#include "kernels/convolution/depthwise.hpp"

namespace {
namespace tuned {

struct OnBytes : OnFloats {
    template <int COUNT> TUNED_INLINE static Integers start(Lanes<COUNT>, Size)
    {
        return Integers{};
    }
};

// A pixel is read less its zero point, so a tap in the padding can be left out. The weights are
// taps by CHANNELS. Whole vectors are loaded of them and of the bias.
template <Size CHANNELS, bool HAS_ZEROS> struct WeightedBytes : OnBytes {
    static constexpr int WIDTH = SHORT_LANES, MOST_RESULTS = MOST_BYTE_WINDOWS;

    std::int16_t zero;
    const std::int8_t *weights; // after the zero points, if it has any
    const std::int32_t *bias;

    template <int COUNT> TUNED_INLINE ShortSums start(Lanes<COUNT>, Size channel) const
    {
        return short_sums(bias + channel);
    }

    template <int COUNT, typename T>
    TUNED_INLINE Shorts pixel(Lanes<COUNT> lanes, const T *from) const
    {
        return centred(lanes, from, zero);
    }

    template <int COUNT> TUNED_INLINE Shorts weight(Lanes<COUNT>, Size tap, Size channel) const
    {
        constexpr Lanes<WIDTH> ALL;
        const Shorts stored = shorts(ALL, weights + (HAS_ZEROS + tap) * CHANNELS + channel);
        return HAS_ZEROS ? stored - shorts(ALL, weights + channel) : stored;
    }

    TUNED_INLINE static ShortSums join(ShortSums sums, Shorts x, Shorts weight)
    {
        return multiply_add(x, weight, sums);
    }

    TUNED_INLINE static Integers part(ShortSums sums, int number) { return part_of(sums, number); }
};

#ifdef TUNED_HAS_WINDOW_SUMS
template <typename Images, typename Down, typename Across, Size CHANNELS, typename T,
          typename Epilogue>
TUNED_INLINE inline void slide_rows(const T *x, const WeightedBytes<CHANNELS, false> &kind,
                                    const Epilogue &epilogue)
{
    constexpr Size STEP = Across::DILATION * Across::PIXEL_STRIDE;
    ROLLED_FOR (Size row = 0; row < Images::COUNT * Down::RESULTS; ++row) {
        const Size top = Down::first(row % Down::RESULTS), line = Down::taps_before(0, top);
        const Size lines = Down::taps_before(Down::SIZE, top) - line;
        const Size y = top + line * Down::DILATION;
        const Size start = Images::offset(row / Down::RESULTS) + y * Down::PIXEL_STRIDE;
        ROLLED_FOR (Size column = 0; column < Across::RESULTS; ++column) {
            const Size left = Across::first(column), tap = Across::taps_before(0, left);
            const Size taps = Across::taps_before(Across::SIZE, left) - tap;
            const ByteWindow<T> window = {x + (start + left * Across::PIXEL_STRIDE + tap * STEP),
                                          kind.weights + (line * Across::TAPS + tap) * CHANNELS,
                                          kind.bias,
                                          kind.zero,
                                          lines,
                                          taps,
                                          Down::DILATION * Down::PIXEL_STRIDE - taps * STEP,
                                          (Across::TAPS - taps) * CHANNELS};
            for_pieces<CHANNELS, PANEL>([&](auto width, Size channel) TUNED_INLINE {
                std::int32_t sums[1][PANEL];
                if (lines == 0 || taps == 0)
                    std::copy_n(kind.bias + channel, width, sums[0]);
                else
                    for_pieces<width, 8>([&](auto count, Size c) TUNED_INLINE {
                        sum_window<count, STEP, CHANNELS>(window, channel + c, sums[0] + c);
                    });
                put_panel<1, width>(epilogue, row * Across::RESULTS + column, channel, sums);
            });
        }
    }
}
#endif

struct SummedBytes : OnBytes {
    std::int32_t zero;

    template <int COUNT, typename T>
    TUNED_INLINE Integers pixel(Lanes<COUNT> lanes, const T *from) const
    {
        return widened(lanes, from) - zero;
    }

    TUNED_INLINE static Integers join(Integers sum, Integers x, Vector) { return sum + x; }
};

struct LargestByte : OnBytes {
    template <int COUNT> TUNED_INLINE static Integers start(Lanes<COUNT>, Size)
    {
        return INT8_MIN + Integers{};
    }

    template <int COUNT, typename T>
    TUNED_INLINE static Integers pixel(Lanes<COUNT> lanes, const T *from)
    {
        return widened(lanes, from);
    }

    TUNED_INLINE static Integers join(Integers best, Integers x, Vector)
    {
        return x > best ? x : best;
    }
};

// An average of a few bytes is often halfway between two. ONNX Runtime adds the real values in
// this order, and their last bits then decide, so a sum of whole numbers would disagree with it.
struct SummedSteps : Summed {
    float zero, step;

    template <int COUNT, typename T>
    TUNED_INLINE Vector pixel(Lanes<COUNT> lanes, const T *from) const
    {
        return (load(lanes, from) - zero) * step;
    }
};

} // namespace tuned
} // namespace
