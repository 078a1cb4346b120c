"""Walks a repaired graph, and gives each group of nodes to its kernel."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from doctor.exporter.compiler import passes
from doctor.exporter.compiler.emitter import SPARE_BYTES, Emitter, Layout
from doctor.exporter.compiler.fusion import FusedGroup
from doctor.exporter.compiler.groups import Group
from doctor.exporter.compiler.kernel import KernelTable
from doctor.exporter.compiler.memory.stretches import Plan
from doctor.exporter.compiler.memory.strips import Part, Unrolling
from doctor.exporter.compiler.placement import Placement
from doctor.exporter.compiler.plain import run_plainly
from doctor.exporter.compiler.tracing import TraceWriter
from doctor.exporter.compiler.views import BYTES, Buffer, View, channels_last
from doctor.exporter.interface import Interface
from doctor.exporter.records import ExportSettings, TensorSpec, TracedTensor
from doctor.rules.graph.operators import QUANTIZERS, REARRANGING
from doctor.rules.graph.primitives import SEAM
from doctor.rules.graph.stored_forms import scales_of, was_half
from doctor.rules.result import Repair


@dataclass(frozen=True)
class Lowered:
    """A program, as the emitter's calls and what goes with them."""

    emitter: Emitter
    layout: Layout
    groups: list[Group]
    """The group that each call belongs to. The copies of outputs have an empty one."""
    inputs: list[View]
    outputs: list[str]
    """Pointers to dense tensors in the arena."""
    traced: list[TracedTensor]


def lower(
    repair: Repair,
    interface: Interface,
    settings: ExportSettings,
    kernels: KernelTable,
    emitter: Emitter,
    plan: Plan,
) -> Lowered:
    """Raises ExportFailed for a form that no kernel takes."""
    groups, parts = _unrolled(plan, kernels)
    outputs = {spec.name for spec in interface.parts}
    places = Placement(emitter, groups, outputs, partial(_constant, repair))
    inputs = [
        places.bind(spec, _input(number, spec, settings))
        for number, spec in enumerate(interface.inputs)
    ]
    tracer = TraceWriter(repair, settings.traced, parts)
    owners: list[Group] = []
    for group in groups:
        _call_for(group)(FusedGroup(group, places, kernels))
        tracer.show(group, places)
        places.finish_group()
        owners += [group] * (len(emitter.calls) - len(owners))
    results = [emitter.pointer(_output(places, spec)) for spec in interface.parts]
    owners += [Group()] * (len(emitter.calls) - len(owners))
    emitter.weights_file.write(bytes(SPARE_BYTES if emitter.weights else 0))
    layout = emitter.lay_out(results)
    return Lowered(emitter, layout, owners, inputs, [*map(layout.placed, results)], tracer.traced)


def _unrolled(plan: Plan, kernels: KernelTable) -> tuple[list[Group], list[Part]]:
    groups, parts = list[Group](), list[Part]()
    for step in plan:
        if isinstance(step, Group):
            groups.append(step)
            continue
        strips = Unrolling(step, kernels).unroll()
        groups += strips.groups
        parts += strips.parts
    return groups, parts


def _call_for(group: Group) -> Callable[[FusedGroup], None]:
    if group.head is None:
        return FusedGroup.compute_elementwise
    return group.kernel.call if group.kernel else run_plainly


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
