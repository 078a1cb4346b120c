"""Constants that are written as nodes."""

import numpy as np

from doctor.rules import Builder, Declined, Node, Rule, Tensor
from doctor.rules.engine.rule import WASTE
from doctor.rules.graph.folding import constant_value

CONSTANT_NODE = Rule(
    "constant-node",
    WASTE,
    on="Constant",
    summary="A constant is a node rather than a weight",
    why="Other rules, and parts of Aidge's importer, look for constants among the weights.",
    example="float[3,8] x -> c = Constant<value_float=2.0>() y = Mul(x, c)",
    silent=True,
)


@CONSTANT_NODE.treatment("hoist")
def hoist(n: Node, g: Builder) -> Tensor:
    """Stores it as a weight."""
    ((name, attribute),) = n.raw.attributes.items()
    if name == "value":
        return Tensor(constant_value(attribute.as_tensor()), g)
    if name == "sparse_value":
        raise Declined("it is sparse, and inside a subgraph")
    return g.constant(np.asarray(attribute.value, np.int64 if "int" in name else None))
