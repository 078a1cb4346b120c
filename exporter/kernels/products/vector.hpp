// The matrix product, which also runs every convolution but the depthwise ones.
// This file cuts it into blocks, strips and tiles that suit the processor and the threads.
#pragma once

#include "kernels/products/strips.hpp"
#include "kernels/common/tasks.hpp"

namespace {
namespace tuned {

// What a core can count on in its second-level cache: a quarter of the Pi 4B's.
constexpr Size CACHED_FLOATS = 64 << 10;

// Whether weights are worth prefetching. Few of them, used by many blocks, are soon in the cache.
constexpr bool are_cold(long long weights, Size blocks)
{
    return !IS_MICROCONTROLLER && (blocks <= 2 || weights > CACHED_FLOATS);
}

// BATCHES products of ROWS by COLUMNS, in about WANTED tasks.
template <Size BATCHES, Size ROWS, Size COLUMNS, Size WANTED, typename Left> struct Blocks {
    // The tile. With few rows, more vectors side by side keep the multipliers busy.
    static constexpr Size MOST_VECTORS = std::clamp<Size>(MOST_SUMS / ROWS / 2, TILE_VECTORS, 8);
    static constexpr int WIDTH = strip_width(COLUMNS, MOST_VECTORS);
    static constexpr int TILE_WIDTH = std::min<Size>(WIDTH, MOST_VECTORS *LANES);
    static constexpr int HEIGHT =
        even_piece(ROWS, std::min<Size>(MOST_SUMS / pieces_of(TILE_WIDTH, LANES), Left::MOST_ROWS));
    static constexpr Size ALL_TILES = pieces_of(ROWS, HEIGHT),
                          ALL_STRIPS = pieces_of(COLUMNS, WIDTH);

    // A block is STRIPS strips of TILES tiles. Its rows stay in the cache while the strips pass.
    // Threads share the larger operand out, so that each reads only its own part of that.
    static constexpr Size EACH_BATCH = pieces_of(WANTED, BATCHES);
    static constexpr Size STRIPS = pieces_of(ALL_STRIPS, COLUMNS > ROWS ? EACH_BATCH : 1);
    static constexpr Size ACROSS = pieces_of(ALL_STRIPS, STRIPS);
    static constexpr Size CACHED_TILES =
        IS_MICROCONTROLLER ? 16 : std::clamp<Size>(CACHED_FLOATS / Left::LENGTH / HEIGHT, 16, 40);
    static constexpr Size SHARED_TILES =
        pieces_of(ALL_TILES, std::max<Size>(EACH_BATCH / ACROSS, 1));
    static constexpr Size TILES = even_piece(ALL_TILES, std::min(CACHED_TILES, SHARED_TILES));
    static constexpr Size DOWN = pieces_of(ALL_TILES, TILES), COUNT = DOWN * BATCHES * ACROSS;

    // For `left` and `epilogue`, each product's rows follow those of the one before.
    template <bool IS_COLD, typename Right, typename Epilogue>
    TUNED_INLINE static void multiply(Size block, const Left &left, const Right &right,
                                      const Epilogue &epilogue)
    {
        const Size batch = block / ACROSS % BATCHES, down = block / ACROSS / BATCHES;
        const Size row = batch * ROWS + down * TILES * HEIGHT;
        const Size end = end_of_tiles<HEIGHT>(epilogue.result.wanted_rows, row,
                                              std::min(row + TILES * HEIGHT, (batch + 1) * ROWS));
        if (!wants(epilogue.result.wanted_rows, row, end - row))
            return;
        for_pieces<COLUMNS, WIDTH>([&](auto width, Size column) TUNED_INLINE {
            if (ACROSS > 1 && column / (STRIPS * WIDTH) != block % ACROSS)
                return;
            if (!wants(epilogue.result.wanted_columns, column, width))
                return;
            const auto strip = right.template strip<width>(batch, column);
            for_pieces<width, TILE_WIDTH>([&](auto part, Size within) TUNED_INLINE {
                Strip<part, TILES, IS_COLD, Left>::template run<HEIGHT, ROWS % HEIGHT>(
                    left, strip.from(within), epilogue, row, end, column + within);
            });
        });
    }
};

// One product on the calling thread, for a kernel that does more around it.
template <Size ROWS, Size COLUMNS, bool IS_COLD, typename Left, typename Right, typename Epilogue>
TUNED_INLINE inline void multiply_alone(const Left &left, const Right &right,
                                        const Epilogue &epilogue)
{
    using Block = Blocks<1, ROWS, COLUMNS, 1, Left>;
    ROLLED_FOR (Size block = 0; block < Block::COUNT; ++block)
        Block::template multiply<IS_COLD>(block, left, right, epilogue);
}

// A filter that was widened with zeros needs this of its input, as zero times infinity is NaN.
template <typename Input> TUNED_KERNEL bool are_finite(Input input)
{
    Integers bits = {};
    ROLLED_FOR (Size row = 0; row < Input::Rows::COUNT; ++row)
        for_vectors<Input::Columns::COUNT>([&](auto lanes, Size column) TUNED_INLINE {
            const Vector x = input.load(lanes, row, column);
            bits |= Integers(x - x);
        });
    for (int lane = 1; lane < LANES; ++lane)
        bits[0] |= bits[lane];
    return bits[0] == 0;
}

template <Size BATCHES, Size ROWS, Size COLUMNS, typename Left, typename Right, typename Epilogue>
TUNED_KERNEL void multiply(Left left, Right right, Epilogue epilogue)
{
    constexpr long long WEIGHTS =
        1LL * BATCHES * Left::RUNS * Left::LENGTH * round_up(COLUMNS, LANES);
    constexpr Size WANTED = tasks_for(WEIGHTS * (ROWS + COST_OF_A_MOVE));
    using Block = Blocks<BATCHES, ROWS, COLUMNS, WANTED, Left>;
    for_tasks<Block::COUNT, (WANTED > 1)>([=](Size block, int) TUNED_INLINE {
        Block::template multiply<are_cold(WEIGHTS, Block::DOWN)>(block, left, right, epilogue);
    });
}

} // namespace tuned
} // namespace
