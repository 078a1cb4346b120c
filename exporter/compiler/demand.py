"""Which part of each buffer the outputs depend on, so that the work can follow the true sizes.

What is not in demand is left as it was. So only floats and bytes have such a part: any bits will do
for those, while a wrong index or bool could do harm.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

from doctor.exporter.compiler.groups import Group
from doctor.exporter.compiler.node import KernelNode
from doctor.exporter.compiler.views import BYTES
from doctor.exporter.records import TensorSpec
from doctor.rules.graph.primitives import APPEND, FILL_UNUSED

_MOST_BOUNDS = 4
_LARGEST_COUNT = 8
_WINOGRAD_TILE = 6
"""Its results depend on all of the tile that they lie in."""


@dataclass(frozen=True)
class Bound:
    """An element of `counts`, times `scale`, plus `more`, and rounded up."""

    counts: TensorSpec
    index: int = 0
    scale: Fraction = Fraction(1)
    more: Fraction = Fraction(0)

    def stretched(self, scale: Fraction | int, more: Fraction | int = 0) -> "Bound":
        """No less than this bound, times the scale, plus so much more."""
        is_whole = self.scale.denominator == self.more.denominator == 1
        rounding = 0 if is_whole or scale == 1 else 1
        return replace(self, scale=self.scale * scale, more=(self.more + rounding) * scale + more)


Bounds = tuple[Bound, ...]
Demand = Mapping[int, Bounds]
"""Along each of these axes, no index past the largest bound matters. Empty if all of them do."""
_Rule = Callable[[KernelNode, int, Demand], Demand]
"""From the demand on a node's first result, to that on one of its inputs."""


def demands(groups: Sequence[Group], outputs: Iterable[tuple[str, Demand]]) -> dict[str, Demand]:
    found: dict[str, Demand] = {}

    def add(name: str, demand: Demand) -> None:
        found[name] = _joined(found[name], demand) if name in found else demand

    for name, demand in outputs:
        add(name, demand)
    for group in reversed(groups):
        for spec in group.results:
            if spec.dtype not in ("float32", *BYTES):
                found[spec.name] = {}
        for node in reversed(_in_order(group)):
            results = [found[spec.name] for spec in node.outputs if spec and spec.name in found]
            rule = _each_element if node in group.elementwise else _RULES.get(node.op_type)
            if len(node.outputs) > 1 and node.op_type != "Split":
                rule = None
            for slot in filter(node.has_input, range(len(node.inputs))):
                for result in results or [{}]:
                    add(node.input(slot).name, rule(node, slot, result) if rule else {})
    return {name: demand for name, demand in found.items() if demand}


def _in_order(group: Group) -> list[KernelNode]:
    has_prologue = group.head and group.kernel and group.kernel.has_prologue
    return [*group.nodes[1:], group.nodes[0]] if has_prologue else group.nodes


def _joined(a: Demand, b: Demand) -> Demand:
    joined = {}
    for axis in a.keys() & b.keys():
        by_size = sorted((*a[axis], *b[axis]), key=lambda bound: bound.more)
        largest = {(bound.counts, bound.index, bound.scale): bound for bound in by_size}
        if len(largest) <= _MOST_BOUNDS:
            joined[axis] = tuple(largest.values())
    return joined


def counts_first(groups: Sequence[Group]) -> list[Group]:
    """Each count is computed as soon as it can be, so that earlier layers can follow it too."""
    places: dict[str, float] = {}
    order, counting = {}, _counting(groups)
    for number, group in enumerate(groups):
        earliest = max((places.get(spec.name, -1) for spec in group.operands), default=-1)
        order[group] = earliest if group in counting else number
        places |= {spec.name: order[group] for spec in group.results}
    return sorted(groups, key=order.__getitem__)


def _counting(groups: Sequence[Group]) -> set[Group]:
    """Those that give a count, or lead to one: small whole numbers are computed in float."""
    found, read = set(), set()
    for group in reversed(groups):
        is_small = all(y.size <= _LARGEST_COUNT for y in group.results)
        if is_small and all(y.dtype == "int64" or y.name in read for y in group.results):
            found.add(group)
            read |= {spec.name for spec in group.operands}
    return found


def _stretched(bounds: Bounds, scale: Fraction | int, more: Fraction | int = 0) -> Bounds:
    return tuple(bound.stretched(scale, more) for bound in bounds)


def _each_element(node: KernelNode, slot: int, demand: Demand) -> Demand:
    shape = node.input(slot).shape
    added = len(node.output.shape) - len(shape)
    return {
        a - added: bounds for a, bounds in demand.items() if a >= added and shape[a - added] > 1
    }


def _reshape(node: KernelNode, slot: int, demand: Demand) -> Demand:
    """An axis that starts where the result's does, and is a whole multiple or part of it."""
    given, shape, found = node.input(0).shape, node.output.shape, {}
    starts = {math.prod(given[:axis]): axis for axis, size in enumerate(given) if size > 1}
    for axis, bounds in demand.items() if slot == 0 else ():
        own = starts.get(math.prod(shape[:axis]))
        if own is not None and (given[own] % shape[axis] == 0 or shape[axis] % given[own] == 0):
            found[own] = _stretched(bounds, Fraction(given[own], shape[axis]))
    return found


def _transpose(node: KernelNode, _: int, demand: Demand) -> Demand:
    order = node.attributes.get("perm", range(len(node.output.shape))[::-1])
    return {order[axis]: bounds for axis, bounds in demand.items()}


def _along_an_axis(default: int) -> _Rule:
    def rule(node: KernelNode, slot: int, demand: Demand) -> Demand:
        return {a: b for a, b in demand.items() if a != node.axis(default) and slot == 0}

    return rule


def _layer_norm(node: KernelNode, slot: int, demand: Demand) -> Demand:
    return {a: bounds for a, bounds in demand.items() if a < node.axis(-1) and slot == 0}


def _reduce(node: KernelNode, slot: int, demand: Demand) -> Demand:
    given = node.input(0).shape
    if slot or not node.is_constant(1):
        return {}
    reduced = {axis % len(given) for axis in node.integers(1)}
    kept = [a for a in range(len(given)) if a not in reduced or node.number("keepdims", 1)]
    return {kept[a]: bounds for a, bounds in demand.items() if kept[a] not in reduced}


def _product(node: KernelNode, slot: int, demand: Demand) -> Demand:
    rank = len(node.output.shape)
    if slot > 1 or min(len(node.input(side).shape) for side in (0, 1)) < 2:
        return {}
    own = {axis: bounds for axis, bounds in demand.items() if axis != rank - 1 - slot}
    found = _each_element(node, slot, own)
    is_transposed = node.number("transB" if slot else "transA")
    return {1 - axis: bounds for axis, bounds in found.items()} if is_transposed else found


def _window(node: KernelNode, slot: int, demand: Demand) -> Demand:
    given, found = node.attributes, {}
    if slot or given.get("auto_pad", "NOTSET") != "NOTSET" or given.get("output_shape"):
        return {}
    kernel = given.get("kernel_shape") or node.input(1).shape[2:]
    ones = [1] * len(kernel)
    for axis, bounds in demand.items():
        if axis == 0:
            found[axis] = bounds
        if (along := axis - 2) < 0:
            continue
        stride, before = given.get("strides", ones)[along], given.get("pads", [0] * 3)[along]
        span = (kernel[along] - 1) * given.get("dilations", ones)[along] + 1
        if node.op_type == "ConvTranspose":
            found[axis] = _stretched(bounds, Fraction(1, stride), Fraction(before + span, stride))
        else:
            found[axis] = _stretched(bounds, stride, span - stride - before + _WINOGRAD_TILE)
    return found


def _slice(node: KernelNode, slot: int, demand: Demand) -> Demand:
    found, shape = dict(demand), node.input(0).shape
    if slot or not node.has_constant_parameters():
        return {}
    starts = node.integers(1)
    axes, steps = node.integers(3) or range(len(starts)), node.integers(4) or [1] * len(starts)
    for axis, start, step in zip(axes, starts, steps, strict=True):
        if (bounds := found.pop(axis % len(shape), None)) and step > 0 and start >= 0:
            found[axis % len(shape)] = _stretched(bounds, step, start)
    return found


def _pad(node: KernelNode, slot: int, demand: Demand) -> Demand:
    if slot or not node.is_constant(1) or node.has_input(3):
        return {}
    amounts, rank = node.integers(1), len(node.output.shape)
    is_constant = node.attributes.get("mode", "constant") == "constant"
    return {
        axis: _stretched(bounds, 1, -amounts[axis])
        for axis, bounds in demand.items()
        if is_constant or amounts[axis] == amounts[rank + axis] == 0
    }


def _gather(node: KernelNode, slot: int, demand: Demand) -> Demand:
    taken, added = node.axis(0), len(node.input(1).shape) - 1
    kept = {a: b for a, b in demand.items() if slot == 0 and not taken <= a <= taken + added}
    return {axis if axis < taken else axis - added: bounds for axis, bounds in kept.items()}


def _fill_unused(node: KernelNode, slot: int, demand: Demand) -> Demand:
    return {} if slot else {**demand, node.axis(0): (Bound(node.input(1)),)}


def _append(node: KernelNode, slot: int, demand: Demand) -> Demand:
    return {} if slot == 1 else demand


_RULES: dict[str, _Rule] = {
    op: rule
    for ops, rule in {
        "Reshape Squeeze Unsqueeze Identity Cast": _reshape,
        "Expand": lambda node, slot, demand: {} if slot else _each_element(node, 0, demand),
        "Transpose": _transpose,
        "Softmax": _along_an_axis(-1),
        "Split": _along_an_axis(0),
        "LayerNormalization": _layer_norm,
        "ReduceSum ReduceMean ReduceMax ReduceMin": _reduce,
        "MatMul Gemm IntegerMatMul": _product,
        "Conv ConvTranspose MaxPool AveragePool": _window,
        "Slice": _slice,
        "Pad": _pad,
        "Gather": _gather,
        "Concat": lambda _, __, demand: demand,
        FILL_UNUSED: _fill_unused,
        APPEND: _append,
    }.items()
    for op in ops.split()
}
