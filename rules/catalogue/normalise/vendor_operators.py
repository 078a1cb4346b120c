"""Operators outside the standard: ONNX Runtime's fused ones, and those that ONNX retired."""

import math

import numpy as np
import onnx_ir as ir

from doctor.rules import Builder, Declined, Node, Rule, Tensor
from doctor.rules.catalogue.normalise.attributes import known_attributes
from doctor.rules.engine.rule import in_domain
from doctor.rules.lengths.padded import Padded, trimmed
from doctor.rules.rewrites.formulas import (
    ACTIVATIONS_WITH_FACTORS,
    gelu,
    normalised,
    squared_distances,
    with_two_factors,
)

_ADOPTED = "LayerNormalization QuantizeLinear DequantizeLinear GridSample Trilu GatherND".split()
_STANDARD_SINCE = {"ThresholdedRelu": 10, "MeanVarianceNormalization": 9}

RUNTIME_OPERATOR = Rule(
    "runtime-operator",
    on="LayerNormalization SimplifiedLayerNormalization "
    + in_domain(
        "com.microsoft",
        """FusedConv FusedGemm FusedMatMul TransposeMatMul Gelu BiasGelu FastGelu QuickGelu
        SkipLayerNormalization SkipSimplifiedLayerNormalization QuantizeLinear DequantizeLinear
        GridSample Trilu GatherND EmbedLayerNormalization CDist""",
    ),
    summary="The model was saved after ONNX Runtime had optimised it",
    why="ONNX Runtime fuses nodes into operators of its own, which no other tool knows.",
    example=[
        """float[1,3,5,7] x, float[4,3,3,3] W, float[4] B -> y = com.microsoft.FusedConv<
            activation="LeakyRelu", activation_params=[0.1]>(x, W, B)""",
        """float[3,8] x, float[4,8] W, float[4] B ->
            m = com.microsoft.FusedMatMul<transB=1, alpha=0.5>(x, W) g = com.microsoft.Gelu(m)
            b = com.microsoft.BiasGelu(g, B) f = com.microsoft.FastGelu(b, B)
            y = com.microsoft.QuickGelu<alpha=1.5>(f)""",
        """float[1,3,8] x, float[8] G, float[8] B -> t = Tanh(x)
            y = com.microsoft.SkipLayerNormalization<epsilon=0.001>(x, t, G, B)""",
    ],
    symptom=r"\[(Fused\w+|\w+Gelu|(Skip|Simplified)\w+|TransposeMatMul|EmbedLayer\w+|CDist)\]",
    advice="use the model as it was before ONNX Runtime optimised it",
)


@RUNTIME_OPERATOR.detects
def is_from_the_runtime(n: Node) -> bool:
    return n.op != "LayerNormalization" or n.opset < 17


@RUNTIME_OPERATOR.treatment("unfuse", exact=False)
def unfuse(n: Node, g: Builder) -> list[Tensor | None]:
    """Writes it with standard operators."""
    attributes = {k: v for k, v in n.raw.attributes.items() if not k.startswith("activation")}
    match n.kind:
        case "FusedConv":
            result = g.Conv(*n.slots[:3], **attributes)
            given = dict(zip(("alpha", "beta"), n.attr("activation_params", []), strict=False))
            return [_activate(n, result + (n.optional(3) or 0), given)]
        case "FusedGemm":
            given = {name: n.attr(f"activation_{name}") for name in ("alpha", "beta", "gamma")}
            return [_activate(n, g.Gemm(*n.slots, **attributes), given)]
        case "FusedMatMul" | "TransposeMatMul":
            return [g.MatMul(_operand(n, 0, "A"), _operand(n, 1, "B")) * n.attr("alpha", 1.0)]
        case "Gelu" | "BiasGelu" | "FastGelu":
            return [gelu(n.x + (n.optional(1) or 0), approximate=n.kind == "FastGelu")]
        case "QuickGelu":
            return [n.x * g.Sigmoid(n.x * n.attr("alpha", 1.702))]
        case "SimplifiedLayerNormalization":
            axes = range(n.axis(-1), n.x.rank)
            spread = g.Sqrt((n.x * n.x).reduce("Mean", axes) + n.attr("epsilon", 1e-5))
            return [n.x / spread * n[1], *([1 / spread] if n.outputs[1:] else [])]
        case "SkipLayerNormalization" | "SkipSimplifiedLayerNormalization":
            return _skip_norm(n)
        case "EmbedLayerNormalization":
            return _embed(n)
        case "CDist":
            squares = squared_distances(n.x, n[1])
            return [g.Sqrt(squares) if n.attr("metric") == "euclidean" else squares]
        case kind if kind in _ADOPTED:
            return list(g.restate(n))
    raise n.unhandled()


def _activate(n: Node, x: Tensor, parameters: dict[str, float]) -> Tensor:
    if not (name := n.attr("activation")):
        return x
    if name == "Clip":
        return n.g.Clip(x, *map(np.float32, parameters.values()))
    if name in ACTIVATIONS_WITH_FACTORS:
        return with_two_factors(name, x, parameters["alpha"], parameters["beta"])
    taken = known_attributes("", name, n.g.opset) or ()
    return n.g.op(name, x, **{key: value for key, value in parameters.items() if key in taken})


def _operand(n: Node, index: int, letter: str) -> Tensor:
    x = n[index].move_axis(0, -2) if n.attr(f"transBatch{letter}") else n[index]
    return x.move_axis(-1, -2) if n.attr(f"trans{letter}") and x.rank > 1 else x


def _skip_norm(n: Node) -> list[Tensor | None]:
    if n.uses_output(1) or n.uses_output(2):
        raise Declined("its statistics are used")
    centred = n.kind == "SkipLayerNormalization"
    total = n.x + n[1] + (n.optional(4 if centred else 3) or 0)
    result = normalised(total, [-1], n.attr("epsilon", 1e-12), centred) * n[2]
    return [result + ((centred and n.optional(3)) or 0), None, None, total]


def _embed(n: Node) -> list[Tensor | None]:
    """BERT's first layer. Its second result is how many tokens the mask lets through."""
    g, mask = n.g, n.optional(7)
    places = n.optional(8) or np.arange(n.x.dim(1))
    total = g.Gather(n[2], n.x) + g.Gather(n[3], places)
    if n.optional(1) and n.optional(4):
        total += g.Gather(n[4], n[1])
    lengths = g.constant(np.zeros(n.x.dim(0), np.int32))
    if mask is not None:
        ones = mask.compare("Equal", 1).to_float()
        lengths = ones.reduce("Sum", [1], keepdims=False).as_whole(ir.DataType.INT32)
    return [normalised(total, [-1], n.attr("epsilon", 1e-12)) * n[5] + n[6], lengths, total]


RETIRED_OPERATOR = Rule(
    "retired-operator",
    on="ImageScaler Affine Scale Crop ScaledTanh ParametricSoftplus DynamicSlice ThresholdedRelu "
    "MeanVarianceNormalization",
    summary="The model uses an experimental operator that ONNX has dropped",
    why="Models converted from Core ML and Caffe2 around 2018 have them.",
    example="""opset 8: float[1,3,6,7] x -> s = ImageScaler<scale=0.5, bias=[1.0,2.0,3.0]>(x)
        a = Affine<alpha=0.5, beta=-1.0>(s) c = Crop<border=[1,2,1,1]>(a)
        y = ScaledTanh<alpha=2.0, beta=0.5>(c)""",
    symptom=r"\[(ImageScaler|Affine|Scale|Crop|ScaledTanh|Parametric\w+|DynamicSlice)\]",
)


@RETIRED_OPERATOR.detects
def is_retired(n: Node) -> bool:
    return n.opset < _STANDARD_SINCE.get(n.op, math.inf)


@RETIRED_OPERATOR.treatment("standard", exact=False)
def as_standard(n: Node, g: Builder) -> Tensor:
    """Writes it with standard operators."""
    x, alpha, beta = n.x, n.attr("alpha", 1.0), n.attr("beta", 0.0)
    match n.op:
        case "ImageScaler":
            bias = np.asarray(n.attr("bias", [0.0]), np.float32).reshape(1, -1, 1, 1)
            return x * n.attr("scale", 1.0) + bias
        case op if op in ACTIVATIONS_WITH_FACTORS:
            return with_two_factors(op, x, alpha, beta)
        case "Scale":
            return x * n.attr("scale", 1.0)
        case "ThresholdedRelu":
            return g.ThresholdedRelu(x, alpha=alpha)
        case "MeanVarianceNormalization":
            axes = range(1 if n.attr("across_channels") else 2, x.rank)
            if not n.attr("normalize_variance", 1):
                return x - x.reduce("Mean", [0, *axes])
            return g.MeanVarianceNormalization(x, axes=[0, *axes])
        case "DynamicSlice":
            return g.Slice(*n.slots)
        case "Crop":
            left, top, right, bottom = n.attr("border")
            height, width = n.attr("scale") or (x.dim(2) - top - bottom, x.dim(3) - left - right)
            return g.Slice(x, [top, left], [top + height, left + width], [2, 3])
    raise n.unhandled()


MATRIX_INVERSE = Rule(
    "matrix-inverse",
    on="com.microsoft.Inverse",
    summary="The model inverts a matrix, as a Kalman filter does for its gain",
    why="ONNX has no operator for that, so PyTorch writes one of ONNX Runtime's.",
    example="""float[2,3,3] x, float[3,3] d = {9,0,0, 0,9,0, 0,0,9} -> t = Tanh(x) s = Add(t, d)
        y = com.microsoft.Inverse(s)""",
    symptom=r"\[Inverse\]",
)


@MATRIX_INVERSE.treatment("eliminate", exact=False)
def invert(n: Node, g: Builder) -> Tensor:
    """Adds doctor's own C++ kernel to the export. An unmodified Aidge cannot export the result."""
    x = Padded.of(n.x)
    x.require_fixed([-2, -1])
    return trimmed(g.primitive("Invert", [x.data], [(x.data.type, x.data.shape)])[0], x.sizes)
