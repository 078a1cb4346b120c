"""Puts other nodes in place of some of the original's, for the reference alone."""

from collections.abc import Callable
from copy import deepcopy

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from doctor.rules.graph.protos import all_nodes, subgraphs_of

_Restater = Callable[[onnx.NodeProto], list[onnx.NodeProto]]
"""Gives no nodes for one that can stay."""


def with_restated(model: onnx.ModelProto, restated: _Restater) -> onnx.ModelProto:
    if not any(map(restated, all_nodes(model))):
        return model
    copy = deepcopy(model)
    _restate(copy.graph, restated)
    return copy


def _restate(graph: onnx.GraphProto, restated: _Restater) -> None:
    nodes = []
    for node in graph.node:
        for inner in subgraphs_of(node):
            _restate(inner, restated)
        nodes += restated(node) or [node]
    changed = helper.make_graph(nodes, "", [], [])
    graph.ClearField("node")
    graph.node.extend(changed.node)


class Writer:
    def __init__(self, stem: str) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self._stem = stem

    def add(self, op: str, *inputs: str | np.ndarray, **settings: object) -> str:
        names = [item if isinstance(item, str) else self.constant(item) for item in inputs]
        name = f"{self._stem}/restated_{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, names, [name], **settings))  # type: ignore[arg-type]
        return name

    def constant(self, value: np.ndarray) -> str:
        return self.add("Constant", value=numpy_helper.from_array(value))

    def unsigned(self, signed: str) -> str:
        wide = self.add("Cast", signed, to=TensorProto.INT32)
        shifted = self.add("Add", wide, np.array(128, np.int32))
        return self.add("Cast", shifted, to=TensorProto.UINT8)
