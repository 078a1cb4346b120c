"""Inputs whose size lies in a range. The rules see each as a buffer, and its sizes."""

from collections.abc import Sequence

import onnx_ir as ir

from doctor.rules.engine.workspace import Trace, Workspace
from doctor.rules.graph.analyses.intervals import Interval
from doctor.rules.graph.primitives import DOMAIN, LENGTH, SPREAD, is_primitive
from doctor.rules.graph.size_sums import terms_of
from doctor.rules.graph.views import Tensor
from doctor.rules.lengths.counts import Size, counts_of
from doctor.rules.lengths.padded import trimmed
from doctor.rules.records import Fix


def unwrap(space: Workspace, fix: Fix) -> None:
    """Each reader of such an input gets the part of the buffer that is in use."""
    space.g.context.why_lengths_vary = "it has a dimension in a range, and Aidge needs fixed ones"
    for name, (low, high) in space.options.ranges.items():
        space.g.effects.limits[f"{name} is {low} to {high}"] = None
    for value, dims in space.varying_inputs.items():
        uses = list(value.uses())
        result = trimmed(Tensor(value, space.g), [_size(space, dim) for dim in dims]).value
        space.insert(next(iter(space.graph), None), (value.name or "",), fix, pinned=False)
        for user, index in uses:
            user.replace_input_with(index, result)
        for index, output in enumerate(space.graph.outputs):
            if output is value:
                space.graph.outputs[index] = result
    space.graph.sort()


def _size(space: Workspace, dim: int | str) -> Size:
    if isinstance(dim, int):
        return dim
    terms = terms_of(dim, space.options.ranges)
    return sum(term if isinstance(term, int) else _symbol(space, term) for term in terms)


def _symbol(space: Workspace, name: str) -> Size:
    g, bounds = space.g, Interval(*space.options.ranges[name])
    inputs = space.varying_inputs.values()
    axis = next(dims.index(name) for dims in inputs if name in dims)

    def make() -> Tensor:
        """`wrap` gives it the input to measure, which the rules must not see it read."""
        result = ir.DataType.INT64, [1], bounds
        return g.primitive(LENGTH, [[0]], [result], axis=[axis], name=name)[0]

    return counts_of(g).given(name, bounds, make)


def wrap(space: Workspace) -> None:
    """Gives the graph its true inputs back."""
    graph, true = space.graph, dict[ir.Value, Sequence[int | str]]()
    for index, buffer in enumerate(graph.inputs):
        if (dims := space.varying_inputs.get(buffer)) and buffer.shape:
            given = ir.Value(name=buffer.name, type=buffer.type, shape=ir.Shape(dims))
            graph.inputs[index], true[given] = given, dims
            space.originals[given] = space.originals.pop(buffer)
            _spread(space, given, buffer)
    for node in graph:
        if is_primitive(node, LENGTH):
            name = node.attributes["name"].as_string()
            node.replace_input_with(0, next(value for value in true if name in true[value]))


def name_output_sizes(space: Workspace) -> None:
    names = {str(symbol): name for name, symbol in counts_of(space.g).named.items()}
    for value in space.graph.outputs if names else ():
        value.shape = ir.Shape([names.get(str(dim), dim) for dim in value.shape or ()])


def _spread(space: Workspace, given: ir.Value, buffer: ir.Value) -> None:
    assert buffer.shape is not None
    room = ir.AttrInt64s("room", buffer.shape.numpy())
    result = ir.Value(name=f"{given.name}_buffer", type=buffer.type, shape=buffer.shape)
    node = ir.Node(DOMAIN, SPREAD, [given], [room], outputs=[result])
    buffer.replace_all_uses_with(result)
    space.graph.insert_before(space.graph[0], node)
    space.traces[node] = Trace((given.name or "",), overhead=True)
