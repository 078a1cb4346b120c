// Windows that keep the channels apart: depthwise convolutions and pools.
// A tile is a few results along a row, by one vector of channels.
#pragma once

#include "kernels/products/operands.hpp"
#include "kernels/common/requantizing.hpp"
#include "kernels/common/tasks.hpp"

namespace {
namespace tuned {

// A kind of window says how its sums start, how it reads a pixel and a weight, how those join a
// sum, and what each vector of a sum is. A sum has WIDTH channels.
struct OnFloats {
    static constexpr int WIDTH = LANES, MOST_RESULTS = MOST_WINDOWS;

    template <int COUNT> TUNED_INLINE static Vector start(Lanes<COUNT>, Size) { return Vector{}; }

    template <int COUNT, typename T>
    TUNED_INLINE static Vector pixel(Lanes<COUNT> lanes, const T *from)
    {
        return load(lanes, from);
    }

    template <int COUNT> TUNED_INLINE static Vector weight(Lanes<COUNT>, Size, Size)
    {
        return Vector{};
    }

    template <typename Sum> TUNED_INLINE static Sum part(Sum sum, int) { return sum; }
};

// The weights are packed like a matrix of taps by channels.
template <typename Weights> struct Weighted : OnFloats {
    Weights weights;

    template <int COUNT> TUNED_INLINE static Sums start(Lanes<COUNT>, Size)
    {
        return as_sums(Vector{});
    }

    template <int COUNT>
    TUNED_INLINE Vector weight(Lanes<COUNT> lanes, Size tap, Size channel) const
    {
        return weights.at(lanes, tap, channel);
    }

    TUNED_INLINE static Sums join(Sums sums, Vector x, Vector weight)
    {
        return add_product(sums, x, weight);
    }

    TUNED_INLINE static Vector part(Sums sums, int) { return as_vector(sums); }
};

template <typename Weights> Weighted<Weights> weighted(Weights weights) { return {{}, weights}; }

struct Summed : OnFloats {
    TUNED_INLINE static Vector join(Vector sum, Vector x, Vector) { return sum + x; }
};

struct Largest : OnFloats {
    template <int COUNT> TUNED_INLINE static Vector start(Lanes<COUNT>, Size)
    {
        return splat(-INFINITE);
    }

    TUNED_INLINE static Vector join(Vector best, Vector x, Vector) { return x > best ? x : best; }
};

// Joins one line of the kernel into COUNT results. `line` points at the image's column 0.
template <typename Across, bool IS_AT_EDGE, typename Sum, int COUNT, int USED, typename T,
          typename Kind>
TUNED_INLINE inline void slide_line(Sum (&sums)[COUNT], Lanes<USED> lanes, const T *line,
                                    Size first_x, const Kind &kind, Size first_tap, Size channel)
{
    constexpr Size TAPS = Across::TAPS, STRIDE = Across::STRIDE;
    if constexpr (COUNT == 1 && TAPS <= 7) {
        UNROLLED_FOR (int tap = 0; tap < TAPS; ++tap) {
            const Size x = first_x + tap * Across::DILATION;
            if (IS_AT_EDGE && !Across::holds(x))
                continue;
            const auto pixel = kind.pixel(lanes, line + x * Across::PIXEL_STRIDE);
            sums[0] = Kind::join(sums[0], pixel, kind.weight(lanes, first_tap + tap, channel));
            keep_in_order();
        }
    } else if constexpr (Across::DILATION == 1 && TAPS <= 7 && STRIDE <= TAPS && STRIDE <= 3) {
        // Neighbouring windows overlap, so each pixel is loaded once for all of them.
        decltype(kind.weight(lanes, 0, 0)) weights[TAPS];
        UNROLLED_FOR (int tap = 0; tap < TAPS; ++tap)
            weights[tap] = kind.weight(lanes, first_tap + tap, channel);
        UNROLLED_FOR (int dx = 0; dx < (COUNT - 1) * STRIDE + TAPS; ++dx) {
            if (IS_AT_EDGE && !Across::holds(first_x + dx))
                continue;
            const auto x = kind.pixel(lanes, line + (first_x + dx) * Across::PIXEL_STRIDE);
            UNROLLED_FOR (int tap = 0; tap < TAPS; ++tap) {
                const int result = (dx - tap) / STRIDE;
                if (dx >= tap && (dx - tap) % STRIDE == 0 && result < COUNT)
                    sums[result] = Kind::join(sums[result], x, weights[tap]);
            }
        }
    } else {
        ROLLED_FOR (Size tap = 0; tap < TAPS; ++tap) {
            const auto weight = kind.weight(lanes, first_tap + tap, channel);
            UNROLLED_FOR (int result = 0; result < COUNT; ++result) {
                const Size x = first_x + result * STRIDE + tap * Across::DILATION;
                if (!IS_AT_EDGE || Across::holds(x))
                    sums[result] = Kind::join(
                        sums[result], kind.pixel(lanes, line + x * Across::PIXEL_STRIDE), weight);
            }
        }
    }
}

// As `for_pieces`. A last piece that overlaps the one before is whole, and needs no code of its
// own.
template <Size CHANNELS, int WIDTH, bool MAY_OVERLAP, typename Body>
TUNED_INLINE inline void for_channels(Body body)
{
    if constexpr (MAY_OVERLAP && CHANNELS > WIDTH && CHANNELS % WIDTH > 0)
        ROLLED_FOR (Size first = 0; first < CHANNELS; first += WIDTH)
            body(Lanes<WIDTH>{}, std::min(first, CHANNELS - WIDTH));
    else
        for_pieces<CHANNELS, WIDTH>(body);
}

// The results from `column` on in one row of them, for every channel.
template <typename Down, typename Across, Size CHANNELS, int COUNT, bool IS_AT_EDGE, typename T,
          typename Kind, typename Epilogue>
TUNED_INLINE inline void slide_tile(const T *image, const Kind &kind, const Epilogue &epilogue,
                                    Size row, Size column)
{
    if (!wants(epilogue.result.wanted_rows, row * Across::RESULTS + column, COUNT))
        return;
    const Size first_y = Down::first(row % Down::RESULTS);
    const Size first_tap = Down::taps_before(0, first_y);
    const Size end_tap = Down::taps_before(Down::SIZE, first_y);
    for_channels<CHANNELS, Kind::WIDTH, MAY_REPEAT<Epilogue>>([&](auto lanes,
                                                                  Size channel) TUNED_INLINE {
        decltype(kind.start(lanes, 0)) sums[COUNT];
        UNROLLED_FOR (int result = 0; result < COUNT; ++result)
            sums[result] = kind.start(lanes, channel);
        ROLLED_FOR (Size tap = first_tap; tap < end_tap; ++tap) {
            const T *line = image + (first_y + tap * Down::DILATION) * Down::PIXEL_STRIDE + channel;
            slide_line<Across, IS_AT_EDGE>(sums, lanes, line, Across::first(column), kind,
                                           tap * Across::TAPS, channel);
        }
        constexpr int VECTORS = pieces_of(lanes, LANES);
        decltype(Kind::part(sums[0], 0)) results[COUNT][VECTORS];
        UNROLLED_FOR (int result = 0; result < COUNT; ++result)
            UNROLLED_FOR (int v = 0; v < VECTORS; ++v)
                results[result][v] = Kind::part(sums[result], v);
        put_tile<COUNT, lanes>(epilogue, row * Across::RESULTS + column, channel, results);
    });
}

template <typename Images, typename Down, typename Across, Size CHANNELS, typename T, typename Kind,
          typename Epilogue>
TUNED_INLINE inline void slide_rows(const T *x, const Kind &kind, const Epilogue &epilogue)
{
    constexpr Size WIDTH = Across::RESULTS, TILE = even_piece(WIDTH, Kind::MOST_RESULTS);
    constexpr Size LAST = (WIDTH - 1) / TILE * TILE;
    constexpr Size ROW_WORK = WIDTH * CHANNELS * (Down::TAPS * Across::TAPS + COST_OF_A_MOVE);
    for_rows<Images::COUNT * Down::RESULTS, ROW_WORK>([=](Size row) TUNED_INLINE {
        const T *image = x + Images::offset(row / Down::RESULTS);
        // The first and last tiles are at known places, so the compiler settles their padding.
        if constexpr (LAST > 0)
            slide_tile<Down, Across, CHANNELS, TILE, true>(image, kind, epilogue, row, 0);
        if constexpr (LAST > TILE) {
            constexpr bool MEETS_EDGE = !Across::is_inside(TILE) || !Across::is_inside(LAST - 1);
            ROLLED_FOR (Size column = TILE; column < LAST; column += TILE)
                slide_tile<Down, Across, CHANNELS, TILE, MEETS_EDGE>(image, kind, epilogue, row,
                                                                     column);
        }
        slide_tile<Down, Across, CHANNELS, WIDTH - LAST, true>(image, kind, epilogue, row, LAST);
    });
}

template <typename Images, typename Down, typename Across, Size CHANNELS, typename Weights,
          typename Epilogue>
TUNED_SUMMING_KERNEL void slide(const float *x, Weighted<Weights> kind, Epilogue epilogue)
{
    slide_rows<Images, Down, Across, CHANNELS>(x, kind, epilogue);
}

template <typename Images, typename Down, typename Across, Size CHANNELS, typename T, typename Kind,
          typename Epilogue>
TUNED_KERNEL void slide(const T *x, Kind kind, Epilogue epilogue)
{
    slide_rows<Images, Down, Across, CHANNELS>(x, kind, epilogue);
}

} // namespace tuned
} // namespace
