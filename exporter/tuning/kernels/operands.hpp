// The two operands of a matrix product, in the forms that products.hpp multiplies.
//
// A row on the left is RUNS runs of LENGTH numbers, which are STEP apart. A dense layer has one
// run. A convolution has one for each line or tap of its kernel, so its patches are never copied.
#pragma once

#include "windows.hpp"

namespace {
namespace tuned {

constexpr Size PANEL = 16, PANEL_ALIGNMENT = 4; // as in packing.py

template <typename Rows, typename Runs, typename Run> struct Patches {
    static constexpr Size RUNS = Runs::COUNT, LENGTH = Run::COUNT, STEP = Run::STEP;
    static constexpr int MOST_ROWS = Rows::IS_ONE_AXIS ? 12 : 10; // else each takes a register

    const float *data;

    template <int HEIGHT> struct Tile {
        const float *rows[HEIGHT];

        TUNED_INLINE Tile(const Patches &patches, Size row)
        {
            Size offsets[HEIGHT];
            consecutive_offsets<Rows>(row, offsets);
            TUNED_UNROLL for (int r = 0; r < HEIGHT; ++r)
                rows[r] = patches.data + offsets[r];
        }

        TUNED_INLINE void find_run(Size run, const float *(&starts)[HEIGHT]) const
        {
            TUNED_UNROLL for (int r = 0; r < HEIGHT; ++r)
                starts[r] = rows[r] + Runs::offset(run);
        }
    };
};

// Those of a padded convolution. A tap that falls in the padding reads zeros.
template <typename Images, typename Down, typename Across, Size CHANNELS> struct PaddedPatches {
    static constexpr Size RUNS = Down::TAPS * Across::TAPS, LENGTH = CHANNELS, STEP = 1;
    static constexpr int MOST_ROWS = 10;

    const float *data;

    template <int HEIGHT> struct Tile {
        const float *data;
        Size offsets[HEIGHT], y[HEIGHT], x[HEIGHT];
        bool is_inside = true;

        TUNED_INLINE Tile(const PaddedPatches &patches, std::size_t row) : data(patches.data)
        {
            Size across = row % Across::RESULTS, down = row / Across::RESULTS % Down::RESULTS;
            Size image = row / (Across::RESULTS * Down::RESULTS);
            TUNED_ROLLED for (int r = 0; r < HEIGHT; ++r) {
                y[r] = Down::first(down);
                x[r] = Across::first(across);
                offsets[r] = Images::offset(image) + y[r] * Down::STEP + x[r] * Across::STEP;
                is_inside &= Down::is_inside(down) & Across::is_inside(across);
                if (++across < Across::RESULTS)
                    continue;
                across = 0;
                down = (down + 1) % Down::RESULTS;
                image += down == 0;
            }
        }

        TUNED_INLINE void find_run(std::size_t tap, const float *(&starts)[HEIGHT]) const
        {
            const Size dy = tap / Across::TAPS * Down::DILATION;
            const Size dx = tap % Across::TAPS * Across::DILATION;
            const Size moved = dy * Down::STEP + dx * Across::STEP;
            if (is_inside) {
                TUNED_UNROLL for (int r = 0; r < HEIGHT; ++r)
                    starts[r] = data + (offsets[r] + moved);
                return;
            }
            TUNED_UNROLL for (int r = 0; r < HEIGHT; ++r) {
                const bool is_pixel = Down::holds(y[r] + dy) & Across::holds(x[r] + dx);
                starts[r] = is_pixel ? data + (offsets[r] + moved) : ZEROS<CHANNELS>;
            }
        }
    };
};

// The right operand when it is constant: panels of 16 columns, each stored depth by depth. The
// layout is the same for every processor. The last panel is only as wide as it has to be.
template <Size DEPTH, Size COLUMNS> struct Packed {
    static constexpr bool IS_PACKED = true;

    const float *data;

    TUNED_INLINE const float *start(Size batch, Size column) const
    {
        return data + (batch * round_up(COLUMNS, PANEL_ALIGNMENT) + column) * DEPTH;
    }

    // Vector `number` at this depth, of the WIDTH columns from `start`.
    template <int WIDTH, int COUNT>
    TUNED_INLINE static Vector load(Lanes<COUNT>, const float *start, Size depth, int number)
    {
        const Size panel = number * LANES / PANEL * PANEL;
        const Size pitch = std::min(PANEL, round_up(WIDTH, PANEL_ALIGNMENT) - panel);
        const float *from = start + panel * DEPTH + depth * pitch + number * LANES % PANEL;
        return tuned::load(Lanes<round_up(COUNT, PANEL_ALIGNMENT)>{}, from);
    }
};

// The right operand when the model computes it, as in attention.
template <typename Batches, Size DEPTH_STEP> struct Computed {
    static constexpr bool IS_PACKED = false;

    const float *data;

    TUNED_INLINE const float *start(Size batch, Size column) const
    {
        return data + Batches::offset(batch) + column;
    }

    template <int WIDTH, int COUNT>
    TUNED_INLINE static Vector load(Lanes<COUNT> lanes, const float *start, Size depth, int number)
    {
        return tuned::load(lanes, start + depth * DEPTH_STEP + number * LANES);
    }
};

} // namespace tuned
} // namespace
