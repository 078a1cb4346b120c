"""Whether the target takes a node as it is. This knows nothing of the rewrites."""

import onnx

from doctor.rules.graph.views import Node


def data_slots(n: Node) -> list[int]:
    """The inputs that hold values, as opposed to sizes, axes, indices or a condition."""
    formal = onnx.defs.get_schema(n.op, n.opset).inputs
    kind = formal[n.op == "Where"].type_str
    return [
        index
        for index, tensor in enumerate(n.slots)
        if tensor and (formal[min(index, len(formal) - 1)].type_str == kind or n.op == "Pow")
    ]


def illegal_type(n: Node) -> str | None:
    """The type of a value that is neither float nor declared for this operator."""
    kinds = (n[index].type.name.lower() for index in data_slots(n))
    return next((k for k in kinds if k != "float" and not n.target.has_kernel(n.op, k)), None)
