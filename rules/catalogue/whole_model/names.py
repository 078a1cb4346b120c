"""Gives the finished graph its initializers and names that Aidge can tell apart."""

import re
from collections import defaultdict
from collections.abc import Callable

import onnx_ir as ir

from doctor.rules import Rule
from doctor.rules.engine.rule import WRONG
from doctor.rules.engine.workspace import Workspace

_LONGEST_NAME = 60

COLLIDING_NAMES = Rule(
    "colliding-names",
    WRONG,
    summary="Two tensors would get the same name and become one",
    why="Aidge turns `/`, `.` and `:` in names into `_`, and then looks tensors up by name.",
    example='float[3,8] x -> "a/b" = Relu(x) "a.b" = Tanh(x) y = Sub("a/b", "a.b")',
    engine_treatments={"rename": "Gives every inner tensor a name that is a unique identifier."},
)


def report_collisions(space: Workspace) -> None:
    rule = COLLIDING_NAMES
    for group in _colliding_values(space.graph) if space.is_on(rule) else ():
        touching = [value.producer() or next(iter(value.consumers()), None) for value in group]
        nodes = tuple(dict.fromkeys(space.origins(n)[0] for n in touching if n is not None))
        if sum(
            v.is_graph_output() or (v.is_graph_input() and v.const_value is None) for v in group
        ) < len(group):
            space.report(rule, nodes)
            names = " and ".join(repr(value.name) for value in group)
            space.record(rule, "rename", f"{names} would get one name", nodes)


def renamed_by_aidge(name: str) -> str:
    return re.sub(r"[/.:]", "_", name)


def as_identifier(name: str) -> str:
    """Two names with the same identifier may become one in Aidge."""
    return re.sub(r"[^0-9A-Za-z]", "_", name).lstrip("_")


def _colliding_values(graph: ir.Graph) -> list[list[ir.Value]]:
    groups = defaultdict(list)
    computed = (value for node in graph for value in node.outputs)
    for value in (*graph.inputs, *graph.initializers.values(), *computed):
        if value.name:
            groups[renamed_by_aidge(value.name).lstrip("_")].append(value)
    return [group for group in groups.values() if len(set(group)) > 1]


class _Names:
    def __init__(self, reserved: list[str], keep_spelling: bool) -> None:
        # Aidge's macros are in capitals, so `k` and `K` are one name.
        self._key: Callable[[str], str] = str if keep_spelling else str.upper
        self._taken = set(map(self._key, [*reserved, *map(as_identifier, reserved)]))
        self._next: dict[str, int] = defaultdict(int)
        self._keep_spelling = keep_spelling

    def claim(self, wanted: str) -> str:
        stem = wanted if self._keep_spelling else as_identifier(wanted)[-_LONGEST_NAME:].lstrip("_")
        name = stem = stem if self._keep_spelling or stem[:1].isalpha() else f"t{stem}"
        while self._key(name) in self._taken:
            self._next[stem] += 1
            name = f"{stem}_{self._next[stem]}"
        self._taken.add(self._key(name))
        return name


def name_everything(
    space: Workspace, output_names: list[str], reserved: list[str], keep_spelling: bool
) -> None:
    graph = space.graph
    inputs = (value.name or "" for value in graph.inputs)
    names = _Names([*inputs, *output_names, *reserved], keep_spelling)
    outputs = dict(zip(graph.outputs, output_names, strict=True))
    constants: dict[ir.Value, None] = {}
    for node in graph.all_nodes():
        for value in node.inputs:
            if value is not None and value.const_value is not None and not value.is_initializer():
                constants[value] = None
        for value in node.outputs:
            wanted = space.originals.get(value) or value.name or "unused"
            value.name = outputs.get(value) or names.claim(wanted)
    for inner in graph.subgraphs():
        for value in [*inner.inputs, *inner.initializers.values()]:
            value.name = names.claim(f"body_{value.name}")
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
