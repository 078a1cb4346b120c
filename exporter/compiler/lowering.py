"""Walks a repaired graph, and gives each group of nodes to its kernel."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from doctor.exporter.compiler import denormals, passes, tracing
from doctor.exporter.compiler.emitter import Emitter
from doctor.exporter.compiler.fusion import FusedGroup
from doctor.exporter.compiler.groups import Group, group_nodes
from doctor.exporter.compiler.kernel import KernelTable
from doctor.exporter.compiler.node import kernel_node
from doctor.exporter.compiler.placement import Placement
from doctor.exporter.compiler.plain import run_plainly
from doctor.exporter.compiler.views import BYTES, Buffer, View, channels_last
from doctor.exporter.interface import Interface
from doctor.exporter.records import ExportSettings, TensorSpec, TracedTensor
from doctor.rules.graph.operators import QUANTIZERS, REARRANGING
from doctor.rules.graph.primitives import SEAM, TRIM, is_primitive
from doctor.rules.graph.stored_forms import scales_of, was_half
from doctor.rules.result import Repair


@dataclass(frozen=True)
class Lowered:
    """What goes with the emitter's calls."""

    groups: list[Group]
    """The group that each call belongs to. The copies of outputs have an empty one."""
    inputs: list[View]
    outputs: list[View]
    """These are dense, and in the arena."""
    traced: list[TracedTensor]
    needs_denormals: bool


def lower(
    repair: Repair,
    interface: Interface,
    settings: ExportSettings,
    kernels: KernelTable,
    emitter: Emitter,
) -> Lowered:
    """Raises ExportFailed for a form that no kernel takes."""
    nodes = [kernel_node(node) for node in repair.model.graph if not is_primitive(node, TRIM)]
    outputs = {spec.name for spec in interface.parts}
    groups = group_nodes(nodes, outputs, kernels)
    places = Placement(emitter, groups, outputs, partial(_constant, repair))
    inputs = [
        places.bind(spec, _input(number, spec, settings))
        for number, spec in enumerate(interface.inputs)
    ]
    shown = {own: name for own, name in repair.tensors.items() if name in settings.traced}
    owners: list[Group] = []
    traced: list[TracedTensor] = []
    for group in groups:
        _call_for(group)(FusedGroup(group, places, kernels))
        traced += _show(group, places, shown)
        places.finish_group()
        owners += [group] * (len(emitter.calls) - len(owners))
    results = [_output(places, spec) for spec in interface.parts]
    owners += [Group()] * (len(emitter.calls) - len(owners))
    return Lowered(owners, inputs, results, traced, denormals.could_show(nodes))


def _call_for(group: Group) -> Callable[[FusedGroup], None]:
    if group.head is None:
        return FusedGroup.compute_elementwise
    return group.kernel.call if group.kernel else run_plainly


def _show(group: Group, places: Placement, names: Mapping[str, str]) -> Iterator[TracedTensor]:
    """A mere view of an input is not shown."""
    for spec in (spec for spec in group.results if spec.name in names):
        view = places.view(spec)
        if view.buffer.is_in_arena and view.size:
            yield tracing.show(places.emitter, names[spec.name], view)


def is_in_float(group: Group) -> bool:
    """Arithmetic from bytes to bytes is not, though it passes through floats in registers."""
    if head := group.head:
        only_moves = head.op_type in (*REARRANGING, "Cast", "Concat", "Pad", SEAM)
        return head.input(0).dtype == "float32" and not only_moves
    if all(node.op_type in (*QUANTIZERS, "Cast") for node in group.nodes):
        return False
    result = group.nodes[-1].output
    reads_bytes = any(node.op_type == "DequantizeLinear" for node in group.nodes)
    return result.size > 1 and not (reads_bytes and result.dtype in BYTES)


def _constant(repair: Repair, name: str) -> View | None:
    value = repair.model.graph.initializers.get(name)
    if value is None or value.const_value is None:
        return None
    values = value.const_value.numpy()
    view = View.of(values)
    if values.dtype == np.float32:
        scales = scales_of(value)
        view.buffer.scales = scales().ravel() if scales else None
        view.buffer.may_be_half = was_half(value)
    return view


def _input(number: int, spec: TensorSpec, settings: ExportSettings) -> View:
    order = channels_last(4) if settings.is_channels_last(spec) else ()
    return View.whole(Buffer(spec.dtype, spec.size, f"input{number}"), spec.shape, order)


def _output(places: Placement, spec: TensorSpec) -> View:
    """An output never lies in an input's memory, which may be a state that another overwrites."""
    view = places.dense(spec)
    return view if view.buffer.is_in_arena else passes.arranged(places.emitter, view)
