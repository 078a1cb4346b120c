"""A Loop or a Scan that stays a loop. Its body is repaired as a model of its own.

The result is a Loop whose body reads nothing from outside: what it needs goes round with the state.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import onnx
import onnx_ir as ir
from onnx import TensorProto, helper

from doctor.rules.errors import Declined
from doctor.rules.graph.analyses.intervals import Interval
from doctor.rules.graph.builder import Builder, detach
from doctor.rules.graph.primitives import is_trimmed
from doctor.rules.graph.protos import NodeWriter, rename_reads
from doctor.rules.graph.views import Node, Tensor, values_read
from doctor.rules.lengths.counts import Size
from doctor.rules.lengths.entries import sizes_in
from doctor.rules.lengths.padded import Padded, room_for, trimmed

_INT64, _BOOL = ir.DataType.INT64, ir.DataType.BOOL
_PREFIX = "loop/"
_TRIP = f"{_PREFIX}trip"


@dataclass
class _Body:
    """A model whose inputs are the trip, the state, and what is the same on each trip."""

    n: Node
    most: int
    state: Sequence[Tensor]
    fixed: dict[str, Tensor] = field(default_factory=dict)
    writer: NodeWriter = field(default_factory=lambda: NodeWriter(_PREFIX))

    def __post_init__(self) -> None:
        if any(is_trimmed(tensor.value) for tensor in self.state):
            raise Declined("the length of its state varies")
        self.state_names = [f"{_PREFIX}state{number}" for number in range(len(self.state))]

    def reading(self, outer: Tensor) -> str:
        name = f"{_PREFIX}outer{len(self.fixed)}"
        self.fixed[name] = outer
        return name

    def repaired(self, arguments: Sequence[str], skipped_results: int) -> ir.Graph:
        """`arguments` are the names of what the user's body takes."""
        graph = self._own_graph()
        given = zip(graph.input, arguments, strict=True)
        rename_reads(graph, {value.name: name for value, name in given})
        state = zip(self.state_names, self.state, strict=True)
        variable = [*state, *((name, x) for name, x in self.fixed.items() if not x.is_constant)]
        inputs = [helper.make_tensor_value_info(name, x.type, x.shape) for name, x in variable]
        results = [self.writer.add("Identity", y.name) for y in graph.output[skipped_results:]]
        whole = helper.make_graph(
            [*self.writer.nodes, *graph.node],
            "body",
            [helper.make_tensor_value_info(_TRIP, TensorProto.INT64, []), *inputs],
            [onnx.ValueInfoProto(name=name) for name in results],
            [*graph.initializer, *self._constants()],
        )
        return self.n.g.context.repair_body(self.n.g, whole, self.most)

    @property
    def invariants(self) -> list[Tensor]:
        return [tensor for tensor in self.fixed.values() if not tensor.is_constant]

    def _constants(self) -> list[TensorProto]:
        constants = ((name, x) for name, x in self.fixed.items() if x.is_constant)
        return [onnx.numpy_helper.from_array(x.array, name) for name, x in constants]

    def _own_graph(self) -> onnx.GraphProto:
        """The user's body, with names of its own for what it reads from outside."""
        given: ir.Graph = self.n.attr("body")
        body = given.clone(allow_outer_scope_values=True)
        graphs = [body, *body.subgraphs()]
        own = {v for each in graphs for v in (*each.inputs, *each.initializers.values())}
        own |= {value for node in body.all_nodes() for value in node.outputs}
        read = [*(value for node in body for value in values_read(node)), *body.outputs]
        names = {
            outer: ir.Value(name=self.reading(self._whole(outer, body)))
            for outer in dict.fromkeys(read)
            if outer not in own
        }
        for node in body.all_nodes():
            for slot, value in enumerate(node.inputs):
                if value in names:
                    node.replace_input_with(slot, names[value])
        for place, value in enumerate(body.outputs):
            body.outputs[place] = names.get(value, value)
        proto = ir.to_proto(body)
        del proto.value_info[:]
        return proto

    def _whole(self, outer: ir.Value, body: ir.Graph) -> Tensor:
        """A buffer will do for a tensor of varying length of which each trip takes its row."""
        x = Padded.of(Tensor(outer, self.n.g))
        inner = set(body.all_nodes())
        for node in (Node(node, self.n.g) for node in outer.consumers() if node in inner):
            takes_a_row = node.op == "Gather" and node[1].value is body.inputs[0]
            if x.varying and not (takes_a_row and x.varying == [node.attr("axis", 0) % x.rank]):
                for each in body:
                    detach(each)
                raise Declined("its body reads a tensor whose length varies")
        return x.data


def kept_loop(
    n: Node, trips: Tensor, most: int, can_stop: bool
) -> tuple[list[Tensor], Size | None]:
    """Its final state and a buffer for each series, and if it can stop, the trips that it made."""
    g, state = n.g, n.inputs[sum(t is not None for t in n.slots[:2]) :]
    body = _Body(n, most, state)
    going = body.writer.constant(np.array(True))
    graph = body.repaired([_TRIP, going, *body.state_names], skipped_results=not can_stop)
    first = n[1].reshape() if n.optional(1) else g.constant(True)
    return _loop(body, graph, trips, first, can_stop)


def kept_scan(n: Node, operands: Sequence[Tensor]) -> list[Tensor]:
    g, count = n.g, n.attr("num_scan_inputs")
    state, scanned = operands[:-count], list(map(Padded.of, operands[-count:]))
    axes, backwards = (n.attr(f"scan_input_{name}", [0] * count) for name in ("axes", "directions"))
    length, counts = scanned[0].sizes[axes[0]], scanned[0].counts
    body = _Body(n, room_for(g, [length])[0], state)
    items = []
    for x, axis, is_backward in zip(scanned, axes, backwards, strict=True):
        x.require_fixed(other for other in range(x.rank) if other != axis % x.rank)
        rows = _reversed(x, axis, length) if is_backward else x.data
        items.append(body.writer.add("Gather", body.reading(rows), _TRIP, axis=axis))
    graph = body.repaired([*body.state_names, *items], skipped_results=0)
    results, _ = _loop(body, graph, counts.tensor(length).reshape(), g.constant(True), False)
    zeros = [0] * (len(results) - len(state))
    axes, backwards = (n.attr(f"scan_output_{name}", zeros) for name in ("axes", "directions"))
    series = []
    for rows, axis, is_backward in zip(results[len(state) :], axes, backwards, strict=True):
        rows = _reversed(Padded.of(rows), 0, length) if is_backward else rows
        sizes = list(rows.shape[1:])
        sizes.insert(axis % rows.rank, length)
        series.append(trimmed(rows.move_axis(0, axis), sizes))
    return [*results[: len(state)], *series]


def _reversed(x: Padded, axis: int, length: Size) -> Tensor:
    room = x.data.dim(axis)
    if isinstance(length, int):
        return x.data.g.Slice(x.data, [-1], [-room - 1], [axis], [-1])
    places = x.counts.tensor(length - 1) - np.arange(room)
    return x.data.g.Gather(x.data, places.clamp(0, room - 1), axis=axis)


def _loop(
    body: _Body, graph: ir.Graph, trips: Tensor, first: Tensor, can_stop: bool
) -> tuple[list[Tensor], Size | None]:
    g, carried = body.n.g, len(body.state)
    for before, after in zip(graph.inputs[1 : 1 + carried], graph.outputs[can_stop:], strict=False):
        if (before.type, before.shape) != (after.type, after.shape):
            raise Declined("the shape of its state changes from trip to trip")
    series = [Tensor(each, g) for each in graph.outputs[can_stop + carried :]]
    shapes = [(each.type, room_for(g, [body.most, *each.shape])) for each in series]
    _complete(graph, carried, can_stop)
    given = [*body.state, *body.invariants, *[g.constant(-1)] * can_stop]
    values = [trips.value, first.value, *(tensor.value for tensor in given)]
    outputs = [ir.Value(type=ir.TensorType(x.type), shape=ir.Shape(x.shape)) for x in given]
    outputs += [ir.Value(type=ir.TensorType(kind), shape=ir.Shape(shape)) for kind, shape in shapes]
    node = ir.Node("", "Loop", values, [ir.AttrGraph("body", graph)], outputs=outputs)
    g.pending.append(node)
    g.made.add(node)
    g.own_kernels.add(node)
    g.effects.not_portable["it has a loop that is too long to unroll"] = None
    results = [Tensor(value, g) for value in outputs]
    is_full = trips.is_constant and not can_stop
    buffers = [each if is_full else _lengthened(each, body.most) for each in results[len(given) :]]
    if not can_stop:
        return [*results[:carried], *buffers], None
    g.ranges.declared[outputs[len(given) - 1]] = Interval(-1, body.most - 1)
    return [*results[:carried], *buffers], sizes_in(results[len(given) - 1])[0] + 1


def _complete(graph: ir.Graph, carried: int, can_stop: bool) -> None:
    """Adds the condition, and passes round the invariants and the number of the latest trip."""

    def scalar(kind: ir.DataType) -> ir.Value:
        return ir.Value(type=ir.TensorType(kind), shape=ir.Shape([]))

    def passed(value: ir.Value) -> ir.Value:
        copy = ir.Value(type=value.type, shape=value.shape)
        graph.append(ir.Node("", "Identity", [value], outputs=[copy]))
        return copy

    trip, invariants = graph.inputs[0], graph.inputs[1 + carried :]
    graph.inputs.insert(1, scalar(_BOOL))
    if can_stop:
        graph.inputs.append(scalar(_INT64))
    else:
        graph.outputs.insert(0, passed(graph.inputs[1]))
    for place, value in enumerate([*invariants, *[trip] * can_stop], 1 + carried):
        graph.outputs.insert(place, passed(value))


def _lengthened(series: Tensor, room: int) -> Tensor:
    """In ONNX it has a row for each trip that was made. doctor's compiler gives it all its room."""
    g: Builder = series.g
    if not g.target.prefers_standard_operators:
        return series
    results = [(series.type, series.shape), (_INT64, [1])]
    series.value.shape = ir.Shape([None, *series.shape[1:]])
    return g.primitive("PadRows", [series], results, room=[room])[0]
