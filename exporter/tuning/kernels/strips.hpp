// The inner loops of the matrix product: a strip of columns, tile by tile down some rows.
//
// A tile of the result stays in registers while it is summed. At each step of the depth, one
// number from each row on the left is multiplied by a few vectors of one row on the right.
#pragma once

#include "operands.hpp"

namespace {
namespace tuned {

// A deep product is summed in parts, so that a part's weights stay in the cache for all the tiles.
template <Size RUNS, Size LENGTH, bool IS_CUT> struct DepthParts {
    static constexpr Size MOST = IS_CUT ? 320 : RUNS * LENGTH;
    static constexpr Size PIECE = even_piece(LENGTH, MOST), PIECES = pieces_of(LENGTH, PIECE);
    static constexpr Size GROUP = even_piece(RUNS, std::max<Size>(MOST / LENGTH, 1));
    static constexpr Size COUNT = pieces_of(RUNS, GROUP) * PIECES;

    Size first_run, end_run, first, end;

    TUNED_INLINE explicit DepthParts(Size part)
        : first_run(part / PIECES * GROUP), end_run(std::min(first_run + GROUP, RUNS)),
          first(part % PIECES * PIECE), end(std::min(first + PIECE, LENGTH))
    {
    }
};

// Asks for the weights that come next, a little at each step, while TILES tiles use these.
// They may be the next layer's. An address past the last of them does no harm.
template <Size PANELS, Size DEPTH, Size TILES> struct Prefetcher {
    static constexpr Size STEP_BYTES = PANEL * sizeof(float);
    std::uintptr_t next;

    TUNED_INLINE Prefetcher(const float *strip, Size next_depth)
        : next(reinterpret_cast<std::uintptr_t>(strip) +
               STEP_BYTES * (next_depth < DEPTH ? next_depth : PANELS * DEPTH))
    {
    }

    TUNED_INLINE void step()
    {
        TUNED_UNROLL for (Size panel = 0; panel < PANELS; ++panel)
            __builtin_prefetch(reinterpret_cast<void *>(next + panel * DEPTH * STEP_BYTES), 0, 2);
        next += pieces_of(STEP_BYTES, TILES);
    }
};

// WIDTH columns of up to TILES tiles. IS_COLD says that the weights are not in the cache.
template <int WIDTH, Size TILES, bool IS_COLD, typename Left, typename Right> struct Strip {
    static constexpr int VECTORS = pieces_of(WIDTH, LANES);
    static constexpr Size DEPTH = Left::RUNS * Left::LENGTH;
    static constexpr bool IS_CUT = TILES > 1 && DEPTH > 512;
    using Part = DepthParts<Left::RUNS, Left::LENGTH, IS_CUT>;
    using Ahead =
        Prefetcher<IS_COLD && Right::IS_PACKED ? pieces_of(WIDTH, PANEL) : 0, DEPTH, TILES>;

    template <int HEIGHT>
    TUNED_INLINE static void accumulate(Vector (&sums)[HEIGHT][VECTORS], const Left &left, Size row,
                                        const float *right, Part part, Ahead &ahead)
    {
        const typename Left::template Tile<HEIGHT> tile(left, row);
        TUNED_ROLLED for (Size run = part.first_run; run < part.end_run; ++run) {
            const float *from[HEIGHT];
            tile.find_run(run, from);
            TUNED_ROLLED for (Size k = part.first; k < part.end; ++k) {
                Vector factors[VECTORS];
                for_registers<WIDTH>([&](auto lanes, int v) TUNED_INLINE {
                    factors[v] =
                        Right::template load<WIDTH>(lanes, right, run * Left::LENGTH + k, v);
                });
                ahead.step();
                TUNED_UNROLL for (int r = 0; r < HEIGHT; ++r) {
                    const Vector x = splat(from[r][k * Left::STEP]);
                    TUNED_UNROLL for (int v = 0; v < VECTORS; ++v)
                        sums[r][v] = multiply_add(factors[v], x, sums[r][v]);
                }
            }
        }
    }

    // Between the parts of the depth, the tile's sums wait in `kept`. Were this inlined, the
    // compiler would hold the sink's constants in registers that the sums need.
    template <int HEIGHT, typename Sink>
    TUNED_KERNEL static Ahead tile(Left left, const float *right, const Sink &shared_sink, Size row,
                                   Size column, Size part, Vector (*kept)[VECTORS], Ahead ahead)
    {
        Vector sums[HEIGHT][VECTORS];
        TUNED_UNROLL for (int r = 0; r < HEIGHT; ++r) TUNED_UNROLL
            for (int v = 0; v < VECTORS; ++v)
                sums[r][v] = IS_CUT ? kept[r][v] : Vector{};
        accumulate(sums, left, row, right, Part(IS_CUT ? part : 0), ahead);
        if (!IS_CUT || part == Part::COUNT - 1) {
            const Sink sink = shared_sink; // a copy, so that no store can seem to change it
            put_tile<HEIGHT, WIDTH>(sink, row, column, sums);
            return ahead;
        }
        TUNED_UNROLL for (int r = 0; r < HEIGHT; ++r) TUNED_UNROLL
            for (int v = 0; v < VECTORS; ++v)
                kept[r][v] = sums[r][v];
        return ahead;
    }

    // The rows from `first` to `end` are whole tiles of HEIGHT, and perhaps one of LAST_HEIGHT.
    template <int HEIGHT, int LAST_HEIGHT, typename Sink>
    TUNED_KERNEL static void run(Left left, const float *right, const Sink &sink, Size first,
                                 Size end, Size column)
    {
        Vector kept[IS_CUT ? TILES * HEIGHT : 1][VECTORS] = {};
        TUNED_ROLLED for (Size part = 0; part < Part::COUNT; ++part) {
            const Part next(part + 1);
            Ahead ahead(right, next.first_run * Left::LENGTH + next.first);
            const auto kept_for = [&](Size row) { return IS_CUT ? kept + (row - first) : kept; };
            Size row = first;
            TUNED_ROLLED for (; row + HEIGHT <= end; row += HEIGHT)
                ahead = tile<HEIGHT>(left, right, sink, row, column, part, kept_for(row), ahead);
            if constexpr (LAST_HEIGHT > 0)
                if (row < end)
                    tile<LAST_HEIGHT>(left, right, sink, row, column, part, kept_for(row), ahead);
        }
    }
};

} // namespace tuned
} // namespace
