"""The tables of the kernel for Fourier transforms."""

import numpy as np
import onnx_ir as ir

from doctor.rules.graph.views import Array, Tensor

_RADICES = (2, 3, 5, 7)


def spectra(
    signals: Tensor, window: Tensor, step: int, length: int, frames: int, bins: int
) -> Tensor:
    """From [signals, samples, parts] to [signals, frames, bins, 2].

    A frame is as wide as the window, and zeros fill it to `length`.
    """
    tables = [_turns(length)] if _has_small_factors(length) else _chirps(length, window.size, bins)
    pairs = [np.stack([table.real, table.imag], -1) for table in tables]
    result = ir.DataType.FLOAT, (signals.dim(0), frames, bins, 2)
    sizes = {"step": step, "length": length, "frames": frames, "bins": [bins]}
    return signals.g.primitive("Fourier", [signals, window, *pairs], [result], **sizes)[0]


def _has_small_factors(length: int) -> bool:
    for radix in _RADICES:
        while length % radix == 0:
            length //= radix
    return length == 1


def _turns(points: int) -> Array:
    return np.exp(-2j * np.pi * np.arange(points) / points)


def _chirps(length: int, width: int, bins: int) -> list[Array]:
    """Bluestein's method: as 2nk = n^2 + k^2 - (k - n)^2, the transform is a convolution."""
    points, places = 1 << (width + bins - 2).bit_length(), np.arange(max(width, bins))
    chirp = np.exp(-1j * np.pi * (places**2 % (2 * length)) / length)
    taps = np.zeros(points, complex)
    taps[:bins], taps[-places[1:width]] = chirp[:bins].conj(), chirp[1:width].conj()
    return [_turns(points), chirp, np.fft.fft(taps) / points]
