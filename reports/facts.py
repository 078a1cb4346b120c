"""What `doctor probe` measured, as data and as text."""

from collections.abc import Sequence
from dataclasses import dataclass

from doctor.reports.wording import printable

_CHANGES = {
    ("fault", True): "new fault",
    ("fault", False): "fault gone",
    ("kernel", True): "new kernel",
    ("kernel", False): "kernel fails",
}


@dataclass(frozen=True)
class Fact:
    """A rule's fault, or an operator's kernel, and whether Aidge has it."""

    kind: str
    """`fault` or `kernel`."""
    name: str
    expected: bool
    measured: bool | None
    """None when no example could be put to Aidge as it is."""
    detail: str = ""

    @property
    def has_changed(self) -> bool:
        return self.measured is not None and self.measured != self.expected


def facts_text(facts: Sequence[Fact], target: str, version: str) -> str:
    changed = [fact for fact in facts if fact.has_changed]
    untried = [fact for fact in facts if fact.measured is None]
    rows = [("not measured", fact) for fact in untried]
    rows += [(_CHANGES[fact.kind, bool(fact.measured)], fact) for fact in changed]
    lines = [f"{label:<14}{f.name}" + (f": {f.detail}" if f.detail else "") for label, f in rows]
    held = len(facts) - len(changed) - len(untried)
    lines.append(
        f"Aidge {version} against {target}: {held} facts hold, {len(changed)} changed, "
        f"{len(untried)} not measured"
    )
    return "".join(printable(line) + "\n" for line in lines)
