"""Follows ONNX nodes, inputs and outputs through Aidge's passes.

The passes clone, fuse, rename and reorder nodes, but all except one keep their annotations. So the
marks go on the innermost nodes of the graph, and are looked for there afterwards.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import aidge_core

ADAPTERS = ("Transpose", "Cast")  # what Aidge itself puts around a kernel


def mark_origin(node: Any, position: int) -> None:
    for leaf in _leaves(node):
        _write(leaf, "origin", [position])


def origins(node: Any) -> list[int]:
    """Positions of the ONNX nodes that `node` computes."""
    return sorted({position for leaf in _leaves(node) for position in _read(leaf, "origin")})


def mark_inputs(graph: Any, numbers: list[int]) -> None:
    """The importer lists the inputs that are used first, in ONNX order."""
    for number, (node, index) in zip(numbers, graph.get_ordered_inputs(), strict=False):
        leaf, slot = _inner_input(node, index)
        _write(leaf, f"input_{slot}", [number])


def input_number(node: Any, index: int) -> int | None:
    """Which ONNX input feeds this open input of the graph."""
    while True:
        leaf, slot = _inner_input(node, index)
        if found := _read(leaf, f"input_{slot}"):
            return found[0]
        if not _is_adapter(node) or not node.output(0):
            return None
        node, index = node.output(0)[0]


def remember_outputs(graph: Any, count: int) -> list[list[tuple[Any, int]]]:
    """For each ONNX output its place, then the place it moves to if a BatchNorm is fused away."""
    outputs = list(graph.get_ordered_outputs())[:count]
    chains = [[(node, index)] for node, index in outputs]
    for chain in chains:
        while chain[-1][0].type().startswith("BatchNorm") and chain[-1][0].get_parent(0):
            parent, index = chain[-1][0].input(0)
            chain.append((parent, index))
    return chains


def mark_outputs(graph: Any, chains: list[list[tuple[Any, int]]]) -> None:
    alive = graph.get_nodes()
    for number, chain in enumerate(chains):
        for node, index in chain:
            if node in alive:
                leaf, slot = _inner_output(node, index)
                _write(leaf, f"output_{slot}", [*_read(leaf, f"output_{slot}"), number])
                break


def output_numbers(node: Any, index: int) -> list[int]:
    """Which ONNX outputs this output of the graph holds. None at all, for one that Aidge added."""
    while True:
        leaf, slot = _inner_output(node, index)
        if found := _read(leaf, f"output_{slot}"):
            return found
        if not _is_adapter(node) or node.get_parent(0) is None:
            return []
        node, index = node.input(0)


def keeping_marks(adapt_to_backend: Callable[..., None]) -> Callable[..., None]:
    """That pass replaces a node by a bare copy among adapters, all named after the original."""

    def adapt(graph: Any, *arguments: Any, **options: Any) -> None:
        nodes = [node for node in graph.get_nodes() if node.type() != "Producer"]
        names = [node.name() for node in nodes]
        for number, node in enumerate(nodes):
            node.set_name(f"{names[number]}_mark{number}_")
        adapt_to_backend(graph, *arguments, **options)

        heirs = defaultdict(list)
        for node in graph.get_nodes():
            if found := re.search(r"_mark(\d+)_[_\d]*$", node.name()):
                heirs[int(found[1]), node.type()].append(node)
        for number, node in enumerate(nodes):
            if len(copies := heirs[number, node.type()]) != 1:
                continue
            if copies[0] is node:
                node.set_name(names[number])
                continue
            for key in _annotations(node).dict():
                if key.startswith("doctor_"):
                    _annotations(copies[0]).set_attr(key, _annotations(node).get_attr(key))

    return adapt


def _is_adapter(node: Any) -> bool:
    return node.type() in ADAPTERS and not origins(node)


def _inside(node: Any) -> Any:
    operator = node.get_operator()
    return operator.get_micro_graph() if isinstance(operator, aidge_core.MetaOperatorOp) else None


def _leaves(node: Any) -> Iterator[Any]:
    if (inner := _inside(node)) is None:
        yield node
    else:
        for child in inner.get_nodes():
            yield from _leaves(child)


def _inner_input(node: Any, index: int) -> tuple[Any, int]:
    while (inner := _inside(node)) is not None:
        node, index = inner.get_ordered_inputs()[index]
    return node, index


def _inner_output(node: Any, index: int) -> tuple[Any, int]:
    while (inner := _inside(node)) is not None:
        node, index = inner.get_ordered_outputs()[index]
    return node, index


def _annotations(node: Any) -> Any:
    return node.annotations() if hasattr(node, "annotations") else node.attributes()


def _write(node: Any, key: str, numbers: list[int]) -> None:
    _annotations(node).set_attr(f"doctor_{key}", " ".join(map(str, numbers)))


def _read(node: Any, key: str) -> list[int]:
    notes = _annotations(node)
    if not notes.has_attr(f"doctor_{key}"):
        return []
    return [int(number) for number in notes.get_attr(f"doctor_{key}").split()]
