"""How far apart two values of an output are. Each part of it is held to its own scale.

A part is a slice along one axis, such as a channel or a column. Values that are far above the
rest, as a mask of -1e9 is, do not count towards the scale of those below them.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import reduce

import numpy as np

from doctor.verification.judging.tolerance import FLOAT32_TOLERANCE
from doctor.verification.reference.tensors import is_float

SMALLEST_SCALE = 1e-3
"""Below this, ONNX Runtime's own Sigmoid is not accurate to the tolerance."""
_NEAR_UNDERFLOW = 1e-30
_GAP_OCTAVES = 6
_STEPS_ALLOWED = 2.5
_SHARE_WITHOUT_HISTORY = 0.01


@dataclass(frozen=True)
class _Part:
    """What the slices along one axis were like over all the samples."""

    peak: np.ndarray
    share: np.ndarray
    """Their largest share of a sample's peak. It lifts one that is near zero only by chance."""


class Yardstick:
    """The measure of one output, made from its expected values on the ordinary samples."""

    def __init__(
        self,
        samples: Iterable[np.ndarray],
        tolerance: float = FLOAT32_TOLERANCE,
        *,
        has_sigmoid: bool = False,
        smallest_part: float = 1,
    ) -> None:
        """A slice with fewer values than `smallest_part` has no scale of its own."""
        self._has_sigmoid, self._smallest_part = has_sigmoid, smallest_part
        self._has_steps = tolerance > FLOAT32_TOLERANCE
        self.tolerance = tolerance
        self._parts: dict[tuple[tuple[int, ...], int], _Part] = {}
        self._peak, self._step = 0.0, math.inf
        for sample in samples:
            if sample.size and sample.dtype.kind not in "OUS":
                self._learn(sample)

    @classmethod
    def of_one_sample(cls, expected: np.ndarray, tolerance: float) -> "Yardstick":
        """With no other samples, a part that is near zero by chance cannot be told."""
        stick = cls([expected], tolerance)
        for key, part in stick._parts.items():
            share = np.maximum(part.share, _SHARE_WITHOUT_HISTORY)
            stick._parts[key] = _Part(share * stick._peak, share)
        return stick

    def is_exact(self, dtype: np.dtype) -> bool:
        """Under a wider tolerance, narrow integers are quantized measurements, with rounding."""
        if is_float(dtype):
            return False
        return dtype.kind == "b" or dtype.itemsize > 2 or not self._has_steps

    def error(self, expected: np.ndarray, actual: np.ndarray) -> float:
        if expected.shape != actual.shape:
            return math.inf
        apart = differences(expected, actual)
        return float((apart / self.scales(expected)).max()) if apart.any() else 0.0

    def whole_scale(self, expected: np.ndarray) -> float:
        """The largest expected value, as the scale of the output taken as one part."""
        if self.is_exact(expected.dtype):
            return 1.0
        return max(float(_magnitudes(expected).max(initial=0)), float(self._floor(self._peak)))

    def scales(self, expected: np.ndarray) -> np.ndarray:
        """For each element, the least of the scales of the parts that it lies in."""
        has_parts = any(self._is_cut_along(size, expected) for size in expected.shape)
        if self.is_exact(expected.dtype) or not has_parts:
            return np.broadcast_to(np.float32(self.whole_scale(expected)), expected.shape)
        magnitudes = _magnitudes(expected)
        scales = np.empty(expected.shape, np.float32)
        for ceiling in reversed(_band_peaks(magnitudes, self._smallest_part)):
            least = reduce(np.minimum, self._part_scales(magnitudes, ceiling))
            np.copyto(scales, least, where=magnitudes <= ceiling)
        return scales

    def _is_cut_along(self, size: int, values: np.ndarray) -> bool:
        return size > 1 and values.size / size >= self._smallest_part

    def _learn(self, sample: np.ndarray) -> None:
        magnitudes = _magnitudes(sample)
        peak = float(magnitudes.max())
        self._peak = max(self._peak, peak)
        if self._has_steps:
            levels = np.unique(sample[np.isfinite(sample)].astype(np.float64))
            self._step = min(self._step, float(np.diff(levels).min(initial=math.inf)))
        for axis, peaks in _slice_peaks(magnitudes):
            shares = peaks / (peak or 1)
            before = self._parts.get((sample.shape, axis), _Part(peaks, shares))
            self._parts[sample.shape, axis] = _Part(
                np.maximum(before.peak, peaks), np.maximum(before.share, shares)
            )

    def _part_scales(self, magnitudes: np.ndarray, ceiling: float) -> Iterator[np.ndarray]:
        # An output that moves in steps may be a step off, however small the value.
        steps = min(_STEPS_ALLOWED * self._step / self.tolerance, ceiling) * self._has_steps
        for axis, peaks in _slice_peaks(np.where(magnitudes <= ceiling, magnitudes, 0)):
            if not self._is_cut_along(peaks.size, magnitudes):
                continue
            part = self._parts.get((magnitudes.shape, axis), _Part(peaks, peaks * 0))
            usual = np.minimum(part.share * ceiling, part.peak)
            least = np.maximum(self._floor(part.peak), np.float32(steps))
            yield np.maximum(np.maximum(peaks, usual), least)

    def _floor(self, peak: float | np.ndarray) -> np.ndarray:
        """What is always tiny is measured against its own size, or nothing could fail."""
        if self._has_sigmoid:
            return np.asarray(SMALLEST_SCALE, np.float32)
        known = np.where(np.asarray(peak) > 0, peak, self._peak or SMALLEST_SCALE)
        return np.clip(known, _NEAR_UNDERFLOW, SMALLEST_SCALE).astype(np.float32)


def differences(expected: np.ndarray, actual: np.ndarray) -> np.ndarray:
    """An infinity or a NaN matches only its like. Integers that differ are at least 1 apart."""
    differs = np.asarray(expected != actual)
    if expected.dtype.kind in "OUS" or actual.dtype.kind in "OUS":
        return np.where(differs, np.inf, 0)
    with np.errstate(all="ignore"):
        apart = np.abs(expected.astype(np.float64) - actual.astype(np.float64))
    if not is_float(expected.dtype):
        return np.asarray(np.maximum(apart, differs))
    is_same = ~differs | (np.isnan(expected) & np.isnan(actual))
    return np.where(is_same, 0, np.where(np.isnan(apart), np.inf, apart))


def _magnitudes(values: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        magnitudes = np.abs(values.astype(np.float32))
    return np.where(np.isfinite(magnitudes), magnitudes, 0)


def _slice_peaks(magnitudes: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    for axis, size in enumerate(magnitudes.shape):
        if size > 1:
            others = tuple(other for other in range(magnitudes.ndim) if other != axis)
            yield axis, magnitudes.max(others, keepdims=True)


def _band_peaks(magnitudes: np.ndarray, fewest: float) -> list[float]:
    """The largest value of each group that a wide gap parts from the next, lowest first."""
    octaves = np.frexp(magnitudes[magnitudes > 0])[1]
    if not octaves.size:
        return [0.0]
    used = np.flatnonzero(np.bincount(octaves - octaves.min())) + octaves.min()
    gaps = used[:-1][np.diff(used) > _GAP_OCTAVES]
    tops = [top for top in gaps if np.count_nonzero(octaves <= top) >= fewest]
    below = [float(magnitudes.max(where=magnitudes < 2.0 ** int(top), initial=0)) for top in tops]
    return [*below, float(magnitudes.max())]
