"""The product of bytes, and the call that it shares with quantized convolutions."""

import math

import numpy as np

from doctor.exporter.c_text import C_TYPES
from doctor.exporter.compiler.emitter import SPARE_BYTES, Emitter, braces, statement, template
from doctor.exporter.compiler.fusion import FusedGroup
from doctor.exporter.compiler.views import View
from doctor.exporter.kernels.products.byte_packing import (
    QUAD,
    as_signed_bytes,
    in_quads,
)
from doctor.exporter.kernels.products.packing import PANEL_ALIGNMENT, round_up
from doctor.exporter.kernels.products.requantizing import epilogue_of_sums
from doctor.exporter.kernels.products.vector import runs_of

HEADER = "products/byte_products.hpp"


def multiply(sizes: tuple[int, int, int], left: str, right: str, epilogue: str) -> str:
    """`sizes` are the number of products, and the rows and columns of each."""
    return statement(template("multiply_bytes", *sizes), left, right, epilogue)


def left_operand(emitter: Emitter, kind: str, view: View, zero: View, *arguments: object) -> str:
    pointers = (emitter.pointer(emitter.stored(each)) for each in (view, zero))
    return template(kind, C_TYPES[view.buffer.dtype], *arguments) + braces(*pointers)


def patches(emitter: Emitter, view: View, zero: View, depth_axes: int = 1) -> str:
    """The view's last axes are summed over, and the others are the rows."""
    return left_operand(emitter, "BytePatches", view, zero, *runs_of(emitter, view, depth_axes))


def packed_weights(emitter: Emitter, matrices: np.ndarray, bias: np.ndarray | None) -> str:
    """The right operand, from whole numbers of [..., depth, columns]."""
    depth, columns = matrices.shape[-2:]
    weights, zeros = as_signed_bytes(matrices.reshape(-1, depth, columns))
    sums = weights.sum(1, keepdims=True)
    biases = np.broadcast_to(0 if bias is None else bias.reshape(-1, 1, columns), sums.shape)
    terms = np.concatenate([biases, sums, zeros] if zeros.any() else [biases, sums], axis=1)
    size = max(-int(weights.min()), int(weights.max()))
    largest = next(limit for limit in (64, 127, 128) if size <= limit)  # few kinds, to share code
    kind = template("PackedBytes", depth, columns, bool(zeros.any()), largest)
    return kind + braces(emitter.weight(in_quads(weights)), emitter.weight(terms.astype(np.int32)))


def matmul(fused: FusedGroup) -> None:
    """Its inputs are the two operands, a bias, and the operands' zero points."""
    node, emitter = fused.node, fused.emitter
    a, b = (fused.places.even(node.input(index)) for index in (0, 1))
    *batch, rows, columns = node.output.shape
    depth, count = a.shape[-1], math.prod(batch)
    products = 1 if math.prod(b.shape[:-2]) == 1 else count
    each = b.broadcast([*batch, depth, columns]) if products > 1 else b
    if b.is_constant:
        right = packed_weights(
            emitter, each.values(), fused.constant(2) if node.has_input(2) else None
        )
    else:
        right = _packed_now(fused, each, products)
    epilogue = fused.epilogue(range(len(node.output.shape)), [a])
    code = multiply(
        (products, count * rows // products, columns),
        patches(emitter, a.broadcast([*batch, rows, depth]), fused.view(3)),
        right,
        epilogue_of_sums(emitter, epilogue, lambda view: view),
    )
    emitter.add(node.op_type, HEADER, code, epilogue.result.size * depth)


def _packed_now(fused: FusedGroup, b: View, products: int) -> str:
    emitter, (depth, columns) = fused.emitter, b.shape[-2:]
    size = products * round_up(depth, QUAD) * round_up(columns, PANEL_ALIGNMENT)
    weights = View.fresh([size + SPARE_BYTES], dtype="int8")
    terms = View.fresh([3 * products * columns + SPARE_BYTES // 4], dtype="int32")
    code = statement(
        template("pack_bytes", columns),
        emitter.matrix(b.with_last(b.rank - 2)),
        emitter.pointer(emitter.stored(fused.view(4))),
        emitter.pointer(weights),
        emitter.pointer(terms),
    )
    emitter.add("Pack", HEADER, code)
    kind = template("PackedBytes", depth, columns, True)
    return kind + braces(emitter.pointer(weights), emitter.pointer(terms))
