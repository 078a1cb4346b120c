"""What Aidge's export needs to know about fixed.onnx. Nodes are known by their position."""

import contextlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir
from google.protobuf.message import DecodeError

from doctor.exporter.boards import find_board
from doctor.exporter.c_text import C_TYPES
from doctor.exporter.compiler.node import kernel_node
from doctor.exporter.compiler.plain import KernelCall, kernel_call
from doctor.exporter.errors import ExportFailed, SettingsError
from doctor.exporter.interface import Interface, interface_of, parts_of, spec_of
from doctor.exporter.kernels import KERNELS
from doctor.exporter.records import ExportSettings, TensorSpec
from doctor.exporter.systems import CORTEX_M, LINUX_ARM32
from doctor.rules.graph.primitives import TRIM, is_primitive


@dataclass(frozen=True)
class SourceModel:
    interface: Interface
    node_names: tuple[str, ...]
    constants: dict[str, bytes]
    """The parts of the interface that never change, which Aidge cannot export."""
    left_out: frozenset[int]
    """The nodes that only name such a part, or trim an output."""
    fits_stock_recipe: bool
    calls: dict[int, KernelCall]
    types: dict[int, list[str | None]]
    """The types of each node's outputs."""
    watched: dict[int, tuple[int, int, int]]
    """An Identity's size, and the bounds of its values."""

    @property
    def computed(self) -> tuple[TensorSpec, ...]:
        """The outputs that Aidge sees."""
        return tuple(spec for spec in self.interface.parts if spec.name not in self.constants)


def read_model(path: Path, settings: ExportSettings, most_inputs: int | None) -> SourceModel:
    graph = _load(path)
    interface, nodes = interface_of(graph, settings), list(enumerate(graph))
    if missing := set(settings.own_kernels) - {node.name for node in graph}:
        raise SettingsError(f"the model has no node named {min(missing)!r}")
    parts = [part for output in graph.outputs for part in parts_of(output)]
    constants = {part: data for part in parts if (data := _constant(part)) is not None}
    unneeded = {part.producer() for part in constants if all(map(_trims, part.consumers()))}
    left_out = frozenset(at for at, node in nodes if node in unneeded or _trims(node))
    types = {at: list(map(_type_name, node.outputs)) for at, node in nodes}
    needs_more = constants or left_out or settings.own_kernels or _would_trap(types, settings)
    own_kernels = set(settings.own_kernels)
    return SourceModel(
        interface=interface,
        node_names=tuple(node.name or node.outputs[0].name or "" for node in graph),
        constants={part.name or "": data for part, data in constants.items()},
        left_out=left_out,
        fits_stock_recipe=_are_stock_inputs(interface.inputs, most_inputs) and not needs_more,
        calls={
            at: kernel_call(KERNELS, kernel_node(node))
            for at, node in nodes
            if node.name in own_kernels
        },
        types=types,
        watched={
            at: (spec_of(node.outputs[0]).size, *settings.watched[node.name])
            for at, node in nodes
            if node.name and node.name in settings.watched
        },
    )


def _load(path: Path) -> ir.Graph:
    try:
        graph = ir.from_proto(_with_types(onnx.load(path, "protobuf", False))).graph
    except (OSError, DecodeError, ir.serde.SerdeError) as error:
        raise ExportFailed("import", f"cannot read {path}: {error}") from error
    ir.external_data.set_base_dir(graph, path.parent)
    return graph


def _with_types(model: onnx.ModelProto) -> onnx.ModelProto:
    """Inference copies the weights, so it runs only if the model leaves a tensor undescribed."""
    graph = model.graph
    described = {value.name for value in (*graph.value_info, *graph.output)} | {""}
    if not all(name in described for node in graph.node for name in node.output):
        with contextlib.suppress(onnx.shape_inference.InferenceError):
            return onnx.shape_inference.infer_shapes(model)
    return model


def _trims(node: ir.Node) -> bool:
    return is_primitive(node, TRIM)


def _constant(value: ir.Value) -> bytes | None:
    """The data of an initializer, of a Constant node, or of an Identity of an initializer."""
    node, tensor = value.producer(), value.const_value
    if node is not None and node.op_type == "Identity" and node.inputs[0] is not None:
        tensor = node.inputs[0].const_value
    elif node is not None and node.op_type == "Constant":
        tensor = node.attributes.get_tensor("value")
    return None if tensor is None else tensor.numpy().tobytes()


def _type_name(value: ir.Value) -> str | None:
    name = value.dtype.numpy().name if value.dtype else None
    return name if name in C_TYPES else None


def _are_stock_inputs(inputs: tuple[TensorSpec, ...], most: int | None) -> bool:
    has_stock_count = 0 < len(inputs) <= (most or len(inputs))
    return has_stock_count and all(0 < len(spec.shape) < 5 for spec in inputs)


def _would_trap(types: dict[int, list[str | None]], settings: ExportSettings) -> bool:
    """Aidge packs floats right behind bytes, and a 32-bit Arm cannot load them from there."""
    if find_board(settings.board).system not in (LINUX_ARM32, CORTEX_M):
        return False
    return any(np.dtype(name).itemsize < 4 for names in types.values() for name in names if name)
