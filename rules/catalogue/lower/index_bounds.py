"""Indices that are only known at run time."""

import numpy as np
import onnx_ir as ir

from doctor.rules import Builder, Node, Rule, Tensor
from doctor.rules.engine.rule import UNKNOWN, Match
from doctor.rules.graph.intervals import Interval
from doctor.rules.graph.readers import INDEXING
from doctor.rules.graph.views import Array

INDICES_ARE_INPUT = Rule(
    "indices-are-input",
    on="Gather",
    summary="A Gather takes its indices straight from the model's input, as an embedding does",
    why="Aidge counts a Gather's indices as optional, and so finds that the model has no input.",
    example="int64[1,3] x, float[5,4] W -> y = Gather(W, x)",
    symptom=r"more than 1 mandatory input.*this one has 0",
)


@INDICES_ARE_INPUT.detects
def has_input_as_indices(n: Node) -> bool:
    return n[1].producer is None and not n[1].is_constant


INDEX_OUT_OF_RANGE = Rule(
    "index-out-of-range",
    UNKNOWN,
    on=" ".join(INDEXING),
    summary="An index that depends on the input could point outside its table",
    why="""ONNX Runtime stops with an error there. Aidge reads whatever is at that address, or
        crashes. It can also happen in the branch of an If that is computed and not taken.""",
    example="int64[1,3] x, float[5,4] W, int64[1] s = {3} -> r = Reshape(x, s) y = Gather(W, r)",
)


def _sizes(n: Node) -> Array:
    """The length of the axis that each index points into."""
    if n.op.endswith("ND"):
        return np.array(n.x.shape[n.attr("batch_dims", 0) :][: n[1].dim(-1)])
    return np.array(n.x.dim(n.axis(0)))


def _source(x: Tensor) -> Node | None:
    """The producer, past the steps that only change its type or layout."""
    while (node := x.producer) and node.op in ("Cast", "Reshape", "Identity"):
        x = node.x
    return node


def _is_clamped(indices: Tensor, size: int) -> bool:
    """A range alone is no proof: it takes for granted that no NaN was cast to an integer."""
    upper = _source(indices)
    lower = _source(upper.x) if upper and upper.op == "Min" else None
    if not upper or not lower or lower.op != "Max":
        return False
    bounds = [*upper.inputs[1:], *lower.inputs[1:]]
    return all(b.is_constant and b.range.lies_within(Interval(-size, size - 1)) for b in bounds)


@INDEX_OUT_OF_RANGE.detects
def has_unchecked_indices(n: Node) -> bool | Match:
    if n[1].is_constant or n.computes_an_open_shape:
        return False
    if not n.has_kernel and not n.target.has_own_kernel(n.op):
        return False  # its lowering reads no address
    size = int(_sizes(n).max())
    if _is_clamped(n[1], size):
        return False
    return Match(is_reported=not n[1].range.lies_within(Interval(-size, size - 1)))


@INDICES_ARE_INPUT.treatment("clamp")
@INDEX_OUT_OF_RANGE.treatment("clamp")
def clamp_indices(n: Node, g: Builder) -> list[Tensor]:
    """Moves an index that is out of range to an end of the table."""
    sizes = _sizes(n)
    return g.like(n, n.x, n[1].cast(ir.DataType.INT64).clamp(-sizes, sizes - 1))
