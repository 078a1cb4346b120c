"""Seeded inputs. Trained networks average plain noise away, so most have structure."""

import itertools
import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from doctor.verification.reference.tensors import Port, Tensors, is_float

Pattern = Literal["noise", "patches", "blocks", "smooth"]
Sign = Literal["signed", "positive", "bounded", "above one"]

_CELL_SIZES = {"noise": 1, "patches": 3, "blocks": 12}


@dataclass(frozen=True)
class Sample:
    label: str
    inputs: Tensors


@dataclass(frozen=True)
class Style:
    """`scale` is a float input's spread; a wide integer input stays below `limit`."""

    pattern: Pattern
    scale: float
    limit: int
    sign: Sign = "signed"

    def __str__(self) -> str:
        return f"{self.sign} {self.pattern} of scale {self.scale:g}"


# The first few are all that a large model gets, so they differ the most.
_FIRST_STYLES = (
    Style("patches", 1, 100),
    Style("smooth", 10, 10),
    Style("noise", 1, 2),
    Style("blocks", 1, 256, "bounded"),
    Style("noise", 0.1, 4),
    Style("patches", 255, 1000, "bounded"),
    Style("blocks", 1, 3),
    Style("noise", 3, 30),
    Style("smooth", 1, 2),
    Style("noise", 1, 5, "positive"),
    Style("patches", 0.3, 2),
    Style("noise", 10, 16),
)
_LATER_SCALES = (1, 5, 0.3, 30, 1, 0.02, 100, 2, 1000)
_LATER_LIMITS = (2, 3, 8, 2, 64, 1, 256)
_LATER_PATTERNS: tuple[Pattern, ...] = ("blocks", "noise", "smooth", "patches")
_LATER_SIGNS: tuple[Sign, ...] = ("bounded", "signed", "above one", "signed", "positive")


def generate(
    ports: Sequence[Port], unsigned: Collection[str] = (), seed: int = 0
) -> Iterator[Sample]:
    """An endless series. Integer inputs named in `unsigned` are indices, and stay non-negative."""
    cycles = (_LATER_PATTERNS, _LATER_SCALES, _LATER_LIMITS, _LATER_SIGNS)
    later = map(Style, *map(itertools.cycle, cycles))  # the lengths share no factor
    for number, style in enumerate(itertools.chain(_FIRST_STYLES, later)):
        rng = np.random.default_rng([seed, number])
        inputs = [_draw(rng, port, style, port.name in unsigned) for port in ports]
        yield Sample(str(style), inputs)


def of_usual_size(ports: Sequence[Port]) -> Iterator[Tensors]:
    """An endless series with floats of about 1, and integers that are valid as nearly any index."""
    for number, pattern in enumerate(itertools.cycle(_LATER_PATTERNS)):
        rng = np.random.default_rng(number)
        yield [_draw(rng, port, Style(pattern, 1, 2), port.dtype.itemsize > 1) for port in ports]


def shifted(samples: Sequence[Sample], count: int) -> Iterator[Sample]:
    """The user's own values in other places: still in the range that the model expects."""
    rng = np.random.default_rng(0)
    for sample in itertools.islice(itertools.cycle(samples), count):
        inputs = [
            np.roll(x, rng.integers(0, x.shape), tuple(range(x.ndim))) if x.size > 1 else x
            for x in sample.inputs
        ]
        yield Sample(f"{sample.label}, shifted", inputs)


def _draw(rng: np.random.Generator, port: Port, style: Style, unsigned: bool) -> np.ndarray:
    shape, dtype = port.shape, port.dtype
    if is_float(dtype):
        values = np.asarray(_floats(rng, shape, style), dtype)
        if dtype == np.float64:  # all the digits, so that a program which drops some differs
            values *= 1 + rng.uniform(-1e-7, 1e-7, shape)
        return values
    if dtype.kind == "b":
        low, high = 0, 2
    elif dtype.itemsize == 1 and not (unsigned and style.limit < 100):
        low, high = 0 if unsigned else np.iinfo(dtype).min, np.iinfo(dtype).max + 1
    elif unsigned or dtype.kind == "u" or style.sign in ("bounded", "positive"):
        low, high = 0, style.limit
    elif style.sign == "above one":  # for divisors
        low, high = 1, 4 * style.limit
    else:
        low, high = -style.limit, style.limit
    steps = _cell_steps(shape, _CELL_SIZES.get(style.pattern, 1))
    cells = rng.integers(low, high, _cell_counts(shape, steps))
    return np.asarray(_spread(cells, shape, steps), dtype)


def _floats(rng: np.random.Generator, shape: tuple[int, ...], style: Style) -> np.ndarray:
    if style.pattern == "smooth":
        values = _waves(rng, shape)
    else:
        steps = _cell_steps(shape, _CELL_SIZES[style.pattern])
        values = _spread(rng.standard_normal(_cell_counts(shape, steps)), shape, steps)
    # Without grain, neighbours are equal: a kernel that reads the wrong one would pass.
    values = (values + 0.1 * rng.standard_normal(shape)).astype(np.float32)
    if style.sign == "bounded":
        return style.scale * (0.5 + 0.49 * np.tanh(values))
    if style.sign == "signed":
        return style.scale * values
    return style.scale * (np.abs(values) + 0.05) + (style.sign == "above one")


def _cell_steps(shape: tuple[int, ...], cell: int) -> list[int]:
    return [max(1, min(cell, size // 3)) for size in shape]


def _cell_counts(shape: tuple[int, ...], steps: list[int]) -> list[int]:
    return [math.ceil(size / step) for size, step in zip(shape, steps, strict=True)]


def _spread(cells: np.ndarray, shape: tuple[int, ...], steps: list[int]) -> np.ndarray:
    places = (np.arange(size) // step for size, step in zip(shape, steps, strict=True))
    return np.asarray(cells)[np.ix_(*places)]


def _waves(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """A few plane waves: gradients and stripes in a picture, tones in a sound."""
    total = np.zeros(shape, np.float32)
    for _ in range(4):
        phase = np.asarray(rng.uniform(0, 2 * np.pi))
        for size, place in zip(shape, np.indices(shape, sparse=True), strict=True):
            periods = max(size / 8, 2) ** rng.random()
            phase = phase + place * (rng.choice([-2, 2]) * np.pi * periods / max(size, 1))
        total += 0.7 * np.sin(phase)
    return total
