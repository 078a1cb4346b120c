// The inner loops of the matrix product: a strip of columns, tile by tile down some rows.
//
// A tile of the result stays in registers while it is summed. At each step of the depth, one
// number from each row on the left is multiplied by a few vectors of one row on the right.
#pragma once

#include "kernels/products/operands.hpp"

namespace {
namespace tuned {

// A deep product is summed in parts, so that a part's weights stay in the cache for all the tiles.
// Small weights are on the stack meanwhile.
constexpr Size DEEPEST_WHOLE = IS_MICROCONTROLLER ? 64 : 512;
constexpr Size DEEPEST_PART = IS_MICROCONTROLLER ? 64 : 320;

template <Size RUNS, Size LENGTH, bool IS_CUT> struct DepthParts {
    static constexpr Size MOST = IS_CUT ? DEEPEST_PART : RUNS * LENGTH;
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

constexpr Size STEP_BYTES = PANEL * sizeof(float);

// Each tile's share of the weights. With a size in a range, fewer than TILES may run.
template <Size TILES, bool IS_FIXED> struct Pace {
    TUNED_INLINE explicit Pace(Size) {}
    TUNED_INLINE static Size bytes_in(Size steps) { return pieces_of(steps * STEP_BYTES, TILES); }
};

template <Size TILES> struct Pace<TILES, false> {
    Size bytes;

    TUNED_INLINE explicit Pace(Size tiles) : bytes(pieces_of(STEP_BYTES, tiles)) {}
    TUNED_INLINE Size bytes_in(Size steps) const { return steps * bytes; }
};

// Asks for the weights that come next, a little at each step, while TILES tiles use these.
// They may be the next layer's. An address past the last of them does no harm.
template <Size PANELS, Size DEPTH, Size TILES, bool IS_FIXED>
struct Prefetcher : Pace<TILES, IS_FIXED> {
    std::uintptr_t next;

    template <typename Right>
    TUNED_INLINE Prefetcher(const Right &strip, Size next_depth, Size tiles)
        : Pace<TILES, IS_FIXED>(tiles), next(0)
    {
        if constexpr (PANELS > 0)
            next = reinterpret_cast<std::uintptr_t>(strip.data) +
                   STEP_BYTES * (next_depth < DEPTH ? next_depth : PANELS * DEPTH);
    }

    template <int STEPS> TUNED_INLINE void advance()
    {
        constexpr Size LINES = pieces_of(STEPS, TILES);
        UNROLLED_FOR (Size line = 0; line < LINES; ++line)
            UNROLLED_FOR (Size panel = 0; panel < PANELS; ++panel) {
                const std::uintptr_t place = next + (panel * DEPTH + line) * STEP_BYTES;
                __builtin_prefetch(reinterpret_cast<void *>(place), 0, 2);
            }
        next += this->bytes_in(STEPS);
    }
};

// Part of a strip of small weights, as floats.
template <int VECTORS> struct Expanded {
    static constexpr bool IS_PACKED = false;

    const Vector (*depths)[VECTORS];
    Size first;

    template <int COUNT> TUNED_INLINE Vector load(Lanes<COUNT>, Size depth, int number) const
    {
        return depths[depth - first][number];
    }
};

// WIDTH columns of up to TILES tiles. IS_COLD says that the weights are not in the cache.
template <int WIDTH, Size TILES, bool IS_COLD, typename Left> struct Strip {
    static constexpr int VECTORS = pieces_of(WIDTH, LANES);
    static constexpr Size DEPTH = Left::RUNS * Left::LENGTH;
    static constexpr bool IS_CUT = TILES > 1 && DEPTH > DEEPEST_WHOLE;
    using Part = DepthParts<Left::RUNS, Left::LENGTH, IS_CUT>;

    static constexpr bool takes_vectors_of_rows(int height)
    {
        const int registers = height * VECTORS + height + VECTORS;
        return has_lane_products(registers) && Left::STRIDE == 1 && Left::LENGTH >= LANES;
    }

    template <typename Right>
    TUNED_INLINE static void load_factors(Vector (&factors)[VECTORS], const Right &right,
                                          Size depth)
    {
        for_registers<WIDTH>([&](auto lanes, int v)
                                 TUNED_INLINE { factors[v] = right.load(lanes, depth, v); });
    }

    // LANES steps, with one load from each row.
    template <int HEIGHT, typename Right>
    TUNED_INLINE static void add_steps(Sums (&sums)[HEIGHT][VECTORS], const float *(&from)[HEIGHT],
                                       Size k, const Right &right, Size depth)
    {
        Vector x[HEIGHT];
        UNROLLED_FOR (int r = 0; r < HEIGHT; ++r)
            x[r] = load(ALL_LANES, from[r] + k);
        for_constants<LANES>([&](auto lane) TUNED_INLINE {
            Vector factors[VECTORS];
            load_factors(factors, right, depth + lane);
            UNROLLED_FOR (int r = 0; r < HEIGHT; ++r)
                UNROLLED_FOR (int v = 0; v < VECTORS; ++v)
                    sums[r][v] = add_lane_product<lane>(sums[r][v], factors[v], x[r]);
            keep_in_order();
        });
    }

    template <int HEIGHT, typename Right, typename Ahead>
    TUNED_INLINE static void accumulate(Sums (&sums)[HEIGHT][VECTORS], const Left &left, Size row,
                                        const Right &right, Part part, Ahead &ahead)
    {
        constexpr bool HAS_STEPS = takes_vectors_of_rows(HEIGHT);
        const Size end_of_steps =
            HAS_STEPS ? part.end - (part.end - part.first) % LANES : part.first;
        const typename Left::template Tile<HEIGHT> tile(left, row);
        ROLLED_FOR (Size run = part.first_run; run < part.end_run; ++run) {
            const float *from[HEIGHT];
            tile.find_run(run, from);
#ifdef TUNED_HAS_RUN_PRODUCTS
            if constexpr (HEIGHT == 4 && VECTORS == 1 && Right::IS_PACKED && Left::STRIDE == 1) {
                const Size k = part.first, depth = run * Left::LENGTH + k;
                add_run<Right::PITCH>(sums, {from[0] + k, from[1] + k, from[2] + k, from[3] + k},
                                      right.data + depth * Right::PITCH, part.end - k);
                continue;
            }
#endif
            if constexpr (HAS_STEPS)
                ROLLED_FOR (Size k = part.first; k < end_of_steps; k += LANES) {
                    add_steps(sums, from, k, right, run * Left::LENGTH + k);
                    ahead.template advance<LANES>();
                }
            const auto add_step = [&](Size k) TUNED_INLINE {
                Vector factors[VECTORS];
                load_factors(factors, right, run * Left::LENGTH + k);
                ahead.template advance<1>();
                UNROLLED_FOR (int r = 0; r < HEIGHT; ++r) {
                    const float x = from[r][k * Left::STRIDE];
                    UNROLLED_FOR (int v = 0; v < VECTORS; ++v)
                        sums[r][v] = add_product(sums[r][v], factors[v], x);
                }
            };
            // In a narrow group, the loop's own instructions would take as long as its few
            // products.
            if constexpr (VECTORS == 1 && Left::LENGTH <= 8 && !HAS_STEPS && !IS_MICROCONTROLLER)
                UNROLLED_FOR (Size k = 0; k < Left::LENGTH; ++k)
                    add_step(k);
            else
                ROLLED_FOR (Size k = end_of_steps; k < part.end; ++k)
                    add_step(k);
        }
    }

    // Between the parts of the depth, the tile's sums wait in `kept`. Were this inlined, the
    // compiler would hold the epilogue's constants in registers that the sums need.
    template <int HEIGHT, typename Right, typename Epilogue, typename Ahead>
    TUNED_SUMMING_KERNEL static Ahead tile(Left left, Right right, const Epilogue &shared_epilogue,
                                           Size row, Size column, Size part,
                                           Vector (*kept)[VECTORS], Ahead ahead)
    {
        Sums running[HEIGHT][VECTORS];
        UNROLLED_FOR (int r = 0; r < HEIGHT; ++r)
            UNROLLED_FOR (int v = 0; v < VECTORS; ++v)
                running[r][v] = as_sums(IS_CUT ? kept[r][v] : Vector{});
        accumulate(running, left, row, right, Part(IS_CUT ? part : 0), ahead);
        Vector sums[HEIGHT][VECTORS];
        UNROLLED_FOR (int r = 0; r < HEIGHT; ++r)
            UNROLLED_FOR (int v = 0; v < VECTORS; ++v)
                sums[r][v] = as_vector(running[r][v]);
        if (!IS_CUT || part == Part::COUNT - 1) {
            // A copy, so that no store can seem to change it.
            const Epilogue epilogue = shared_epilogue;
            put_tile<HEIGHT, WIDTH>(epilogue, row, column, sums);
            return ahead;
        }
        UNROLLED_FOR (int r = 0; r < HEIGHT; ++r)
            UNROLLED_FOR (int v = 0; v < VECTORS; ++v)
                kept[r][v] = sums[r][v];
        return ahead;
    }

    // Small weights become floats once for all the tiles that use them.
    template <typename Right>
    TUNED_INLINE static Expanded<VECTORS> expand(const Right &right, Part part,
                                                 Vector (*depths)[VECTORS])
    {
        const Size first = part.first_run * Left::LENGTH + part.first;
        const Size end = (part.end_run - 1) * Left::LENGTH + part.end;
        ROLLED_FOR (Size depth = first; depth < end; ++depth)
            load_factors(depths[depth - first], right, depth);
        return {depths, first};
    }

    // The rows from `first` to `end` are whole tiles of HEIGHT, and perhaps one of LAST_HEIGHT.
    template <int HEIGHT, int LAST_HEIGHT, typename Right, typename Epilogue>
    TUNED_KERNEL static void run(Left left, Right right, const Epilogue &epilogue, Size first,
                                 Size end, Size column)
    {
        constexpr Size PANELS = IS_COLD && Right::IS_PACKED ? pieces_of(WIDTH, PANEL) : 0;
        using Ahead =
            Prefetcher<PANELS, DEPTH, TILES, decltype(epilogue.result.wanted_rows)::IS_ALL>;
        Vector kept[IS_CUT ? TILES * HEIGHT : 1][VECTORS] = {};
        const auto kept_for = [&](Size row) { return IS_CUT ? kept + (row - first) : kept; };
        const auto run_part = [&](auto weights, Size part) TUNED_INLINE {
            const Part next(part + 1);
            Ahead ahead(right, next.first_run * Left::LENGTH + next.first,
                        pieces_of(end - first, HEIGHT));
            Size row = first;
            ROLLED_FOR (; row + HEIGHT <= end; row += HEIGHT)
                ahead =
                    tile<HEIGHT>(left, weights, epilogue, row, column, part, kept_for(row), ahead);
            if constexpr (LAST_HEIGHT > 0)
                if (row < end)
                    tile<LAST_HEIGHT>(left, weights, epilogue, row, column, part, kept_for(row),
                                      ahead);
        };
        ROLLED_FOR (Size part = 0; part < Part::COUNT; ++part)
            if constexpr (Right::IS_SMALL && TILES > 1) {
                Vector depths[Part::GROUP * Part::PIECE][VECTORS];
                run_part(expand(right, Part(part), depths), part);
            } else {
                run_part(right, part);
            }
    }
};

} // namespace tuned
} // namespace
