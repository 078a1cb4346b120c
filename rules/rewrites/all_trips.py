"""A Scan whose trips do not depend on each other, computed for all of them together."""

from collections.abc import Mapping
from dataclasses import dataclass

import onnx_ir as ir

from doctor.rules.errors import Declined
from doctor.rules.graph.builder import Builder
from doctor.rules.graph.folding import constant_value
from doctor.rules.graph.views import Node, Tensor

_ELEMENTWISE = "Identity Add Sub Mul Div Pow Abs Neg Sqrt Exp Log Min Max".split()


@dataclass(frozen=True)
class _Series:
    """A tensor of the body, with a first axis for the trips. That is 1 long if they all agree."""

    tensor: Tensor

    @staticmethod
    def repeating(x: Tensor) -> "_Series":
        return _Series(x.reshape(1, *x.shape))

    def with_rank(self, rank: int) -> Tensor:
        trips, *shape = self.tensor.shape
        return self.tensor.reshape(trips, *[1] * (rank - self.tensor.rank), *shape)


def scan_all_at_once(n: Node, g: Builder) -> list[Tensor]:
    """Gives the body's tensors an axis for the trips, as for the distances to all neighbours."""
    body, count = n.attr("body"), n.attr("num_scan_inputs")
    if n.opset < 9 or any(any(n.attr(name)) for name in n.raw.attributes if name[:5] == "scan_"):
        raise Declined("it has directions or axes of its own")
    state, scanned = n.inputs[:-count], n.inputs[-count:]
    arguments = [*map(_Series.repeating, state), *map(_Series, scanned)]
    known = dict(zip(body.inputs, arguments, strict=True))
    for node in body:
        known[node.outputs[0]] = _for_all_trips(Node(node, g), known)
    results = [_series(value, known, g) for value in body.outputs]
    if results[: len(state)] != arguments[: len(state)]:
        raise Declined("each trip depends on the one before")
    trips = scanned[0].dim(0)
    collected = (each.tensor for each in results[len(state) :])
    return [*state, *(x.expand([trips, *x.shape[1:]]) for x in collected)]


def _series(value: ir.Value, known: Mapping[ir.Value, _Series], g: Builder) -> _Series:
    if value in known:
        return known[value]
    stored = value.const_value
    return _Series.repeating(Tensor(value if stored is None else constant_value(stored), g))


def _for_all_trips(n: Node, known: Mapping[ir.Value, _Series]) -> _Series:
    if n.op not in _ELEMENTWISE and not (n.op.startswith("Reduce") and not n.raw.domain):
        raise Declined(f"its body has a {n.op}")
    operands = [_series(tensor.value, known, n.g) for tensor in n.inputs]
    if n.op == "Identity":
        return operands[0]
    if n.op in _ELEMENTWISE:
        rank = max(each.tensor.rank for each in operands)
        return _Series(n.g.op(n.op, *(each.with_rank(rank) for each in operands)))
    x, listed = operands[0].tensor, operands[1].tensor.ints if operands[1:] else n.attr("axes")
    if not listed:
        raise Declined("its body has a reduction without axes")
    axes = [axis % (x.rank - 1) + 1 for axis in listed]
    return _Series(x.reduce(n.op.removeprefix("Reduce"), axes, bool(n.attr("keepdims", 1))))
