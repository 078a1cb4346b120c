"""Rounds a layer's weights to bytes, with a scale for each filter."""

from dataclasses import dataclass

import numpy as np

from doctor.quantizing.layers import Product
from doctor.quantizing.ranges import Range

_LARGEST = 127
_LARGEST_BIAS = 1 << 22
"""In steps of the sum. A float holds it exactly, with room for the products."""
_DEEPEST_COMPENSATED = 1300
"""The cost grows with the cube of the depth, and a deep sum averages its errors anyway."""
_DAMPING = 0.01


@dataclass(frozen=True)
class RoundedFilters:
    codes: np.ndarray
    """Shaped as the layer's filters."""
    scales: np.ndarray
    bias: np.ndarray


def scales_for(peaks: np.ndarray) -> np.ndarray:
    return np.where(peaks > 1e-20, peaks / _LARGEST, 1).astype(np.float32)


def nearest_codes(values: np.ndarray, scales: np.ndarray) -> np.ndarray:
    return np.rint(values / scales).clip(-_LARGEST, _LARGEST).astype(np.int8)


def filters_for(layer: Product, source: Range | None) -> np.ndarray:
    """They take the factors of an equalised input out again."""
    if source is None or source.factors is None:
        return layer.filters
    return layer.filters / layer.by_group(source.factors)


def round_filters(
    layer: Product, source: Range | None, patches: np.ndarray | None
) -> RoundedFilters:
    """`source` is the input's range, if it is bytes. Without patches, each is rounded alone."""
    filters = filters_for(layer, source)
    rows = filters.reshape(*filters.shape[:2], -1)
    peaks = np.abs(rows).max(2, keepdims=True)
    if source is not None:
        least = np.abs(layer.bias).reshape(peaks.shape) / source.scale / _LARGEST_BIAS
        peaks = np.maximum(peaks, least * _LARGEST)
    scales = scales_for(peaks)
    if patches is None:
        return RoundedFilters(
            nearest_codes(rows, scales).reshape(filters.shape), scales.ravel(), layer.bias
        )
    if source is not None and source.factors is not None:
        patches = patches * layer.by_group(source.factors)[:, 0]
    exact = patches.reshape(*patches.shape[:2], -1)
    given = source.rounded(exact) if source else exact
    if rows.shape[2] <= _DEEPEST_COMPENSATED:
        codes = _compensated(rows / scales, given)
    else:
        codes = nearest_codes(rows, scales)
    # What rounding moves the mean of each result by is taken out of its bias.
    means = [each.mean(0, np.float64)[..., None] for each in (exact, given)]
    shift = rows @ means[0] - (codes * scales) @ means[1]
    bias = (layer.bias + shift.ravel()).astype(np.float32)
    return RoundedFilters(codes.reshape(filters.shape), scales.ravel(), bias)


def _compensated(steps: np.ndarray, patches: np.ndarray) -> np.ndarray:
    """Rounds weight after weight. Each makes up for those before it, as far as their inputs move
    together. This is the method of GPTQ (Frantar and others, 2022)."""
    count, _, depth = patches.shape
    centred = (patches - patches.mean(0)).transpose(1, 0, 2).astype(np.float64)
    covariance = centred.transpose(0, 2, 1) @ centred
    variances = np.einsum("gii->gi", covariance)
    # The fewer the patches, the more of what they have in common is chance.
    variances += variances * depth / count + _DAMPING * variances.mean(1, keepdims=True) + 1e-30
    upper = np.linalg.cholesky(covariance[:, ::-1, ::-1])[:, ::-1, ::-1]
    shares = (
        (upper / np.einsum("gii->gi", upper)[:, None]).transpose(0, 2, 1).astype(np.float32, "C")
    )
    wanted = steps.transpose(0, 2, 1).astype(np.float32, "C")
    codes, errors = np.zeros(wanted.shape, np.int8), np.zeros_like(wanted)
    for tap in range(depth):
        owed = (shares[:, tap, None, :tap] @ errors[:, :tap])[:, 0]
        codes[:, tap] = np.rint(wanted[:, tap] + owed).clip(-_LARGEST, _LARGEST)
        errors[:, tap] = wanted[:, tap] - codes[:, tap]
    return codes.transpose(0, 2, 1)
