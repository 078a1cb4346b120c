"""Formulas that several rules share. None overflows, as the code is built with -ffast-math."""

import math
from collections.abc import Iterable

import numpy as np

from doctor.rules.views import Tensor

HUGE = 1e30
"""Stands for infinity, with room left to add a few."""


def exp(x: Tensor) -> Tensor:
    return x.g.Pow(np.float32(math.e), x)


def softplus(x: Tensor) -> Tensor:
    g = x.g
    return g.Relu(x) + g.Log(exp(-g.Abs(x)) + 1)


def gelu(x: Tensor, approximate: bool) -> Tensor:
    g = x.g
    if approximate:
        return x * (g.Tanh((x * x * 0.044715 + 1) * x * math.sqrt(2 / math.pi)) * 0.5 + 0.5)
    return x * (g.Erf(x * math.sqrt(0.5)) * 0.5 + 0.5)


def sign(x: Tensor) -> Tensor:
    return (x > 0) - (x < 0)


def floor(x: Tensor) -> Tensor:
    nearest = x.g.Round(x)
    return nearest - (nearest > x)


def one_if_zero(divisor: Tensor) -> Tensor:
    return divisor + divisor.g.Equal(divisor, np.float32(0)).to_float()


def quotient(a: Tensor, b: Tensor) -> Tensor:
    """Of whole numbers, towards zero. The half keeps a sloppy division off the boundary."""
    g = a.g
    return floor((g.Abs(a) + 0.5) / g.Abs(b)) * sign(a) * sign(b)


def normalised(x: Tensor, axes: Iterable[int], epsilon: float, centred: bool = True) -> Tensor:
    axes = list(axes)
    deviation = x - x.reduce("Mean", axes) if centred else x
    return deviation / x.g.Sqrt((deviation * deviation).reduce("Mean", axes) + epsilon)
