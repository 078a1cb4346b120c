"""Walks a repaired graph, and gives each group of nodes to its kernel."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import onnx_ir as ir

from doctor.exporter.c_text import C_TYPES
from doctor.exporter.compiler import passes
from doctor.exporter.compiler.demand import Bound, Demand, counts_first, demands
from doctor.exporter.compiler.emitter import Emitter, Layout
from doctor.exporter.compiler.fusion import FusedGroup
from doctor.exporter.compiler.groups import Group
from doctor.exporter.compiler.kernel import KernelTable
from doctor.exporter.compiler.memory.stretches import Plan
from doctor.exporter.compiler.memory.strips import Part, Unrolling
from doctor.exporter.compiler.placement import Placement
from doctor.exporter.compiler.plain import run_plainly
from doctor.exporter.compiler.tracing import NOTHING_SHOWN, Shown, TraceWriter
from doctor.exporter.compiler.views import BYTES, Buffer, View, channels_last
from doctor.exporter.interface import Interface
from doctor.exporter.records import ExportSettings, TensorSpec, TracedTensor
from doctor.rules.graph.operators import QUANTIZERS, REARRANGING
from doctor.rules.graph.primitives import SEAM
from doctor.rules.graph.stored_forms import scales_of, was_half


@dataclass(frozen=True)
class Lowered:
    """A program, as the emitter's calls and what goes with them."""

    emitter: Emitter
    layout: Layout
    groups: list[Group]
    """The group that each call belongs to. The copies of outputs have an empty one."""
    outputs: list[str]
    """Pointers to dense tensors in the arena."""
    traced: list[TracedTensor]


@dataclass(frozen=True)
class Ports:
    """Where a graph's inputs lie, and what it is to leave in its arena."""

    inputs: Mapping[TensorSpec, View]
    outputs: Sequence[TensorSpec]
    demands: Mapping[str, Demand] = field(default_factory=dict)
    """For each output of which only a part is in use."""
    homes: Mapping[str, Buffer] = field(default_factory=dict)
    """For each that is a state which grows, where it may stay if it lies there."""

    @classmethod
    def of_the_api(cls, interface: Interface, settings: ExportSettings) -> "Ports":
        views = [_input(i, spec, interface, settings) for i, spec in enumerate(interface.inputs)]
        inputs = dict(zip(interface.buffers, views, strict=True))
        for spec, name in interface.lengths.items():
            symbol = f"(&ports.{interface.size_identifiers[name]})"
            inputs[spec] = View.whole(Buffer(spec.dtype, 1, symbol), spec.shape)
        growing = zip(interface.inputs, views, strict=True)
        states = {
            settings.state[x.name]: view.buffer for x, view in growing if view.buffer.may_grow
        }
        parts, demands, homes = iter(interface.parts), {}, dict[str, Buffer]()
        for output in interface.outputs:
            buffer, counts = next(parts), next(parts) if output.varying else output
            demands[buffer.name] = {a: (Bound(counts, i),) for i, a in enumerate(output.varying)}
            homes |= {buffer.name: states[output.name]} if output.name in states else {}
        return cls(inputs, interface.parts, demands, homes)

    @property
    def output_names(self) -> set[str]:
        return {spec.name for spec in self.outputs}


def lower(
    graph: ir.Graph,
    ports: Ports,
    kernels: KernelTable,
    emitter: Emitter,
    plan: Plan,
    shown: Shown = NOTHING_SHOWN,
) -> Lowered:
    """Raises ExportFailed for a form that no kernel takes."""
    groups, parts = _unrolled(plan, kernels)
    whole = ports.output_names | shown.whole
    needed = demands(groups, [(name, ports.demands.get(name, {})) for name in sorted(whole)])
    groups = counts_first(groups) if needed else groups
    places = Placement(emitter, groups, ports.output_names, partial(_constant, graph), needed)
    for spec, view in ports.inputs.items():
        places.bind(spec, view)
    tracer = TraceWriter(shown, parts)
    owners: list[Group] = []
    for group in groups:
        _call_for(group)(FusedGroup(group, places, kernels))
        tracer.show(group, places)
        places.finish_group()
        owners += [group] * (len(emitter.calls) - len(owners))
    results = [emitter.pointer(_output(places, spec, ports)) for spec in ports.outputs]
    owners += [Group()] * (len(emitter.calls) - len(owners))
    layout = emitter.lay_out(results)
    return Lowered(emitter, layout, owners, [*map(layout.placed, results)], tracer.traced)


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


def _constant(graph: ir.Graph, name: str) -> View | None:
    value = graph.initializers.get(name)
    if value is None or value.const_value is None:
        return None
    values = value.const_value.numpy()
    view = View.of(values)
    if values.dtype == np.float32:
        scales = scales_of(value)
        view.buffer.scales = scales().ravel() if scales else None
        view.buffer.may_be_half = was_half(value)
    return view


def _input(number: int, spec: TensorSpec, interface: Interface, settings: ExportSettings) -> View:
    order = channels_last(4) if settings.is_channels_last(spec) else ()
    if spec.name not in interface.grown:
        return View.whole(Buffer(spec.dtype, spec.size, f"input{number}"), spec.shape, order)
    room, (axis,) = interface.grown[spec.name], spec.varying
    symbol = f"const_cast<{C_TYPES[spec.dtype]} *>(input{number})"  # the C API's own memory
    buffer = Buffer(spec.dtype, math.prod(room), symbol, may_grow=True)
    return View.whole(buffer, room).part(axis, 0, spec.shape[axis])


def _output(places: Placement, spec: TensorSpec, ports: Ports) -> View:
    """An output never lies in another input's memory, which may be a state that is overwritten."""
    view = places.dense(spec)
    is_at_home = view.buffer is ports.homes.get(spec.name) and view.size == view.buffer.size
    return view if view.buffer.is_in_arena or is_at_home else passes.arranged(places.emitter, view)
