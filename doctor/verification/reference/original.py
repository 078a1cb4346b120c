"""The model that says what the right answers are: the user's own, changed as little as can be."""

from collections.abc import Mapping, Sequence
from copy import deepcopy

import numpy as np
import onnx
import onnx_ir as ir
from onnx import TensorProto, helper
from onnx_ir.passes import common as passes

from doctor.rules.graph.maps import with_dense_inputs
from doctor.rules.graph.protos import element_types, reads
from doctor.rules.options import Options
from doctor.verification.reference.substitution import with_restated, writer_for
from doctor.verification.reference.text_ports import with_indices

_AXES_AS_AN_INPUT = 13
_FLOATS = (TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.FLOAT16)


def reference_model(
    model: onnx.ModelProto, options: Options, labels: Mapping[str, Sequence[str]] | None = None
) -> tuple[onnx.ModelProto, list[str]]:
    """The model itself or a changed copy, and notes that say how it was changed.

    `labels` has the words for each input or output that the program has as an index.
    """
    model, _ = with_dense_inputs(model)
    float_pads, notes = _float_pads(model), []
    if not (float_pads or options.outputs or labels or _sizes_of_zero(model.graph)):
        return model, []
    copy = deepcopy(model)
    for dim in _sizes_of_zero(copy.graph):
        dim.ClearField("dim_value")
    if float_pads:
        _cast_pads(copy.graph, float_pads)
        notes.append(
            "ONNX Runtime rejects a Pad whose sizes are floats, so the reference is the original "
            "with those sizes cast to integers and nothing else changed."
        )
    if options.outputs:
        _cut(copy.graph, options.outputs)
    with_indices(copy, labels or {})
    return copy, notes


def with_decided_branches(
    model: onnx.ModelProto, constants: Mapping[str, np.ndarray]
) -> onnx.ModelProto:
    """An If on a `--const` input becomes its branch, as the dataflow sees only the main graph."""
    conditions = {
        place: constants[node.input[0]]
        for place, node in enumerate(model.graph.node)
        if node.op_type == "If" and node.input[0] in constants
    }
    if not conditions:
        return model
    draft = ir.from_proto(model)
    nodes = list(draft.graph)
    for place, condition in conditions.items():
        _inline(draft.graph, nodes[place], "then_branch" if condition.all() else "else_branch")
    passes.NameFixPass()(draft)
    return ir.to_proto(draft)


def _inline(graph: ir.Graph, node: ir.Node, side: str) -> None:
    branch = node.attributes[side].as_graph()
    results, nodes = list(branch.outputs), list(branch)
    branch.outputs.clear()
    branch.remove(nodes)
    for name in list(branch.initializers):
        weights = branch.initializers.pop(name)
        weights.name = f"{node.outputs[0].name}/{name}"
        graph.register_initializer(weights)
    for result in results:
        if result.producer() in nodes:
            result.name = f"{result.name}/in_branch"
    copies = [ir.Node("", "Identity", [result]) for result in results]
    outputs = [copy.outputs[0] for copy in copies]
    ir.convenience.replace_nodes_and_values(
        graph, node, [node], [*nodes, *copies], node.outputs, outputs
    )


def with_squeezed_axes(model: onnx.ModelProto, axes: Mapping[str, list[int]]) -> onnx.ModelProto:
    """Its Squeezes keep the axis of a single row. The repair has shown that no value changes."""
    opset = max((each.version for each in model.opset_import if each.domain == ""), default=0)

    def restated(node: onnx.NodeProto) -> list[onnx.NodeProto]:
        if node.op_type != "Squeeze" or (own := axes.get(node.output[0])) is None:
            return []
        if not own:
            return [helper.make_node("Identity", node.input[:1], node.output, node.name)]
        if opset < _AXES_AS_AN_INPUT:
            return [helper.make_node("Squeeze", node.input[:1], node.output, node.name, axes=own)]
        writer = writer_for(node)
        inputs = node.input[0], writer.constant(np.array(own))
        return [*writer.nodes, helper.make_node("Squeeze", inputs, node.output, node.name)]

    return with_restated(model, restated) if axes else model


def _sizes_of_zero(graph: onnx.GraphProto) -> list[onnx.TensorShapeProto.Dimension]:
    """They may stand for any size, and ONNX Runtime would then refuse every input."""
    values = (*graph.input, *graph.value_info, *graph.output)
    dims = (dim for value in values for dim in value.type.tensor_type.shape.dim)
    return [dim for dim in dims if dim.HasField("dim_value") and dim.dim_value == 0]


def _is_pad(node: onnx.NodeProto) -> bool:
    return node.op_type == "Pad" and node.domain in ("", "ai.onnx") and len(node.input) > 1


def _float_pads(model: onnx.ModelProto) -> set[str]:
    graph = model.graph
    pads = {node.input[1] for node in graph.node if _is_pad(node)}
    types = {tensor.name: tensor.data_type for tensor in graph.initializer}
    if pads - types.keys():
        types |= element_types(model)
    return {name for name in pads if types.get(name) in _FLOATS}


def _cast_pads(graph: onnx.GraphProto, names: set[str]) -> None:
    for index, node in reversed(list(enumerate(graph.node))):
        if _is_pad(node) and node.input[1] in names:
            source, whole = node.input[1], f"{node.output[0]}/pads_as_int64"
            node.input[1] = whole
            graph.node.insert(
                index, helper.make_node("Cast", [source], [whole], to=TensorProto.INT64)
            )


def _cut(graph: onnx.GraphProto, names: tuple[str, ...]) -> None:
    """Nodes past the cut go too: they may be the ones that ONNX Runtime cannot run."""
    producers = {name: index for index, node in enumerate(graph.node) for name in node.output}
    needed, wanted = set(), list(names)
    while wanted:
        if (index := producers.get(wanted.pop())) is not None and index not in needed:
            needed.add(index)
            wanted += reads(graph.node[index])
    for index in reversed(range(len(graph.node))):
        if index not in needed:
            del graph.node[index]
    del graph.output[:]
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in dict.fromkeys(names))
