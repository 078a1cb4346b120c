"""Tensors that are not float, and tensors that have no axes."""

import numpy as np
import onnx
import onnx_ir as ir

from doctor.rules.builder import Builder
from doctor.rules.catalogue.formulas import floor, quotient
from doctor.rules.errors import Declined
from doctor.rules.rule import FAILS, UNKNOWN, WRONG, Match, Phase, Rule
from doctor.rules.views import Node, Tensor

_COMPARISONS = ["Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"]
_LOGIC = ["And", "Or", "Xor", "Not"]
_WRAPPING = """Add Sub Mul Neg Abs MatMul Gemm Pow Sum CumSum CumProd BitShift BitwiseNot""".split()
_OTHERS = """Identity Reshape Flatten Squeeze Unsqueeze Transpose Concat Split Slice Gather Expand
    Tile Pad Where Div Mod Max Min Clip Relu Sign MaxPool ArgMax ArgMin Resize Trilu Einsum TopK
    DepthToSpace SpaceToDepth GatherElements GatherND ScatterElements ScatterND ReverseSequence
    ReduceSum ReduceMax ReduceMin ReduceMean ReduceProd ReduceL1 ReduceL2 ReduceSumSquare
    CenterCropPad Compress""".split()

INTEGER_TENSOR = Rule(
    "integer-tensor",
    WRONG,
    Phase.LOWER,
    on=" ".join([*_COMPARISONS, *_LOGIC, *_WRAPPING, *_OTHERS]),
    summary="An operator works on integers or bools",
    why="""Aidge declares every tensor that a Cast did not make as float, so the bits are misread,
        or the code does not compile. Float holds whole numbers exactly up to 16,777,216.""",
    example=[
        "int64[3,8] x, int64[2] s = {4,6}, int64 k = {3} -> r = Reshape(x, s) y = Mul(r, k)",
        "int32[3,8] x, int32 k = {-3}, int32 m = {5} -> s = Sub(x, m) y = Div(s, k)",
        """float[3,8] x, float a = {0.5}, float b = {-0.5} -> p = Less(x, a) q = Greater(x, b)
            r = And(p, q) s = Not(r) t = Xor(s, p) y = Or(t, r)""",
        "uint8[3,8] x, uint8 k = {200} -> s = Add(x, k) y = Cast<to=1>(s)",
    ],
    symptom=r"cannot convert .*\b(bool|int\d*_t|long int)\b|\[(And|Or|Xor|Not)\]",
)


def _data_slots(n: Node) -> list[int]:
    """The inputs that hold values, as opposed to sizes, axes, indices or a condition."""
    formal = onnx.defs.get_schema(n.op, n.opset).inputs
    kind = formal[n.op == "Where"].type_str
    return [
        index
        for index, tensor in enumerate(n.slots)
        if tensor and (formal[min(index, len(formal) - 1)].type_str == kind or n.op == "Pow")
    ]


@INTEGER_TENSOR.detects
def has_other_types(n: Node) -> bool:
    if n.raw in n.g.shape_arithmetic:  # what is left of it under --keep-dynamic is for ONNX alone
        return False
    if all(t.is_float or (t.is_constant and t != n.x and n.op != "Pow") for t in n.inputs):
        return False
    return not all(n[index].is_float for index in _data_slots(n))


@INTEGER_TENSOR.treatment("in-float")
def compute_in_float(n: Node, g: Builder) -> list[Tensor]:
    """Casts to float, computes, and casts back. Casts between two such nodes cancel."""
    data = _data_slots(n)
    kind = n[data[0]].type
    if kind in (ir.DataType.STRING, ir.DataType.COMPLEX64, ir.DataType.COMPLEX128):
        raise Declined(f"its input is {kind.name.lower()}")
    if kind.is_integer() and kind.bitwidth > 16:
        g.note("Integers are computed in float32, which is exact up to 16,777,216.")
    inputs = [t.to_float() if t and index in data else t for index, t in enumerate(n.slots)]
    special = _whole_number_formula(n, [t for t in inputs if t is not None])
    results = [special] if special is not None else g.like(n, *inputs)
    if n.op in _WRAPPING and kind.bitwidth < 32:
        return [results[0].cast(ir.DataType.INT32).cast(kind)]
    if n.op in ("ReduceMean", "ReduceL2", "Resize"):
        return [results[0].cast(kind)]
    return [new.as_whole(old.type) for new, old in zip(results, n.outputs, strict=True)]


def _whole_number_formula(n: Node, inputs: list[Tensor]) -> Tensor | None:
    g, a, b = n.g, inputs[0], inputs[-1]
    match n.op:
        case "And":
            return a * b
        case "Or":
            return g.Max(a, b)
        case "Xor":
            return g.Abs(a - b)
        case "Not":
            return 1 - a
        case "BitwiseNot":
            return -1 - a
        case "Div":
            return quotient(a, b)
        case "Mod":
            rest = a - quotient(a, b) * b
            return rest if n.attr("fmod") else rest + (rest * b < 0) * b
        case "Pow" if not n.x.is_float:
            return g.Round(a**b)
        case "BitShift":
            factor = g.Round(g.Pow(np.float32(2), b))
            return a * factor if n.attr("direction") == "LEFT" else floor((a + 0.5) / factor)
        case "Clip":
            return a.clamp(*(t and t.to_float() for t in (n.optional(1), n.optional(2))))
    return None


UNSUPPORTED_TYPE = Rule(
    "unsupported-type",
    FAILS,
    Phase.LOWER,
    on="Cast",
    summary="A tensor is text, or has a type of fewer than 8 bits or an 8-bit float type",
    why="The generated C++ has no such types. As weights they are fine: those become float32.",
    example="float[3,8] x -> y = Cast<to=8>(x)",
)


@UNSUPPORTED_TYPE.detects
def casts_from_or_to_no_c_type(n: Node) -> bool | Match:
    kinds = [kind for kind in (n.x.type, n.y.type) if kind.numpy().kind not in "iub"]
    missing = [kind.name.lower() for kind in kinds if kind != ir.DataType.FLOAT]
    return bool(missing) and Match(f"its type is {missing[0]}")


SCALAR_TENSOR = Rule(
    "scalar-tensor",
    UNKNOWN,
    Phase.LOWER,
    on="*",
    summary="A computed tensor has no axes",
    why="Many of Aidge's kernels assume at least one axis.",
    example="float[3,8] x -> m = ReduceMean<keepdims=0>(x) t = Tanh(m) y = Sub(x, t)",
)


@SCALAR_TENSOR.detects
def has_scalar(n: Node) -> bool | Match:
    if n.op in ("Reshape", "Cast") or n.op not in n.target.kernels or n.is_pinned:
        return False
    return n.y.rank == 0 or any(not t.is_constant and t.rank == 0 for t in n.inputs)


@SCALAR_TENSOR.treatment("one-axis")
def compute_with_one_axis(n: Node, g: Builder) -> Tensor:
    """Computes with an axis of size 1."""
    if n.op == "MatMul":
        return g.MatMul(n.x.reshape(1, -1), n[1].reshape(-1, 1)).reshape()
    if n.op == "Gather":
        return g.like(n, n.x, n[1].with_rank(1))[0].reshape(*n.y.shape)
    if n.op.startswith(("Reduce", "Arg")):
        return g.like(n, n.x.with_rank(1), keepdims=1)[0].reshape()
    if n.op in ("Squeeze", "Unsqueeze", "Transpose", "Tile"):
        return n.x.reshape(*n.y.shape)
    if n.op in ("Clip", "Pad"):
        raise Declined("its parameters must be scalars")
    inputs = [t and (t.with_rank(1) if not t.is_constant or n.y.rank == 0 else t) for t in n.slots]
    return g.like(n, *inputs)[0].reshape(*n.y.shape)
