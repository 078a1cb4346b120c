"""Quantized operators, computed in float with the same rounding."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce

import numpy as np
import onnx_ir as ir

from doctor.rules import Builder, Node, Rule, Tensor
from doctor.rules.engine.rule import in_domain
from doctor.rules.graph.analyses.intervals import EXACT_IN_FLOAT
from doctor.rules.graph.analyses.readers import shows_sign_of_zero
from doctor.rules.graph.geometry import Window
from doctor.rules.lengths.padded import Padded, trimmed
from doctor.rules.lengths.rowwise import reduced
from doctor.rules.rewrites import byte_arithmetic
from doctor.rules.rewrites.byte_arithmetic import Quantized
from doctor.rules.rewrites.formulas import one_if_zero
from doctor.rules.rewrites.grids import Grid
from doctor.rules.rewrites.quantized_lstm import lstm_with_rounded_state

_WIDEST_STEP = 255
"""From a byte to its zero point."""
_GRID = "float s = {0.0517}, uint8 z = {128}, float t = {0.2931}"
_UNARY = (
    "QLinearSigmoid QLinearLeakyRelu QLinearSoftmax QLinearAveragePool QLinearGlobalAveragePool"
)

QUANTIZED_OPERATOR = Rule(
    "quantized-operator",
    on="""QuantizeLinear DequantizeLinear DynamicQuantizeLinear QLinearConv QLinearMatMul
        ConvInteger MatMulInteger """
    + in_domain(
        "com.microsoft",
        f"""QLinearConv QGemm QLinearAdd QLinearMul QLinearConcat QLinearWhere
        MatMulIntegerToFloat DynamicQuantizeMatMul DynamicQuantizeLSTM NhwcMaxPool {_UNARY}""",
    ),
    summary="The model computes on quantized activations",
    why="""Aidge exports only the int8 models that its own quantizer made. fixed.onnx computes
        the same whole numbers in float, which loses the saving in memory and time. The tuned
        program keeps the bytes.""",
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
    symptom=r"\[(\w*Quantize[A-Z]\w+|QLinear\w+|QGemm|\w+Integer\w*|NhwcMaxPool)\]"
    r"|Select input out of range",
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
            return _spread_grid(n, kind).quantized(n.x.to_float())
        case "DequantizeLinear":
            return _dequantize(n)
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
            return _channels_first(n, _convolve)
        case "QLinearMatMul":
            return _rounded(_multiply(n.x, n[2], n[3], n[5]) * (n[1] * n[4] / n[6]), n[7])
        case "MatMulIntegerToFloat":
            return _multiply(n.x, s(4), n[1], s(5)) * (n[2] * n[3]) + (s(6) or 0)
        case "DynamicQuantizeMatMul":
            x, scale, zero = _quantize_dynamically(n.x)
            return _multiply(x, zero, n[1], s(3)) * (scale * n[2]) + (s(4) or 0)
        case "DynamicQuantizeLSTM":
            return _lstm(n)
        case "QGemm":
            return _gemm(n)
        case "QLinearConcat":
            parts = [_operand(n, first).real for first in range(2, len(n.slots), 3)]
            return Grid(n[1].type, n[0], n[1]).quantized(g.concat(parts, n.attr("axis")))
        case "QLinearAdd" | "QLinearMul":
            combine = byte_arithmetic.add if n.kind == "QLinearAdd" else byte_arithmetic.multiply
            return combine(_operand(n, 0), _operand(n, 3), Grid(n.x.type, n[6], s(7)))
        case "QLinearWhere":
            chosen = g.Where(n.x, _operand(n, 1).real, _operand(n, 4).real)
            return Grid(n[1].type, n[7], s(8)).quantized(chosen)
        case "NhwcMaxPool":
            return g.MaxPool(n.x.move_axis(-1, 1), **n.raw.attributes).move_axis(1, -1)
        case kind if kind in _UNARY.split():
            return _channels_first(n, _unary)
    raise n.unhandled()


def _channels_first(n: Node, layer: Callable[[Node, Tensor], Tensor]) -> Tensor:
    axis = -1 if n.attr("channels_last") else 1
    return layer(n, n.x.move_axis(axis, 1)).move_axis(1, axis) if axis < 0 else layer(n, n.x)


def _operand(n: Node, first: int) -> Quantized:
    return Quantized(n[first], Grid(n[first].type, n[first + 1], n.optional(first + 2)))


def _unary(n: Node, x: Tensor) -> Tensor:
    source, result = _operand(n, 0)._replace(x=x), Grid(x.type, n[3], n.optional(4))
    match n.kind:
        case "QLinearSoftmax":
            axis, real = n.axis(-1), source.real
            rows = real if n.attr("opset", 13) >= 13 else real.reshape(*x.shape[:axis], -1)
            # ONNX Runtime takes a share of 1 to be a whole number of steps.
            result = replace(result, scale=1 / n.g.Floor(1 / n[3]))
            return result.quantized(n.g.Softmax(rows, axis=axis).reshape(*x.shape))
        case "QLinearGlobalAveragePool":
            return byte_arithmetic.mean_of_maps(source, result)
        case "QLinearAveragePool":
            return _average(n, source, result)
    return result.quantized(n.g.op(n.kind.removeprefix("QLinear"), source.real, **n.raw.attributes))


def _average(n: Node, image: Quantized, result: Grid) -> Tensor:
    """Unlike AveragePool, it counts the cells that `ceil_mode` adds as padding."""
    pool = n.g.AveragePool(image.real, **{**n.raw.attributes, "channels_last": None}).producer
    assert pool is not None
    given = Window.of(pool)
    window = replace(given, after=given.needed_pads[len(given.sizes) :])
    attributes = window.attributes(*window.axes) | {
        "count_include_pad": n.attr("count_include_pad")
    }
    return byte_arithmetic.average(image, result, window, **attributes)


def _spread_grid(n: Node, kind: ir.DataType) -> Grid:
    return Grid(kind, _spread(n, n[1].to_float()), n.optional(2) and _spread(n, n[2]))


def _spread(n: Node, parameter: Tensor) -> Tensor:
    """A scale or zero point, shaped to broadcast: for the tensor, an axis, or blocks of an axis."""
    if block := n.attr("block_size"):
        return parameter.to_float().take(np.arange(n.x.dim(n.axis(1))) // block, n.axis(1))
    if parameter.size == 1:
        return parameter.reshape()
    return parameter.to_float().along(n.axis(1), n.x.rank)


def _dequantize(n: Node) -> Tensor:
    grid = _spread_grid(n, n.x.type)
    if n.g.target.keeps_small_types or not shows_sign_of_zero(n.y):
        return grid.real(n.x)
    steps = grid.in_steps.real(n.x)  # Round leaves -0, which no integer holds
    return steps.cast(ir.DataType.INT32).cast(ir.DataType.FLOAT) * (grid.scale or 1)


def _centred(x: Tensor, zero: Tensor | None) -> Tensor:
    return Grid(x.type, zero=zero).real(x)


def _rounded(steps: Tensor, zero: Tensor) -> Tensor:
    return Grid(zero.type, zero=zero).quantized(steps)


def _quantize_dynamically(x: Tensor) -> list[Tensor]:
    g, padded = x.g, Padded.of(x)
    low, high = (_extreme(padded, end).reshape(1) for end in ("Min", "Max"))
    low, high = low.clamp(None, 0), high.clamp(0, None)
    scale = one_if_zero((high - low) / 255)
    zero = g.Round(-low / scale).clamp(0, 255).as_whole(ir.DataType.UINT8)
    quantized = Grid(zero.type, scale, zero).quantized(padded.data).reshape(*padded.data.shape)
    quantized = trimmed(quantized, padded.sizes)
    return [quantized, scale.reshape(), zero.to_float().reshape().as_whole(zero.type)]


def _extreme(x: Padded, end: str) -> Tensor:
    if x.varying:
        return reduced(x, end, range(x.rank)).data
    values = x.data if x.data.g.target.keeps_small_types and x.rank else x.data.reshape(-1)
    return values.reduce(end, range(values.rank))


def _lstm(n: Node) -> list[Tensor]:
    """In float, on the rounded input and the rounded states."""

    def rounded(x: Tensor) -> Tensor:
        quantized, scale, zero = _quantize_dynamically(x)
        return Grid(zero.type, scale, zero).real(quantized)

    def weights(slot: int, scale: Tensor, zero: Tensor) -> Tensor:
        scale, zero = (each.reshape(each.dim(0), 1, -1) for each in (scale, zero))
        return Grid(zero.type, scale, zero).real(n[slot]).move_axis(1, 2)

    x, matrices = rounded(n.x), [weights(1, n[8], n[9]), weights(2, n[10], n[11])]
    lengths = n.optional(4)
    if lengths is None or (lengths.is_constant and min(lengths.ints) >= n.x.dim(0)):
        attributes = {name: n.attr(name) for name in n.raw.attributes}
        operands = [*matrices, n.optional(3), *n.slots[5:8]]
        return lstm_with_rounded_state(x, operands, attributes, rounded)
    n.g.note(
        "A quantized LSTM with sequence lengths keeps its state in float, where ONNX Runtime "
        "rounds it each step."
    )
    return n.g.emit("LSTM", [x, *matrices, *n.slots[3:8]], n.raw.attributes, len(n.outputs))


def _convolve(n: Node, x: Tensor) -> Tensor:
    weights, (rest, bulk) = _centred(n[3], n[5].along(0, x.rank)), _bias_in_floats(n.optional(8))
    attributes = {**n.raw.attributes, "channels_last": None}
    total = n.g.Conv(_centred(x, n[2]), weights, rest, **attributes)
    total += bulk.along(1, x.rank) if bulk else 0
    return _rounded(total * (n[1] * n[4] / n[6]).along(1, x.rank), n[7])


def _gemm(n: Node) -> Tensor:
    a, b = (x.transpose(1, 0) if n.attr(t) else x for x, t in ((n.x, "transA"), (n[3], "transB")))
    rest, bulk = _bias_in_floats(n.optional(6))
    total = _multiply(a, n[2], b, n[5]) + (rest or 0) + (bulk or 0)
    scale = n[1] * n.attr("alpha", 1.0) * n[4]
    return _rounded(total * (scale / n[7]), n[8]) if n.optional(7) else total * scale


def _bias_in_floats(bias: Tensor | None) -> tuple[Tensor | None, Tensor | None]:
    """One that a float cannot hold is two terms. Added in this order, the sum rounds only once."""
    if bias is None or not bias.is_constant or bias.range.magnitude < EXACT_IN_FLOAT / 2:
        return bias and bias.to_float(), None
    rest = bias.array % 256
    return bias.g.constant(rest).to_float(), bias.g.constant(bias.array - rest).to_float()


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
