"""Signal to noise, for an output that is neither classes nor boxes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from doctor.quantizing.running import Named
from doctor.reports.quantization import OutputLoss
from doctor.verification.reference.tensors import padded_alike

_LEAST_SPREAD = 1e-3
"""Of a slice's own size, so that one which never moves is not held to every digit."""
_MOST_DECIBELS = 140


@dataclass(frozen=True)
class Signal:
    """The loss is the noise, in percent of how much the output varies."""

    name: str
    limit: float = 10.0
    aim: float = 0.5

    def loss(self, expected: Sequence[Named], actual: Sequence[Named]) -> OutputLoss:
        share = noise_share(*stacked(self.name, expected, actual))
        decibels = min(-10 * math.log10(share or 1e-30), _MOST_DECIBELS)
        return OutputLoss(
            (self.name,), "signal", 100 * math.sqrt(share), self.limit, snr_db=decibels
        )


@dataclass(frozen=True)
class ExactValues:
    """For labels and masks. The loss is the percent that differ."""

    name: str
    limit: float = 2.0
    aim = 0.5

    def loss(self, expected: Sequence[Named], actual: Sequence[Named]) -> OutputLoss:
        wanted, got = stacked(self.name, expected, actual)
        share = float(np.count_nonzero(wanted != got)) / max(wanted.size, 1)
        return OutputLoss((self.name,), "values", 100 * share, self.limit, agreement=1 - share)


def stacked(name: str, *runs: Sequence[Named]) -> list[np.ndarray]:
    """The tensor of each run, with a first axis of samples."""
    values = np.stack(padded_alike([sample[name] for run in runs for sample in run]))
    return np.split(values, len(runs))


def noise_share(expected: np.ndarray, actual: np.ndarray) -> float:
    """The power of the difference over that of the signal, along the axis where that is worst.

    Each slice counts alike, or a detector's boxes, in pixels, would hide the loss of its scores.
    """
    if not expected.size:
        return 0.0
    is_defined = np.isfinite(expected)
    signal = np.where(is_defined, expected, 0).astype(np.float64)
    with np.errstate(all="ignore"):
        noise = np.square(np.where(is_defined, actual - signal, 0))
    shares = []
    for axis in [axis for axis in range(1, signal.ndim) if signal.shape[axis] > 1] or [-1]:
        others = tuple(each for each in range(signal.ndim) if each != axis)
        power = np.maximum(signal.var(others), np.square(_LEAST_SPREAD * signal.mean(others)))
        # A slice that is always zero has only the others to go by.
        power = np.where(power > 0, power, power.mean() or 1)
        shares.append(float(np.fmin(noise.mean(others) / power, 1).mean()))
    return max(shares)
