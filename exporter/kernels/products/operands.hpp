// The two operands of a matrix product, in the forms that vector.hpp multiplies.
//
// A row on the left is RUNS runs of LENGTH numbers, which are STRIDE apart. A dense layer has one
// run. A convolution has one for each line or tap of its kernel, so its patches are never copied.
#pragma once

#include "kernels/convolution/windows.hpp"

namespace {
namespace tuned {

// A strip is whole panels. A processor with few registers takes one in several tiles.
constexpr Size strip_width(Size columns, Size most_vectors)
{
    const Size most_panels = std::max<Size>(most_vectors * LANES / PANEL, 1);
    return std::min(columns, even_piece(pieces_of(columns, PANEL), most_panels) * PANEL);
}

template <typename Rows, typename Runs, typename Run> struct Patches {
    static constexpr Size RUNS = Runs::COUNT, LENGTH = Run::COUNT, STRIDE = Run::STRIDE;
    static constexpr int MOST_ROWS = Rows::IS_ONE_AXIS ? 12 : 10; // else each takes a register

    const float *data;

    template <int HEIGHT> struct Tile {
        const float *rows[HEIGHT];

        TUNED_INLINE Tile(const Patches &patches, Size row)
        {
            Size offsets[HEIGHT];
            consecutive_offsets<Rows>(row, offsets);
            UNROLLED_FOR (int r = 0; r < HEIGHT; ++r)
                rows[r] = patches.data + offsets[r];
        }

        TUNED_INLINE void find_run(Size run, const float *(&starts)[HEIGHT]) const
        {
            UNROLLED_FOR (int r = 0; r < HEIGHT; ++r)
                starts[r] = rows[r] + Runs::offset(run);
        }
    };
};

// Those of a padded convolution. A tap that falls in the padding reads zeros.
template <typename Images, typename Down, typename Across, Size CHANNELS> struct PaddedPatches {
    static constexpr Size RUNS = Down::TAPS * Across::TAPS, LENGTH = CHANNELS, STRIDE = 1;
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
            ROLLED_FOR (int r = 0; r < HEIGHT; ++r) {
                y[r] = Down::first(down);
                x[r] = Across::first(across);
                offsets[r] =
                    Images::offset(image) + y[r] * Down::PIXEL_STRIDE + x[r] * Across::PIXEL_STRIDE;
                is_inside &= Down::is_inside(down);
                is_inside &= Across::is_inside(across);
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
            const Size moved = dy * Down::PIXEL_STRIDE + dx * Across::PIXEL_STRIDE;
            if (is_inside) {
                UNROLLED_FOR (int r = 0; r < HEIGHT; ++r)
                    starts[r] = data + (offsets[r] + moved);
                return;
            }
            UNROLLED_FOR (int r = 0; r < HEIGHT; ++r) {
                bool is_pixel = Down::holds(y[r] + dy);
                is_pixel &= Across::holds(x[r] + dx); // without a branch
                starts[r] = is_pixel ? data + (offsets[r] + moved) : ZEROS<CHANNELS>;
            }
        }
    };
};

// The right operand gives a strip: WIDTH of its columns, which are loaded a vector at a time.
// `from` leaves out its first columns, for a tile that ends within the same panel.

// When it is constant, it is panels of 16 columns, each stored depth by depth. The layout is the
// same for every processor. The last panel is only as wide as it has to be.
template <Size DEPTH, Size COLUMNS> struct Packed {
    static constexpr Size PADDED = round_up(COLUMNS, PANEL_ALIGNMENT);

    const float *data;

    template <int WIDTH> struct Strip {
        static constexpr bool IS_PACKED = true, IS_SMALL = false;
        static constexpr Size PITCH = std::min(PANEL, round_up(WIDTH, PANEL_ALIGNMENT));

        const float *data;

        TUNED_INLINE Strip from(Size column) const { return {data + column}; }

        template <int COUNT> TUNED_INLINE Vector load(Lanes<COUNT>, Size depth, int number) const
        {
            const Size panel = number * LANES / PANEL * PANEL;
            const Size pitch = std::min(PANEL, round_up(WIDTH, PANEL_ALIGNMENT) - panel);
            const float *from = data + panel * DEPTH + depth * pitch + number * LANES % PANEL;
            return tuned::load(Lanes<round_up(COUNT, PANEL_ALIGNMENT)>{}, from);
        }
    };

    template <int WIDTH> TUNED_INLINE Strip<WIDTH> strip(Size batch, Size column) const
    {
        return {data + (batch * PADDED + column) * DEPTH};
    }

    template <int COUNT> TUNED_INLINE Vector at(Lanes<COUNT> lanes, Size depth, Size column) const
    {
        constexpr Size WHOLE = PADDED / PANEL * PANEL;
        const Size panel = std::size_t(column) / PANEL * PANEL;
        const Size pitch = WHOLE == PADDED || panel < WHOLE ? PANEL : PADDED - WHOLE;
        return load(lanes, data + panel * DEPTH + depth * pitch + (column - panel));
    }
};

// When the model computes it, as in attention.
template <typename Batches, Size DEPTH_STRIDE> struct Computed {
    const float *data;

    struct Strip {
        static constexpr bool IS_PACKED = false, IS_SMALL = false;

        const float *data;

        TUNED_INLINE Strip from(Size column) const { return {data + column}; }

        template <int COUNT>
        TUNED_INLINE Vector load(Lanes<COUNT> lanes, Size depth, int number) const
        {
            return tuned::load(lanes, data + depth * DEPTH_STRIDE + number * LANES);
        }
    };

    template <int WIDTH> TUNED_INLINE Strip strip(Size batch, Size column) const
    {
        return {data + Batches::offset(batch) + column};
    }
};

} // namespace tuned
} // namespace
