// x86-64 with AVX2 and FMA. x86_dots.hpp has its products of bytes.
#pragma once

#include <immintrin.h>

namespace {
namespace tuned {

#define TUNED_HAS_TILES
constexpr int LANES = 8, MOST_SUMS = 12, TILE_VECTORS = 2, MOST_WINDOWS = 8;
typedef float Vector __attribute__((vector_size(32)));
typedef std::int32_t Integers __attribute__((vector_size(32)));
typedef std::uint32_t Wrapping __attribute__((vector_size(32)));

#define TUNED_HAS_FLOATS
#define TUNED_HAS_ROUNDING
inline Vector multiply_add(Vector a, Vector b, Vector c) { return _mm256_fmadd_ps(a, b, c); }
inline Vector at_least(Vector x, Vector bound) { return _mm256_max_ps(bound, x); }
inline Vector at_most(Vector x, Vector bound) { return _mm256_min_ps(bound, x); }
inline Vector rounded(Vector x) { return _mm256_round_ps(x, _MM_FROUND_NO_EXC); }
inline Vector square_root(Vector x) { return _mm256_sqrt_ps(x); }

#define TUNED_HAS_MASKS
template <int COUNT> Vector load_first(const float *from)
{
    const __m256i lanes = _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7);
    return _mm256_maskload_ps(from, _mm256_cmpgt_epi32(_mm256_set1_epi32(COUNT), lanes));
}

// A masked store takes AMD's processors many cycles.
template <int COUNT> void store_first(float *to, Vector x)
{
    constexpr int WHOLE = COUNT / 4 * 4;
    if constexpr (WHOLE > 0)
        _mm_storeu_ps(to, _mm256_castps256_ps128(x));
    for (int lane = WHOLE; lane < COUNT; ++lane)
        to[lane] = x[lane];
}

#define TUNED_HAS_BYTES
template <int COUNT, typename T> TUNED_INLINE inline Integers widened(Lanes<COUNT>, const T *from)
{
    const __m128i bytes = {first_of<long long, COUNT>(from), 0};
    return Integers(std::is_signed_v<T> ? _mm256_cvtepi8_epi32(bytes)
                                        : _mm256_cvtepu8_epi32(bytes));
}

template <int COUNT> TUNED_INLINE inline void store_bytes(Lanes<COUNT>, void *to, Integers x)
{
    const __m256i gathered = _mm256_shuffle_epi8(__m256i(x), _mm256_set1_epi32(0x0c080400));
    const __m128i bytes =
        _mm_unpacklo_epi32(_mm256_castsi256_si128(gathered), _mm256_extracti128_si256(gathered, 1));
    const long long lowest = bytes[0];
    std::memcpy(to, &lowest, COUNT);
}

#ifdef __F16C__
#define TUNED_HAS_HALVES
template <int COUNT> TUNED_INLINE inline Vector load(Lanes<COUNT>, const Half *from)
{
    return _mm256_cvtph_ps(first_of<__m128i, COUNT>(from));
}
#endif

#define TUNED_X86(instruction) _mm256_##instruction
typedef __m256i Register;
#ifdef __AVXVNNI__
#define TUNED_X86_VNNI
#endif

} // namespace tuned
} // namespace
