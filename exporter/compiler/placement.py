"""Where each tensor lies: in a buffer of its own, in part of a Concat's, or over a spent one."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import reduce

import numpy as np

from doctor.exporter.compiler import passes
from doctor.exporter.compiler.demand import Bound, Demand
from doctor.exporter.compiler.emitter import Emitter
from doctor.exporter.compiler.groups import Group
from doctor.exporter.compiler.node import KernelNode
from doctor.exporter.compiler.views import Buffer, View
from doctor.exporter.compiler.wanted import marked
from doctor.exporter.records import TensorSpec

_PRODUCTS = ("MatMul", "Gemm")


class Placement:
    def __init__(
        self,
        emitter: Emitter,
        groups: Sequence[Group],
        outputs: Collection[str],
        read_constant: Callable[[str], View | None],
        demands: Mapping[str, Demand],
    ) -> None:
        self.emitter = emitter
        self._demands = demands
        self._position = 0
        """The number of the group that is being written."""
        self._read_constant = read_constant
        self._views: dict[str, View] = {}
        self._last_read: dict[str, float] = {}
        self._needed_until: dict[Buffer, float] = defaultdict(float)
        self._readers: dict[str, list[KernelNode]] = defaultdict(list)
        self._concats: dict[str, KernelNode] = {}
        for position, group in enumerate(groups):
            for node in group.nodes:
                for spec in filter(None, node.inputs):
                    self._last_read[spec.name] = position
                    self._readers[spec.name].append(node)
                    if node.op_type == "Concat":
                        self._concats.setdefault(spec.name, node)
        self._last_read |= dict.fromkeys(outputs, math.inf)

    def finish_group(self) -> None:
        self._position += 1

    def bind(self, spec: TensorSpec, view: View) -> View:
        self._views[spec.name] = view
        until = max(self._needed_until[view.buffer], self._last_read.get(spec.name, 0))
        self._needed_until[view.buffer] = until
        return self.view(spec)

    def view(self, spec: TensorSpec) -> View:
        if spec.name in self._views:
            return marked(self._views[spec.name], self._lengths(spec))
        constant = self._read_constant(spec.name)
        assert constant is not None, f"nothing computes {spec.name!r}"
        return constant

    def _lengths(self, spec: TensorSpec) -> dict[int, str]:
        """How much of each axis is in demand, where the counts for that are known by now."""
        return {
            axis: reduce("std::max({}, {})".format, map(self._length, bounds))
            for axis, bounds in self._demands.get(spec.name, {}).items()
            if all(bound.counts.name in self._views for bound in bounds)
        }

    def _length(self, bound: Bound) -> str:
        counts = self.emitter.stored(self._views[bound.counts.name]).part(0, bound.index, 1)
        divisor = math.lcm(bound.scale.denominator, bound.more.denominator)
        terms = f"*({self.emitter.pointer(counts)})", bound.scale * divisor, bound.more * divisor
        return f"length_of({', '.join(map(str, terms))}, {divisor})"

    def is_shared(self, spec: TensorSpec) -> bool:
        return len(self._readers[spec.name]) > 1

    def is_a_factor(self, matrix: np.ndarray) -> bool:
        """Whether a matrix product has these weights, or their transpose."""
        products = (n for each in self._readers.values() for n in each if n.op_type in _PRODUCTS)
        alike = {n.input(1) for n in products if sorted(n.input(1).shape) == sorted(matrix.shape)}
        constants = filter(None, (self._read_constant(spec.name) for spec in alike))
        return any(np.array_equal(c.values(), m) for c in constants for m in (matrix, matrix.T))

    def even(self, spec: TensorSpec) -> View:
        """A view with no listed axis."""
        view = self.view(spec)
        return view if view.is_even else self.dense(spec, view.order)

    def dense(self, spec: TensorSpec, order: Sequence[int] = ()) -> View:
        """Later readers get the same copy, so that the original can be let go."""
        view = self.view(spec)
        if view.is_dense(order):
            return view
        return self.bind(spec, passes.arranged(self.emitter, view, order))

    def contiguous(self, spec: TensorSpec, axis: int) -> View:
        """An even view that has neighbours along this axis side by side."""
        view = self.view(spec)
        if view.is_contiguous(axis) and view.is_even:
            return view
        return self.dense(spec, [*(other for other in range(view.rank) if other != axis), axis])

    def new(
        self,
        spec: TensorSpec,
        order: Sequence[int] = (),
        operands: Sequence[View] = (),
        inputs: Sequence[View] = (),
    ) -> View:
        """A place to compute the tensor, with its axes in this order.

        The kernel reads each of the `operands` only where it writes next, and `inputs` anywhere.
        """
        if spec.name in self._views:  # a Concat's, which its parts have asked for
            return self.view(spec)
        order = list(order or range(len(spec.shape)))
        view = self._in_concat(spec, order) or self._over_spent(spec, order, operands, inputs)
        return self.bind(spec, view or View.fresh(spec.shape, order, spec.dtype))

    def _in_concat(self, spec: TensorSpec, order: list[int]) -> View | None:
        if (concat := self._concats.get(spec.name)) is None:
            return None
        axis, parts = concat.axis(0), list(filter(None, concat.inputs))
        start = sum(part.shape[axis] for part in parts[: parts.index(spec)])
        place = self.new(concat.output, order).part(axis, start, spec.shape[axis])
        innermost = [a for a in order if spec.shape[a] > 1][-1:]
        return place if all(map(place.is_contiguous, innermost)) else None

    def _over_spent(
        self, spec: TensorSpec, order: list[int], operands: Sequence[View], inputs: Sequence[View]
    ) -> View | None:
        for operand in operands:
            buffer = operand.buffer
            is_spent = buffer.is_in_arena and self._needed_until[buffer] <= self._position
            fits = (buffer.dtype, buffer.size) == (spec.dtype, spec.size)
            readers = [view for view in (*operands, *inputs) if view.buffer is buffer]
            if is_spent and fits and operand.is_dense(order) and len(readers) == 1:
                return View.whole(buffer, spec.shape, order)
        return None
