"""A tensor as strides through a buffer, so that most changes of shape move no data."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from doctor.exporter.compiler.strided import dense, fewest_axes

Stride = int | tuple[int, ...]
"""The distance between an axis's elements, or where they are uneven, the offset of each."""
BYTES = ("int8", "uint8")
SCALED = np.dtype([("value", np.float32), ("scale", np.float32)])
"""A weight that the model stores as a whole number of some scale."""


@dataclass(eq=False)
class Buffer:
    """Memory in the arena, unless it has a symbol or values."""

    dtype: str
    size: int
    symbol: str = ""
    """The C++ name of an input or of a stored weight."""
    values: np.ndarray | None = None
    """A constant, flat. It is stored only once a kernel has said in which order it reads it."""
    scales: np.ndarray | None = None
    """For each value, the scale of which the model stores it as a multiple."""
    may_be_half: bool = False
    """The model stores the values as float16."""
    may_grow: bool = False
    """It is a state with room after its rows, and no layer has appended to it yet."""

    @property
    def is_in_arena(self) -> bool:
        return not self.symbol and self.values is None

    @property
    def bytes(self) -> int:
        return self.size * np.dtype(self.dtype).itemsize


@dataclass(frozen=True)
class Wanted:
    """From `origin` on, only the first `length` strides of each period of memory matter."""

    origin: int
    stride: int
    period: int
    length: str
    """In C++."""


@dataclass(frozen=True)
class View:
    buffer: Buffer
    shape: tuple[int, ...]
    strides: tuple[Stride, ...]
    offset: int = 0
    wanted: tuple[Wanted, ...] = field(default=(), compare=False)

    @classmethod
    def whole(cls, buffer: Buffer, shape: Sequence[int], order: Sequence[int] = ()) -> View:
        """`order` lists the axes as they lie in memory, the outermost first. Default: ONNX's."""
        order = order or range(len(shape))
        strides = dict(zip(order, dense([shape[axis] for axis in order]), strict=True))
        return cls(buffer, tuple(shape), tuple(strides[axis] for axis in range(len(shape))))

    @classmethod
    def fresh(cls, shape: Sequence[int], order: Sequence[int] = (), dtype: str = "float32") -> View:
        return cls.whole(Buffer(dtype, math.prod(shape)), shape, order)

    @classmethod
    def of(cls, values: np.ndarray) -> View:
        return cls.whole(
            Buffer(values.dtype.name, values.size, values=values.ravel()), values.shape
        )

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_constant(self) -> bool:
        return self.buffer.values is not None

    @property
    def is_even(self) -> bool:
        return all(isinstance(stride, int) for stride in self.strides)

    @property
    def order(self) -> list[int]:
        """The axes as they lie in memory. One of size 1 counts as outermost."""
        return sorted(range(self.rank), key=lambda axis: -self._distance(axis))

    def _distance(self, axis: int) -> float:
        stride = self.strides[axis]
        if self.shape[axis] == 1 or stride == 0:
            return math.inf
        return abs(stride) if isinstance(stride, int) else math.gcd(*stride) or math.inf

    def stride(self, axis: int) -> int:
        stride = self.strides[axis]
        assert isinstance(stride, int), "this axis is listed"
        return stride

    def is_contiguous(self, axis: int) -> bool:
        return self.shape[axis] == 1 or self.strides[axis] == 1

    def is_dense(self, order: Sequence[int] = ()) -> bool:
        wanted = View.whole(self.buffer, self.shape, order).strides
        return all(self.strides[a] == wanted[a] for a, size in enumerate(self.shape) if size > 1)

    def transposed(self, *order: int) -> View:
        shape = tuple(self.shape[axis] for axis in order)
        return replace(self, shape=shape, strides=tuple(self.strides[axis] for axis in order))

    def with_last(self, *axes: int) -> View:
        """Moves these axes to the end."""
        return self.transposed(*(axis for axis in range(self.rank) if axis not in axes), *axes)

    def taken(self, axis: int, indices: Sequence[int]) -> View:
        stride = self.strides[axis]
        if isinstance(indices, range) and isinstance(stride, int):
            return self._with_axis(
                axis, len(indices), stride * indices.step, stride * indices.start
            )
        if self.is_constant:
            return View.of(np.take(self.values(), indices, axis))
        offsets = (
            np.multiply(indices, stride) if isinstance(stride, int) else np.take(stride, indices)
        )
        first, distances = int(offsets[0]), set(np.diff(offsets).tolist())
        if len(distances) <= 1:
            return self._with_axis(axis, len(offsets), max(distances, default=0), first)
        return self._with_axis(axis, len(offsets), tuple((offsets - first).tolist()), first)

    def part(self, axis: int, start: int, count: int) -> View:
        return self.taken(axis, range(start, start + count))

    def _with_axis(self, axis: int, size: int, stride: Stride, shift: int) -> View:
        shape = (*self.shape[:axis], size, *self.shape[axis + 1 :])
        strides = (*self.strides[:axis], stride, *self.strides[axis + 1 :])
        return replace(self, shape=shape, strides=strides, offset=self.offset + shift)

    def broadcast(self, shape: Sequence[int]) -> View:
        own = (
            stride if size > 1 else 0 for size, stride in zip(self.shape, self.strides, strict=True)
        )
        return replace(self, shape=tuple(shape), strides=(*[0] * (len(shape) - self.rank), *own))

    def with_new_axis(self, axis: int) -> View:
        shape, strides = self.shape, self.strides
        return replace(
            self,
            shape=(*shape[:axis], 1, *shape[axis:]),
            strides=(*strides[:axis], 0, *strides[axis:]),
        )

    def split(self, axis: int, *sizes: int) -> View:
        """Makes several axes of one."""
        strides = [self.stride(axis) * inner for inner in dense(sizes)]
        return replace(
            self,
            shape=(*self.shape[:axis], *sizes, *self.shape[axis + 1 :]),
            strides=(*self.strides[:axis], *strides, *self.strides[axis + 1 :]),
        )

    def reshaped(self, shape: Sequence[int]) -> View | None:
        """None if the elements would have to move."""
        (runs,) = merged([self])
        left = list(zip(runs.shape, runs.strides, strict=True))
        strides: list[Stride] = []
        for size in shape:
            if size == 1:
                strides.append(0)
                continue
            length, stride = left.pop(0)
            if length == size:
                strides.append(stride)
            elif length % size == 0 and isinstance(stride, int):
                strides.append(stride * (length // size))
                left.insert(0, (length // size, stride))
            else:
                return None
        return replace(self, shape=tuple(shape), strides=tuple(strides))

    def array(self) -> np.ndarray:
        """A constant's values, with a size of 1 along the axes that repeat them."""
        values = self.buffer.values
        assert values is not None, "this is no constant"
        shape = [
            size if stride else 1 for size, stride in zip(self.shape, self.strides, strict=True)
        ]
        strides = [self.stride(axis) * values.itemsize for axis in range(self.rank)]
        return np.lib.stride_tricks.as_strided(values[self.offset :], shape, strides)

    def values(self) -> np.ndarray:
        return np.broadcast_to(self.array(), self.shape)

    def scales(self) -> np.ndarray | None:
        """Those of a constant's `array`."""
        if self.buffer.scales is None:
            return None
        return replace(self, buffer=replace(self.buffer, values=self.buffer.scales)).array()

    def halves(self) -> np.ndarray | None:
        """A constant's `array` as float16, if that is how the model has it."""
        if not self.buffer.may_be_half:
            return None
        with np.errstate(over="ignore"):
            halves = self.array().astype(np.float16)
        return halves if np.isfinite(halves).all() and (halves == self.array()).all() else None

    def weights(self) -> np.ndarray:
        """A constant's values in a type that says how to keep them small: SCALED or float16."""
        if (scales := self.scales()) is not None:
            pairs = np.stack([self.array(), scales], axis=-1)
            return np.broadcast_to(np.ascontiguousarray(pairs).view(SCALED)[..., 0], self.shape)
        halves = self.halves()
        return self.values() if halves is None else np.broadcast_to(halves, self.shape)

    def compacted(self) -> View:
        """A constant is laid out again, in the order of this view. Anything else stays."""
        return View.of(self.array().copy()).broadcast(self.shape) if self.is_constant else self


def merged(views: Sequence[View]) -> list[View]:
    """The same walk through views of one shape, in as few axes as all of them allow."""
    sizes, strides = fewest_axes(views[0].shape, [view.strides for view in views])
    return [
        replace(view, shape=tuple(sizes), strides=tuple(along[number] for along in strides))
        for number, view in enumerate(views)
    ]


def codes_of(values: np.ndarray, scales: np.ndarray) -> np.ndarray | None:
    """The small whole numbers whose products with the scales are exactly the values, if any."""
    with np.errstate(all="ignore"):
        codes = np.where(values == 0, 0, np.rint(values / scales))
        are_right = (codes * scales == values).all() and np.abs(codes).max() <= 255
    return codes.astype(np.int16) if are_right else None


def channels_last(rank: int) -> list[int]:
    return [0, *range(2, rank), 1]
