"""Whatever can be known before the model runs becomes a constant."""

from itertools import pairwise

import numpy as np
import onnx_ir as ir

from doctor.rules.catalogue.shapes.doubles import keep_double
from doctor.rules.engine.rule import FAILS, UNKNOWN, WASTE, Match, Phase, Rule
from doctor.rules.errors import Declined
from doctor.rules.graph.builder import Builder
from doctor.rules.graph.folding import WIDE_OR_NARROW_FLOATS, constant_value, is_foldable
from doctor.rules.graph.views import Node, Tensor, is_static

DATA_DEPENDENT_SHAPE = Rule(
    "data-dependent-shape",
    FAILS,
    Phase.SHAPES,
    on="*",
    summary="A shape is computed while the model runs",
    why="""PyTorch writes `x.view(x.size(0), -1)` as Shape, Gather, Unsqueeze, Concat and Reshape.
        Aidge needs every size before it writes code, and does not evaluate such a chain.""",
    example="""float[batch,4,2,3] x, int64 i = {0}, int64[1] a = {0}, int64[1] rest = {-1} ->
        s = Shape(x) b = Gather(s, i) u = Unsqueeze(b, a) c = Concat<axis=0>(u, rest)
        y = Reshape(x, c)""",
    symptom=r"\[Shape\]|(given new shape is|Expand: Incompatible .* vs) \[0(, 0)*\]"
    r"|token-based.*of type (Slice|Reshape|Expand)",
    silent=True,  # shape_chains.py reports each chain once
)

DYNAMIC_SPLIT = Rule(
    "dynamic-split",
    FAILS,
    Phase.SHAPES,
    on="*",
    summary="A Split's sizes are computed in the graph, or given in a form that Aidge misreads",
    why="""Aidge takes the sizes only from a constant input. It does not evaluate them, does not
        read the `split` attribute of opsets 11 and 12, and cannot divide an axis unevenly.""",
    example=[
        """float[3,8] x, int64[2] two = {2,2}, int64[2] last = {1,1} -> s = Shape(x)
            d = Gather(s, last) h = Div(d, two) a, b = Split<axis=1>(x, h) y = Sub(a, b)""",
        "opset 11: float[3,8] x -> a, b = Split<axis=1, split=[4,4]>(x) y = Sub(a, b)",
        "float[3,7] x -> y1, y2 = Split<axis=1, num_outputs=2>(x)",
    ],
    symptom=r"\[Split\] as a Generic|Split_Op: (unable to forwardDims|Total chunks size)",
)


def _purpose(n: Node) -> str | None:
    return n.g.shape_arithmetic.get(n.raw)


def _known_value(n: Node) -> list[int] | None:
    """The entries of a shape tensor that are the same for every size of the input."""
    if n.op in ("Shape", "Size"):
        dims = n.x.shape if n.op == "Size" else n.x.dims[n.attr("start", 0) : n.attr("end")]
        known = [int(np.prod(dims))] if n.op == "Size" else list(dims)
    else:
        known = n.g.inference.symbolic_value(n.y.value) or [None]
    return known if all(isinstance(entry, int) for entry in known) else None


def _is_known(n: Node) -> bool:
    if is_foldable(n.raw):
        return True
    return _known_value(n) is not None and n.y.type == ir.DataType.INT64 and is_static(n.y.value)


@DATA_DEPENDENT_SHAPE.detects
def computes_a_shape(n: Node) -> bool:
    if n.op == "Reshape" and not n[1].is_constant and _portable_shape(n):
        return True
    purpose = _purpose(n) or (n.op in ("Shape", "Size"))
    return bool(purpose) and purpose != "Split" and _is_known(n)


@DYNAMIC_SPLIT.detects
def computes_sizes(n: Node) -> bool | Match:
    if n.op == "Split" and not n.x.is_constant:
        if n.op not in n.target.kernels:
            return Match("Aidge has no kernel for any Split")
        is_uneven = n.optional(1) is None and n.x.dim(n.axis(0)) % len(n.outputs) > 0
        return (is_uneven and not n.attr("split")) or (
            n.opset in (11, 12) and bool(n.attr("split"))
        )
    return _purpose(n) == "Split" and _is_known(n) and Match(is_reported=False)


@DATA_DEPENDENT_SHAPE.treatment("fold")
@DYNAMIC_SPLIT.treatment("fold")
def fold_shape(n: Node, g: Builder) -> list[Tensor]:
    """Computes the sizes now, and gives them as a constant."""
    if is_foldable(n.raw):
        return fold(n, g)
    if n.op == "Split":
        if n.op not in n.target.kernels:
            raise Declined("the target has no Split")
        sizes = n.attr("split") or [part.dim(n.axis(0)) for part in n.outputs]
        return g.restate(n, n.x, sizes, split=None, num_outputs=None)
    if n.op == "Reshape" and (shape := _portable_shape(n)):
        return [g.Reshape(n.x, shape)]
    return [g.constant(np.asarray(_known_value(n), np.int64).reshape(n.y.shape))]


@DYNAMIC_SPLIT.treatment("slices", on="Split")
def split_by_slices(n: Node, g: Builder) -> list[Tensor]:
    """Takes each part with a Slice."""
    axis = n.axis(0)
    ends = np.cumsum([0, *(part.dim(axis) for part in n.outputs)]).tolist()
    return [g.Slice(n.x, [start], [end], [axis], [1]) for start, end in pairwise(ends)]


UNREAD_SPLIT_PART = Rule(
    "unread-split-part",
    UNKNOWN,
    Phase.LOWER,
    on="Split",
    summary="A part of a Split that nothing reads could be written over other tensors",
    why="Aidge's memory plan gives it no room, so it goes to the start of the arena.",
    example="float[3,5] x, int64[2] s = {4,1} -> a, b = Split<axis=1>(x, s) y = Tanh(a)",
)
UNREAD_SPLIT_PART.treatment("slices")(split_by_slices)


@UNREAD_SPLIT_PART.detects
def has_an_unread_part(n: Node) -> bool:
    is_kernel = n.op in n.target.kernels and n.raw not in n.g.own_kernels
    return is_kernel and not all(part.consumers or part.is_output for part in n.outputs)


def _portable_shape(n: Node) -> list[int] | None:
    """A constant that says the same at every size: 0 copies a dimension, and one -1 is the rest."""
    wanted = n.g.inference.symbolic_value(n[1].value)
    if wanted is None or n.attr("allowzero"):
        return None
    given = [*n.x.dims, *[None] * len(wanted)]
    shape = [
        dim if isinstance(dim, int) else 0 if dim.value and dim == same else -1
        for dim, same in zip(wanted, given, strict=False)
    ]
    return shape if shape.count(-1) <= 1 else None


DEQUANTIZED_WEIGHTS = Rule(
    "dequantized-weights",
    FAILS,
    Phase.SHAPES,
    on="DequantizeLinear",
    summary="Weights are stored as integers and converted while the model runs",
    why="""Aidge repeats the conversion at every inference, and cannot import one that has a scale
        for each channel.""",
    example="""float[1,6,5,7] x, int8[4,6,3,3] Q, float[4] PS ->
        w = DequantizeLinear<axis=0>(Q, PS) y = Conv<kernel_shape=[3,3]>(x, w)""",
    symptom=r"\[DequantizeLinear\] as a Generic",
)


@DEQUANTIZED_WEIGHTS.detects
def dequantizes_weights(n: Node) -> bool | Match:
    return is_foldable(n.raw) and Match(consequence=WASTE if n[1].size == 1 else FAILS)


CONSTANT_SUBGRAPH = Rule(
    "constant-subgraph",
    UNKNOWN,
    Phase.SHAPES,
    on="*",
    summary="A node has only constant inputs",
    why="""Aidge would compute it at every inference, if it has the kernel, and cannot take its
        result where it needs a constant.""",
    example="float[3,8] x, float[4,8] W -> t = Transpose(W) y = MatMul(x, t)",
)


@CONSTANT_SUBGRAPH.detects
def has_constant_inputs(n: Node) -> bool | Match:
    if not is_foldable(n.raw):
        return False
    is_parameter = any(
        user.x != n.y and (n.y.value.dtype == ir.DataType.INT64 or user.op == "LayerNormalization")
        for user in n.y.consumers
    )
    return Match(consequence=FAILS if is_parameter or n.op not in n.target.kernels else None)


@DEQUANTIZED_WEIGHTS.treatment("fold")
@CONSTANT_SUBGRAPH.treatment("fold")
def fold(n: Node, g: Builder) -> list[Tensor]:
    """Computes the result now, and stores it as a weight."""
    return [Tensor(value, g) for value in g.folder.fold(n.raw)]


EMPTY_TENSOR = Rule(
    "empty-tensor",
    FAILS,
    Phase.SHAPES,
    on="*",
    summary="A tensor has no elements",
    why="C++ has no arrays of size zero. Exporters leave them behind, often as an empty cache.",
    example="""float[3,8] x, int64[1] s = {2}, int64[1] a = {1} ->
        e = Slice(x, s, s, a) r = Relu(x) y = Concat<axis=1>(e, r)""",
    symptom=r"token-based.*of type Slice",
)


@EMPTY_TENSOR.detects
def has_empty_tensor(n: Node) -> bool:
    if n.op in ("Concat", "Split") and any(0 in part.dims for part in (*n.inputs, *n.outputs)):
        return True
    shape = n.raw.outputs[0].shape
    return shape is not None and 0 in shape.dims and all(out.size == 0 for out in n.outputs)


@EMPTY_TENSOR.treatment("drop")
def drop_empty(n: Node, g: Builder) -> list[Tensor]:
    """Leaves it out."""
    if n.op == "Concat" and n.y.size:
        return [g.concat([part for part in n.inputs if part.size], n.attr("axis"))]
    sizes = [out.dim(n.axis(0)) for out in n.outputs if out.size]
    parts = iter(n.x.split(sizes, n.axis(0)) if sizes else ())
    return [
        next(parts) if out.size else g.constant(np.zeros(out.shape, out.type.numpy()))
        for out in n.outputs
    ]


CONSTANT_NODE = Rule(
    "constant-node",
    WASTE,
    Phase.NORMALISE,
    on="Constant",
    summary="A constant is a node rather than a weight",
    why="Other rules, and parts of Aidge's importer, look for constants among the weights.",
    example="float[3,8] x -> c = Constant<value_float=2.0>() y = Mul(x, c)",
    silent=True,
)


@CONSTANT_NODE.treatment("hoist")
def hoist(n: Node, g: Builder) -> Tensor:
    """Stores it as a weight."""
    ((name, attribute),) = n.raw.attributes.items()
    if name == "value":
        return Tensor(constant_value(attribute.as_tensor()), g)
    if name == "sparse_value":
        raise Declined("it is sparse")
    return g.constant(np.asarray(attribute.value, np.int64 if "int" in name else None))


CAST_TO_OTHER_FLOAT = Rule(
    "cast-to-other-float",
    FAILS,
    Phase.NORMALISE,
    on="Cast CastLike",
    summary="A tensor is cast to float16, bfloat16, double or the type of another tensor",
    why="Aidge's generated code computes in float32, and its importer does not know CastLike.",
    example="float[3,8] x -> h = Cast<to=11>(x) r = Relu(h) y = Cast<to=1>(r)",
)


@CAST_TO_OTHER_FLOAT.detects
def casts_to_other_float(n: Node) -> bool | Match:
    if n.attr("to") == ir.DataType.DOUBLE:
        return Match(consequence=UNKNOWN)
    return n.op == "CastLike" or n.attr("to") in WIDE_OR_NARROW_FLOATS


CAST_TO_OTHER_FLOAT.treatment("own-kernel", on="Cast")(keep_double)


@CAST_TO_OTHER_FLOAT.treatment("float32", exact=False)
def cast_to_float32(n: Node, g: Builder) -> Tensor:
    """Casts to float32 instead."""
    is_double = (
        n[1].value in g.doubles if n.op == "CastLike" else n.attr("to") == ir.DataType.DOUBLE
    )
    if is_double and n.x.is_constant and not n.x.is_float:
        return Tensor(constant_value(ir.Tensor(n.x.array.astype(np.float64))), g)
    return n.x.cast(n[1].type if n.op == "CastLike" else ir.DataType.FLOAT)
