// The matrix product of bytes, which also runs every quantized convolution but the depthwise ones.
//
// The sum of (x - x_zero) * (w - w_zero) is that of x * w, less x_zero times the sum of the
// weights, less w_zero times the sum of (x - x_zero). The epilogue gets it with the bias.
#pragma once

#include "kernels/products/scalar_dots.hpp"

#ifndef TUNED_HAS_SCALAR_DOTS

namespace {
namespace tuned {

// Up to ROWS rows of the left operand, in the form that this processor multiplies.
template <Size ROWS, Size DEPTH, bool IS_NARROW> struct ByteRows {
    static constexpr bool QUADS_ARE_SIGNED = tuned::QUADS_ARE_SIGNED && !IS_NARROW;
    static constexpr int PLANES = IS_NARROW ? 1 : tuned::PLANES;
    static constexpr Size QUADS = pieces_of(DEPTH, 4), PLANE = round_up(ROWS * QUADS, LANES);

    alignas(64) Quad quads[PLANES * PLANE];
    std::int32_t sums[ROWS];
    std::int32_t zero;

    template <bool IS_SUMMED, typename Left>
    TUNED_INLINE void fill(const Left &left, Size first, Size count)
    {
        using T = typename Left::Element;
        constexpr bool IS_FLIPPED = std::is_signed_v<T> != QUADS_ARE_SIGNED;
        ROLLED_FOR (Size row = 0; row < count; ++row)
            left.copy_row(first + row, reinterpret_cast<T *>(quads + row * QUADS));
        if constexpr (IS_SUMMED)
            ROLLED_FOR (Size row = 0; row < count; ++row)
                sums[row] = sum_of(reinterpret_cast<T *>(quads + row * QUADS)) - DEPTH * *left.zero;
        zero = *left.zero + (!IS_FLIPPED ? 0 : QUADS_ARE_SIGNED ? -128 : 128);
        if constexpr (IS_FLIPPED || PLANES > 1)
            ROLLED_FOR (Size at = 0; at < count * QUADS; at += LANES)
                convert<IS_FLIPPED>(quads + at);
    }

private:
    template <typename T> TUNED_INLINE static std::int32_t sum_of(const T *row)
    {
        Integers parts = {};
        for_vectors<DEPTH>([&](auto lanes, Size k)
                               TUNED_INLINE { parts += widened(lanes, row + k); });
        std::int32_t sum = 0;
        for (int lane = 0; lane < LANES; ++lane)
            sum += parts[lane];
        return sum;
    }

    template <bool IS_FLIPPED> TUNED_INLINE static void convert(Quad *place)
    {
        typedef std::uint16_t Pairs __attribute__((vector_size(sizeof(Vector))));
        typedef std::int16_t SignedPairs __attribute__((vector_size(sizeof(Vector))));
        Pairs x = first_of<Pairs, LANES>(place) ^ std::uint16_t(IS_FLIPPED ? 0x8080 : 0);
        if constexpr (PLANES > 1) {
            const SignedPairs odd = SignedPairs(x) >> 8;
            std::memcpy(place + PLANE, &odd, sizeof odd);
            x = Pairs(SignedPairs(x << 8) >> 8);
        }
        std::memcpy(place, &x, sizeof x);
    }
};

// HEIGHT of the rows, from `first` on, by WIDTH columns of a strip that is STRIP wide. The epilogue
// knows the first of them as `row` and `column`.
template <int HEIGHT, int WIDTH, int STRIP, typename Rows, typename Right, typename Epilogue>
TUNED_KERNEL void byte_tile(const Rows &rows, Size first, Right right,
                            const Epilogue &shared_epilogue, Size row, Size column)
{
    constexpr int VECTORS = pieces_of(WIDTH, LANES);
    const int before = WIDTH < STRIP ? std::size_t(column) % PANEL / LANES : 0;
    Dots dots[HEIGHT][VECTORS];
    UNROLLED_FOR (int v = 0; v < VECTORS; ++v) {
        const auto term = [&](Term which) TUNED_INLINE { return right.term(which, before + v); };
        const Wrapping start = term(BIAS) - std::uint32_t(rows.zero) * term(SUM_OF_WEIGHTS);
        UNROLLED_FOR (int r = 0; r < HEIGHT; ++r) {
            Wrapping own = start;
            if constexpr (!Right::IS_CENTRED)
                own -= std::uint32_t(rows.sums[first + r]) * term(ZERO_OF_WEIGHTS);
            dots[r][v] = starting_at(Integers(own));
        }
    }
    const Quad *quads = rows.quads + first * Rows::QUADS;
    constexpr bool HAS_STEPS = Right::STEPS > 1 && HEIGHT <= MOST_DOTS / 4 + 1;
    constexpr Size IN_STEPS = HAS_STEPS ? Rows::QUADS / Right::STEPS * Right::STEPS : 0;
    if constexpr (IN_STEPS > 0)
        ROLLED_FOR (Size quad = 0; quad < IN_STEPS; quad += Right::STEPS)
            dot_steps(dots, quads + quad, Rows::QUADS, [&](int step, int v) TUNED_INLINE {
                return right.template factors<STRIP>(quad + step, before + v);
            });
    ROLLED_FOR (Size quad = IN_STEPS; quad < Rows::QUADS; ++quad) {
#ifdef TUNED_HAS_NARROW_DOTS
        if constexpr (Right::IS_NARROW) {
            UNROLLED_FOR (int r = 0; r < HEIGHT; ++r)
                UNROLLED_FOR (int v = 0; v < VECTORS; ++v)
                    dots[r][v] =
                        narrow_dot(dots[r][v], right.template place<STRIP>(quad, before + v),
                                   quads[r * Rows::QUADS + quad]);
            continue;
        }
#endif
        Factors factors[VECTORS];
        UNROLLED_FOR (int v = 0; v < VECTORS; ++v)
            factors[v] = right.template factors<STRIP>(quad, before + v);
        UNROLLED_FOR (int r = 0; r < HEIGHT; ++r)
            UNROLLED_FOR (int v = 0; v < VECTORS; ++v)
                dots[r][v] =
                    dot(dots[r][v], factors[v], quads + r * Rows::QUADS + quad, Rows::PLANE);
    }
    Integers sums[HEIGHT][VECTORS];
    UNROLLED_FOR (int r = 0; r < HEIGHT; ++r)
        UNROLLED_FOR (int v = 0; v < VECTORS; ++v)
            sums[r][v] = total(dots[r][v]);
    const Epilogue epilogue = shared_epilogue; // a copy, so that no store can seem to change it
    put_tile<HEIGHT, WIDTH>(epilogue, row, column, sums);
}

// BATCHES products of ROWS by COLUMNS, in about WANTED tasks. A block of rows is copied to the
// stack once, and then meets its share of the strips.
template <Size BATCHES, Size ROWS, Size COLUMNS, Size DEPTH, Size WANTED> struct ByteBlocks {
    static constexpr Size ROW_BYTES = PLANES * round_up(DEPTH, 4);
    // Few weights stay in the first cache beside a small block. Many are better read seldom.
    static constexpr Size BLOCK_BYTES = DEPTH * COLUMNS <= (128 << 10) ? 12 << 10 : 96 << 10;
    static constexpr Size MOST_ROWS = std::clamp<Size>((96 << 10) / ROW_BYTES, 1, 12);

    static constexpr Size MOST_VECTORS = std::clamp<Size>(MOST_DOTS / ROWS / 2, DOT_VECTORS, 8);
    static constexpr int WIDTH = strip_width(COLUMNS, MOST_VECTORS);
    static constexpr int TILE_WIDTH = std::min<Size>(WIDTH, MOST_VECTORS *LANES);
    static constexpr int HEIGHT =
        even_piece(ROWS, std::min(MOST_DOTS / pieces_of(TILE_WIDTH, LANES), MOST_ROWS));
    static constexpr Size ALL_TILES = pieces_of(ROWS, HEIGHT),
                          ALL_STRIPS = pieces_of(COLUMNS, WIDTH);

    static constexpr Size EACH_BATCH = pieces_of(WANTED, BATCHES);
    static constexpr Size CACHED_TILES =
        IS_MICROCONTROLLER ? 1 : std::clamp<Size>(BLOCK_BYTES / ROW_BYTES / HEIGHT, 1, 16);
    static constexpr Size TILES =
        even_piece(ALL_TILES, std::min(CACHED_TILES, pieces_of(ALL_TILES, EACH_BATCH)));
    static constexpr Size DOWN = pieces_of(ALL_TILES, TILES);
    static constexpr Size STRIPS = pieces_of(ALL_STRIPS, pieces_of(EACH_BATCH, DOWN));
    static constexpr Size ACROSS = pieces_of(ALL_STRIPS, STRIPS), COUNT = DOWN * BATCHES * ACROSS;

    // For `left` and `epilogue`, each product's rows follow those of the one before.
    template <typename Left, typename Right, typename Epilogue>
    TUNED_INLINE static void multiply(Size block, Left left, const Right &right,
                                      const Epilogue &epilogue)
    {
        const Size batch = block / ACROSS % BATCHES;
        const Size first = block / ACROSS / BATCHES * TILES * HEIGHT;
        const Size row = batch * ROWS + first, end = row + std::min(TILES * HEIGHT, ROWS - first);
        const Size count = end_of_tiles<HEIGHT>(epilogue.result.wanted_rows, row, end) - row;
        if (!wants(epilogue.result.wanted_rows, row, count))
            return;
        ByteRows<TILES * HEIGHT, DEPTH, Right::IS_NARROW> rows;
        rows.template fill<!Right::IS_CENTRED>(left, row, count);
        for_pieces<COLUMNS, WIDTH>([&](auto width, Size column) TUNED_INLINE {
            if (ACROSS > 1 && column / (STRIPS * WIDTH) != block % ACROSS)
                return;
            const Right strip = right.strip(batch, column);
            constexpr int STRIP = width;
            for_pieces<STRIP, TILE_WIDTH>([&](auto part, Size within) TUNED_INLINE {
                const Size at = column + within;
                Size r = 0;
                ROLLED_FOR (; r + HEIGHT <= count; r += HEIGHT)
                    byte_tile<HEIGHT, part, STRIP>(rows, r, strip, epilogue, row + r, at);
                if constexpr (ROWS % HEIGHT > 0)
                    if (r < count)
                        byte_tile<ROWS % HEIGHT, part, STRIP>(rows, r, strip, epilogue, row + r,
                                                              at);
            });
        });
    }
};

template <Size BATCHES, Size ROWS, Size COLUMNS, typename Left, typename Right, typename Epilogue>
TUNED_KERNEL void multiply_bytes(Left left, Right right, Epilogue epilogue)
{
    constexpr long long QUADS =
        1LL * BATCHES * pieces_of(Left::DEPTH, 4) * round_up(COLUMNS, LANES);
    constexpr Size WANTED = tasks_for(QUADS * (ROWS + COST_OF_A_MOVE));
    using Block = ByteBlocks<BATCHES, ROWS, COLUMNS, Left::DEPTH, WANTED>;
    for_tasks<Block::COUNT, (WANTED > 1)>(
        [=](Size block, int) TUNED_INLINE { Block::multiply(block, left, right, epilogue); });
}

} // namespace tuned
} // namespace

#endif
