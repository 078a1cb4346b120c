"""ONNX Runtime's operators whose weights have a few bits, with a scale for each block."""

import numpy as np
import onnx_ir as ir

from doctor.rules import Builder, Declined, Node, Rule, Tensor
from doctor.rules.engine.rule import in_domain
from doctor.rules.graph.views import Array

BLOCK_QUANTIZED_WEIGHTS = Rule(
    "block-quantized-weights",
    on=in_domain("com.microsoft", "MatMulNBits GatherBlockQuantized"),
    summary="Weights are packed into a few bits, in an operator of ONNX Runtime's",
    why="""Aidge does not know these operators. fixed.onnx has the weights as floats, and the tuned
        program packs them again.""",
    example=[
        """float[3,32] x, uint8[4,2,8] W, float[8] PS ->
            y = com.microsoft.MatMulNBits<K=32, N=4, bits=4, block_size=16>(x, W, PS)""",
        """float[3,8] x, uint8[8,16] W, float[8,2] PS -> i = ArgMax<axis=1>(x)
            y = com.microsoft.GatherBlockQuantized<bits=4, block_size=16>(W, i, PS)""",
    ],
    symptom=r"\[(MatMulNBits|GatherBlockQuantized)\]",
)


@BLOCK_QUANTIZED_WEIGHTS.treatment("unpack", exact=False)
def unpack(n: Node, g: Builder) -> Tensor:
    """Works out the weights, and uses a standard operator."""
    if not all(tensor.is_constant for tensor in (n[n.kind == "MatMulNBits"], *n.inputs[2:4])):
        raise Declined("its weights are computed")
    match n.kind:
        case "MatMulNBits":
            return g.MatMul(n.x, _matrix(n).transpose(1, 0)) + (n.optional(5) or 0)
        case "GatherBlockQuantized":
            return g.Gather(_table(n), n[1], axis=n.attr("gather_axis", 0))
    raise n.unhandled()


def _matrix(n: Node) -> Tensor:
    """With a row for each result."""
    rows, depth, bits = n.attr("N"), n.attr("K"), n.attr("bits", 4)
    codes = _unpacked(n[1].array.reshape(rows, -1), bits)[:, :depth]
    blocks = n[4].array if n.optional(4) else np.arange(depth) // n.attr("block_size")
    zeros = np.array(1 << bits - 1) if (given := n.optional(3)) is None else given.array
    if given:
        zeros = zeros.reshape(rows, -1)
        zeros = (zeros if given.is_float else _unpacked(zeros, bits)).take(blocks[:depth], 1)
    return _dequantized(codes, n[2].reshape(rows, -1).take(blocks[:depth], 1), zeros)


def _table(n: Node) -> Tensor:
    bits, axis, given = n.attr("bits", 4), n.attr("quantize_axis", 1) % n.x.rank, n.optional(3)
    is_packed = n.x.type == ir.DataType.UINT8
    codes = _unpacked(n.x.array, bits) if is_packed else n.x.array.astype(np.int8)
    blocks = np.arange(codes.shape[axis]) // n.attr("block_size", 128)
    zeros = np.array(is_packed << bits - 1)
    if given:
        zeros = (_unpacked(given.array, bits) if is_packed else given.array).take(blocks, axis)
    return _dequantized(codes, n[2].take(blocks, axis), zeros)


def _unpacked(packed: Array, bits: int) -> Array:
    """Along the last axis. The lowest bits of a byte come first."""
    if bits not in (2, 4, 8):
        raise Declined(f"its weights have {bits} bits")
    codes = packed[..., None] >> np.arange(0, 8, bits, dtype=np.uint8) & (1 << bits) - 1
    return np.asarray(codes.reshape(*packed.shape[:-1], -1))


def _dequantized(codes: Array, scales: Tensor, zeros: Array) -> Tensor:
    return (scales.g.constant(codes).to_float() - zeros.astype(np.float32)) * scales
