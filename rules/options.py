"""What the user says about a model, and the plan that overrides the engine's own choices."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from doctor.rules import Rule


@dataclass(frozen=True)
class Options:
    shapes: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    dims: Mapping[str, int] = field(default_factory=dict)
    ranges: Mapping[str, tuple[int, int]] = field(default_factory=dict)
    """The least and the most size of each named dimension that is known only at run time."""
    values: Mapping[str, tuple[int, int]] = field(default_factory=dict)
    """Likewise for the values of an input, such as the trip of a loop's body."""
    constants: Mapping[str, Any] = field(default_factory=dict)
    """Input name to an array, or to text such as `16000` or `1,2,3`."""
    outputs: tuple[str, ...] = ()
    max_rows: int | None = None
    narrows_doubles: bool = False
    ignore: frozenset[str] = frozenset()
    keep_dynamic: bool = False
    rules: "tuple[Rule, ...]" = ()
    """The user's own."""


@dataclass(frozen=True)
class Choice:
    """Use this treatment of this rule on one of the user's nodes. None leaves the node alone."""

    node: str
    rule: str
    treatment: str | None


Plan = tuple[Choice, ...]
