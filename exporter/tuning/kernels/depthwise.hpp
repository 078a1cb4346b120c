// Windows that keep the channels apart: depthwise convolutions and pools.
// A tile is a few results along a row, by one vector of channels.
#pragma once

#include "operands.hpp"
#include "tasks.hpp"

namespace {
namespace tuned {

// The weights are packed like a matrix of taps by channels.
template <Size TAPS, Size CHANNELS> struct Weighted {
    static constexpr float START = 0;
    const float *weights;

    template <int COUNT>
    TUNED_INLINE Vector weight(Lanes<COUNT> lanes, Size tap, Size channel) const
    {
        constexpr Size PADDED = round_up(CHANNELS, PANEL_ALIGNMENT), WHOLE = PADDED / PANEL * PANEL;
        const Size panel = std::size_t(channel) / PANEL * PANEL;
        const Size pitch = WHOLE == PADDED || panel < WHOLE ? PANEL : PADDED - WHOLE;
        return load(lanes, weights + panel * TAPS + tap * pitch + (channel - panel));
    }

    TUNED_INLINE static Vector join(Vector sum, Vector x, Vector weight)
    {
        return multiply_add(x, weight, sum);
    }
};

struct Unweighted {
    template <int COUNT> TUNED_INLINE Vector weight(Lanes<COUNT>, Size, Size) const
    {
        return Vector{};
    }
};

struct Summed : Unweighted {
    static constexpr float START = 0;

    TUNED_INLINE static Vector join(Vector sum, Vector x, Vector) { return sum + x; }
};

struct Largest : Unweighted {
    static constexpr float START = -INFINITE;

    TUNED_INLINE static Vector join(Vector best, Vector x, Vector) { return x > best ? x : best; }
};

// Joins one line of the kernel into COUNT results. `line` points at the image's column 0.
template <typename Across, bool IS_AT_EDGE, int COUNT, int USED, typename Kind>
TUNED_INLINE inline void slide_line(Vector (&sums)[COUNT][1], Lanes<USED> lanes, const float *line,
                                    Size first_x, const Kind &kind, Size first_tap, Size channel)
{
    constexpr Size TAPS = Across::TAPS, STRIDE = Across::STRIDE;
    if constexpr (Across::DILATION == 1 && TAPS <= 7 && STRIDE <= TAPS && STRIDE <= 3) {
        // Neighbouring windows overlap, so each pixel is loaded once for all of them.
        Vector weights[TAPS];
        TUNED_UNROLL for (int tap = 0; tap < TAPS; ++tap)
            weights[tap] = kind.weight(lanes, first_tap + tap, channel);
        TUNED_UNROLL for (int dx = 0; dx < (COUNT - 1) * STRIDE + TAPS; ++dx) {
            if (IS_AT_EDGE && !Across::holds(first_x + dx))
                continue;
            const Vector x = load(lanes, line + (first_x + dx) * Across::STEP);
            TUNED_UNROLL for (int tap = 0; tap < TAPS; ++tap) {
                const int result = (dx - tap) / STRIDE;
                if (dx >= tap && (dx - tap) % STRIDE == 0 && result < COUNT)
                    sums[result][0] = Kind::join(sums[result][0], x, weights[tap]);
            }
        }
    } else {
        TUNED_ROLLED for (Size tap = 0; tap < TAPS; ++tap) {
            const Vector weight = kind.weight(lanes, first_tap + tap, channel);
            TUNED_UNROLL for (int result = 0; result < COUNT; ++result) {
                const Size x = first_x + result * STRIDE + tap * Across::DILATION;
                if (!IS_AT_EDGE || Across::holds(x))
                    sums[result][0] =
                        Kind::join(sums[result][0], load(lanes, line + x * Across::STEP), weight);
            }
        }
    }
}

// The results from `column` on in one row of them, for every channel.
template <typename Down, typename Across, Size CHANNELS, int COUNT, bool IS_AT_EDGE, typename Kind,
          typename Sink>
TUNED_INLINE inline void slide_tile(const float *image, const Kind &kind, const Sink &sink,
                                    Size row, Size column)
{
    const Size first_y = Down::first(row % Down::RESULTS);
    const Size first_tap = Down::taps_before(0, first_y);
    const Size end_tap = Down::taps_before(Down::SIZE, first_y);
    for_vectors<CHANNELS>([&](auto lanes, Size channel) TUNED_INLINE {
        Vector sums[COUNT][1];
        TUNED_UNROLL for (int result = 0; result < COUNT; ++result)
            sums[result][0] = splat(Kind::START);
        TUNED_ROLLED for (Size tap = first_tap; tap < end_tap; ++tap) {
            const float *line = image + (first_y + tap * Down::DILATION) * Down::STEP + channel;
            slide_line<Across, IS_AT_EDGE>(sums, lanes, line, Across::first(column), kind,
                                           tap * Across::TAPS, channel);
        }
        put_tile<COUNT, lanes>(sink, row * Across::RESULTS + column, channel, sums);
    });
}

template <typename Images, typename Down, typename Across, Size CHANNELS, typename Kind,
          typename Sink>
TUNED_KERNEL void slide(const float *x, Kind kind, Sink sink)
{
    constexpr Size WIDTH = Across::RESULTS, TILE = even_piece(WIDTH, 8);
    constexpr Size LAST = (WIDTH - 1) / TILE * TILE;
    constexpr Size ROW_WORK = WIDTH * CHANNELS * (Down::TAPS * Across::TAPS + COST_OF_A_MOVE);
    for_rows<Images::COUNT * Down::RESULTS, ROW_WORK>([=](Size row) TUNED_INLINE {
        const float *image = x + Images::offset(row / Down::RESULTS);
        // The first and last tiles are at known places, so the compiler settles their padding.
        if constexpr (LAST > 0)
            slide_tile<Down, Across, CHANNELS, TILE, true>(image, kind, sink, row, 0);
        if constexpr (LAST > TILE) {
            constexpr bool MEETS_EDGE = !Across::is_inside(TILE) || !Across::is_inside(LAST - 1);
            TUNED_ROLLED for (Size column = TILE; column < LAST; column += TILE)
                slide_tile<Down, Across, CHANNELS, TILE, MEETS_EDGE>(image, kind, sink, row,
                                                                     column);
        }
        slide_tile<Down, Across, CHANNELS, WIDTH - LAST, true>(image, kind, sink, row, LAST);
    });
}

} // namespace tuned
} // namespace
