"""Sums, products and averages of quantized tensors, rounded as ONNX Runtime rounds them.

A formula that is equal on paper differs now and then by a step, and a deep model spreads that.
"""

import itertools
import math
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import onnx_ir as ir

from doctor.rules.graph.evaluation import run_in_onnx_runtime
from doctor.rules.graph.geometry import Window
from doctor.rules.graph.views import Array, Tensor
from doctor.rules.rewrites.grids import Grid

_NEAR_A_TIE = 0.01
_MOST_TAPS_IN_ORDER = 16
# In last bits, the least changes first.
_NUDGES = sorted(
    itertools.product(range(-3, 4), range(-3, 4), range(-8, 9)), key=lambda n: sum(map(abs, n))
)


class Quantized(NamedTuple):
    x: Tensor
    grid: Grid

    @property
    def real(self) -> Tensor:
        return self.grid.real(self.x)

    @property
    def steps(self) -> Tensor:
        return self.grid.in_steps.real(self.x)

    @property
    def scale(self) -> Tensor:
        return self.grid.scale or self.x.g.constant(np.float32(1))


def add(a: Quantized, b: Quantized, result: Grid) -> Tensor:
    grids = a.grid, b.grid, result
    if not all(grid.is_fixed and grid.kind == result.kind for grid in grids):
        return result.quantized(a.real + b.real)
    of_a, of_b, constant = map(np.asarray, _terms_of_a_sum(*grids))
    whole_a, whole_b = (each.grid.raw.real(each.x) for each in (a, b))
    return result.raw.quantized(whole_a * of_a + whole_b * of_b + constant)


def _terms_of_a_sum(a: Grid, b: Grid, result: Grid) -> Array:
    """Two factors and a constant that round all pairs of bytes as ONNX Runtime does, or most.

    It fuses each product into the sum, which ONNX's operators cannot. Moving the last bits of the
    terms nearly always makes up for that.
    """
    (a_scale, a_zero), (b_scale, b_zero), (scale, zero) = a.numbers, b.numbers, result.numbers
    of_a, of_b = a_scale / scale, b_scale / scale
    terms = np.array([of_a, of_b, zero - float(of_a) * a_zero - float(of_b) * b_zero], np.float32)
    low, high = int(result.kind.min), int(result.kind.max)
    x, y = (each.ravel() for each in np.mgrid[low : high + 1, low : high + 1].astype(np.float32))
    exact = x * terms[0] + y * terms[1] + terms[2]
    is_close = (np.abs(exact % 1 - 0.5) < _NEAR_A_TIE) & (low < exact) & (exact < high)
    if not is_close.any():
        return terms
    x, y, kind = x[is_close], y[is_close], result.kind.numpy()
    inputs = [
        x.astype(kind),
        a_scale,
        kind.type(a_zero),
        y.astype(kind),
        b_scale,
        kind.type(b_zero),
    ]
    inputs += [scale, kind.type(zero)]
    (wanted,) = run_in_onnx_runtime(
        "QLinearAdd", [], 1, [*map(np.asarray, inputs)], 1, "com.microsoft"
    )
    last_bits = np.spacing(np.array([of_a, of_b, max(abs(terms[2]), 32)], np.float32))
    candidates = terms + np.array(_NUDGES, np.float32) * last_bits

    def misses(t: Array) -> int:
        return int((np.rint(x * t[0] + y * t[1] + t[2]) != wanted).sum())

    flawless = next((each for each in candidates if not misses(each)), None)
    return min(candidates, key=misses) if flawless is None else flawless


def multiply(a: Quantized, b: Quantized, result: Grid) -> Tensor:
    return result.rounded_with_zero(a.steps * b.steps * _over(a.scale * b.scale, result))


def _over(x: Tensor, grid: Grid) -> Tensor:
    return x / grid.scale if grid.scale else x


def sums_of_maps(image: Quantized) -> Tensor:
    """In steps, over all the axes after the channels."""
    x, g = image.x, image.x.g
    if not (g.target.keeps_small_types and image.grid.is_fixed and x.rank <= 4):
        return image.steps.reduce("Sum", range(2, x.rank))
    inputs, shape = [x, g.constant(image.grid.numbers[1])], (*x.shape[:2], *[1] * (x.rank - 2))
    return g.own("IntegerSumPool", inputs, ir.DataType.FLOAT, shape, kernel_shape=x.shape[2:])


def mean_of_maps(image: Quantized, result: Grid) -> Tensor:
    sums, pixels = sums_of_maps(image), math.prod(image.x.shape[2:])
    divisor = (result.scale or image.x.g.constant(np.float32(1))) * pixels
    return result.in_steps.quantized(sums * (image.scale / divisor))


def average(image: Quantized, result: Grid, window: Window, **attributes: Any) -> Tensor:
    """`attributes` are those of an AveragePool with this window."""
    x, g = image.x, image.x.g
    if window.kernel == window.sizes and not any(window.pads) and max(window.dilations) == 1:
        return mean_of_maps(image, result)
    if g.target.keeps_small_types and image.grid.is_fixed and x.rank <= 4:
        inputs = [x, *map(g.constant, image.grid.numbers[::-1])]
        shape = (*x.shape[:2], *window.results)
        mean = g.own("IntegerAveragePool", inputs, ir.DataType.FLOAT, shape, **attributes)
    elif math.prod(window.kernel) <= _MOST_TAPS_IN_ORDER:
        counts = window.counts(bool(attributes.get("count_include_pad")))
        mean = _sums_in_order(image.real, window) / reduce(np.multiply, counts)
    else:
        mean = g.AveragePool(image.real, **attributes)
    return result.rounded_with_zero(_over(mean, result))


def _sums_in_order(x: Tensor, window: Window) -> Tensor:
    """Tap after tap. An average of a few bytes is often a tie, which the last bit decides."""
    pads, axes = window.needed_pads, len(window.sizes)
    taps = [x.g.Pad(x, [0, 0, *pads[:axes], 0, 0, *pads[axes:]]) if any(pads) else x]
    for axis in window.axes:
        places = window.taps(axis).T + window.before[axis]
        taps = [tap.take(each, axis + 2) for tap in taps for each in places]
    return reduce(Tensor.__add__, taps)
