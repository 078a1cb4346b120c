"""Chooses the 256 values that a tensor is rounded to."""

import itertools
from dataclasses import dataclass

import numpy as np

from doctor.quantizing.calibration import Observed

_STEPS, _LOWEST = 255, -128
_WIDTHS = (0.35, 0.45, 0.55, 0.65, 0.75, 0.87, 1.0, 1.2, 1.5)
"""As shares of the range that was seen."""
_STRENGTHS = (0.5, 0.75, 0.9, 1.0)
"""How far each channel goes from the widest one's step to its own. The rest is headroom."""
_MOST_EQUALISING = 256
_NEIGHBOURS = 4
"""An extreme value comes with about as many others."""


@dataclass(frozen=True, eq=False)
class Range:
    """A byte stands for (byte - zero) * scale, over its channel's factor."""

    scale: np.float32
    zero: int
    factors: np.ndarray | None = None

    @property
    def steps(self) -> np.ndarray:
        return np.atleast_1d(self.scale if self.factors is None else self.scale / self.factors)

    def rounded(self, x: np.ndarray) -> np.ndarray:
        """`x` has had its factors."""
        steps = np.rint(x / self.scale).clip(_LOWEST - self.zero, _LOWEST + _STEPS - self.zero)
        return steps * self.scale


def whole_range(seen: Observed) -> Range:
    return _range_of(seen.lows.min(), seen.highs.max())


def clipped_range(seen: Observed, importance: np.ndarray) -> Range:
    """Gives up rare extremes where finer steps are worth more. It never widens, as a Clip before
    the tensor would leave the rest unused."""
    low, high = seen.lows.min(), seen.highs.max()
    ranges = [_range_of(low * width, high * width) for width in _WIDTHS if width <= 1]
    ranges += [_range_of(low, high * width) for width in _WIDTHS if width < 1 and low < 0]
    return min(ranges, key=lambda each: error_of(each, seen, importance))


def equalised_range(seen: Observed, importance: np.ndarray) -> Range:
    """A channel's own range is soon exceeded. So the ranges of half the samples are tried on all,
    to find how much headroom they need."""
    half = _steps_of_channels(seen.lows[::2], seen.highs[::2], importance)

    def error(choice: tuple[float, float]) -> float:
        return error_of(_blended(*half, *choice), seen, importance)

    choice = min(itertools.product(_STRENGTHS, _WIDTHS), key=error)
    return _blended(*_steps_of_channels(seen.lows, seen.highs, importance), *choice)


def error_of(choice: Range, seen: Observed, importance: np.ndarray) -> float:
    """The mean square, with each channel weighed by what its readers make of it."""
    steps = choice.steps
    low, high = steps * (_LOWEST - choice.zero), steps * (_LOWEST + _STEPS - choice.zero)

    def clipping(values: np.ndarray) -> np.ndarray:
        return np.square(values - values.clip(low, high)).mean(0)

    extremes = (clipping(seen.lows) + clipping(seen.highs)) * min(_NEIGHBOURS / seen.pixels, 1)
    rounding = np.square(steps) / 12 * seen.share_in_use
    return float(np.sum(importance * (rounding + np.maximum(clipping(seen.rows), extremes))))


def _range_of(low: float, high: float) -> Range:
    low, high = min(float(low), 0), max(float(high), 0)
    scale = np.float32(max((high - low) / _STEPS, 1e-20) if high > low else 1)
    return Range(scale, _LOWEST + round(-low / float(scale)))


def _steps_of_channels(
    lows: np.ndarray, highs: np.ndarray, importance: np.ndarray
) -> tuple[np.ndarray, int]:
    """Also the zero point, which they all share."""
    below, above = np.maximum(-lows.min(0), 0), np.maximum(highs.max(0), 0)
    zeros = np.arange(_STEPS + 1)[:, None]
    steps = np.maximum(below / np.maximum(zeros, 1e-9), above / np.maximum(_STEPS - zeros, 1e-9))
    best = int((importance * np.square(steps)).sum(1).argmin())
    return steps[best], _LOWEST + best


def _blended(steps: np.ndarray, zero: int, strength: float, width: float) -> Range:
    widest = max(steps.max(), 1e-20)
    factors = (widest / np.maximum(steps, widest / _MOST_EQUALISING)) ** strength
    return Range(np.float32(widest * width), zero, factors.astype(np.float32))
