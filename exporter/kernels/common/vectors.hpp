// Loading, storing and shuffling vectors, of which only the first lanes may be in use.
#pragma once

#include <limits>

#include "kernels/isa/isa.hpp"

namespace {
namespace tuned {

typedef float Unaligned __attribute__((vector_size(sizeof(Vector)), aligned(sizeof(float))));
constexpr Lanes<LANES> ALL_LANES;

constexpr Size pieces_of(Size total, Size each) { return (total + each - 1) / each; }
constexpr Size round_up(Size total, Size multiple) { return pieces_of(total, multiple) * multiple; }

// The size of piece, at most `most`, that cuts `total` into the fewest and most equal pieces.
constexpr Size even_piece(Size total, Size most)
{
    return pieces_of(total, pieces_of(total, most));
}

TUNED_INLINE inline Vector splat(float value) { return value - Vector{}; }

// The lanes that are not in use are zero, and their memory is not touched.
template <int COUNT> TUNED_INLINE inline Vector load(Lanes<COUNT>, const float *from)
{
    if constexpr (COUNT == LANES)
        return *reinterpret_cast<const Unaligned *>(from);
    else if constexpr (COUNT > 1)
        return load_first<COUNT>(from);
    else
        return Vector{*from};
}

template <int COUNT> TUNED_INLINE inline void store(Lanes<COUNT>, float *to, Vector x)
{
    if constexpr (COUNT == LANES)
        *reinterpret_cast<Unaligned *>(to) = x;
    else if constexpr (COUNT > 1)
        store_first<COUNT>(to, x);
    else
        *to = x[0];
}

template <typename T>
constexpr bool IS_BYTE =
    std::is_same_v<const T, const std::int8_t> || std::is_same_v<const T, const std::uint8_t>;

TUNED_INLINE inline Vector as_floats(Integers x) { return __builtin_convertvector(x, Vector); }

template <int COUNT, typename T, typename = std::enable_if_t<IS_BYTE<T>>>
TUNED_INLINE inline Vector load(Lanes<COUNT> lanes, const T *from)
{
    return as_floats(widened(lanes, from));
}

// As a Cast does, it drops the fraction and keeps the lowest byte.
template <int COUNT, typename T, typename = std::enable_if_t<IS_BYTE<T>>>
TUNED_INLINE inline void store(Lanes<COUNT> lanes, T *to, Vector x)
{
    store_bytes(lanes, to, __builtin_convertvector(x, Integers));
}

template <int COUNT, typename T, typename = std::enable_if_t<IS_BYTE<T>>>
TUNED_INLINE inline void store(Lanes<COUNT> lanes, T *to, Integers x)
{
    store_bytes(lanes, to, x);
}

template <int COUNT> TUNED_INLINE inline Integers load(Lanes<COUNT>, const std::int32_t *from)
{
    typedef std::int32_t UnalignedIntegers __attribute__((vector_size(sizeof(Vector)), aligned(4)));
    if constexpr (COUNT == LANES)
        return *reinterpret_cast<const UnalignedIntegers *>(from);
    else
        return load_by_lanes<Integers, COUNT>(from);
}

// Calls body(size, first) for the pieces of WIDTH in TOTAL, and then for the rest.
template <Size TOTAL, int WIDTH, typename Body> TUNED_INLINE inline void for_pieces(Body body)
{
    constexpr Size WHOLE = TOTAL / WIDTH * WIDTH;
    if constexpr (WHOLE > 0)
        ROLLED_FOR (Size first = 0; first < WHOLE; first += WIDTH)
            body(Lanes<WIDTH>{}, first);
    if constexpr (WHOLE < TOTAL)
        body(Lanes<TOTAL - WHOLE>{}, WHOLE);
}

// Calls body(lanes, first) for each vector in COUNT floats.
template <Size COUNT, typename Body> TUNED_INLINE inline void for_vectors(Body body)
{
    for_pieces<COUNT, LANES>(body);
}

// Calls body(lanes, number) likewise, without a loop, so that arrays of vectors stay in registers.
template <int COUNT, typename Body> TUNED_INLINE inline void for_registers(Body body)
{
    if constexpr (COUNT >= LANES)
        UNROLLED_FOR (int number = 0; number < COUNT / LANES; ++number)
            body(ALL_LANES, number);
    if constexpr (COUNT % LANES != 0)
        body(Lanes<COUNT % LANES>{}, COUNT / LANES);
}

template <typename Order, int... LANE>
TUNED_INLINE inline Vector shuffled(Vector a, Vector b, std::integer_sequence<int, LANE...>)
{
#ifdef __clang__
    return __builtin_shufflevector(a, b, Order::source(LANE)...);
#else
    return __builtin_shuffle(a, b, Integers{Order::source(LANE)...});
#endif
}

// Each lane of the result is lane Order::source(lane) of `a` followed by `b`.
template <typename Order> TUNED_INLINE inline Vector shuffled(Vector a, Vector b)
{
    return shuffled<Order>(a, b, std::make_integer_sequence<int, LANES>{});
}

template <int COUNT> struct FirstLanes {
    static constexpr int source(int lane) { return lane < COUNT ? lane : lane + LANES; }
};

// Puts `filler` in the lanes that are not in use.
template <int COUNT> TUNED_INLINE inline Vector filled(Lanes<COUNT>, Vector x, float filler)
{
    return shuffled<FirstLanes<COUNT>>(x, splat(filler));
}

} // namespace tuned
} // namespace
