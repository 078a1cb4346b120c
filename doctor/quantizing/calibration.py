"""What the samples show of each tensor that can be bytes, and of each layer's patches."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from doctor.quantizing.layers import patches_of
from doctor.quantizing.network import Network
from doctor.quantizing.running import Named

_VALUES_OF_A_TENSOR = 1 << 18
_VALUES_OF_A_LAYER = 1 << 21
_MOST_PATCHES = 4096


@dataclass(frozen=True)
class Observed:
    """One tensor, with its channels last. One that cannot be equalised has a single channel."""

    lows: np.ndarray
    highs: np.ndarray
    """Both are [samples, channels]."""
    rows: np.ndarray
    """Some of its pixels, from random places."""
    pixels: int
    """Of one sample."""

    @cached_property
    def share_in_use(self) -> np.ndarray:
        """For each channel. A zero is never rounded."""
        return np.count_nonzero(self.rows, axis=0) / len(self.rows)


@dataclass(frozen=True)
class Calibration:
    tensors: dict[str, Observed]
    """Without those that were ever infinite, or never had a value."""
    patches: dict[str, np.ndarray]
    """By the name of the layer's weights."""


def observed_tensors(network: Network) -> list[str]:
    return list(dict.fromkeys([*network.stored, *(p.input for p in network.products.values())]))


def calibrate(network: Network, runs: Iterable[Named], count: int) -> Calibration:
    """`runs` has the observed tensors of `count` samples."""
    random = np.random.default_rng(0)
    axes = {name: network.axis_to_equalise(name) for name in network.stored}
    seen: dict[str, list[Observed]] = defaultdict(list)
    patches: dict[str, list[np.ndarray]] = defaultdict(list)
    for run in runs:
        for name, axis in axes.items():
            if run[name].size:
                seen[name].append(_observed(run[name], axis, _VALUES_OF_A_TENSOR / count, random))
        for name, layer in network.products.items():
            wanted = min(
                _VALUES_OF_A_LAYER * layer.filters.shape[1] / layer.filters.size, _MOST_PATCHES
            )
            if run[layer.input].size:
                patches[name].append(
                    patches_of(layer, run[layer.input], math.ceil(wanted / count), random)
                )
    tensors = {name: _joined(parts) for name, parts in seen.items()}
    joined = {name: np.concatenate(parts) for name, parts in patches.items()}
    return Calibration(
        {name: each for name, each in tensors.items() if np.isfinite(each.highs - each.lows).all()},
        {name: each for name, each in joined.items() if np.isfinite(each).all()},
    )


def _observed(
    x: np.ndarray, axis: int | None, values: float, random: np.random.Generator
) -> Observed:
    if axis is None:
        x, axis = x.reshape(1, 1, -1), 1
    blocks = x.reshape(math.prod(x.shape[:axis]), x.shape[axis], -1)
    outer, channels, inner = blocks.shape
    chosen = random.integers(outer * inner, size=min(math.ceil(values / channels), outer * inner))
    rows = blocks[chosen // inner, :, chosen % inner]
    return Observed(blocks.min((0, 2))[None], blocks.max((0, 2))[None], rows, outer * inner)


def _joined(parts: list[Observed]) -> Observed:
    return Observed(
        np.concatenate([part.lows for part in parts]),
        np.concatenate([part.highs for part in parts]),
        np.concatenate([part.rows for part in parts]),
        parts[0].pixels,
    )
