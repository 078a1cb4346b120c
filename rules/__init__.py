"""Graph in, graph and records out. The names below are all that a rule from outside needs.

They load on first use, so that reading a report does not import onnx.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from doctor.rules.errors import Declined

if TYPE_CHECKING:
    from doctor.rules.engine.rule import Rule
    from doctor.rules.graph.builder import Builder
    from doctor.rules.graph.views import Node, Tensor

__all__ = ["Builder", "Declined", "Node", "Rule", "Tensor"]

_HOMES = {
    "Builder": "graph.builder",
    "Node": "graph.views",
    "Rule": "engine.rule",
    "Tensor": "graph.views",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
