"""How the model stores a constant that folding has made float32, so that it can be stored so again.

This is only a hint. Whoever uses it checks that it gives back the same values.
"""

from collections.abc import Callable, Sequence

import numpy as np
import onnx_ir as ir

from doctor.rules.graph.evaluation import Evaluator
from doctor.rules.graph.views import Array

Scales = Callable[[], Array]
"""For each element, the scale of which it is a whole multiple."""
_SCALES, _HALF = "doctor.scales", "doctor.half"
_MOVES = "Cast Reshape Flatten Squeeze Unsqueeze Transpose Split Slice Gather Expand Tile".split()


def scales_of(value: ir.Value) -> Scales | None:
    scales: Scales | None = value.meta.get(_SCALES)
    return scales


def was_half(value: ir.Value) -> bool:
    return _HALF in value.meta


def is_small(value: ir.Value) -> bool:
    return was_half(value) or scales_of(value) is not None


def mark_half(value: ir.Value) -> None:
    value.meta[_HALF] = True


def pass_on(node: ir.Node, compute: Evaluator, results: Sequence[ir.Value]) -> None:
    """From the inputs of a node that was folded to its results."""
    op, inputs = node.op_type, [value for value in node.inputs if value is not None]
    data = inputs if op == "Concat" else inputs[:1]
    for index, result in enumerate(results):
        if result.dtype != ir.DataType.FLOAT:
            continue
        if op in (*_MOVES, "Concat") and all(map(was_half, data)):
            mark_half(result)
        elif scales := _scales_after(node, compute, index):
            result.meta[_SCALES] = _with_shape(scales, result)


def _with_shape(scales: Scales, value: ir.Value) -> Scales:
    assert value.shape is not None
    shape = value.shape.numpy()
    return lambda: np.broadcast_to(scales(), shape)


def _scales_after(node: ir.Node, compute: Evaluator, index: int) -> Scales | None:
    op, first = node.op_type, node.inputs[0]
    tensors = [None if value is None else value.const_value for value in node.inputs]
    known = {slot: s for slot, value in enumerate(node.inputs) if value and (s := scales_of(value))}
    if first is None or (source := first.const_value) is None:
        return None

    def computed(given: dict[int, Scales], inputs: int | None = None) -> Scales:
        def arrays() -> list[Array | None]:
            pairs = enumerate(tensors[:inputs])
            return [
                given[i]() if i in given else None if t is None else t.numpy() for i, t in pairs
            ]

        return lambda: compute(arrays())[index]

    if source.dtype.is_integer() and source.dtype.bitwidth <= 8:
        if op == "DequantizeLinear":
            return computed({0: lambda: np.ones(source.shape.numpy(), np.int8)}, inputs=2)
        return (lambda: np.ones((), np.float32)) if op == "Cast" else None
    if op in ("Add", "Sub"):  # of a zero point
        return known.get(0)
    if op == "Concat":
        return computed(known) if len(known) == len(tensors) else None
    if op in (*_MOVES, "Div", "Mul") and 0 in known:
        return computed({0: known[0]})
    return computed(known) if op == "Mul" and known else None
