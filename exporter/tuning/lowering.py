"""Walks a repaired graph, and gives each group of nodes to its kernel."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np
import onnx_ir as ir

from doctor.exporter.errors import ExportFailed
from doctor.exporter.kernels import KernelNode
from doctor.exporter.records import ExportSettings, TensorSpec, Tuning
from doctor.exporter.tuning import passes
from doctor.exporter.tuning.fusion import Fused
from doctor.exporter.tuning.groups import group_nodes
from doctor.exporter.tuning.kernels import (
    convolutions,
    depthwise,
    moves,
    norms,
    plain,
    products,
    recurrent,
    reductions,
    transposed_convolutions,
)
from doctor.exporter.tuning.placement import Placement
from doctor.exporter.tuning.plan import Plan
from doctor.exporter.tuning.views import Buffer, View, channels_last

Kernel = Callable[[Fused], None]
_WITH_A_SINK: dict[str, Kernel] = {
    "Conv": convolutions.conv,
    "ConvTranspose": transposed_convolutions.conv_transpose,
    "MatMul": products.matmul,
    "Gemm": products.gemm,
    "MaxPool": depthwise.pool,
    "AveragePool": depthwise.pool,
    "LayerNormalization": norms.layer_norm,
}
_WITHOUT: dict[str, Kernel] = {"Softmax": norms.softmax, "Hardmax": plain.hardmax}


@dataclass(frozen=True)
class Lowered:
    plan: Plan
    inputs: list[View]
    outputs: list[View]
    """Dense, and in the arena."""


def lower(graph: ir.Graph, settings: ExportSettings, tuning: Tuning, weights: BinaryIO) -> Lowered:
    """Writes the weights to the file. Raises ExportFailed for a form that no kernel takes."""
    try:
        return _lower(graph, settings, tuning, weights)
    except (ArithmeticError, AssertionError, LookupError, TypeError, ValueError) as error:
        # Not an internal error that ends the run, since Aidge's kernels can still serve.
        raise ExportFailed("export", f"a fault of doctor's: {error!r}") from error


def _lower(graph: ir.Graph, settings: ExportSettings, tuning: Tuning, weights: BinaryIO) -> Lowered:
    def read_constant(name: str) -> np.ndarray | None:
        value = graph.initializers.get(name)
        return None if value is None or value.const_value is None else value.const_value.numpy()

    nodes = [_kernel_node(node, read_constant) for node in graph]
    outputs = [spec_of(value) for value in graph.outputs]
    names = {spec.name for spec in outputs}
    groups = group_nodes(nodes, names, _has_sink, reductions.is_reduction)
    largest = max((spec.size for node in nodes for spec in node.outputs if spec), default=0)
    plan = Plan(tuning, weights, largest_tensor_bytes=4 * largest)
    places = Placement(plan, groups, names, read_constant)
    inputs = [
        places.bind(spec, _input(number, spec, settings))
        for number, spec in enumerate(map(spec_of, graph.inputs))
    ]
    for places.position, group in enumerate(groups):
        plan.nodes = tuple(node.name for node in group.nodes)
        fused = Fused(group, places)
        _kernel_for(fused)(fused)
    plan.nodes = ()
    return Lowered(plan, inputs, [_output(places, spec) for spec in outputs])


def _has_sink(node: KernelNode) -> bool:
    is_float = node.op_type in _WITH_A_SINK and node.output.dtype == "float32"
    return is_float and not reductions.is_reduction(node)


def _kernel_for(fused: Fused) -> Kernel:
    if (node := fused.group.head) is None:
        return Fused.compute_elementwise
    if reductions.is_reduction(node):
        return reductions.reduce
    if _has_sink(node):
        return _WITH_A_SINK[node.op_type]
    if moves.is_move(fused):
        return moves.MOVES[node.op_type]
    if node.op_type in ("LSTM", "GRU", "RNN") and recurrent.is_usual(fused):
        return recurrent.recur
    return _WITHOUT.get(node.op_type, plain.run_plainly)


def _input(number: int, spec: TensorSpec, settings: ExportSettings) -> View:
    order = channels_last(4) if settings.is_channels_last(spec) else ()
    return View.whole(Buffer(spec.dtype, spec.size, f"input{number}"), spec.shape, order)


def _output(places: Placement, spec: TensorSpec) -> View:
    """Never an input's own memory, which may be a state that another output overwrites."""
    view = places.dense(spec)
    return view if view.buffer.is_in_arena else passes.arranged(places.plan, view)


def spec_of(value: ir.Value) -> TensorSpec:
    tensor = value.const_value
    shape, dtype = (value.shape, value.dtype) if tensor is None else (tensor.shape, tensor.dtype)
    assert shape is not None and dtype is not None, f"{value.name!r} has no shape"
    return TensorSpec(value.name or "", tuple(shape.numpy()), dtype.numpy().name)


def _kernel_node(node: ir.Node, read_constant: Callable[[str], np.ndarray | None]) -> KernelNode:
    def integers(name: str) -> list[int] | None:
        values = read_constant(name)
        return None if values is None else values.ravel().tolist()

    def described(value: ir.Value | None) -> TensorSpec | None:
        return spec_of(value) if value is not None and value.name else None

    attributes = {name: attribute.value for name, attribute in node.attributes.items()}
    inputs, outputs = [*map(described, node.inputs)], [*map(described, node.outputs)]
    return KernelNode(node.name or "", node.op_type, attributes, inputs, outputs, integers)
