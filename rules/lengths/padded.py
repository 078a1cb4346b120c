"""A buffer, and how much of each of its axes is in use. The rest holds anything."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import onnx_ir as ir

from doctor.rules import limits
from doctor.rules.errors import Declined
from doctor.rules.graph.analyses.intervals import Interval
from doctor.rules.graph.builder import Builder
from doctor.rules.graph.primitives import FILL_UNUSED, TRIM, is_trimmed
from doctor.rules.graph.views import Operand, Tensor
from doctor.rules.lengths.counts import ASK_FOR_A_BOUND, Counts, Size, counts_of, is_fixed, plain

SIZES, ROOM = "doctor.sizes", "doctor.room"
"""The keys under which a trimmed value keeps its sizes, and the shape of its buffer."""


@dataclass(frozen=True)
class Padded:
    data: Tensor
    sizes: tuple[Size, ...]

    @staticmethod
    def of(tensor: Tensor) -> Padded:
        if not is_trimmed(tensor.value) or tensor.producer is None:
            return Padded(tensor, tensor.shape)
        return Padded(tensor.producer.x, tensor.value.meta[SIZES])

    @property
    def counts(self) -> Counts:
        return counts_of(self.data.g)

    @property
    def rank(self) -> int:
        return len(self.sizes)

    @property
    def varying(self) -> list[int]:
        return [axis for axis, size in enumerate(self.sizes) if not is_fixed(size)]

    def require_fixed(self, axes: Iterable[int]) -> None:
        if any(axis % self.rank in self.varying for axis in axes):
            raise Declined("it works along an axis whose length depends on the data")

    def with_size(self, axis: int, size: Size) -> Padded:
        return replace(self, sizes=replaced(self.sizes, axis, plain(size)))

    def with_rank(self, rank: int) -> Padded:
        return Padded(self.data.with_rank(rank), (*[1] * (rank - self.rank), *self.sizes))

    def fitted(self, shape: Sequence[int]) -> Tensor:
        """The buffer, cut or lengthened to that shape."""
        g, data = self.data.g, self.data
        if not data.size or 0 in shape:
            return g.constant(np.zeros(shape), data.type)
        if cut := [axis for axis, size in enumerate(shape) if size < data.dim(axis)]:
            data = g.Slice(data, [0] * len(cut), [shape[axis] for axis in cut], cut)
        added = np.subtract(shape, data.shape)
        return g.Pad(data, [*[0] * len(shape), *added]) if added.any() else data

    def filled(self, value: Operand, axes: Iterable[int] | None = None) -> Tensor:
        """The buffer, with this value in what is unused along those axes."""
        g, data = self.data.g, self.data
        chosen = self.varying if axes is None else {axis % self.rank for axis in axes}
        for axis in sorted(chosen):
            if self.sizes[axis] != data.dim(axis) and data.size:
                filling = g.constant(value, data.type).reshape(1)
                inputs = [data, self.counts.tensor(self.sizes[axis]), filling]
                (data,) = g.primitive(FILL_UNUSED, inputs, [(data.type, data.shape)], axis=axis)
        return data

    def trimmed(self) -> Tensor:
        """The tensor that this stands for."""
        g, counts = self.data.g, self.counts
        held = Padded(self.data, tuple(counts.greatest(size, 0) for size in self.sizes))
        data = held.fitted(room_for(g, held.sizes))
        if not (axes := held.varying):
            return data
        used = counts.vector([held.sizes[axis] for axis in axes])
        dims = [size if is_fixed(size) else _name(size) for size in held.sizes]
        (result,) = g.primitive(TRIM, [data, used], [(data.type, dims)], axes=axes)
        result.value.meta[SIZES], result.value.meta[ROOM] = held.sizes, data.shape
        return result


def trimmed(data: Tensor, sizes: Iterable[Size]) -> Tensor:
    return Padded(data, tuple(map(plain, sizes))).trimmed()


def room_for(g: Builder, sizes: Iterable[Size]) -> tuple[int, ...]:
    """The shape of a buffer that always holds a tensor of these sizes."""
    sizes = list(map(plain, sizes))
    shape = tuple(max(int(counts_of(g).bounds(size).high), 0) for size in sizes)
    if math.prod(shape) > limits.PADDED_ELEMENTS and not all(map(is_fixed, sizes)):
        raise Declined(f"its result could be as large as {list(shape)}", ASK_FOR_A_BOUND)
    return shape


def replaced(sizes: Sequence[Size], axis: int, *others: Size) -> tuple[Size, ...]:
    axis %= len(sizes)
    return (*sizes[:axis], *others, *sizes[axis + 1 :])


def lowest(kind: ir.DataType) -> float:
    return Interval.of_type(kind).low


def highest(kind: ir.DataType) -> float:
    return Interval.of_type(kind).high


def _name(size: Size) -> str | None:
    """Equal names promise equal sizes."""
    return str(size) if size.is_Symbol else None
