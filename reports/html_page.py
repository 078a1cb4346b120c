"""report.html: one page with no scripts and nothing to fetch."""

from collections.abc import Sequence
from dataclasses import dataclass

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from doctor.reports import wording
from doctor.reports.drawing import BOX_HEIGHT, Drawing, draw
from doctor.reports.grouping import group_findings, group_fixes
from doctor.reports.report import Report
from doctor.rules.records import NodeSketch


@dataclass(frozen=True)
class _OperatorCount:
    op: str
    before: int
    after: int


def report_to_html(report: Report) -> str:
    environment = Environment(
        loader=PackageLoader("doctor.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: value if isinstance(value, Markup) else wording.printable(value),
    )
    drawings: dict[Drawing, int] = {}

    def shared_drawing(nodes: Sequence[NodeSketch]) -> tuple[Drawing, int]:
        drawing = draw(nodes)
        return drawing, drawings.setdefault(drawing, len(drawings))

    return environment.get_template("report.html").render(
        report=report,
        finding_groups=group_findings(report.findings),
        fix_groups=group_fixes(report.fixes),
        operators=_operator_counts(report),
        drawings=drawings,
        shared_drawing=shared_drawing,
        box_height=BOX_HEIGHT,
        words=wording,
    )


def _operator_counts(report: Report) -> list[_OperatorCount]:
    before, after = report.operators_before, report.operators_after
    counts = [_OperatorCount(op, before.get(op, 0), after.get(op, 0)) for op in before | after]
    return sorted(counts, key=lambda row: (-max(row.before, row.after), row.op))
