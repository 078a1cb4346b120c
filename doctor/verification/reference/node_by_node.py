"""Runs a model under ONNX Runtime one node at a time, so that results can be seen or changed."""

from collections import ChainMap, Counter
from collections.abc import Callable, Mapping, MutableMapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.inliner
from onnx import helper, numpy_helper

from doctor.rules.graph.protos import reads, stored_values, subgraphs_of
from doctor.rules.graph.small_types import rounds_to_a_small_type, run_by_definition
from doctor.verification.reference.dataflow import attributes, operator
from doctor.verification.reference.runtime import RuntimeRefused, Session, as_tensor

Values = Sequence[Any]
"""A node's inputs or outputs: arrays, lists of them, or None for one that is left out."""
Compute = Callable[[Values], list[Any]]
Visitor = Callable[[onnx.NodeProto, Values, Compute], list[Any]]
"""Gives a node's outputs. It is called for the nodes that depend on the model's inputs."""


class Stepper:
    def __init__(self, model: onnx.ModelProto, base_dir: Path | None) -> None:
        self._model = onnx.inliner.inline_local_functions(model) if model.functions else model
        self._folder = base_dir
        self._sessions: dict[bytes, Session] = {}

    def run(self, feeds: Mapping[str, np.ndarray], visit: Visitor) -> list[np.ndarray]:
        """Raises RuntimeRefused."""
        graph = self._model.graph
        kinds = {value.name: value.type.tensor_type.elem_type for value in graph.input}
        values = {
            name: np.asarray(value, helper.tensor_dtype_to_np_dtype(kinds[name]), order="C")
            for name, value in feeds.items()
            if name in kinds
        }
        return list(map(as_tensor, self._run(graph, values, set(values), visit)))

    def _run(
        self, graph: onnx.GraphProto, outer: Mapping[str, Any], variable: set[str], visit: Visitor
    ) -> list[Any]:
        weights = {t.name: stored_values(t, self._folder) for t in graph.initializer}
        own: dict[str, Any] = {name: w for name, w in weights.items() if name not in outer}
        values = ChainMap(own, dict(outer))
        uses = Counter(
            [*(n for node in graph.node for n in reads(node)), *(o.name for o in graph.output)]
        )
        for node in _sorted(graph):
            results = self._step(node, values, variable, visit)
            own.update(zip(node.output, results, strict=False))
            for name in reads(node):
                uses[name] -= 1
                if not uses[name]:
                    own.pop(name, None)
        return [values[output.name] for output in graph.output]

    def _step(
        self,
        node: onnx.NodeProto,
        values: MutableMapping[str, Any],
        variable: set[str],
        visit: Visitor,
    ) -> list[Any]:
        is_variable = not variable.isdisjoint(reads(node))
        if is_variable:
            variable.update(node.output)
        if operator(node) == "Constant" and "value" in attributes(node):  # spares it a session
            return [stored_values(attributes(node)["value"], self._folder)]
        if operator(node) == "If":
            branch = "then_branch" if values[node.input[0]].any() else "else_branch"
            return self._run(attributes(node)[branch], values, variable, visit)
        inner = (
            name for graph in subgraphs_of(node) for each in graph.node for name in reads(each)
        )
        captured = {name: values[name] for name in inner if name in values}
        inputs = [values[name] if name else None for name in node.input]

        def compute(given: Values) -> list[Any]:
            return self._compute(node, given, captured)

        return visit(node, inputs, compute) if is_variable else compute(inputs)

    def _compute(self, node: onnx.NodeProto, inputs: Values, captured: dict[str, Any]) -> list[Any]:
        if rounds_to_a_small_type(node, inputs):
            return run_by_definition(node, inputs)
        alone = onnx.NodeProto(op_type=node.op_type, domain=node.domain, attribute=node.attribute)
        alone.input.extend("" if x is None else f"step/in{i}" for i, x in enumerate(inputs))
        alone.output.extend(f"step/out{i}" if name else "" for i, name in enumerate(node.output))
        given = captured | {name: x for name, x in zip(alone.input, inputs, strict=True) if name}
        stored = {name: x for name, x in given.items() if _has_an_added_type(x)}
        feeds = {name: x for name, x in given.items() if name not in stored}
        graph = helper.make_graph(
            [alone],
            "step",
            [_info(name, x) for name, x in feeds.items()],
            [onnx.ValueInfoProto(name=name) for name in alone.output if name],
            [numpy_helper.from_array(x, name) for name, x in stored.items()],
        )
        results = iter(self._session(graph).run_as_given(feeds))
        return [next(results) if name else None for name in alone.output]

    def _session(self, graph: onnx.GraphProto) -> Session:
        """Nodes that differ only in their names and sizes share one."""
        if (key := graph.SerializeToString()) not in self._sessions:
            model = onnx.ModelProto(ir_version=max(self._model.ir_version, 4), graph=graph)
            model.opset_import.extend(self._model.opset_import)
            self._sessions[key] = Session(model)
        return self._sessions[key]


def _has_an_added_type(value: Any) -> bool:
    """ONNX Runtime takes no arrays of the types that NumPy lacks, such as int4."""
    return isinstance(value, np.ndarray) and value.dtype.type.__module__ == "ml_dtypes"


def _sorted(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    waiting, order = list(graph.node), []
    unmade = {name for node in waiting for name in node.output if name}
    while waiting:
        blocked = []
        for node in waiting:
            if unmade.isdisjoint(reads(node)):
                order.append(node)
                unmade.difference_update(node.output)
            else:
                blocked.append(node)
        if len(blocked) == len(waiting):
            raise RuntimeRefused("the graph has a cycle")
        waiting = blocked
    return order


def _info(name: str, value: Any) -> onnx.ValueInfoProto:
    if isinstance(value, np.ndarray):
        return helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(value.dtype), None
        )
    kind = helper.np_dtype_to_tensor_dtype(value[0].dtype) if value else onnx.TensorProto.FLOAT
    return helper.make_tensor_sequence_value_info(name, kind, None)
