"""Rounds a float32 to the digits of a 16-bit float, with float32 arithmetic alone."""

import numpy as np
import onnx_ir as ir

from doctor.rules.graph.views import Tensor

LARGEST_HALF = 65504


def rounded_to(kind: ir.DataType, x: Tensor) -> Tensor:
    if x.is_constant:
        with np.errstate(over="ignore"):
            return x.g.constant(x.array.astype(kind.numpy()).astype(np.float32))
    return _to_float16(x) if kind == ir.DataType.FLOAT16 else _to_bfloat16(x)


def _to_float16(x: Tensor) -> Tensor:
    g, may_overflow = x.g, x.range.magnitude > LARGEST_HALF
    if may_overflow:
        x = x.clamp(-2 * LARGEST_HALF, 2 * LARGEST_HALF)
    y = _with_subnormals(x, _without_bits(x, 13), 2.0**-14, 2.0**-24)
    if not may_overflow or not g.target.has_non_finite_values:
        return y
    return y / (1 - (g.Abs(y) > LARGEST_HALF))


def _to_bfloat16(x: Tensor) -> Tensor:
    """Large values are scaled down first, so that the split does not overflow."""
    g = x.g
    scale = g.constant(2.0**32).where(g.Abs(x).compare("Greater", 2.0**64), 1)
    y = _with_subnormals(x, _without_bits(x / scale, 16) * scale, 2.0**-126, 2.0**-133)
    return x.where(g.IsInf(x), y) if g.target.has_non_finite_values else y


def _with_subnormals(x: Tensor, normal: Tensor, least_normal: float, least: float) -> Tensor:
    subnormal = x.g.Round(x / least) * least
    return subnormal.where(x.g.Abs(x).compare("Less", least_normal), normal)


def _without_bits(x: Tensor, bits: int) -> Tensor:
    """Veltkamp's split, which rounds a tie to even. The product is exact, so it may be fused."""
    large = x * 2.0**bits + x
    return large - (large - x)
