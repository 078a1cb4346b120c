"""The result of reading a log, as plain data."""

from dataclasses import dataclass
from typing import Literal

from doctor.rules.records import Consequence

Blame = Literal["model", "script", "machine"]


@dataclass(frozen=True)
class LogFinding:
    """One cause of failure. `rule` is None when it lies outside the model, or is undecided."""

    rule: str | None
    consequence: Consequence
    summary: str
    detail: str = ""
    nodes: tuple[str, ...] = ()
    """The user's names when the model was given, otherwise Aidge's."""
    lines: tuple[int, ...] = ()
    """Empty for what only the model shows."""
    fatal: bool = False
    candidates: tuple[str, ...] = ()
    """When the log cannot decide, the rules that leave this trace, apart from `rule`."""
    advice: str = ""


@dataclass(frozen=True)
class Noise:
    """Lines that look alarming and are not the cause."""

    reason: str
    lines: tuple[int, ...]


@dataclass(frozen=True)
class Quote:
    line: int
    text: str


@dataclass(frozen=True)
class Explanation:
    log: str
    recognised: bool
    sentence: str
    """The whole diagnosis in one line."""
    model: str | None
    board: str | None
    aidge_version: str | None
    """`0.10.1` when the log states it, `0.10` when it was inferred."""
    stage: str | None
    target: str | None
    """The `--target` that matches this log, if it is not the default."""
    findings: tuple[LogFinding, ...]
    """The fatal one first, then those waiting behind it."""
    excerpt: tuple[Quote, ...]
    noise: tuple[Noise, ...]
    notes: tuple[str, ...]
    next_command: str | None
    operator: str | None = None
    """That of the node at which the export stopped, if the log shows it."""
    blame: Blame | None = None
    """Where the cause lies. None if the failure was not recognised."""
