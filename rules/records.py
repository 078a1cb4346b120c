"""What the engine found and did, as plain data. Importing this does not import onnx."""

from dataclasses import dataclass, field
from enum import StrEnum

TUNING = "tuning"
"""Stands for the rule in a fix that changes the program's kernels, and not fixed.onnx."""


class Consequence(StrEnum):
    """What happens if a finding is left alone, worst first."""

    WRONG = "wrong"
    FAILS = "fails"
    UNKNOWN = "unknown"
    WASTE = "waste"

    @property
    def severity(self) -> int:
        """Sort key: 0 is the worst."""
        return list(Consequence).index(self)

    @property
    def is_error(self) -> bool:
        return self in (Consequence.WRONG, Consequence.FAILS)


@dataclass(frozen=True)
class Finding:
    """One problem at one place. `nodes` are the user's names, or stable ids such as `Relu#3`."""

    rule: str
    consequence: Consequence
    nodes: tuple[str, ...]
    summary: str
    """The rule's one-line description, the same for all its findings."""
    detail: str = ""
    """What is particular to this place, such as a shape expression."""
    source: str = ""
    """`file.py:12: code`, when the model carries its PyTorch source."""
    blocker: bool = False
    """True when doctor cannot repair it."""
    advice: str = ""
    """For a blocker, what the user can do: often the exact option to add."""
    fixed: bool | None = field(default=None, compare=False)
    """Whether fixed.onnx is rid of it. Null where nothing was to be fixed, as in a lint."""


@dataclass(frozen=True)
class NodeSketch:
    """Enough of a node to draw it. Constant inputs are left out."""

    name: str
    op: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]


@dataclass(frozen=True)
class Fix:
    """One entry of the ledger."""

    rule: str
    treatment: str
    reason: str
    nodes: tuple[str, ...]
    removed: tuple[NodeSketch, ...] = ()
    added: tuple[NodeSketch, ...] = ()
    exact: bool = True
    """False when the rewrite changes rounding."""


@dataclass(frozen=True)
class RuleDoc:
    """A rule's explanation, for `doctor explain RULE`, `doctor rules` and the docs."""

    name: str
    consequence: Consequence
    summary: str
    why: str
    treatments: tuple[tuple[str, str], ...]
    """Name and description, best first. None means that the rule only blocks."""
    targets: tuple[str, ...]
    before: str = ""
    after: str = ""
    """The example and its repair, in ONNX's text syntax."""


@dataclass(frozen=True)
class KeptChannels:
    """The places along one axis that are left of a tensor of this shape."""

    shape: tuple[int, ...]
    axis: int
    places: tuple[int, ...]

    @classmethod
    def all_of(cls, shape: tuple[int, ...], axis: int) -> "KeptChannels":
        return cls(shape, axis, tuple(range(shape[axis])))

    def narrowed(self, kept: list[int]) -> "KeptChannels":
        return KeptChannels(self.shape, self.axis, tuple(self.places[place] for place in kept))
