"""Which cells a node reads: the windows, padding, slices and axes that its attributes give."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from doctor.rules.graph.evaluation import slice_range
from doctor.rules.graph.views import Array, Node, Tensor


@dataclass(frozen=True)
class Window:
    """One entry for each spatial axis. Padding is explicit, whatever `auto_pad` said."""

    sizes: list[int]
    results: list[int]
    kernel: list[int]
    strides: list[int]
    dilations: list[int]
    before: list[int]
    after: list[int]

    @staticmethod
    def of(n: Node) -> Window:
        return Window.between(n, n.x, n.y, n.attr("kernel_shape") or list(n[1].shape[2:]))

    @staticmethod
    def between(n: Node, x: Tensor, y: Tensor, kernel: list[int]) -> Window:
        """That of the node, had it this input and this result."""
        sizes, results = ([t.dim(axis) for axis in range(2, t.rank)] for t in (x, y))
        rank, auto_pad = len(sizes), n.attr("auto_pad", "NOTSET")
        strides, dilations = (n.attr(name) or [1] * rank for name in ("strides", "dilations"))
        pads = (auto_pad == "NOTSET" and n.attr("pads")) or [0] * 2 * rank
        window = Window(sizes, results, kernel, strides, dilations, pads[:rank], pads[rank:])
        if auto_pad.startswith("SAME"):
            for axis in range(rank):
                total = max(window.reach(axis) - sizes[axis], 0)
                window.before[axis] = (total + (auto_pad == "SAME_LOWER")) // 2
                window.after[axis] = total - window.before[axis]
        return window

    @property
    def axes(self) -> range:
        return range(len(self.sizes))

    @property
    def pads(self) -> list[int]:
        return self.before + self.after

    @property
    def needed_pads(self) -> list[int]:
        """The padding that gives the same windows without `ceil_mode`."""
        overhang = (self.reach(a) - self.sizes[a] - self.before[a] for a in self.axes)
        return self.before + [max(amount, 0) for amount in overhang]

    def span(self, axis: int) -> int:
        return (self.kernel[axis] - 1) * self.dilations[axis] + 1

    def reach(self, axis: int) -> int:
        return (self.results[axis] - 1) * self.strides[axis] + self.span(axis)

    def taps(self, axis: int) -> Array:
        """For each result and kernel position, the input index. It may lie in the padding."""
        starts = np.arange(self.results[axis]) * self.strides[axis] - self.before[axis]
        return starts[:, None] + np.arange(self.kernel[axis]) * self.dilations[axis]

    def counts(self, with_padding: bool) -> list[Array]:
        """Along each axis, how many cells ONNX counts in each window, shaped to broadcast."""
        counts = []
        for axis in self.axes:
            low, high = -self.before[axis], self.sizes[axis] + self.after[axis]
            low, high = (low, high) if with_padding else (0, self.sizes[axis])
            inside = ((self.taps(axis) >= low) & (self.taps(axis) < high)).sum(1)
            shape = [-1 if other == axis else 1 for other in (-2, -1, *self.axes)]
            counts.append(np.maximum(inside, 1).astype(np.float32).reshape(shape))
        return counts

    def attributes(self, *axes: int | None) -> dict[str, Any]:
        """For an operator over just these axes. None stands for an added axis of size 1."""

        def pick(values: list[int], neutral: int) -> list[int]:
            return [neutral if axis is None else values[axis] for axis in axes]

        return {
            "kernel_shape": pick(self.kernel, 1),
            "strides": pick(self.strides, 1),
            "dilations": pick(self.dilations, 1) if max(self.dilations) > 1 else None,
            "pads": pick(self.before, 0) + pick(self.after, 0),
            "auto_pad": None,
        }


def pad_amounts(n: Node) -> tuple[list[int], list[int]]:
    """For every axis, what is added before and after."""
    amounts = np.zeros((2, n.x.rank), int)
    amounts[:, n[3].ints if n.optional(3) else slice(None)] = n[1].array.reshape(2, -1)
    return amounts[0].tolist(), amounts[1].tolist()


def slice_ranges(n: Node) -> dict[int, range]:
    """The indices taken from each axis that the Slice names."""
    starts = n[1].ints
    axes = n[3].ints if n.optional(3) else range(len(starts))
    steps = n[4].ints if n.optional(4) else [1] * len(starts)
    bounds = zip(axes, starts, n[2].ints, steps, strict=True)
    return {axis % n.x.rank: slice_range(n.x.dim(axis), *rest) for axis, *rest in bounds}


def reduced_axes(n: Node) -> list[int]:
    listed = sorted({axis % n.x.rank for axis in n[1].ints}) if n.optional(1) else []
    return listed if listed or n.attr("noop_with_empty_axes") else list(range(n.x.rank))


def transformed_axis(n: Node) -> int:
    """Of a DFT."""
    axis = n[2].ints[0] if n.optional(2) else n.attr("axis", 1 if n.opset < 20 else -2)
    return int(axis % n.x.rank)
