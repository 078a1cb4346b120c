"""Describes broadcasting, slicing and transposing alike: as a stride in memory for each axis."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from doctor.exporter.compiler.node import MAX_RANK, KernelNode, call, shape_of

S = TypeVar("S")


@dataclass(frozen=True)
class Strided:
    pointer: str
    strides: Sequence[int]
    offset: int = 0

    def __str__(self) -> str:
        start = f"{self.pointer} + {self.offset}" if self.offset else self.pointer
        return f"own::view({start}, {{{', '.join(map(str, self.strides))}}})"


def dense(shape: Sequence[int]) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def broadcast(shape: Sequence[int], rank: int) -> list[int]:
    strides = [stride if size > 1 else 0 for size, stride in zip(shape, dense(shape), strict=True)]
    return [0] * (rank - len(shape)) + strides


def fewest_axes(
    shape: Sequence[int], views: Sequence[Sequence[S]]
) -> tuple[list[int], list[list[S]]]:
    """Joins the axes that every view steps through as one. Each axis has a stride for each view."""
    sizes: list[int] = []
    strides: list[list[S]] = []
    for axis, size in enumerate(shape):
        if size == 1:
            continue
        along = [view[axis] for view in views]
        whole = [stride * size if isinstance(stride, int) else None for stride in along]
        if strides and strides[-1] == whole:
            sizes[-1], strides[-1] = sizes[-1] * size, along
        else:
            sizes.append(size)
            strides.append(along)
    return sizes, strides


def merged(
    node: KernelNode, shape: Sequence[int], views: Sequence[Strided]
) -> tuple[list[int], list[Strided]]:
    """The same walk in as few axes as all the views allow, and at least one."""
    sizes, strides = fewest_axes(shape, [view.strides for view in views])
    if len(sizes) > MAX_RANK:
        node.refuse(f"it walks more than {MAX_RANK} axes")
    return sizes or [1], [
        Strided(view.pointer, [along[number] for along in strides] or [0], view.offset)
        for number, view in enumerate(views)
    ]


def mapped(
    node: KernelNode, shape: Sequence[int], function: str, result: Strided, *operands: Strided
) -> str:
    sizes, views = merged(node, shape, [result, *operands])
    return call("map", shape_of(sizes), function, *views)
