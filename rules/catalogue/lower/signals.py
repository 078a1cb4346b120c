"""Fourier transforms."""

import numpy as np

from doctor.rules import Builder, Node, Rule, Tensor, limits
from doctor.rules.graph.builder import check_table
from doctor.rules.graph.geometry import transformed_axis
from doctor.rules.rewrites.fft import spectra

_LARGEST_QUICK_TABLE = 1 << 15
"""Up to this size, a product on vectors is faster than the FFT, and its table is of little cost."""

MISSING_FOURIER_KERNEL = Rule(
    "missing-fourier-kernel",
    on="DFT STFT",
    summary="Aidge cannot export this Fourier transform",
    why="""A transform of fixed length is a product with a constant matrix, which keeps fixed.onnx
        portable. The tuned program has an FFT for all but short frames, and so has fixed.onnx where
        the matrix would be too large.""",
    example=[
        """float[1,40,1] x, int64 step = {6}, float[16] W -> y = STFT(x, step, W)""",
        "float[2,6,2] x, int64 length = {8} -> y = DFT<axis=1, inverse=1>(x, length)",
    ],
    lacks_kernel=True,
)


@MISSING_FOURIER_KERNEL.treatment("matrix-or-fft", on="STFT", exact=False)
def transform_frames(n: Node, g: Builder) -> Tensor:
    """Multiplies each frame by a table of sines and cosines, or takes its FFT."""
    window, x = n.optional(2), n.x.reshape(*n.x.shape[:2], -1)
    length = n[3].ints[0] if n.optional(3) else n[2].size
    step, (count, bins) = n[1].ints[0], n.y.shape[1:3]
    if _wants_an_fft(x, length * x.dim(2) * bins * 2):
        return spectra(x, window or g.constant(np.ones(length)), step, length, count, bins)
    frames = x.take((step * np.arange(count)[:, None] + np.arange(length)).ravel(), 1)
    frames = frames.reshape(x.dim(0), count, length, x.dim(2))
    return _transform(frames * (window.reshape(-1, 1) if window else 1), length, bins)


@MISSING_FOURIER_KERNEL.treatment("matrix-or-fft", on="DFT", exact=False)
def transform_an_axis(n: Node, g: Builder) -> Tensor:
    """Multiplies each frame by a table of sines and cosines, or takes its FFT."""
    axis = transformed_axis(n)
    if n.attr("inverse") and n.attr("onesided"):
        return _real_signal(n.x.move_axis(axis, -2), n.y.dim(axis)).move_axis(-2, axis)
    length = n[1].ints[0] if n.optional(1) else n.x.dim(axis)
    result = _transform(n.x.move_axis(axis, -2), length, n.y.dim(axis), n.attr("inverse", 0))
    return result.move_axis(-2, axis)


def _wants_an_fft(x: Tensor, table: int) -> bool:
    target = x.g.target
    most = limits.TABLE_ELEMENTS if target.prefers_standard_operators else _LARGEST_QUICK_TABLE
    return table > most and x.is_float and target.takes_own_kernels


def _real_signal(spectrum: Tensor, length: int) -> Tensor:
    """From the lower half of its spectrum."""
    *outer, bins, parts = spectrum.shape
    if _wants_an_fft(spectrum, bins * parts * length):
        half = spectrum.take(range(min(bins, length // 2 + 1)), -2)
        places = np.arange(half.dim(-2))[:, None]
        # Each bin also stands for its mirror image, but for the two that are their own.
        doubled = half * np.where(2 * places % length, 2.0, [1.0, 0.0][:parts])
        return _transform(doubled, length, length, inverse=True).take([0], -1)
    check_table(bins * parts * length)
    units = np.eye(bins)[:, None] * np.array([1, 1j])[:parts, None]
    matrix = np.fft.irfft(units.reshape(-1, bins), length)
    return spectrum.g.MatMul(spectrum.reshape(-1, bins * parts), matrix).reshape(*outer, length, 1)


def _transform(x: Tensor, length: int, bins: int, inverse: bool = False) -> Tensor:
    """The last two axes are time, and the real part with or without the imaginary."""
    x = x.take(range(min(x.dim(-2), length)), -2)
    *outer, given, parts = x.shape
    if _wants_an_fft(x, given * parts * bins * 2):
        return _by_fft(x.reshape(-1, given, parts), length, bins, inverse).reshape(*outer, bins, 2)
    check_table(given * parts * bins * 2)
    times = np.arange(given)[:, None, None]
    turns = np.exp((2j if inverse else -2j) * np.pi * times * np.arange(bins) / length)
    factors = turns * np.array([1, 1j])[:parts, None] / (length if inverse else 1)
    matrix = np.stack([factors.real, factors.imag], -1).reshape(given * parts, bins * 2)
    return x.g.MatMul(x.reshape(-1, given * parts), matrix).reshape(*outer, bins, 2)


def _by_fft(x: Tensor, length: int, bins: int, inverse: bool) -> Tensor:
    """The inverse is the conjugate of the conjugate's transform."""
    conjugate, window = np.array([1.0, -1.0]), x.g.constant(np.ones(x.dim(1)))
    x = x * conjugate if inverse and x.dim(2) == 2 else x
    result = spectra(x, window, 1, length, 1, bins)
    return result * (conjugate / length) if inverse else result
