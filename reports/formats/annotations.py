"""Findings as GitHub Actions workflow commands."""

from collections.abc import Collection, Sequence

from doctor.reports.grouping import FindingGroup, group_findings
from doctor.reports.report import LintReport, Unreadable
from doctor.reports.wording import name_list, printable

_LEVELS = {"wrong": "error", "fails": "error", "unknown": "warning", "waste": "notice"}


def lint_to_annotations(
    reports: Sequence[LintReport],
    unreadable: Sequence[Unreadable] = (),
    lenient: Collection[str] = (),
) -> str:
    """One annotation for each rule and model, since GitHub shows only the first few of a step.

    In the `lenient` models, only a blocker is an error.
    """
    lines = [_command("error", bad.model, "unreadable model", [bad.message]) for bad in unreadable]
    for report in reports:
        for group in group_findings(report.findings):
            title = f"{group.consequence}[{group.rule}]"
            level = _LEVELS[group.consequence]
            if level == "error" and report.model in lenient and not group.blocker:
                level = "warning"
            lines.append(_command(level, report.model, title, _body(group)))
    return "".join(lines)


def _body(group: FindingGroup) -> list[str]:
    return [
        group.headline + (f": {name_list(group.nodes)}" if group.nodes else ""),
        group.summary,
        *(detail for detail, _ in group.details[:3]),
        *group.sources[:3],
        *group.advice[:3],
        f"More in `doctor explain {group.rule}`",
    ]


def _command(level: str, file: str, title: str, lines: Sequence[str]) -> str:
    message = "%0A".join(map(_escape, lines))
    return f"::{level} file={_property(file)},title={_property(title)}::{message}\n"


def _escape(text: str) -> str:
    return printable(text).replace("%", "%25")


def _property(text: str) -> str:
    return _escape(text).replace(":", "%3A").replace(",", "%2C")
