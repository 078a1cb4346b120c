// Where a kernel for bytes hands its sums. Mostly they become bytes again at once.
#pragma once

#include "kernels/common/matrices.hpp"

namespace {
namespace tuned {

// An epilogue that scales each column, rounds, adds the zero point and keeps within the limits.
// Unlike a formula it has its numbers as data, so layers can share the code.
template <int LOW, int HIGH, bool HAS_ONE_SCALE, typename Result> struct Requantizer {
    Result result;
    const float *scales;
    std::int32_t zero;
};

template <int LOW, int HIGH, bool HAS_ONE_SCALE, typename Result>
auto requantizer(Result result, const float *scales, std::int32_t zero)
{
    return Requantizer<LOW, HIGH, HAS_ONE_SCALE, Result>{result, scales, zero};
}

// Whether a result may be put twice. A formula may have replaced its own operand by then.
template <typename Epilogue> constexpr bool MAY_REPEAT = false;
template <int LOW, int HIGH, bool HAS_ONE_SCALE, typename Result>
constexpr bool MAY_REPEAT<Requantizer<LOW, HIGH, HAS_ONE_SCALE, Result>> = true;

template <bool HAS_ONE_SCALE> TUNED_INLINE inline Vector scales_at(const float *scales, Size column)
{
    return HAS_ONE_SCALE ? splat(*scales) : load(ALL_LANES, scales + column);
}

// These take a tile of whole numbers.
template <int ROWS, int WIDTH, typename... Parts>
TUNED_INLINE inline void put_tile(const Epilogue<Parts...> &epilogue, Size row, Size column,
                                  const Integers (&sums)[ROWS][pieces_of(WIDTH, LANES)])
{
    constexpr int VECTORS = pieces_of(WIDTH, LANES);
    Vector floats[ROWS][VECTORS];
    UNROLLED_FOR (int r = 0; r < ROWS; ++r)
        UNROLLED_FOR (int v = 0; v < VECTORS; ++v)
            floats[r][v] = as_floats(sums[r][v]);
    put_tile<ROWS, WIDTH>(epilogue, row, column, floats);
}

template <int ROWS, int WIDTH, int LOW, int HIGH, bool HAS_ONE_SCALE, typename Result>
TUNED_INLINE inline void put_tile(const Requantizer<LOW, HIGH, HAS_ONE_SCALE, Result> &epilogue,
                                  Size row, Size column,
                                  const Integers (&sums)[ROWS][pieces_of(WIDTH, LANES)])
{
    constexpr int VECTORS = pieces_of(WIDTH, LANES);
    Vector scales[VECTORS];
    UNROLLED_FOR (int v = 0; v < VECTORS; ++v)
        scales[v] = scales_at<HAS_ONE_SCALE>(epilogue.scales, column + v * LANES);
    UNROLLED_FOR (int r = 0; r < ROWS; ++r)
        store_requantized<WIDTH, LOW, HIGH>(&epilogue.result.at(row + r, column), sums[r], scales,
                                            epilogue.zero);
}

template <int HEIGHT, int LOW, int HIGH, bool HAS_ONE_SCALE, typename T>
TUNED_KERNEL void requantize_rows(T *const (&rows)[HEIGHT], const std::int32_t (*sums)[PANEL],
                                  Size columns, const float *scales, std::int32_t zero)
{
#ifdef TUNED_HAS_ROW_REQUANTIZING
    UNROLLED_FOR (int r = 0; r < HEIGHT; ++r)
        requantize_row<LOW, HIGH, HAS_ONE_SCALE>(rows[r], sums[r], columns, scales, zero);
#else
    T *to[HEIGHT];
    std::copy_n(rows, HEIGHT, to);
    const auto put = [&](auto lanes, Size column) TUNED_INLINE {
        const Vector own = scales_at<HAS_ONE_SCALE>(scales, column);
        UNROLLED_FOR (int r = 0; r < HEIGHT; ++r) {
            const Integers x = load(lanes, &sums[r][column]);
            store_requantized<lanes, LOW, HIGH>(to[r] + column, &x, &own, zero);
        }
    };
    Size column = 0;
    ROLLED_FOR (; column + LANES <= columns; column += LANES)
        put(ALL_LANES, column);
    ROLLED_FOR (; column < columns; ++column)
        put(Lanes<1>{}, column);
#endif
}

// These take up to a panel of sums that lie in memory.
template <int HEIGHT, int WIDTH, typename Epilogue>
TUNED_INLINE inline void put_panel(const Epilogue &epilogue, Size row, Size column,
                                   const std::int32_t (*sums)[PANEL])
{
    ROLLED_FOR (int r = 0; r < HEIGHT; ++r)
        for_vectors<WIDTH>([&](auto lanes, Size c) TUNED_INLINE {
            epilogue(lanes, row + r, column + c, as_floats(load(lanes, &sums[r][c])));
        });
}

template <int HEIGHT, int WIDTH, int LOW, int HIGH, bool HAS_ONE_SCALE, typename Result>
TUNED_INLINE inline void put_panel(const Requantizer<LOW, HIGH, HAS_ONE_SCALE, Result> &epilogue,
                                   Size row, Size column, const std::int32_t (*sums)[PANEL])
{
    decltype(epilogue.result.data) rows[HEIGHT];
    UNROLLED_FOR (int r = 0; r < HEIGHT; ++r)
        rows[r] = &epilogue.result.at(row + r, column);
    const float *scales = epilogue.scales + (HAS_ONE_SCALE ? 0 : column);
    requantize_rows<HEIGHT, LOW, HIGH, HAS_ONE_SCALE>(rows, sums, WIDTH, scales, epilogue.zero);
}

} // namespace tuned
} // namespace
