"""Text for a terminal. Every line passes through `printable`, since names come from the model."""

import os
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TextIO

from doctor.reports.grouping import FindingGroup, group_findings, group_fixes, tally
from doctor.reports.loss_wording import done_lines, loss_lines
from doctor.reports.next_steps import next_steps
from doctor.reports.report import LintReport, Recheck, Report, Unreadable, Verification
from doctor.reports.wording import (
    costs,
    count,
    error_figure,
    float_layers,
    kernels,
    latency,
    machine_name,
    name_list,
    over_budget,
    printable,
    rounding,
    samples_compared,
    shorten,
    top1_agreement,
    worst_output,
)
from doctor.rules.records import TUNING

_RED, _GREEN, _YELLOW, _CYAN = "1;31", "1;32", "1;33", "1;36"
_COLORS = {
    **dict.fromkeys(("wrong", "fails", "mismatch", "blocked", "error"), _RED),
    **dict.fromkeys(("unknown", "unverified"), _YELLOW),
    "waste": _CYAN,
    "verified": _GREEN,
}
_SHOWN = 3  # details, source lines and the like; JSON and HTML have them all
_SHOWN_RULES = 8
_NAMES_WIDTH = 60


def wants_color(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def lint_text(reports: Sequence[LintReport], color: bool = False) -> str:
    blocks = []
    for report in reports:
        blocks += [_diagnosis(g, report.model, color) for g in group_findings(report.findings)]
        outcome = tally(report.findings) or "no findings"
        closing = [f"note: {note}" for note in report.notes]
        closing.append(f"{report.model}: {outcome} (target {report.target})")
        blocks.append("\n".join(map(printable, closing)))
    return "\n\n".join(blocks) + "\n" if blocks else ""


def fix_summary(report: Report, folder: Path | None = None, color: bool = False) -> str:
    """What was wrong, what was done, the verdict and where the files are."""
    groups = group_findings(report.findings)
    blocks = [_diagnosis(group, report.model, color) for group in groups if group.blocker]
    sections = {
        "Found": _found([group for group in groups if not group.blocker]),
        "Fixed": _fixed(report),
        "Tried": [f"{a.tried}: {a.outcome}" for a in report.attempts[-_SHOWN:]],
        "Bytes": done_lines(report.quantization) if report.quantization else [],
        "Checked": _checked(report.verification),
        "Loss": loss_lines(report.quantization.loss) if report.quantization else [],
        "Culprit": _culprit(report),
        "Kernels": filter(None, [kernels(report), float_layers(report)]),
        "Cost": _cost(report),
        "Portable": _portable(report),
        "Note": report.notes,
        "Files": [f"{folder}{os.sep}: {', '.join(report.files)}"] if folder else [],
        "Next": _next(report, folder),
    }
    blocks += [
        _labelled(sections),
        _verdict_line(report.verdict, report.model, report.reason, color),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def recheck_summary(report: Report, recheck: Recheck, folder: Path, color: bool = False) -> str:
    """`report` is as it was before the check."""
    notes = list(recheck.notes)
    if report.verdict == "mismatch" and recheck.verdict == "verified":
        notes.append(f"The report's own verdict stays mismatch: {report.reason}")
    if recheck.verdict == "mismatch" and not recheck.model_changed:
        notes.append("`doctor fix` now repeats what failed, and looks for the cause and a cure.")
    sections = {
        "Board": [machine_name(recheck.machine)] if recheck.machine.host else [],
        "Checked": _checked(recheck.verification),
        "Loss": loss_lines(recheck.loss) if recheck.loss else [],
        "Latency": [latency(recheck.timing)] if recheck.timing else [],
        "Note": notes,
    }
    verdict = _verdict_line(recheck.verdict, str(folder), recheck.reason, color)
    return "\n\n".join(filter(None, [_labelled(sections), verdict])) + "\n"


def _labelled(sections: Mapping[str, Iterable[str]]) -> str:
    return "\n".join(
        printable(f"{label if row == 0 else '':<9}{line}")
        for label, section in sections.items()
        for row, line in enumerate(section)
    )


def _verdict_line(verdict: str, subject: str, reason: str, color: bool) -> str:
    rest = f": {subject}: {reason}" if reason else f": {subject}"
    return _paint(verdict, verdict, color) + printable(rest)


def current_summary(report: Report, folder: Path, color: bool = False) -> str:
    """For a result that a new run would only repeat."""
    current = f"{folder}{os.sep} is current: its model, options and tools have not changed."
    verdict = _verdict_line(report.verdict, report.model, report.reason, color)
    return f"{printable(current)} --force makes it again.\n\n{verdict}\n"


def fix_table(
    results: Sequence[tuple[Report | Unreadable, Path | None]],
    color: bool = False,
    current: Sequence[Report] = (),
) -> str:
    """One row for each model of a batch, with its result folder; then why any did not pass."""
    rows = [("model", "verdict", "fixes", "error", "portable", "folder")]
    reasons = []
    for result, folder in results:
        if isinstance(result, Unreadable):
            rows.append((result.model, "error", "-", "-", "-", "-"))
            reasons.append(f"{result.model}: {result.message.removeprefix(result.model + ': ')}")
            continue
        check = result.verification
        outputs = (check.binary or check.fixed_model) if check else ()
        error = error_figure(worst_output(outputs).error) if outputs else "-"
        portable = str(result.portability)
        fixes = f"{len(result.fixes):,}"
        rows.append((result.model, result.verdict, fixes, error, portable, str(folder or "-")))
        if result.verdict != "verified" and result.reason:
            reasons.append(f"{result.model}: {result.reason}")
        reasons += [f"{result.model}: {line}" for line in _over_budget(result)]
    reasons += [f"{each.model}: its result is current; --force makes it again" for each in current]
    lines = _columns(rows, painted_column=1 if color else None)
    return "\n".join([*lines, *([""] if reasons else []), *map(printable, reasons)]) + "\n"


def _diagnosis(group: FindingGroup, model: str, color: bool) -> str:
    named = _SHOWN if sum(map(len, group.nodes[:_SHOWN])) <= _NAMES_WIDTH else 1
    place = f"{model}: {name_list(group.nodes, named)}" if group.nodes else model
    lines = [f"  --> {place}", f"   = why: {group.summary}"]
    details = [
        f"{name_list(nodes, 1)}: {detail}" if nodes and nodes != group.nodes else detail
        for detail, nodes in group.details
    ]
    lines += _capped("detail", details)
    lines += _capped("source", group.sources)
    more = f"more in `doctor explain {group.rule}`"
    if group.blocker:
        lines += _capped("help", group.advice, limit=10)
        lines.append(f"   = fix: doctor cannot repair this unaided; {more}")
    elif group.consequence == "unknown":
        lines.append(f"   = fix: `doctor fix` tries it and checks the result; {more}")
    else:
        lines.append(f"   = fix: `doctor fix` repairs this; {more}")
    label = _paint(f"{group.consequence}[{group.rule}]", group.consequence, color)
    return "\n".join([f"{label}: {group.headline}", *map(printable, lines)])


def _capped(label: str, texts: Sequence[str], limit: int = _SHOWN) -> list[str]:
    lines = [f"   = {label}: {shorten(text, 600)}" for text in texts[:limit]]
    if len(texts) > limit:
        lines.append(f"   = {label}: and {len(texts) - limit:,} more")
    return lines


def _found(groups: Sequence[FindingGroup]) -> list[str]:
    shown = groups if len(groups) <= _SHOWN_RULES + 1 else groups[:_SHOWN_RULES]
    rows = [
        (
            group.consequence,
            group.rule,
            count(len(group.nodes), "node") if group.nodes else "",
            group.state,
        )
        for group in shown
    ]
    lines = _columns(rows)
    if rest := groups[len(shown) :]:
        lines.append(f"and {count(len(rest), 'more rule')}")
    return lines


def _fixed(report: Report) -> Iterator[str]:
    if report.verdict == "blocked" and not report.operators_after:
        return
    if not (fixes := [fix for fix in report.fixes if fix.rule != TUNING]):
        yield "nothing was changed"
        return
    rules = count(len(group_fixes(fixes)), "rule")
    line = f"{count(len(fixes), 'rewrite')} by {rules}"
    if report.operators_after:
        before, after = sum(report.operators_before.values()), sum(report.operators_after.values())
        line += f"; {count(before, 'node')} became {after:,}"
    yield line


def _checked(check: Verification | None) -> Iterator[str]:
    if check is None:
        return
    binary = "the binary, emulated" if check.emulated else "the binary"
    for subject, outputs in (("fixed.onnx", check.fixed_model), (binary, check.binary)):
        if outputs:
            worst = worst_output(outputs)
            is_located = len(outputs) > 1 or worst.part
            where = f" on {shorten(worst.name, 60)}{worst.part}" if is_located else ""
            yield (
                f"{subject}: error {error_figure(worst.error)}{where}, "
                f"{'within' if worst.passed else 'OVER'} the tolerance of {worst.tolerance:g}"
            )
    yield from rounding(check)
    agreement = top1_agreement(check.binary or check.fixed_model)
    yield samples_compared(check) + (f"; {agreement}" if agreement else "")


def _culprit(report: Report) -> Iterator[str]:
    if culprit := report.culprit:
        if culprit.nodes:
            yield name_list(culprit.nodes) + (
                f", rewritten by {culprit.rule}" if culprit.rule else ""
            )
        if culprit.detail:
            yield culprit.detail


def _cost(report: Report) -> Iterator[str]:
    if report.resources and (figures := costs(report.resources)):
        yield ", ".join(f"{figure} {label}" for label, figure in figures)
    yield from _over_budget(report)


def _over_budget(report: Report) -> Iterator[str]:
    if resources := report.resources:
        for excess in resources.budgets_exceeded:
            yield f"over budget: {over_budget(excess, resources)}"


def _portable(report: Report) -> Iterator[str]:
    if report.portable:
        yield "yes: fixed.onnx is written for an unmodified Aidge"
    for reason in report.not_portable[:_SHOWN]:
        yield f"{report.portability}: {reason}"
    if len(report.not_portable) > _SHOWN:
        yield f"and {count(len(report.not_portable) - _SHOWN, 'more reason')}"


def _next(report: Report, folder: Path | None) -> Iterator[str]:
    if folder is None or not report.usage or report.verdict != "verified":
        return
    yield f"Call it as {folder / 'cpp' / 'README.md'} shows"
    for step in next_steps(report):
        yield f"{step.purpose}: {step.command.replace('DIR', shlex.quote(str(folder)))}"


def _columns(rows: Sequence[Sequence[str]], painted_column: int | None = None) -> list[str]:
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [
        "  ".join(
            _paint(cell.ljust(widths[column]), cell, column == painted_column)
            for column, cell in enumerate(row)
        ).rstrip()
        for row in cells
    ]


def _paint(text: str, kind: str, color: bool) -> str:
    return f"\x1b[{_COLORS[kind]}m{text}\x1b[0m" if color and kind in _COLORS else str(text)
