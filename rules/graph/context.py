"""What a rewrite is told about the repair that it is part of, and what it tells in return."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import onnx
import onnx_ir as ir

from doctor.rules.target import Target


@dataclass
class Context:
    target: Target
    max_rows: int | None = None
    narrows_doubles: bool = False
    """Whether doubles become float32 even where that changes a result."""
    has_open_dimensions: bool = False
    computes_both_branches: bool = True
    """False once a branch of an If has turned out not to fit the inputs."""
    lowered_elsewhere: set[str] = field(default_factory=set)
    """The operators whose missing kernel has a rule of its own."""
    shape_arithmetic: dict[ir.Node, str] = field(default_factory=dict)
    """The nodes that compute a shape, and the operator that the shape is for."""
    why_lengths_vary: str = "the length of a tensor depends on the data"
    repair_body: Callable[[Any, onnx.GraphProto, int], ir.Graph] = field(init=False)
    """Given the builder and the most trips, repairs a loop's body as a model. Raises Declined."""


@dataclass
class Effects:
    notes: list[str] = field(default_factory=list)
    conditions: list[str] = field(default_factory=list)
    """These two are of the rewrite in progress, and are dropped if it declines."""
    not_portable: dict[str, None] = field(default_factory=dict)
    """Why an unmodified Aidge cannot export the model, so far."""
    limits: dict[str, None] = field(default_factory=dict)
    """What the program tests as it runs, and reports through `_is_valid`."""
    watched: dict[ir.Node, tuple[int, int]] = field(default_factory=dict)
    """The Identities at which the export adds such a test, and the range that it allows."""
    capped_loops: dict[str, int] = field(default_factory=dict)
    """The most trips of each loop that --max-rows bounds, by its first result in the original."""
    squeezed_axes: dict[str, list[int]] = field(default_factory=dict)
    """Those that the program drops for each Squeeze without axes, by its result in the original."""
    depends_on_order: bool = False
    """True once a result rests on the order of some sums, which -ffast-math may change."""
