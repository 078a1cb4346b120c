"""Brings operators of older opsets to their spelling in opset 18, which all other rules read."""

import math

import numpy as np
import onnx_ir as ir

from doctor.rules import Builder, Declined, Node, Rule, Tensor
from doctor.rules.engine.rule import UNKNOWN, WRONG, Match

SOFTMAX_OLD_MEANING = Rule(
    "softmax-old-meaning",
    WRONG,
    on="Softmax LogSoftmax Hardmax",
    summary="A Softmax from before opset 13 would normalise over one axis instead of several",
    why="""Up to opset 12 it works on all the axes from `axis` on, taken together. Aidge applies
        the later meaning whatever the opset.""",
    example="opset 11: float[2,3,4,5] x -> y = Softmax<axis=1>(x)",
)


@SOFTMAX_OLD_MEANING.detects
def spans_several_axes(n: Node) -> bool:
    return n.opset < 13 and any(dim != 1 for dim in n.x.dims[n.axis(1) + 1 :])


@SOFTMAX_OLD_MEANING.treatment("flatten")
def softmax_on_matrix(n: Node, g: Builder) -> Tensor:
    """Reshapes to a matrix and back."""
    rows = math.prod(n.x.shape[: n.axis(1)])
    return g.op(n.op, n.x.reshape(rows, -1), axis=1).reshape(*n.x.shape)


FLOAT_PADS = Rule(
    "float-pads",
    on="Pad",
    summary="A Pad's sizes are floats",
    why="""They must be int64; some exporters lose that in shape arithmetic. ONNX Runtime rejects
        such a model too. Aidge 0.9 prints the same error for a model with no Pad at all, when a
        script fills the optional inputs of the Pads that Aidge itself puts before convolutions.""",
    example="float[1,3,5,7] x, float[8] p = {0,0,1,2,0,0,2,1} -> y = Pad(x, p)",
    symptom=r"\(pads\) must be of type Int64",
    advice="export the model again with whole numbers as the sizes of its padding",
)


@FLOAT_PADS.detects
def has_float_pads(n: Node) -> bool:
    return n[1].is_float


@FLOAT_PADS.treatment("int64")
def pads_as_integers(n: Node, g: Builder) -> list[Tensor]:
    """Stores the same sizes as int64."""
    if n[1].is_constant and np.any(n[1].array % 1 != 0):
        raise Declined(f"its sizes {n[1].array.tolist()} are not whole numbers")
    return g.restate(n, n.x, n[1].cast(ir.DataType.INT64))


UNUSED_BIAS = Rule(
    "unused-bias",
    UNKNOWN,
    on="Gemm",
    summary="A Gemm has a bias and a beta of zero",
    why="The bias then counts for nothing, even where it is NaN.",
    example="float[3,8] x, float[8,3] W -> m = MatMul(x, W) l = Log(m) y = Gemm<beta=0.0>(x, W, l)",
    silent=True,
)


@UNUSED_BIAS.detects
def has_unused_bias(n: Node) -> bool:
    return n.attr("beta") == 0 and n.optional(2) is not None and n.x.rank == 2


@UNUSED_BIAS.treatment("drop")
def drop_bias(n: Node, g: Builder) -> list[Tensor]:
    """Leaves it out."""
    return g.restate(n, n.x, n[1], None, beta=None)


_REDUCTIONS = "L1 L2 LogSum LogSumExp Max Mean Min Prod SumSquare".split()
_CHANGED_IN = {
    **{f"Reduce{kind}": 18 for kind in _REDUCTIONS},
    **dict.fromkeys(["ReduceSum", "Squeeze", "Unsqueeze", "Softmax", "LogSoftmax", "Hardmax"], 13),
    **{"Split": 18, "Resize": 13, "Clip": 11, "Pad": 11, "Slice": 10, "TopK": 10, "RoiAlign": 16},
    **{"BatchNormalization": 9, "Upsample": 99, "Scatter": 99},
}

OLD_OPSET = Rule(
    "old-opset",
    on=" ".join(_CHANGED_IN),
    summary="An operator is written as in an older opset",
    why="""Later opsets moved many attributes to inputs and retired Upsample and Scatter. Aidge
        reads some of the old forms and not others; doctor brings them all to opset 18.""",
    example=[
        "opset 9: float[1,3,5,7] x -> y = Pad<pads=[0,0,1,2,0,0,2,1]>(x)",
        "opset 9: float[1,3,5,7] x, float[4] s = {1,1,2,2} -> y = Upsample(x, s)",
    ],
    symptom=r"\[(Upsample|Scatter)\]|'pads'.* not supported for operator Pad",
)


@OLD_OPSET.detects
def is_spelled_the_old_way(n: Node) -> bool | Match:
    if n.opset >= _CHANGED_IN[n.op] or (
        n.op == "Split" and n.opset in (11, 12) and n.attr("split")
    ):
        return False  # that Split is `dynamic-split`
    if n.op in ("Pad", "Upsample", "Scatter") or (n.op == "Resize" and n.opset < 11):
        return True
    return Match(consequence=UNKNOWN, is_reported=False)


@OLD_OPSET.treatment("upgrade")
def upgrade(n: Node, g: Builder) -> list[Tensor]:
    """Writes the same operation as opset 18 does."""
    match n.op:
        case "Softmax" | "LogSoftmax" | "Hardmax":
            return g.restate(n, axis=n.axis(1))
        case "Clip":
            bounds = [_float(n.attr("min")), _float(n.attr("max"))]
            is_read_rightly = all(bound is not None for bound in bounds)
            return (g.like if is_read_rightly else g.restate)(n, n.x, *bounds, min=None, max=None)
        case "Pad":
            value = _float(n.attr("value") or None)
            return g.restate(n, n.x, n.attr("pads"), value, pads=None, value=None)
        case "Slice":
            bounds = [n.attr("starts"), n.attr("ends"), n.attr("axes")]
            return g.restate(n, n.x, *bounds, starts=None, ends=None, axes=None)
        case "Split":
            sizes = n.optional(1) or n.attr("split")
            return g.restate(
                n, n.x, sizes, split=None, num_outputs=None if sizes else len(n.outputs)
            )
        case "TopK":
            return g.restate(n, n.x, [n.attr("k")], k=None)
        case "RoiAlign":
            return g.restate(n, coordinate_transformation_mode="output_half_pixel")
        case "BatchNormalization":
            return g.restate(n, spatial=None) if n.attr("spatial", 1) else [_per_element_norm(n)]
        case "Scatter":
            return [g.ScatterElements(*n.inputs, axis=n.attr("axis", 0))]
        case "Upsample" | "Resize":
            return _resize(n, g)
        case op if op.startswith("Reduce") or op in ("Squeeze", "Unsqueeze"):
            return g.restate(n, n.x, n.attr("axes"), axes=None)
    raise n.unhandled()


def _float(value: float | None) -> np.ndarray | None:
    return None if value is None else np.asarray(value, np.float32)


def _per_element_norm(n: Node) -> Tensor:
    x, scale, bias, mean, variance = n.inputs
    return (x - mean) * (scale / n.g.Sqrt(variance + n.attr("epsilon", 1e-5))) + bias


def _resize(n: Node, g: Builder) -> list[Tensor]:
    if n.op == "Resize" and n.opset >= 11:
        given = [t if t is None or 0 not in t.dims else None for t in n.slots]
        if n.attr("coordinate_transformation_mode") != "tf_crop_and_resize":
            given[1] = None
        return g.restate(n, *given)
    scales = n.optional(1) or g.constant(np.asarray(n.attr("scales"), np.float32))
    mode = n.attr("mode", "nearest").replace("bilinear", "linear")
    result = n.x
    factors = scales.array
    # Opset 10 rounds down when it enlarges, and up when it shrinks.
    for rounding, part in (("floor", np.maximum(factors, 1)), ("ceil", np.minimum(factors, 1))):
        if np.any(part != 1):
            result = g.Resize(
                result,
                None,
                part,
                mode=mode,
                coordinate_transformation_mode="asymmetric",
                nearest_mode=rounding,
            )
    return [result]
