"""Summaries to paste into a pull request."""

import re
from collections.abc import Iterable, Sequence

from doctor.reports.grouping import group_findings, group_fixes, tally
from doctor.reports.loss_wording import done_lines, loss_lines
from doctor.reports.next_steps import measured_times, next_steps, remedies
from doctor.reports.report import LintReport, Report, Unreadable, Verification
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
)
from doctor.rules.records import Finding

_MAX_ROWS = 30  # a comment on GitHub holds 65,536 characters


def report_to_markdown(report: Report) -> str:
    blocks = [
        f"### {_code(report.model)}: {report.verdict}",
        _text(report.reason),
        _next(report),
        _findings(report.findings),
        _fixes(report),
        _errors(report.verification) if report.verification else "",
        _bullets(_facts(report)),
        _calling(report),
    ]
    return _join(blocks)


def lint_to_markdown(reports: Sequence[LintReport], unreadable: Sequence[Unreadable] = ()) -> str:
    blocks = []
    for report in reports:
        blocks += [
            f"### {_code(report.model)}: {tally(report.findings) or 'no findings'}",
            _findings(report.findings),
            _bullets(map(_text, report.notes)),
        ]
    for bad in unreadable:
        blocks += [f"### {_code(bad.model)}: unreadable", _text(bad.message)]
    return _join(blocks)


def _next(report: Report) -> str:
    steps = [f"{step.purpose}: {_code(step.command)}" for step in next_steps(report)]
    items = _bullets([*map(_text, remedies(report)), *steps])
    return f"**What to do next**\n\n{items}" if items else ""


def _findings(findings: Sequence[Finding]) -> str:
    rows = []
    for group in group_findings(findings):
        problem = _text(group.summary)
        if group.blocker:
            problem += " **Not repaired.** " + _text("; ".join(group.advice[:3]))
        elif group.state:
            problem += f" ({group.state})"
        nodes = name_list(group.nodes, quote=_code)
        rows.append((group.consequence, _code(group.rule), nodes, problem))
    return _table(("If left alone", "Rule", "Nodes", "Problem"), rows)


def _fixes(report: Report) -> str:
    rows = [
        (
            _code(group.rule),
            f"{len(group.fixes):,}",
            _text(", ".join(group.treatments)),
            "exact" if group.exact else "changes rounding",
        )
        for group in group_fixes(report.fixes)
    ]
    if not rows:
        return ""
    table = _table(("Rule", "Fixes", "Treatment", "Arithmetic"), rows)
    summary = count(len(report.fixes), "fix", "fixes")
    return f"<details><summary>{summary}</summary>\n\n{table}\n\n</details>"


def _errors(check: Verification) -> str:
    binary = "binary, emulated" if check.emulated else "binary"
    compared = [("fixed.onnx", o) for o in check.fixed_model] + [(binary, o) for o in check.binary]
    rows = [
        (
            _code(output.name + output.part),
            subject,
            error_figure(output.error) + ("" if output.passed else " **over**"),
            f"{output.tolerance:g}",
        )
        for subject, output in sorted(compared, key=lambda pair: pair[1].passed)
    ]
    error = f"Error on {samples_compared(check)}"
    return _table(("Output", "Checked", error, "Tolerance"), rows)


def _facts(report: Report) -> list[str]:
    facts = []
    check = report.verification
    if agreement := check and top1_agreement(check.binary or check.fixed_model):
        facts.append(f"**Classes:** {agreement}")
    facts += [f"**Rounding:** {line}" for line in rounding(check)] if check else []
    if record := report.quantization:
        facts += [f"**Bytes:** {_text(line)}" for line in done_lines(record)]
        facts += [f"**Loss:** {_text(line)}" for line in loss_lines(record.loss)]
    if report.culprit:
        nodes = name_list(report.culprit.nodes, quote=_code)
        facts.append(f"**Culprit:** {nodes} {_text(report.culprit.detail)}")
    if resources := report.resources:
        facts.append(", ".join(f"{figure} {label}" for label, figure in costs(resources)))
        for excess in resources.budgets_exceeded:
            facts.append(f"**Over budget:** {_text(over_budget(excess, resources))}")
    for each in report.rechecks:
        changed = ", against a model that has changed" if each.model_changed else ""
        facts.append(
            f"**Checked again** on {_text(machine_name(each.machine))}: {each.verdict}{changed}"
        )
    for timing in measured_times(report):
        facts.append(f"**Time** on {_text(machine_name(timing.machine))}: {latency(timing)}")
    if whose := kernels(report):
        facts.append(f"**Kernels:** {whose}")
    if in_float := float_layers(report):
        facts.append(_text(in_float))
    portable = f"portable: {report.portability}"
    facts.append(f"Target {_text(report.target)}, board {_text(report.board)}, {portable}")
    return facts + [_text(line) for line in (*report.not_portable, *report.notes)]


def _calling(report: Report) -> str:
    if not report.usage or report.verdict != "verified":
        return ""
    lines = "\n".join(report.usage.declarations).splitlines()
    code = "\n".join(f"    {printable(line)}" for line in lines)
    return f"The C API, in {_code(f'cpp/{report.usage.header}')}:\n\n{code}"


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    if not rows:
        return ""
    lines = [header, ["---"] * len(header), *rows[:_MAX_ROWS]]
    table = "\n".join(
        "| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines
    )
    return table + (f"\n\nand {len(rows) - _MAX_ROWS:,} more" if len(rows) > _MAX_ROWS else "")


def _bullets(items: Iterable[str]) -> str:
    return "\n".join([f"- {item}" for item in items if item][:_MAX_ROWS])


def _join(blocks: Iterable[str]) -> str:
    return "\n\n".join(filter(None, blocks)) + "\n"


def _code(name: str) -> str:
    name = printable(shorten(name, 200))
    fence = "`" * (max(map(len, re.findall("`+", name)), default=0) + 1)
    padding = " " if "`" in name else ""
    return f"{fence}{padding}{name}{padding}{fence}"


def _text(text: str) -> str:
    escaped = re.sub(r"[\\`*_\[\]<>&~$#!]|^[-+]", r"\\\g<0>", printable(shorten(text, 600)).strip())
    # Escaping does not stop mentions or bare links; an invisible word joiner does.
    return re.sub(r"@|:(?=//)|www(?=\.)|#(?=\d)", r"\g<0>&#8288;", escaped)
