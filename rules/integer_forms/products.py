"""Convolutions and matrix products whose operands are both bytes.

Their inputs are the two operands, a bias, and the zero points of the computed operands. Weights
and bias are whole numbers. The result is the int32 sum as a float, and a Mul gives it its scale.
"""

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from doctor.rules.graph.stored_forms import scales_of
from doctor.rules.graph.views import Array, Node, Tensor
from doctor.rules.integer_forms.moves import dequantized
from doctor.rules.rewrites.byte_arithmetic import Quantized
from doctor.rules.rewrites.grids import Grid

_WIDEST_STEP = 255
_DEEPEST = 1 << 15
"""A row of this many bytes fits the stack, and its sum an int32."""
_LARGEST_SUM = 2**31 - 1
_LAST_BITS = 3e-7
_PRODUCTS = ("IntegerConv", "IntegerMatMul")


def _as_whole(weights: Tensor, summed: Sequence[int]) -> tuple[Array, Array] | None:
    """Whole numbers that fit a byte, and their scales, if no sum has more than one scale."""
    if (read_scales := scales_of(weights.value)) is None:
        return None
    values, axes = weights.array, tuple(summed)
    scales = read_scales().max(axes, keepdims=True)
    with np.errstate(all="ignore"):
        codes = np.where(values == 0, 0, np.rint(values / scales))
        is_exact = (codes * scales == values).all() and values.size // scales.size <= _DEEPEST
    span = codes.max(axes, initial=0) - codes.min(axes, initial=0)
    return (codes.astype(np.int16), scales) if is_exact and span.max() <= _WIDEST_STEP else None


def _scaled(sums: Tensor, *scales: Tensor | Array) -> Tensor:
    factors = [sums.g.constant(scale) for scale in scales]
    scale = factors[0] * factors[1] if factors[1:] else factors[0]
    if scale.is_constant and not np.ptp(scale.array):
        scale = sums.g.constant(scale.array.flat[0])
    return sums if scale.is_constant and (scale.array == 1).all() else sums * scale


def convolve_bytes(n: Node) -> Tensor | None:
    if not (image := dequantized(n.x)) or not n[1].is_constant:
        return None
    weights, groups = n[1], n.attr("group", 1)
    if n.op == "ConvTranspose":  # its filters lie along the second axis, within each group
        weights = weights.reshape(groups, -1, *weights.shape[1:])
    filter_axes = (0,) if n.op == "Conv" else (0, 2)
    if not (whole := _as_whole(weights, [a for a in range(weights.rank) if a not in filter_axes])):
        return None
    inputs = [image.x, whole[0].reshape(n[1].shape), None, image.grid.zero]
    sums = n.g.own(f"Integer{n.op}", inputs, ir.DataType.FLOAT, n.y.shape, **n.raw.attributes)
    result = _scaled(sums, image.scale, whole[1].reshape(-1, *[1] * (n.y.rank - 2)))
    return result + n[2].along(1, n.y.rank) if n.optional(2) else result


def multiply_bytes(n: Node) -> Tensor | None:
    a, b = (_operand(n, slot) for slot in (0, 1))
    if a is None or b is None or min(n.x.rank, n[1].rank) < 2:
        return None
    if isinstance(a, Quantized):
        result = _product(a, b, n.y.shape)
    elif isinstance(b, Quantized):  # weights are packed on the right
        shape = (*n.y.shape[:-2], n.y.dim(-1), n.y.dim(-2))
        result = _product(b._replace(x=_swapped(b.x)), _swapped(a), shape)
        result = result and _swapped(result)
    else:
        return None
    if result is None:
        return None
    bias, beta = n.optional(2), n.attr("beta", 1.0)
    result *= n.attr("alpha", 1.0)
    return result + bias * beta if bias and beta else result


def _swapped(x: Tensor) -> Tensor:
    return x.move_axis(-1, -2)


def _operand(n: Node, slot: int) -> Quantized | Tensor | None:
    is_transposed = n.attr(("transA", "transB")[slot])
    if source := dequantized(n[slot]):
        return source._replace(x=_swapped(source.x)) if is_transposed else source
    if not n[slot].is_constant:
        return None
    return _swapped(n[slot]) if is_transposed else n[slot]


def _product(a: Quantized, b: Quantized | Tensor, shape: Sequence[int]) -> Tensor | None:
    if isinstance(b, Quantized) and a.x.dim(-1) <= _DEEPEST:
        inputs, scale = [a.x, b.x, None, a.grid.zero, b.grid.zero], b.scale
    elif isinstance(b, Tensor) and (whole := _as_whole(b, [b.rank - 2])):
        inputs, scale = [a.x, b.g.constant(whole[0]), None, a.grid.zero], b.g.constant(whole[1])
    else:
        return None
    return _scaled(a.x.g.own("IntegerMatMul", inputs, ir.DataType.FLOAT, shape), a.scale, scale)


def _sums_in(x: Tensor, ops: Sequence[str]) -> tuple[Node, Array] | None:
    """The product that only this tensor's reader uses, and the scale that `_scaled` gave it."""
    scaling = x.made_by("Mul")
    is_scaled = scaling is not None and scaling.raw in x.g.made and scaling[1].is_constant
    sums = scaling.x if scaling and is_scaled else x
    if not sums.producer or sums.producer.op not in ops or not sums.has_one_use:
        return None
    if sums.shape != x.shape:
        return None
    return sums.producer, scaling[1].array if scaling and is_scaled else np.ones((), np.float32)


def join_bias(n: Node) -> Tensor | None:
    """A bias that is a whole number of the sum's steps is added before the sum becomes a float."""
    x, constant = n.inputs if n[1].is_constant else n.inputs[::-1]
    if not constant.is_constant or x.shape != n.y.shape or not (found := _sums_in(x, _PRODUCTS)):
        return None
    product, scale = found
    if not product[1].is_constant:
        return None
    axis = 1 if product.op == "IntegerConv" else x.rank - 1
    with np.errstate(all="ignore"):
        steps = constant.with_rank(x.rank).array.astype(np.float64) / scale
    whole = np.rint(steps)
    if steps.size != steps.shape[axis] or not (abs(steps - whole) <= _LAST_BITS * abs(whole)).all():
        return None
    earlier = product[2].array if product.optional(2) else np.zeros(x.dim(axis))
    bias, weights = earlier + whole.ravel(), np.abs(product[1].array)
    reach = (
        weights.reshape(len(bias), -1).sum(1) if product.op == "IntegerConv" else weights.sum(-2)
    )
    if (np.abs(bias) + _WIDEST_STEP * reach).max() > _LARGEST_SUM:
        return None
    inputs = [product.x, product[1], bias.astype(np.int32), product[3]]
    sums = n.g.own(product.op, inputs, ir.DataType.FLOAT, x.shape, **product.raw.attributes)
    return _scaled(sums, scale)


def scale_once(n: Node) -> Tensor | None:
    """One product takes a sum to the result's steps, as in QLinearConv."""
    grid, found = Grid.of(n), _sums_in(n.x, (*_PRODUCTS, "IntegerConvTranspose"))
    if not found or not grid.is_fixed or grid.numbers[0] == 1:
        return None
    return grid.in_steps.quantized(_scaled(found[0].y, found[1] / grid.numbers[0]))
