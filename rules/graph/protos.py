"""Walks a graph in its protobuf form. `views.py` does the same for the engine's form."""

from collections.abc import Iterator

import onnx


def subgraphs_of(node: onnx.NodeProto) -> Iterator[onnx.GraphProto]:
    for attribute in node.attribute:
        if attribute.HasField("g"):
            yield attribute.g
        yield from attribute.graphs


def nodes_within(node: onnx.NodeProto) -> Iterator[onnx.NodeProto]:
    """The node, and all nodes in its subgraphs."""
    yield node
    for graph in subgraphs_of(node):
        for inner in graph.node:
            yield from nodes_within(inner)


def all_nodes(model: onnx.ModelProto) -> Iterator[onnx.NodeProto]:
    return (node for graph in all_graphs(model) for node in graph.node)


def all_graphs(model: onnx.ModelProto) -> Iterator[onnx.GraphProto | onnx.FunctionProto]:
    pending: list[onnx.GraphProto | onnx.FunctionProto] = [*model.functions, model.graph]
    while pending:
        yield (graph := pending.pop())
        pending += [inner for node in graph.node for inner in subgraphs_of(node)]


def reads(node: onnx.NodeProto) -> list[str]:
    """The node's inputs, and all that its subgraphs may capture."""
    names = [name for inner in nodes_within(node) for name in inner.input if name]
    graphs = (graph for inner in nodes_within(node) for graph in subgraphs_of(inner))
    return names + [output.name for graph in graphs for output in graph.output]
