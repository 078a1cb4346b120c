"""Nodes whose results nothing uses."""

import onnx_ir as ir

from doctor.rules import Rule
from doctor.rules.engine.rule import WASTE
from doctor.rules.engine.workspace import Workspace
from doctor.rules.records import Fix, NodeSketch

DEAD_NODE = Rule(
    "dead-node",
    WASTE,
    summary="No output depends on these nodes",
    why="Aidge exports them all the same, and returns their results as extra outputs.",
    example="float[3,8] x -> unused = Tanh(x) y = Relu(x)",
    engine_treatments={"remove": "Removes them."},
)


def remove(space: Workspace) -> None:
    if not space.is_on(DEAD_NODE) and not space.options.outputs:
        return
    removed: dict[ir.Node, NodeSketch] = {}
    space.remove_if_dead(space.graph, removed)
    if nodes := tuple(space.origins(node)[0] for node in removed):
        if not space.options.outputs:
            space.report(DEAD_NODE, nodes)
        sketches = tuple(removed.values())
        space.fixes.append(Fix(DEAD_NODE.name, "remove", DEAD_NODE.summary, nodes, sketches))
