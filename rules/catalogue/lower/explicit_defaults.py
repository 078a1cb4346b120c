"""Of the ways to write one operation, picks the one that Aidge is known to read rightly."""

from typing import Any

import numpy as np
import onnx_ir as ir

from doctor.rules import Builder, Node, Rule, Tensor
from doctor.rules.engine.rule import UNKNOWN
from doctor.rules.graph.geometry import reduced_axes, slice_ranges

_Spelling = tuple[list[Any], dict[str, Any]]

UNUSUAL_SPELLING = Rule(
    "unusual-spelling",
    UNKNOWN,
    on="""ReduceSum ReduceMean ReduceMax ReduceMin Slice Gather Split Concat Softmax Hardmax ArgMax
        Transpose Expand Conv ConvTranspose MaxPool AveragePool Resize""",
    summary="Axes or sizes are negative, implied or left to a default",
    why="Aidge's importer has its own defaults, and its kernels take only plain indices.",
    example="float[3,8] x, int64[1] s = {1}, int64[1] e = {2} -> y = Slice(x, s, e)",
    silent=True,
)


def _plain_spelling(n: Node) -> _Spelling:
    """The inputs after the first, and the attributes, that the node should have."""
    match n.op:
        case "Slice":
            taken = sorted(slice_ranges(n).items())
            rows = [(r[0], r[-1] + 1, axis, r.step if len(r) > 1 else 1) for axis, r in taken]
            return [list(column) for column in zip(*rows, strict=True)], {}
        case "Gather":
            indices = [n[1].array.astype(np.int64) % n.x.dim(n.axis(0))] if n[1].is_constant else []
            return indices, {"axis": n.axis(0)}
        case "Split":
            sizes = [part.dim(n.axis(0)) for part in n.outputs]
            return [sizes], {"axis": n.axis(0), "num_outputs": None}
        case "Concat" | "Softmax" | "Hardmax":
            return [], {"axis": n.axis(-1)}
        case "ArgMax":
            return [], {"axis": n.axis(0), "keepdims": n.attr("keepdims", 1)}
        case "Transpose":
            return [], {"perm": n.attr("perm", list(range(n.x.rank))[::-1])}
        case "Expand":
            return [list(n.y.shape)], {}
        case "Conv" | "ConvTranspose":
            return [], {"kernel_shape": list(n[1].shape[2:])}
        case "MaxPool" | "AveragePool":
            is_dilated = max(n.attr("dilations", [1])) > 1
            return [], {} if is_dilated else {"storage_order": None, "dilations": None}
        case "Resize":
            return [None, None, list(n.y.shape)] if n.optional(1) else [], {}
        case "ReduceSum" | "ReduceMean" | "ReduceMax" | "ReduceMin":
            keepdims = n.attr("keepdims", 1)
            return [reduced_axes(n)], {"keepdims": keepdims, "noop_with_empty_axes": None}
    raise n.unhandled()


def _has(tensor: Tensor | None, wanted: Any) -> bool:
    if tensor is None or wanted is None:
        return tensor is wanted
    return tensor.type == ir.DataType.INT64 and np.array_equal(tensor.array, wanted)


@UNUSUAL_SPELLING.detects
def is_spelled_otherwise(n: Node) -> _Spelling | None:
    if n.op == "Slice" and not all(r and r.step > 0 for r in slice_ranges(n).values()):
        return None  # an empty or reversed one has no plain spelling
    inputs, attributes = plain = _plain_spelling(n)
    has_inputs = all(_has(n.optional(index), wanted) for index, wanted in enumerate(inputs, 1))
    has_attributes = all(n.attr(name) == wanted for name, wanted in attributes.items())
    adds_axes = n.op == "Expand" and n.x.rank != n.y.rank
    return None if has_inputs and has_attributes and not adds_axes else plain


@UNUSUAL_SPELLING.treatment("spell-out")
def spell_out(n: Node, g: Builder, plain: _Spelling) -> list[Tensor]:
    """Gives them in full, counted from the start."""
    inputs, attributes = plain
    if n.op.startswith("Reduce") and not inputs[0]:
        return [n.x]
    return g.like(n, n.x.with_rank(n.y.rank) if n.op == "Expand" else n.x, *inputs, **attributes)
