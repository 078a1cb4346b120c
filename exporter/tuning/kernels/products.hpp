// The matrix product, which also runs every convolution but the depthwise ones.
//
// A tile of the result stays in registers while it is summed. At each step of the depth, one
// number from each row on the left is multiplied by a few vectors of one row on the right.
#pragma once

#include "matrices.hpp"
#include "tasks.hpp"

namespace {
namespace tuned {

constexpr Size PANEL = 16, PANEL_ALIGNMENT = 4; // as in packing.py
constexpr Size CACHE_LINE = 64;

// The left operand. Each row is some runs of evenly spaced numbers: one for a dense layer, and one
// for each line of the kernel for a convolution, whose patches are never copied.
template <typename Rows, typename Runs, typename Run> struct Patches {
    using Place = const float *;
    static constexpr Size RUNS = Runs::COUNT, LENGTH = Run::COUNT, STEP = Run::STEP;
    static constexpr int MOST_ROWS = RUNS == 1 ? 12 : 10; // each may take an address register

    const float *data;

    TUNED_INLINE Place place(Size row) const { return data + Rows::offset(row); }
    TUNED_INLINE const float *run(Place row, Size run) const { return row + Runs::offset(run); }
};

// The right operand when it is constant: panels of 16 columns, each stored depth by depth. The
// layout is the same for every processor. The last panel is only as wide as it has to be.
template <Size DEPTH, Size COLUMNS> struct Packed {
    static constexpr bool IS_STREAMED = true;
    static constexpr Size PADDED = round_up(COLUMNS, PANEL_ALIGNMENT);

    const float *data;

    TUNED_INLINE const float *start(Size batch, Size column) const
    {
        return data + (batch * PADDED + column) * DEPTH;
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
    static constexpr bool IS_STREAMED = false;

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

// The shape of tile for a result of this size.
template <Size ROWS, Size COLUMNS, int MOST_ROWS> struct Tiling {
    // With few rows, more vectors side by side keep the multipliers busy.
    static constexpr Size MOST_VECTORS = std::clamp<Size>(MOST_SUMS / ROWS / 2, TILE_VECTORS, 8);
    static constexpr Size PANELS = even_piece(pieces_of(COLUMNS, PANEL), MOST_VECTORS * LANES / PANEL);
    static constexpr int WIDTH = std::min(COLUMNS, PANELS * PANEL);
    static constexpr int HEIGHT =
        even_piece(ROWS, std::min<Size>(MOST_SUMS / pieces_of(WIDTH, LANES), MOST_ROWS));
    static constexpr Size DOWN = pieces_of(ROWS, HEIGHT), ACROSS = pieces_of(COLUMNS, WIDTH);
};

// Asks for the weights that come next while these are in use, BYTES at each step of the depth.
// They may be the next layer's. An address past the last of them does no harm.
template <Size BYTES> struct Prefetcher {
    std::uintptr_t next;

    TUNED_INLINE void step()
    {
        TUNED_UNROLL for (Size byte = 0; byte < BYTES; byte += CACHE_LINE)
            __builtin_prefetch(reinterpret_cast<const void *>(next + byte), 0, 2);
        next += BYTES;
    }
};

template <int HEIGHT, int WIDTH, typename Right, typename Left, typename Sink, typename Ahead>
TUNED_INLINE inline void multiply_tile(const Left &left, const float *right, const Sink &sink,
                                       Size row, Size column, Ahead &ahead)
{
    constexpr int VECTORS = pieces_of(WIDTH, LANES);
    Vector sums[HEIGHT][VECTORS];
    typename Left::Place places[HEIGHT];
    TUNED_UNROLL for (int r = 0; r < HEIGHT; ++r) {
        places[r] = left.place(row + r);
        TUNED_UNROLL for (int v = 0; v < VECTORS; ++v)
            sums[r][v] = Vector{};
    }
    TUNED_ROLLED for (Size run = 0; run < Left::RUNS; ++run) {
        const float *from[HEIGHT];
        TUNED_UNROLL for (int r = 0; r < HEIGHT; ++r)
            from[r] = left.run(places[r], run);
        TUNED_ROLLED for (Size k = 0; k < Left::LENGTH; ++k) {
            Vector factors[VECTORS];
            for_registers<WIDTH>([&](auto lanes, int v) TUNED_INLINE {
                factors[v] = Right::template load<WIDTH>(lanes, right, run * Left::LENGTH + k, v);
            });
            ahead.step();
            TUNED_UNROLL for (int r = 0; r < HEIGHT; ++r) {
                const Vector x = splat(from[r][k * Left::STEP]);
                TUNED_UNROLL for (int v = 0; v < VECTORS; ++v)
                    sums[r][v] = multiply_add(factors[v], x, sums[r][v]);
            }
        }
    }
    put_tile<HEIGHT, WIDTH>(sink, row, column, sums);
}

// The tiles of one strip of columns, down the rows from `row` to `end`. Those are whole tiles of
// HEIGHT, and perhaps one of LAST_HEIGHT. A strip has about TILES of them.
template <int HEIGHT, int LAST_HEIGHT, int WIDTH, Size TILES, typename Right, typename Left,
          typename Sink>
TUNED_KERNEL void multiply_strip(const Left &shared_left, const float *right,
                                 const Sink &shared_sink, Size row, Size end, Size column)
{
    const Left left = shared_left; // copies, so that no store can seem to change them
    const Sink sink = shared_sink;
    constexpr Size STEP_BYTES = WIDTH * sizeof(float), DEPTH = Left::RUNS * Left::LENGTH;
    Prefetcher<Right::IS_STREAMED && TILES ? pieces_of(STEP_BYTES, std::max<Size>(TILES, 1)) : 0> ahead{
        reinterpret_cast<std::uintptr_t>(right) + STEP_BYTES * DEPTH};
    TUNED_ROLLED for (; row + HEIGHT <= end; row += HEIGHT)
        multiply_tile<HEIGHT, WIDTH, Right>(left, right, sink, row, column, ahead);
    if constexpr (LAST_HEIGHT > 0)
        if (row < end)
            multiply_tile<LAST_HEIGHT, WIDTH, Right>(left, right, sink, row, column, ahead);
}

// One small product, on the calling thread, for a kernel that does more around it.
template <Size ROWS, Size COLUMNS, bool IS_COLD = true, typename Left, typename Right, typename Sink>
TUNED_INLINE inline void multiply_alone(const Left &left, const Right &right, Size batch, const Sink &sink)
{
    using Tile = Tiling<ROWS, COLUMNS, Left::MOST_ROWS>;
    for_pieces<COLUMNS, Tile::WIDTH>([&](auto width, Size column) TUNED_INLINE {
        multiply_strip<Tile::HEIGHT, ROWS % Tile::HEIGHT, width, IS_COLD ? Tile::DOWN : 0, Right>(
            left, right.start(batch, column), sink, 0, ROWS, column);
    });
}

// Cuts a product into blocks of tiles. A block's rows stay in the cache while the strips pass.
template <Size BATCHES, Size ROWS, Size COLUMNS, typename Left> struct Blocks {
    using Tile = Tiling<ROWS, COLUMNS, Left::MOST_ROWS>;
    static constexpr Size DEPTH = Left::RUNS * Left::LENGTH;
    static constexpr Size CACHED_FLOATS = 48 << 10;
    static constexpr Size WANTED = tasks_for(1LL * BATCHES * ROWS * DEPTH * round_up(COLUMNS, LANES));
    static constexpr Size EACH_BATCH = pieces_of(WANTED, BATCHES);

    // Threads share the larger operand out, so that each reads only its own part of that.
    static constexpr Size PARTS_ACROSS = COLUMNS > ROWS ? std::min(Tile::ACROSS, EACH_BATCH) : 1;
    static constexpr Size STRIPS = pieces_of(Tile::ACROSS, PARTS_ACROSS);
    static constexpr Size ACROSS = pieces_of(Tile::ACROSS, STRIPS);
    static constexpr Size FITTING = std::clamp<Size>(CACHED_FLOATS / (Left::LENGTH + COLUMNS) / Tile::HEIGHT, 8, 40);
    static constexpr Size TILES = even_piece(
        Tile::DOWN, std::min(FITTING, pieces_of(Tile::DOWN, std::max<Size>(EACH_BATCH / ACROSS, 1))));
    static constexpr Size DOWN = pieces_of(Tile::DOWN, TILES);
};

// BATCHES products of ROWS by COLUMNS. For `left` and `sink`, each one's rows follow the last's.
template <Size BATCHES, Size ROWS, Size COLUMNS, typename Left, typename Right, typename Sink>
TUNED_KERNEL void multiply(Left left, Right right, Sink sink)
{
    using Block = Blocks<BATCHES, ROWS, COLUMNS, Left>;
    constexpr int HEIGHT = Block::Tile::HEIGHT, WIDTH = Block::Tile::WIDTH;
    // After many blocks the weights have long been in the cache.
    constexpr Size TILES = Block::DOWN <= 8 ? Block::TILES : 0;
    constexpr Size TASKS = Block::DOWN * BATCHES * Block::ACROSS;
    for_tasks<TASKS, (Block::WANTED > 1)>([=](Size task, int) {
        const Size batch = task / Block::ACROSS % BATCHES, down = task / Block::ACROSS / BATCHES;
        const Size row = batch * ROWS + down * Block::TILES * HEIGHT;
        const Size end = std::min(row + Block::TILES * HEIGHT, (batch + 1) * ROWS);
        const Size first = task % Block::ACROSS * Block::STRIPS * WIDTH;
        const Size last = std::min(first + Block::STRIPS * WIDTH, COLUMNS);
        Size column = first;
        TUNED_ROLLED for (; column + WIDTH <= last; column += WIDTH)
            multiply_strip<HEIGHT, ROWS % HEIGHT, WIDTH, TILES, Right>(
                left, right.start(batch, column), sink, row, end, column);
        if constexpr (COLUMNS % WIDTH > 0)
            if (column < last)
                multiply_strip<HEIGHT, ROWS % HEIGHT, COLUMNS % WIDTH, TILES, Right>(
                    left, right.start(batch, column), sink, row, end, column);
    });
}

} // namespace tuned
} // namespace
