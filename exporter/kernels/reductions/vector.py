"""Sums, means and extremes over some axes, and pools over a whole map."""

import math
from dataclasses import replace

import numpy as np

from doctor.exporter.compiler import passes
from doctor.exporter.compiler.emitter import statement, template
from doctor.exporter.compiler.formulas import Formula
from doctor.exporter.compiler.fusion import Epilogue, FusedGroup, leading_order
from doctor.exporter.compiler.node import KernelNode
from doctor.exporter.compiler.plain import call_plainly
from doctor.exporter.compiler.views import View
from doctor.exporter.kernels.reductions.plain import reduced_axes
from doctor.exporter.records import TensorSpec

KINDS = {
    **dict.fromkeys(["ReduceSum", "ReduceMean", "GlobalAveragePool", "AveragePool"], "Sum"),
    "ReduceMax": "Max",
    "ReduceMin": "Min",
}
_LONG_ROW = 1 << 14


def is_reduction(node: KernelNode) -> bool:
    if node.input(0).dtype != "float32":
        return False
    if node.op_type != "AveragePool":
        return True
    attributes = node.attributes
    is_padded = any(attributes.get("pads", ())) or "SAME" in attributes.get("auto_pad", "")
    is_dilated = max(attributes.get("dilations", [1])) > 1
    covers_the_map = tuple(attributes["kernel_shape"]) == node.input(0).shape[2:]
    return covers_the_map and not is_padded and not is_dilated


def reduce(fused: FusedGroup) -> None:
    node, emitter, shape = fused.node, fused.emitter, fused.node.input(0).shape
    is_pool = node.op_type.endswith("Pool")
    axes = set(range(2, len(shape))) if is_pool else reduced_axes(node)
    count = math.prod(shape[axis] for axis in axes)
    formula = fused.source(node.input(0))
    order = leading_order(formula)
    result = View.fresh([1 if axis in axes else size for axis, size in enumerate(shape)], order)
    shaped = result.reshaped(node.output.shape) or node.refuse("its shape")
    result = replace(result, wanted=fused.places.bind(node.output, shaped).wanted)

    # The result repeats along the reduced axes, which keeps those from merging with the others.
    result, *operands = passes.in_order(order, [result.broadcast(shape), *formula.operands])
    columns = passes.cheapest_columns(operands or [result], formula.length)
    kept = [axis for axis in range(result.rank) if result.strides[axis] and axis != columns]
    joined = [axis for axis in range(result.rank) if not result.strides[axis] and axis != columns]
    sizes = [math.prod(result.shape[axis] for axis in part) for part in (kept, joined, [columns])]
    along = "columns" if result.strides[columns] else "rows"
    kernel = template(f"reduce_{along}", KINDS[node.op_type], *sizes)
    if _drifts_in_the_runtime(node):
        kernel = template(f"running_sums_of_{along}", *sizes)
    if along == "columns" and _has_no_subtotals_in_the_runtime(node):
        kernel = template("reduce_columns", "Sum", *sizes, count)
    written = result.transposed(*kept, columns)
    written = written if result.strides[columns] else written.part(len(kept), 0, 1)
    is_mean = is_pool or node.op_type == "ReduceMean"
    epilogue = Epilogue.into(written, "{0} / {1}", count) if is_mean else Epilogue.into(written)
    code = statement(
        kernel,
        passes.source(emitter, formula, [x.transposed(*kept, *joined, columns) for x in operands]),
        epilogue.text(emitter, lambda view: view),
    )
    emitter.add(node.op_type, "reductions/vector.hpp", code)


def _drifts_in_the_runtime(node: KernelNode) -> bool:
    """A sum of one long row, as in the InstanceNormalization of a large map.

    The norm magnifies ONNX Runtime's drift on a flat frame to percents, so a truer sum would
    disagree with what the user tested.
    """
    shape = node.input(0).shape
    is_one_row = node.op_type == "ReduceSum" and reduced_axes(node) == {len(shape) - 1}
    return is_one_row and shape[-1] > _LONG_ROW


def _has_no_subtotals_in_the_runtime(node: KernelNode) -> bool:
    """A sum over the leading axes, which ONNX Runtime adds one term after another.

    A variance that is written as the mean square less the squared mean magnifies any other order.
    """
    if node.op_type not in ("ReduceSum", "ReduceMean"):
        return False
    is_reduced = [
        axis in reduced_axes(node) for axis, size in enumerate(node.input(0).shape) if size > 1
    ]
    return is_reduced == sorted(is_reduced, reverse=True)


def hardmax(fused: FusedGroup) -> None:
    """Marks the place that an ArgMax finds."""
    node, axis = fused.node, fused.node.axis(-1)
    shape = node.output.shape
    found = TensorSpec("", (*shape[:axis], 1, *shape[axis + 1 :]), "int64")
    (best,) = call_plainly(
        fused, replace(node, op_type="ArgMax", attributes={"axis": axis}, outputs=[found])
    )
    places = np.arange(shape[axis], dtype=np.float32).reshape(-1, *[1] * (len(shape) - axis - 1))
    formula = Formula(shape)
    formula.let("truth({0} == {1})", best, View.of(places))
    passes.compute(fused.emitter, formula, fused.places.new(node.output))
