"""Quantized operators, computed in float with the same rounding."""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce

import numpy as np
import onnx_ir as ir

from doctor.rules import Builder, Declined, Node, Rule, Tensor
from doctor.rules.engine.rule import in_domain
from doctor.rules.graph.intervals import EXACT_IN_FLOAT
from doctor.rules.graph.readers import shows_sign_of_zero
from doctor.rules.rewrites.formulas import one_if_zero

_RANGES = {
    ir.DataType.INT8: (-128, 127),
    ir.DataType.UINT8: (0, 255),
    ir.DataType.INT16: (-32768, 32767),
    ir.DataType.UINT16: (0, 65535),
}
_WIDEST_STEP = 255
"""From a byte to its zero point."""
_GRID = "float s = {0.0517}, uint8 z = {128}, float t = {0.2931}"
_UNARY = {f"QLinear{op}": op for op in ("Sigmoid", "LeakyRelu", "AveragePool", "GlobalAveragePool")}

QUANTIZED_OPERATOR = Rule(
    "quantized-operator",
    on="""QuantizeLinear DequantizeLinear DynamicQuantizeLinear QLinearConv QLinearMatMul
        ConvInteger MatMulInteger """
    + in_domain(
        "com.microsoft",
        f"""QLinearConv QGemm QLinearAdd QLinearMul QLinearConcat QLinearSoftmax
        MatMulIntegerToFloat DynamicQuantizeMatMul {" ".join(_UNARY)}""",
    ),
    summary="The model computes on quantized activations",
    why="""Aidge exports only the int8 models that its own quantizer made. doctor computes the same
        whole numbers in float, so the results match but the saving in memory and time is lost.""",
    example=[
        f"float[1,3,5,7] x, {_GRID} -> q = QuantizeLinear(x, s, z) y = DequantizeLinear(q, s, z)",
        f"""uint8[1,3,5,7] x, {_GRID}, int8[4,3,3,3] W, int32[4] B, float w = {{0.01}},
            int8 o = {{0}} -> y = QLinearConv<pads=[1,1,1,1]>(x, s, z, W, w, o, t, z, B)""",
        f"""uint8[3,8] x, {_GRID}, int8[8,8] W, float w = {{0.01}}, int8 o = {{0}} ->
            m = QLinearMatMul(x, s, z, W, w, o, t, z)
            a = com.microsoft.QLinearAdd(m, t, z, x, s, z, t, z) y = DequantizeLinear(a, t, z)""",
        """float[3,8] x, int8[8,4] W -> q, s, z = DynamicQuantizeLinear(x)
            m = MatMulInteger(q, W, z) f = Cast<to=1>(m) y = Mul(f, s)""",
    ],
    symptom=r"\[(Quantize\w+|QLinear\w+|\w+Integer)\]|Select input out of range",
)


@QUANTIZED_OPERATOR.detects
def works_on_activations(n: Node) -> bool:
    """Products of constants are emulated too: ONNX Runtime's own may saturate."""
    return not n.kind.endswith("Linear") or not all(tensor.is_constant for tensor in n.inputs)


@QUANTIZED_OPERATOR.treatment("emulate", exact=False)
def emulate(n: Node, g: Builder) -> Tensor | list[Tensor]:
    """Computes in float, rounding and saturating where the integers would."""
    s, rank = n.optional, n.x.rank
    match n.kind:
        case "QuantizeLinear":
            kind = n[2].type if s(2) else ir.DataType(n.attr("output_dtype") or ir.DataType.UINT8)
            return _rounded(n.x.to_float() / _spread(n, n[1]), s(2) and _spread(n, n[2]), kind)
        case "DequantizeLinear":
            steps = _centred(n.x, s(2) and _spread(n, n[2]))
            if shows_sign_of_zero(n.y):  # Round leaves -0, which no integer holds
                steps = steps.cast(ir.DataType.INT32).cast(ir.DataType.FLOAT)
            return steps * _spread(n, n[1])
        case "DynamicQuantizeLinear":
            return _quantize_dynamically(n.x)
        case "ConvInteger":
            weights = _centred(n[1], s(3) and n[3].along(0, rank))
            convolve = partial(g.Conv, _centred(n.x, s(2)), **n.raw.attributes)
            return _exact_sums(n, convolve, weights, range(1, rank))
        case "MatMulInteger":
            multiply = partial(g.MatMul, _centred_rows(n.x, s(2)))
            return _exact_sums(n, multiply, _centred(n[1], s(3)), [max(n[1].rank - 2, 0)])
        case "QLinearConv":
            return _convolve(n)
        case "QLinearMatMul":
            total = _multiply(n.x, n[2], n[3], n[5])
            return _rounded(total * (n[1] * n[4] / n[6]), n[7], n[7].type)
        case "MatMulIntegerToFloat":
            return _multiply(n.x, s(4), n[1], s(5)) * (n[2] * n[3]) + (s(6) or 0)
        case "DynamicQuantizeMatMul":
            x, scale, zero = _quantize_dynamically(n.x)
            return _multiply(x, zero, n[1], s(3)) * (scale * n[2]) + (s(4) or 0)
        case "QGemm":
            a, b = (
                x.transpose(1, 0) if n.attr(t) else x
                for x, t in ((n.x, "transA"), (n[3], "transB"))
            )
            total = _multiply(a, n[2], b, n[5]) + (n[6].to_float() if s(6) else 0)
            scale = n[1] * n[4] * n.attr("alpha", 1.0)
            return _rounded(total * (scale / n[7]), n[8], n[8].type) if s(7) else total * scale
        case "QLinearConcat":
            parts = [_real(n, first) for first in range(2, len(n.slots), 3)]
            return _rounded(g.concat(parts, n.attr("axis")) / n[0], n[1], n[1].type)
        case "QLinearAdd" | "QLinearMul":
            result = g.op(n.kind.removeprefix("QLinear"), _real(n, 0), _real(n, 3))
            return _rounded(result / n[6], s(7), n.x.type)
        case kind if kind in (*_UNARY, "QLinearSoftmax"):
            return _rounded(_unary(n, _real(n, 0)) / n[3], s(4), n.x.type)
    raise n.unhandled()


def _unary(n: Node, x: Tensor) -> Tensor:
    if n.kind == "QLinearSoftmax":
        axis = n.axis(-1)
        rows = x if n.attr("opset", 13) >= 13 else x.reshape(*x.shape[:axis], -1)
        return n.g.Softmax(rows, axis=axis).reshape(*x.shape)
    attributes = {**n.raw.attributes, "channels_last": None}
    if n.attr("channels_last"):
        return n.g.op(_UNARY[n.kind], x.move_axis(-1, 1), **attributes).move_axis(1, -1)
    return n.g.op(_UNARY[n.kind], x, **attributes)


def _spread(n: Node, parameter: Tensor) -> Tensor:
    """A scale or zero point, shaped to broadcast: for the tensor, an axis, or blocks of an axis."""
    if block := n.attr("block_size"):
        return parameter.to_float().take(np.arange(n.x.dim(n.axis(1))) // block, n.axis(1))
    values = parameter.to_float()
    return values.reshape() if values.size == 1 else values.along(n.axis(1), n.x.rank)


def _real(n: Node, first: int) -> Tensor:
    return _centred(n[first], n.optional(first + 2)) * n[first + 1]


def _centred(x: Tensor, zero: Tensor | None) -> Tensor:
    if x.type not in (*_RANGES, ir.DataType.INT32) and not x.is_constant:
        raise Declined(f"its input is {x.type.name.lower()}")
    values = x.to_float()
    if zero is None or (zero.is_constant and not zero.array.any()):
        return values
    offset, shift = zero.to_float(), values.producer
    was_just_added = shift and shift.op == "Add" and x.value in x.g.whole_numbers
    if shift and was_just_added and _same_constant(shift[1], offset):
        return shift.x
    return values + -offset


def _same_constant(a: Tensor, b: Tensor) -> bool:
    return a.is_constant and b.is_constant and np.array_equal(a.array, b.array)


def _rounded(steps: Tensor, zero: Tensor | None, kind: ir.DataType) -> Tensor:
    if kind not in _RANGES:
        raise Declined(f"its result is {kind.name.lower()}")
    low, high = _RANGES[kind]
    nearest = steps.g.Round(steps)
    if zero is None or (zero.is_constant and not zero.array.any()):
        return nearest.clamp(low, high).as_whole(kind)
    offset = zero.to_float()
    return (nearest.clamp(low - offset, high - offset) + offset).as_whole(kind)


def _quantize_dynamically(x: Tensor) -> list[Tensor]:
    g, flat = x.g, x.reshape(-1)
    low, high = flat.reduce("Min", [0]).clamp(None, 0), flat.reduce("Max", [0]).clamp(0, None)
    scale = (high - low) / 255
    scale = one_if_zero(scale)
    zero = g.Round(-low / scale).clamp(0, 255)
    kind = ir.DataType.UINT8
    return [
        _rounded(x / scale, zero, kind).reshape(*x.shape),
        scale.reshape(),
        zero.reshape().as_whole(kind),
    ]


def _convolve(n: Node) -> Tensor:
    is_last, rank = n.attr("channels_last"), n.x.rank
    x = _centred(n.x, n[2]).move_axis(-1 if is_last else 1, 1)
    weights, bias = _centred(n[3], n[5].along(0, rank)), n.optional(8) and n[8].to_float()
    total = n.g.Conv(x, weights, bias, **{**n.raw.attributes, "channels_last": None})
    steps = total * (n[1] * n[4] / n[6]).along(1, rank)
    return _rounded(steps.move_axis(1, -1 if is_last else 1), n[7], n[7].type)


def _centred_rows(a: Tensor, zero: Tensor | None) -> Tensor:
    is_per_row = zero is not None and zero.rank == 1 and zero.size > 1
    return _centred(a, zero.reshape(-1, 1) if zero and is_per_row else zero)


def _multiply(a: Tensor, a_zero: Tensor | None, b: Tensor, b_zero: Tensor | None) -> Tensor:
    return a.g.MatMul(_centred_rows(a, a_zero), _centred(b, b_zero))


def _exact_sums(
    n: Node, product: Callable[[Tensor], Tensor], weights: Tensor, summed: Sequence[int]
) -> Tensor:
    """As int32. Sums that could outgrow a float are taken a few terms at a time."""
    shape = [size if axis in summed else 1 for axis, size in enumerate(weights.shape)]
    is_float_next = not n.y.is_output and all(map(_reads_as_float, n.y.consumers))
    if is_float_next or _largest_sum(weights, summed) < EXACT_IN_FLOAT:
        return product(weights).as_whole(ir.DataType.INT32)
    groups = np.arange(math.prod(shape)).reshape(shape) // (EXACT_IN_FLOAT // _WIDEST_STEP**2)
    parts = [product(weights * (groups == group)) for group in np.unique(groups)]
    return reduce(Tensor.__add__, (part.cast(ir.DataType.INT32) for part in parts))


def _reads_as_float(n: Node) -> bool:
    return n.op == "DequantizeLinear" or (n.op == "Cast" and n.attr("to") == ir.DataType.FLOAT)


def _largest_sum(weights: Tensor, summed: Sequence[int]) -> float:
    if weights.is_constant:
        return _WIDEST_STEP * float(np.abs(weights.array).sum(tuple(summed), np.float64).max())
    return _WIDEST_STEP**2 * math.prod(weights.dim(axis) for axis in summed)
