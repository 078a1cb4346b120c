"""report.html: one page with no scripts and nothing to fetch."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from doctor.reports import loss_wording, wording
from doctor.reports.drawing import BOX_HEIGHT, Drawing, draw
from doctor.reports.grouping import group_findings, group_fixes
from doctor.reports.layer_chart import error_chart, layer_chart
from doctor.reports.next_steps import measured_times, next_steps, remedies
from doctor.reports.report import Report
from doctor.rules.records import Fix


@dataclass(frozen=True)
class _OperatorCount:
    op: str
    before: int
    after: int


@dataclass(frozen=True)
class _Form:
    before: Drawing
    after: Drawing
    fixes: Sequence[Fix]


@cache
def _environment() -> Environment:
    return Environment(
        loader=PackageLoader("doctor.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: value if isinstance(value, Markup) else wording.printable(value),
    )


def report_to_html(report: Report) -> str:
    finding_groups = group_findings(report.findings)
    # The repairs of the worst findings come first, and housekeeping last.
    rank = {group.rule: place for place, group in reversed(list(enumerate(finding_groups)))}
    fix_groups = sorted(group_fixes(report.fixes), key=lambda g: rank.get(g.rule, len(rank)))
    return (
        _environment()
        .get_template("report.html")
        .render(
            report=report,
            finding_groups=finding_groups,
            fix_groups=[(group, _forms(group.fixes)) for group in fix_groups],
            found_rules=rank,
            operators=_operator_counts(report),
            box_height=BOX_HEIGHT,
            words=wording,
            steps=next_steps(report),
            remedies=remedies(report),
            timings=measured_times(report),
            chart=layer_chart(report),
            errors=error_chart(report),
            loss_words=loss_wording,
        )
    )


def _forms(fixes: Sequence[Fix]) -> list[_Form]:
    """Fixes that look alike share one pair of drawings. The commonest come first."""
    alike: dict[tuple[Drawing, Drawing], list[Fix]] = defaultdict(list)
    for fix in fixes:
        alike[draw(fix.removed), draw(fix.added)].append(fix)
    forms = (_Form(*drawings, members) for drawings, members in alike.items())
    return sorted(forms, key=lambda form: -len(form.fixes))


def _operator_counts(report: Report) -> list[_OperatorCount]:
    before, after = report.operators_before, report.operators_after
    counts = [_OperatorCount(op, before.get(op, 0), after.get(op, 0)) for op in before | after]
    return sorted(counts, key=lambda row: (-max(row.before, row.after), row.op))
