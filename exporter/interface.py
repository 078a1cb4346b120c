"""A model's inputs and outputs as the C API has them, and the settings checked against them."""

import math
from dataclasses import dataclass, replace

import onnx_ir as ir

from doctor.exporter.boards import find_board
from doctor.exporter.c_text import C_TYPES, check_name, identifiers
from doctor.exporter.errors import ExportFailed, SettingsError
from doctor.exporter.records import ExportSettings, TensorSpec
from doctor.exporter.state import checked_state
from doctor.rules.graph.primitives import (
    DRAW_NORMAL,
    DRAW_UNIFORM,
    LENGTH,
    SEAM,
    SPREAD,
    TRIM,
    WITHIN,
    is_primitive,
)
from doctor.rules.graph.size_sums import terms_of

Matrices = tuple[int, int, int]
"""How many matrices there are to transpose, their rows and their columns."""
_MOST_COLOURS = 4


@dataclass(frozen=True)
class Interface:
    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]
    parts: tuple[TensorSpec, ...]
    """What the outputs are copied from. An output whose length varies also has its counts here."""
    used: frozenset[str]
    """The inputs that a node reads, or that are outputs."""
    seams: tuple[TensorSpec, ...]
    """These have the names that the user's model has for them."""
    has_limits: bool
    has_draws: bool
    buffers: tuple[TensorSpec, ...]
    """Each input as the layers have it."""
    lengths: dict[TensorSpec, str]
    """The tensors that hold a size which the C API takes, and its name."""
    size_identifiers: dict[str, str]
    grown: dict[str, tuple[int, ...]]
    """For each state that grows, the shape of a buffer for it before and after a step."""


def interface_of(graph: ir.Graph, settings: ExportSettings) -> Interface:
    """Raises ExportFailed for a port that C cannot have, and SettingsError."""
    inputs = [value for value in graph.inputs if not value.is_initializer()]
    seams = [node for node in graph if is_primitive(node, SEAM)]
    seams.sort(key=lambda node: node.attributes["number"].value)
    buffers = list(map(_buffer_of, inputs))
    specs = tuple(_input(value, list(settings.ranges)) for value in inputs)
    outputs = tuple(map(_output, graph.outputs))
    lengths = (node for node in graph if is_primitive(node, LENGTH))
    used = (x for x, v in zip(inputs, buffers, strict=True) if v.uses() or v.is_graph_output())
    interface = Interface(
        inputs=specs,
        outputs=outputs,
        buffers=tuple(map(_port, buffers)),
        lengths={_port(node.outputs[0]): node.attributes["name"].value for node in lengths},
        size_identifiers=dict(
            zip(settings.ranges, identifiers("size", settings.ranges), strict=True)
        ),
        grown=checked_state(settings, specs, outputs),
        parts=tuple(_port(part) for value in graph.outputs for part in parts_of(value)),
        used=frozenset(value.name or "" for value in used),
        seams=tuple(replace(_port(n.outputs[0]), name=n.attributes["tensor"].value) for n in seams),
        has_limits=bool(settings.limits) or _has(graph, WITHIN),
        has_draws=_has(graph, DRAW_UNIFORM) or _has(graph, DRAW_NORMAL),
    )
    check_name(settings.name)
    find_board(settings.board)
    _check_channels_last(settings, interface)
    return interface


def _has(graph: ir.Graph, primitive: str) -> bool:
    return any(is_primitive(node, primitive) for node in graph.all_nodes())


def parts_of(output: ir.Value) -> list[ir.Value]:
    """The C API does a Trim's work, so such an output is its buffer and its counts."""
    trim = output.producer()
    return list(filter(None, trim.inputs)) if trim and is_primitive(trim, TRIM) else [output]


def spec_of(value: ir.Value) -> TensorSpec:
    tensor = value.const_value
    shape, dtype = value.shape, value.dtype
    if tensor is not None:
        shape, dtype = ir.Shape(tensor.shape.numpy()), tensor.dtype
    if shape is None or dtype is None or not shape.is_static():
        raise ExportFailed("interface", f"{value.name!r} is not a tensor of fixed shape")
    return TensorSpec(value.name or "", tuple(shape.numpy()), dtype.numpy().name)


def to_last(shape: tuple[int, ...], axis: int) -> Matrices | None:
    """The transposition that moves this axis to the end. None if no element moves."""
    rows, columns = shape[axis], math.prod(shape[axis + 1 :])
    return (math.prod(shape[:axis]), rows, columns) if min(rows, columns) > 1 else None


def with_last(shape: tuple[int, ...], axis: int) -> tuple[int, ...]:
    return (*shape[:axis], *shape[axis + 1 :], shape[axis])


def _port(value: ir.Value) -> TensorSpec:
    spec = spec_of(value)
    if spec.dtype not in C_TYPES:
        raise ExportFailed("interface", f"{spec.name!r} is {spec.dtype}, which has no C type")
    if any(size < 0 for size in spec.shape):
        raise ExportFailed("interface", f"{spec.name!r} has a negative dimension")
    return spec


def _buffer_of(value: ir.Value) -> ir.Value:
    spreads = (node for node in value.consumers() if is_primitive(node, SPREAD))
    return next((node.outputs[0] for node in spreads), value)


def _input(value: ir.Value, sizes: list[str]) -> TensorSpec:
    spec = replace(_port(_buffer_of(value)), name=value.name or "")
    named = {axis: str(d) for axis, d in enumerate(value.shape or ()) if not isinstance(d, int)}
    sums = []
    for terms in (terms_of(dim, sizes) for dim in named.values()):
        if not terms:
            raise ExportFailed("interface", f"{spec.name!r} is not a tensor of fixed shape")
        sums.append((*map(terms.count, sizes), sum(t for t in terms if isinstance(t, int))))
    return replace(spec, varying=tuple(named), sums=tuple(sums))


def is_done_by_the_api(node: ir.Node) -> bool:
    return any(is_primitive(node, primitive) for primitive in (SPREAD, LENGTH, TRIM))


def _output(value: ir.Value) -> TensorSpec:
    trim = value.producer()
    if trim is None or not is_primitive(trim, TRIM):
        return _port(value)
    axes = tuple(trim.attributes["axes"].value)
    return replace(_port(parts_of(value)[0]), name=value.name or "", varying=axes)


def _check_channels_last(settings: ExportSettings, interface: Interface) -> None:
    images = [spec for spec in interface.inputs if settings.is_channels_last(spec)]
    if settings.channels_last and not images and not settings.pixels:
        raise SettingsError("--channels-last needs an input of rank 4, and this model has none")
    for image in images:
        if image.shape[3] <= _MOST_COLOURS < image.shape[1]:
            raise SettingsError(
                f"--channels-last: input {image.name!r} is {list(image.shape)}, so its channels "
                "seem to come last already, as in a Keras model; leave the option out"
            )
