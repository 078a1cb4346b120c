"""Gives the finished graph its initializers and names that Aidge can tell apart."""

import re
from collections import defaultdict

import onnx_ir as ir

from doctor.rules.engine.workspace import Workspace

_LONGEST_NAME = 60


def as_identifier(name: str) -> str:
    """Two names with the same identifier may become one in Aidge."""
    return re.sub(r"[^0-9A-Za-z]", "_", name).lstrip("_")


def colliding_values(graph: ir.Graph) -> list[list[ir.Value]]:
    groups = defaultdict(list)
    computed = (value for node in graph for value in node.outputs)
    for value in (*graph.inputs, *graph.initializers.values(), *computed):
        if value.name:
            groups[re.sub(r"[/.:]", "_", value.name).lstrip("_")].append(value)
    return [group for group in groups.values() if len(set(group)) > 1]


class _Names:
    def __init__(self, reserved: list[str], keep_spelling: bool) -> None:
        self._taken = {*reserved, *map(as_identifier, reserved)}
        self._next: dict[str, int] = defaultdict(int)
        self._keep_spelling = keep_spelling

    def claim(self, wanted: str) -> str:
        stem = wanted if self._keep_spelling else as_identifier(wanted)[-_LONGEST_NAME:].lstrip("_")
        name = stem = stem if self._keep_spelling or stem[:1].isalpha() else f"t{stem}"
        while name in self._taken:
            self._next[stem] += 1
            name = f"{stem}_{self._next[stem]}"
        self._taken.add(name)
        return name


def name_everything(space: Workspace, output_names: list[str], keep_spelling: bool) -> None:
    graph = space.graph
    names = _Names([*(value.name or "" for value in graph.inputs), *output_names], keep_spelling)
    outputs = dict(zip(graph.outputs, output_names, strict=True))
    constants: dict[ir.Value, None] = {}
    for node in graph.all_nodes():
        for value in node.inputs:
            if value is not None and value.const_value is not None and not value.is_initializer():
                constants[value] = None
        for value in node.outputs:
            wanted = space.originals.get(value) or value.name or "unused"
            value.name = outputs.get(value) or names.claim(wanted)
    for value in constants:
        value.const_value = _own_tensor(value.const_value)
        value.name = names.claim(space.originals.get(value) or "constant")
        graph.register_initializer(value)
    for node in graph.all_nodes():
        trace = space.traces.get(node)
        wanted = node.name or node.op_type
        if trace is not None and trace.origins and not trace.as_given:
            wanted = f"{trace.origins[0]}_{node.op_type}"
        node.name = names.claim(wanted)


def _own_tensor(tensor: ir.TensorProtocol | None) -> ir.TensorProtocol | None:
    """Naming a tensor that is a view of the user's ModelProto would rename it there."""
    if not isinstance(tensor, ir.serde.TensorProtoTensor):
        return tensor
    return ir.LazyTensor(lambda: tensor, tensor.dtype, tensor.shape)
