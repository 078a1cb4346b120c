"""MatMul and Gemm, and the call that they share with convolutions."""

import math

from doctor.exporter.compiler.emitter import Emitter, braces, statement, template
from doctor.exporter.compiler.formulas import Term
from doctor.exporter.compiler.fusion import FusedGroup
from doctor.exporter.compiler.kernel import gives_floats
from doctor.exporter.compiler.node import KernelNode
from doctor.exporter.compiler.passes import arranged
from doctor.exporter.compiler.views import View, merged
from doctor.exporter.kernels.products import half_products
from doctor.exporter.kernels.products.packing import PANEL
from doctor.exporter.kernels.products.small_weights import packed_weights
from doctor.exporter.records import IN_HALVES

HEADER = "products/vector.hpp"
_FAR_APART = 256  # floats. A row with such strides evicts itself from the cache


def multiply(sizes: tuple[int, int, int], left: str, right: str, epilogue: str) -> str:
    """`sizes` are the number of products, and the rows and columns of each."""
    return statement(template("multiply", *sizes), left, right, epilogue)


def patches(emitter: Emitter, view: View, depth_axes: int = 1) -> str:
    """The left operand. The view's last axes are summed over, and the others are the rows."""
    view = emitter.stored(view)
    return template("Patches", *runs_of(emitter, view, depth_axes)) + braces(emitter.pointer(view))


def runs_of(emitter: Emitter, view: View, depth_axes: int) -> tuple[str, str, str]:
    """The axes of a left operand's rows, those of the runs in a row, and that of one run."""
    rows = view.rank - depth_axes
    (depth,) = merged([view.transposed(*range(rows, view.rank))])
    run = emitter.axis(depth.shape[-1], depth.strides[-1]) if depth.rank else emitter.axis(1, 1)
    return emitter.axes(view, range(rows)), emitter.axes(depth, range(depth.rank - 1)), run


def multiplies_matrices(node: KernelNode) -> bool:
    return gives_floats(node) and min(len(node.input(0).shape), len(node.input(1).shape)) > 1


def matmul(fused: FusedGroup) -> None:
    a, b = (fused.places.even(fused.node.input(index)) for index in (0, 1))
    _product(fused, a, b, "{0}")


def gemm(fused: FusedGroup) -> None:
    node = fused.node
    a, b = (fused.places.even(node.input(index)) for index in (0, 1))
    a = a.transposed(1, 0) if node.number("transA") else a
    b = b.transposed(1, 0) if node.number("transB") else b
    alpha, beta = node.attributes.get("alpha", 1.0), node.attributes.get("beta", 1.0)
    expression = "{0}" if alpha == 1 else "{0} * {1}"
    if (bias := fused.optional(2)) and beta:
        expression += " + {3}" if beta == 1 else " + {2} * {3}"
    _product(fused, a, b, expression, alpha, beta, bias or 0.0)


def _product(fused: FusedGroup, a: View, b: View, expression: str, *terms: Term) -> None:
    emitter, rank = fused.emitter, len(fused.node.output.shape)
    order = list(range(rank))
    is_narrow = b.shape[-1] < min(PANEL, a.shape[-2])
    is_small = a.is_constant and a.weights().dtype != "float32"
    if a.is_constant and (is_narrow or is_small or not b.is_contiguous(b.rank - 1)):
        # Constants on the right are packed, so this computes the transposed product.
        a, b = b.with_last(b.rank - 1, b.rank - 2), a.with_last(a.rank - 1, a.rank - 2)
        order[-2:] = rank - 1, rank - 2
    if not b.is_constant and not b.is_contiguous(b.rank - 1):
        b = arranged(emitter, b)
    if a.shape[-1] > 1 and a.stride(a.rank - 1) >= _FAR_APART and b.shape[-1] >= PANEL:
        a = a.compacted() if a.is_constant else arranged(emitter, a)
    epilogue = fused.epilogue(order, [a, b], expression, *terms)
    *batch, rows, columns = (epilogue.result.shape[axis] for axis in order)
    depth, count = a.shape[-1], math.prod(batch)
    products = 1 if math.prod(b.shape[:-2]) == 1 else count
    left, kind = patches(emitter, a.broadcast([*batch, rows, depth])), fused.node.op_type
    end = epilogue.text(emitter, lambda view: view.transposed(*order))
    may_narrow = fused.node.name in emitter.half_nodes and b.is_constant
    if may_narrow and half_products.can_take(b.weights()):
        kind = IN_HALVES + kind
        code = half_products.multiply(emitter, count * rows, left, b.weights(), end)
    else:
        sizes = products, count * rows // products, columns
        code = multiply(sizes, left, _right(emitter, b, batch, products), end)
    emitter.add(kind, HEADER, code, epilogue.result.size * depth)


def _right(emitter: Emitter, b: View, batch: list[int], products: int) -> str:
    if b.is_constant and math.prod(b.shape[:-2]) == products:
        return packed_weights(emitter, b.weights())
    b = emitter.stored(b).broadcast([*batch, *b.shape[-2:]])
    computed = template("Computed", emitter.axes(b, range(len(batch))), b.strides[-2])
    return computed + braces(emitter.pointer(b))
