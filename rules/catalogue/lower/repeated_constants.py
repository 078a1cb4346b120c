"""Constants that are as large as an image only because they repeat themselves."""

import numpy as np
import onnx_ir as ir

from doctor.rules import Builder, Node, Rule, Tensor
from doctor.rules.engine.rule import WASTE
from doctor.rules.graph.views import Array
from doctor.rules.rewrites.formulas import computed_zero

LARGEST_STORED = 4096
"""A table of more elements than this is worth computing instead."""
_BROADCASTING = "Add Sub Mul Div Pow Max Min Sum Equal Greater GreaterOrEqual Less LessOrEqual"

REPEATED_CONSTANT = Rule(
    "repeated-constant",
    WASTE,
    on=f"{_BROADCASTING} Where Concat ScatterElements ScatterND",
    summary="A large constant is the same all along an axis",
    why="Aidge stores all of it, so flash would grow with the image.",
    example=[
        "float[80,64] x, float[1,64] C, int64[2] s = {80,64} -> e = Expand(C, s) y = Add(x, e)",
        "float[80,64] x, float z = {0} -> c = Greater(x, z) y = Where(c, x, z)",
    ],
    silent=True,
)


def _once(tensor: Tensor) -> Array | None:
    """The constant without its repeats, if it is large and has some."""
    if not tensor.is_constant or tensor.size <= LARGEST_STORED:
        return None
    if tensor.type not in (ir.DataType.FLOAT, ir.DataType.BOOL):
        return None
    values = tensor.array
    for axis in range(values.ndim):
        if (values == (first := values.take([0], axis))).all():
            values = first
    return values if values.size * 4 <= tensor.size else None


@REPEATED_CONSTANT.detects
def repeated_constants(n: Node) -> dict[Tensor, Array]:
    return {tensor: values for tensor in n.inputs if (values := _once(tensor)) is not None}


@REPEATED_CONSTANT.treatment("store-once")
def store_once(n: Node, g: Builder, found: dict[Tensor, Array]) -> list[Tensor]:
    """Stores the values once, and repeats them while the model runs."""
    variable = next(tensor for tensor in n.inputs if not tensor.is_constant)
    broadcasts = n.op in _BROADCASTING.split() and variable.shape == n.y.shape

    def stored(tensor: Tensor) -> Tensor:
        if (values := found.get(tensor)) is None:
            return tensor
        if broadcasts:
            return g.constant(values)
        computed = computed_zero(variable).with_rank(tensor.rank) + values.astype(np.float32)
        return computed.expand(tensor.shape).as_whole(tensor.type)

    return g.like(n, *map(stored, n.inputs))
