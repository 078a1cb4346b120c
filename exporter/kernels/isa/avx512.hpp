// x86-64 with AVX-512. x86_dots.hpp has its products of bytes.
#pragma once

#include <immintrin.h>

namespace {
namespace tuned {

#define TUNED_HAS_TILES
constexpr int LANES = 16, MOST_SUMS = 24, TILE_VECTORS = 4, MOST_WINDOWS = 8;
typedef float Vector __attribute__((vector_size(64)));
typedef std::int32_t Integers __attribute__((vector_size(64)));
typedef std::uint32_t Wrapping __attribute__((vector_size(64)));

// A full mask costs nothing. Without one, GCC 12 warns that its own header reads undefined lanes.
constexpr __mmask16 FULL_MASK = 0xffff;

#define TUNED_HAS_FLOATS
#define TUNED_HAS_ROUNDING
inline Vector multiply_add(Vector a, Vector b, Vector c) { return _mm512_fmadd_ps(a, b, c); }
inline Vector at_least(Vector x, Vector bound) { return _mm512_maskz_max_ps(FULL_MASK, bound, x); }
inline Vector at_most(Vector x, Vector bound) { return _mm512_maskz_min_ps(FULL_MASK, bound, x); }
inline Vector rounded(Vector x)
{
    return _mm512_maskz_roundscale_ps(FULL_MASK, x, _MM_FROUND_NO_EXC);
}
inline Vector square_root(Vector x) { return _mm512_maskz_sqrt_ps(FULL_MASK, x); }

#define TUNED_HAS_MASKS
template <int COUNT> Vector load_first(const float *from)
{
    return _mm512_maskz_loadu_ps((1 << COUNT) - 1, from);
}

template <int COUNT> void store_first(float *to, Vector x)
{
    _mm512_mask_storeu_ps(to, (1 << COUNT) - 1, x);
}

#define TUNED_HAS_BYTES
template <int COUNT, typename T> TUNED_INLINE inline Integers widened(Lanes<COUNT>, const T *from)
{
    const __m128i bytes = COUNT == LANES ? first_of<__m128i, COUNT>(from)
                                         : _mm_maskz_loadu_epi8((1 << COUNT) - 1, from);
    return Integers(std::is_signed_v<T> ? _mm512_maskz_cvtepi8_epi32(FULL_MASK, bytes)
                                        : _mm512_maskz_cvtepu8_epi32(FULL_MASK, bytes));
}

template <int COUNT> TUNED_INLINE inline void store_bytes(Lanes<COUNT>, void *to, Integers x)
{
    const __m128i bytes = _mm512_maskz_cvtepi32_epi8(FULL_MASK, __m512i(x));
    if constexpr (COUNT == LANES || COUNT == LANES / 2)
        std::memcpy(to, &bytes, COUNT);
    else
        _mm_mask_storeu_epi8(to, (1 << COUNT) - 1, bytes);
}

#define TUNED_HAS_HALVES
template <int COUNT> TUNED_INLINE inline Vector load(Lanes<COUNT>, const Half *from)
{
    return _mm512_maskz_cvtph_ps(FULL_MASK, first_of<__m256i, COUNT>(from));
}

#define TUNED_X86(instruction) _mm512_##instruction
typedef __m512i Register;
#ifdef __AVX512VNNI__
#define TUNED_X86_VNNI
#endif

} // namespace tuned
} // namespace
