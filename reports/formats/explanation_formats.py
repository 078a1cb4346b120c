"""Explanations for the terminal, and as JSON."""

import json
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict

from doctor.reports.explanation import Explanation, LogFinding
from doctor.reports.wording import one_line

FORMAT_VERSION = 1
_WIDTH = 100
_MOST_WAITING = 5
_MOST_NAMED = 3


def to_text(explanation: Explanation) -> str:
    """One screen: the fatal cause and the next command, what waits behind it, then the noise."""
    fatal = [finding for finding in explanation.findings if finding.fatal]
    waiting = [finding for finding in explanation.findings if not finding.fatal]
    lines = [*_heading(explanation), ""]
    if fatal:
        lines += _finding(fatal[0], "fatal")
    else:
        lines += _wrap("not recognised: ", explanation.sentence, indent=2)
    lines += [f"{q.line:>6} | {one_line(q.text, _WIDTH - 9)}" for q in explanation.excerpt]
    if fatal and fatal[0].rule:
        lines.append(f"   = more: doctor explain {fatal[0].rule}")
    if explanation.next_command:  # never wrapped, so that it can be pasted
        lines.append(f"   = next: {one_line(explanation.next_command, 2000)}")
    if waiting:
        lines += ["", "Waiting behind it:" if fatal else "Other problems:"]
        for finding in waiting[:_MOST_WAITING]:
            lines += _finding(finding, finding.consequence.value)
        if rest := waiting[_MOST_WAITING:]:
            rules = dict.fromkeys(finding.rule or "undecided" for finding in rest)
            lines += _wrap(f"and {len(rest)} more (see --format json): ", ", ".join(rules), 2)
    if explanation.noise or explanation.notes:
        lines.append("")
    for note in explanation.notes:
        lines += _wrap("note: ", note)
    if explanation.noise:
        lines.append("Set aside:")
    for noise in explanation.noise:
        lines += _wrap("  - ", f"{noise.reason}: {_line_numbers(noise.lines)}")
    return "\n".join(lines)


def to_json(explanations: Sequence[Explanation], unreadable: Mapping[str, str]) -> str:
    """One document for any number of logs: each finding names its own."""
    document = {
        "format_version": FORMAT_VERSION,
        "findings": [{"log": e.log, **asdict(f)} for e in explanations for f in e.findings],
        "logs": [{k: v for k, v in asdict(e).items() if k != "findings"} for e in explanations],
        "errors": [{"log": log, "message": message} for log, message in unreadable.items()],
    }
    return json.dumps(document, indent=1)


def _heading(explanation: Explanation) -> list[str]:
    facts = {
        "model": explanation.model,
        "board": explanation.board,
        "Aidge": explanation.aidge_version,
        "stage reached:": explanation.stage,
        "operator": explanation.operator,
        "a fault of the": None if explanation.blame == "model" else explanation.blame,
    }
    known = [f"{label} {one_line(value, 200)}" for label, value in facts.items() if value]
    title = "standard input" if explanation.log == "-" else one_line(explanation.log)
    return [title, *_wrap("  ", ", ".join(known))]


def _finding(finding: LogFinding, label: str) -> Iterator[str]:
    yield from _wrap(
        f"{label}[{finding.rule}]: " if finding.rule else f"{label}: ", finding.summary, indent=2
    )
    place = _line_numbers(finding.lines) if finding.lines else "in the model"
    yield from _wrap("  --> ", f"{place}: {_names(finding.nodes)}" if finding.nodes else place)
    if finding.detail:
        yield from _wrap("   = ", finding.detail)
    if finding.candidates:
        label = "Other causes with this trace" if finding.rule else "Known causes"
        yield from _wrap("   = ", f"{label}: {', '.join(finding.candidates)}.")
    if finding.advice:
        yield from _wrap("   = fix: ", finding.advice)


def _names(nodes: Sequence[str]) -> str:
    shown = nodes if len(nodes) <= _MOST_NAMED + 2 else nodes[:_MOST_NAMED]
    if sum(map(len, shown)) > _WIDTH:
        shown = nodes[:1]
    return _and_more([one_line(name, 60) for name in shown], len(nodes) - len(shown))


def _line_numbers(lines: Sequence[int]) -> str:
    runs: list[list[int]] = []
    for line in sorted(set(lines)):
        if runs and line == runs[-1][-1] + 1:
            runs[-1].append(line)
        else:
            runs.append([line])
    shown = [f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs[:_MOST_NAMED]]
    hidden = sum(map(len, runs[_MOST_NAMED:]))
    return f"{'lines' if len(lines) > 1 else 'line'} {_and_more(shown, hidden)}"


def _and_more(shown: Sequence[str], hidden: int) -> str:
    return ", ".join(shown) + (f" and {hidden} more" if hidden else "")


def _wrap(lead: str, text: str, indent: int | None = None) -> list[str]:
    return textwrap.wrap(
        one_line(text, 1000),
        _WIDTH,
        initial_indent=lead,
        subsequent_indent=" " * (len(lead) if indent is None else indent),
        break_long_words=False,
        break_on_hyphens=False,
    )
