"""Inputs that doctor did not use. They share no code, seed or constant with its own."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from doctor.exporter.records import TensorSpec

Random = np.random.Generator
Shape = tuple[int, ...]
Draw = Callable[[Random, Shape], np.ndarray]


def _blotches(rng: Random, shape: Shape) -> np.ndarray:
    values = rng.standard_normal(shape)
    for axis, size in enumerate(shape):
        values = values.take(np.arange(size) // 5 * 5 if size > 10 else range(size), axis)
    return values + 0.2 * rng.standard_normal(shape)


def _ramp(rng: Random, shape: Shape) -> np.ndarray:
    return (np.indices(shape).sum(0) - rng.integers(6)) * rng.choice([0.25, 0.5, 1, 3])


ORDINARY: tuple[Draw, ...] = (
    lambda rng, shape: rng.standard_normal(shape),
    lambda rng, shape: rng.random(shape),
    _blotches,
    lambda rng, shape: np.clip(128 + 60 * _blotches(rng, shape), 0, 255),
    lambda rng, shape: 0.3 * _blotches(rng, shape),
    lambda rng, shape: 4 * _blotches(rng, shape),
)
EDGES: tuple[Draw, ...] = (
    lambda rng, shape: np.full(shape, rng.choice([0.25, -1, 2, 17, -0.7])),
    lambda rng, shape: rng.integers(-12, 13, shape) / 4,
    lambda rng, shape: rng.integers(0, 40, shape) * rng.choice([3, 7, 60, 100]),
    lambda rng, shape: rng.random(shape) < 0.15,
    lambda rng, shape: rng.choice([-1, 0, 1], shape),
    lambda rng, shape: -rng.uniform(15, 300, shape),
    lambda rng, shape: rng.choice([0, 0.7, 6, -0.4, 0.3, 0.5, 1.5, 2.5, 3, -3], shape),
    lambda rng, shape: rng.standard_normal(shape) * 10.0 ** rng.integers(-4, 3, shape),
    lambda rng, shape: np.where(rng.random(shape) < 0.5, 0, 255),
    _ramp,
)


def other_inputs(
    specs: Sequence[TensorSpec], draws: Sequence[Draw], seed: int
) -> Iterator[list[np.ndarray]]:
    """One sample for each draw. Integer inputs grow from a few bits to their full width."""
    rng = np.random.default_rng([seed, 0x5EC0])
    for number, draw in enumerate(draws, start=1):
        yield [_values(rng, spec, draw, number / len(draws)) for spec in specs]


def _values(rng: Random, spec: TensorSpec, draw: Draw, share_of_width: float) -> np.ndarray:
    dtype = np.dtype(spec.dtype)
    if dtype.kind == "f":
        return np.asarray(draw(rng, spec.shape), dtype)
    if dtype.kind == "b":
        return np.asarray(rng.random(spec.shape) < share_of_width)
    limits = np.iinfo(dtype)
    high = min(2 ** round(limits.bits * share_of_width), limits.max)
    low = -high if limits.min and rng.random() < 0.5 else 0
    return np.asarray(rng.integers(low, high, spec.shape, dtype, endpoint=True))
