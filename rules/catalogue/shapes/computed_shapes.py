"""Finds the nodes that compute a shape at run time, and shows each result as an expression."""

from dataclasses import dataclass

import onnx_ir as ir

from doctor.rules.catalogue.shapes.constants import DATA_DEPENDENT_SHAPE, DYNAMIC_SPLIT
from doctor.rules.engine.rule import Match
from doctor.rules.engine.workspace import Workspace
from doctor.rules.graph.views import Node


@dataclass(frozen=True)
class Chain:
    nodes: tuple[str, ...]
    """The shape arithmetic, and last the node that takes its result."""
    operator: str
    result: str
    """The original name of that last node's output."""


def find(space: Workspace) -> list[Chain]:
    """Also tells the builder what each chain is for, so that its folding is recorded as that."""
    constant: set[ir.Node] = set()
    arithmetic: set[ir.Node] = set()
    chains = []
    for node in space.graph:
        variable = [v for v in node.inputs if v is not None and v.const_value is None]
        sources = [p for v in variable if (p := v.producer()) not in constant]
        if not sources:
            constant.add(node)
        elif Node(node, space.g).op in ("Shape", "Size") or arithmetic.issuperset(sources):
            arithmetic.add(node)
        ends_here = node not in arithmetic or any(v.is_graph_output() for v in node.outputs)
        if ends_here and (node in arithmetic or not arithmetic.isdisjoint(sources)):
            members = [m for m in _claim(space, node, arithmetic) if m is not node]
            ids = tuple(space.origins(member)[0] for member in (*members, node))
            chains.append(Chain(ids, node.op_type, space.originals.get(node.outputs[0], "")))
    return chains


def _claim(space: Workspace, end: ir.Node, arithmetic: set[ir.Node]) -> list[ir.Node]:
    """The arithmetic that feeds `end` and belongs to no earlier chain, sources first."""
    members, stack = [], [end]
    while stack:
        node = stack.pop()
        if node in arithmetic and node not in space.g.shape_arithmetic:
            space.g.shape_arithmetic[node] = end.op_type
            members.append(node)
        elif node is not end:
            continue
        stack += node.predecessors()
    return members[::-1]


def report(space: Workspace, chains: list[Chain], expressions: Workspace) -> None:
    """`expressions` is the same graph, with its dynamic dimensions left as symbols."""
    shapes = {name: value.shape for value, name in expressions.originals.items()} if chains else {}
    for chain in chains:
        rule = DYNAMIC_SPLIT if chain.operator == "Split" else DATA_DEPENDENT_SHAPE
        shape = shapes.get(chain.result)
        listed = ", ".join(str(dim) for dim in shape) if shape is not None else ""
        if space.is_on(rule):
            detail = f"{chain.operator} gives [{listed}]" if listed else ""
            space.report(rule, chain.nodes, Match(detail))
