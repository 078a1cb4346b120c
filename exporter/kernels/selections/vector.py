"""What fills the unused part of a buffer, and what appends to the part in use."""

from dataclasses import replace

from doctor.exporter.compiler import passes
from doctor.exporter.compiler.emitter import Emitter, statement
from doctor.exporter.compiler.fusion import FusedGroup
from doctor.exporter.compiler.node import KernelNode
from doctor.exporter.compiler.views import BYTES, Buffer, View
from doctor.exporter.compiler.wanted import marked

_HEADER = "selections/vector.hpp"


def is_of_floats_or_bytes(node: KernelNode) -> bool:
    return node.output.dtype in ("float32", *BYTES)


def _count(fused: FusedGroup) -> str:
    emitter, room = fused.emitter, fused.node.input(0).shape[fused.node.axis(0)]
    emitter.headers.add(_HEADER)
    return f"in_use({emitter.pointer(emitter.stored(fused.view(1)))}, {room})"


def fill_unused(fused: FusedGroup) -> None:
    node, emitter, axis = fused.node, fused.emitter, fused.node.axis(0)
    x, count = fused.places.even(node.input(0)), _count(fused)
    y = fused.places.new(node.output, x.order, [x])
    if y != x:
        used = marked(y, {axis: count}).wanted
        others = [wanted for wanted in y.wanted if wanted.stride != y.strides[axis]]
        passes.copy(emitter, x, replace(y, wanted=(*others, *used)))
    place = y.order.index(axis)
    outer, inner = y.order[:place], y.order[place + 1 :]
    code = statement(
        "fill_unused",
        emitter.matrix(y.transposed(*outer, axis), is_written=True),
        f"{emitter.axes(y, inner)}{{}}",
        count,
        f"*({emitter.pointer(emitter.stored(fused.view(2)))})",
    )
    emitter.add(node.op_type, _HEADER, code)


def append(fused: FusedGroup) -> None:
    node, emitter, axis = fused.node, fused.emitter, fused.node.axis(0)
    x, more = (fused.places.even(node.input(slot)) for slot in (0, 2))
    room = x.shape[axis]
    grown = View.whole(x.buffer, node.output.shape)
    if x.buffer.may_grow and x.buffer.size == grown.size and x == grown.part(axis, 0, room):
        x.buffer.may_grow = False
        y = fused.places.bind(node.output, grown)
    else:
        y = fused.places.new(node.output, x.order)
        passes.copy(emitter, x, y.part(axis, 0, room))
        passes.copy(emitter, more, y.part(axis, room, more.shape[axis]))  # so that all is defined
    passes.copy(
        emitter, more, _moved(emitter, y.part(axis, 0, more.shape[axis]), axis, _count(fused))
    )


def _moved(emitter: Emitter, view: View, axis: int, rows: str) -> View:
    start = f"({emitter.pointer(view)} + {rows} * {view.strides[axis]})"
    return View(Buffer(view.buffer.dtype, view.buffer.size, start), view.shape, view.strides)
