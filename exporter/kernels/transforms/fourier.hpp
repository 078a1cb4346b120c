// The fast Fourier transform of each frame of a signal.
//
// It is Stockham's form, which needs no reordering. A length with a prime factor above 7 becomes a
// convolution of a longer one, by Bluestein's method.
#pragma once

#include "kernels/common/plain.hpp"

namespace {
namespace own {

// The same place in LANES frames. Working memory is floats, and no better aligned.
template <int LANES> struct __attribute__((may_alias)) Complex {
    typedef float Parts __attribute__((vector_size(4 * LANES), aligned(4)));

    Parts re, im;

    Complex operator+(Complex b) const { return {re + b.re, im + b.im}; }
    Complex operator-(Complex b) const { return {re - b.re, im - b.im}; }
    Complex conjugate() const { return {re, -im}; }
    Complex times_minus_i() const { return {im, -re}; }

    // `table` has pairs of a real and an imaginary part.
    Complex times(const float *table, Size place) const
    {
        const float a = table[2 * place], b = table[2 * place + 1];
        return {re * a - im * b, re * b + im * a};
    }
};

struct Frames {
    Size signals, samples, parts; // of the input
    Size count, step, width;      // of a signal's frames
    Size points, bins;            // of the transform that is computed, and of its result
};

// `turns` has the roots of unity for all `points`.
template <int RADIX, int LANES>
inline void butterfly(Complex<LANES> (&a)[RADIX], const float *turns, Size points)
{
    if constexpr (RADIX == 2) {
        const Complex<LANES> sum = a[0] + a[1];
        a[1] = a[0] - a[1];
        a[0] = sum;
    } else if constexpr (RADIX == 4) {
        const Complex<LANES> even = a[0] + a[2], odd = a[1] + a[3];
        const Complex<LANES> apart = a[0] - a[2], turned = (a[1] - a[3]).times_minus_i();
        a[0] = even + odd;
        a[1] = apart + turned;
        a[2] = even - odd;
        a[3] = apart - turned;
    } else {
        Complex<LANES> sums[RADIX];
        for (int j = 0; j < RADIX; ++j) {
            sums[j] = a[0];
            for (int k = 1; k < RADIX; ++k)
                sums[j] = sums[j] + a[k].times(turns, j * k % RADIX * (points / RADIX));
        }
        std::copy_n(sums, RADIX, a);
    }
}

// Splits `stride` transforms into RADIX times as many, as often as RADIX divides their length.
template <int RADIX, int LANES>
void split_by(Complex<LANES> *&x, Complex<LANES> *&spare, Size &stride, const float *turns,
              Size points)
{
    for (; points / stride % RADIX == 0; stride *= RADIX) {
        const Size rest = points / stride / RADIX;
        for (Size p = 0; p < rest; ++p)
            for (Size q = 0; q < stride; ++q) {
                Complex<LANES> a[RADIX];
                _Pragma("GCC unroll 8") for (int k = 0; k < RADIX; ++k) a[k] =
                    x[q + stride * (p + k * rest)];
                butterfly(a, turns, points);
                spare[q + stride * RADIX * p] = a[0];
                _Pragma("GCC unroll 8") for (int j = 1; j < RADIX; ++j)
                    spare[q + stride * (RADIX * p + j)] = a[j].times(turns, p * j * stride);
            }
        std::swap(x, spare);
    }
}

// Leaves `x` pointing at the result.
template <int LANES>
void transform(Complex<LANES> *&x, Complex<LANES> *&spare, const float *turns, Size points)
{
    Size stride = 1;
    split_by<4>(x, spare, stride, turns, points);
    split_by<2>(x, spare, stride, turns, points);
    split_by<3>(x, spare, stride, turns, points);
    split_by<5>(x, spare, stride, turns, points);
    split_by<7>(x, spare, stride, turns, points);
}

template <int LANES>
void transform_by_chirps(Complex<LANES> *&x, Complex<LANES> *&spare, Frames frames,
                         const float *turns, const float *chirp, const float *filter)
{
    for (Size i = 0; i < frames.width; ++i)
        x[i] = x[i].times(chirp, i);
    transform(x, spare, turns, frames.points);
    for (Size i = 0; i < frames.points; ++i)
        x[i] = x[i].times(filter, i).conjugate();
    transform(x, spare, turns, frames.points);
    for (Size i = 0; i < frames.bins; ++i)
        x[i] = x[i].conjugate().times(chirp, i);
}

// `chirp` and `filter` are null unless the length needs Bluestein's method.
template <int LANES>
void fourier(Frames frames, const float *signal, const float *window, const float *turns,
             const float *chirp, const float *filter, float *y, float *scratch)
{
    const Size all = frames.signals * frames.count;
    for (Size first = 0; first < all; first += LANES) {
        const Size lanes = std::min<Size>(LANES, all - first);
        std::fill_n(scratch, 2 * LANES * frames.points, 0.0f);
        for (Size lane = 0; lane < lanes; ++lane) {
            const Size item = (first + lane) / frames.count, frame = (first + lane) % frames.count;
            const float *from =
                signal + (item * frames.samples + frame * frames.step) * frames.parts;
            for (Size i = 0; i < frames.width; ++i)
                for (Size part = 0; part < frames.parts; ++part)
                    scratch[(2 * i + part) * LANES + lane] =
                        from[i * frames.parts + part] * window[i];
        }
        Complex<LANES> *x = reinterpret_cast<Complex<LANES> *>(scratch), *spare = x + frames.points;
        if (chirp)
            transform_by_chirps(x, spare, frames, turns, chirp, filter);
        else
            transform(x, spare, turns, frames.points);
        const float *result = reinterpret_cast<const float *>(x);
        for (Size lane = 0; lane < lanes; ++lane)
            for (Size i = 0; i < 2 * frames.bins; ++i)
                y[(first + lane) * 2 * frames.bins + i] = result[i * LANES + lane];
    }
}

} // namespace own
} // namespace
