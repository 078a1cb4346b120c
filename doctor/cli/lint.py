"""`doctor lint`."""

import sys
from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from doctor.cli import options
from doctor.reports.report import LintReport, Unreadable
from doctor.reports.wording import one_line
from doctor.request.manners import CORES, LintManner
from doctor.request.requests import LintRequest
from doctor.request.settings import Settings, find_project, overridden
from doctor.request.values import FailOn
from doctor.versions import installed_version


class LintFormat(StrEnum):
    TEXT = "text"
    JSON = "json"
    SARIF = "sarif"
    GITHUB = "github"
    MARKDOWN = "markdown"


@options.with_flags((LintManner, LintRequest))
def lint(
    places: Annotated[
        list[Path],
        typer.Argument(
            metavar="MODEL...",
            help="ONNX files, or folders to search.",
            show_default=False,
            readable=False,
        ),
    ],
    output_format: Annotated[
        LintFormat, typer.Option("--format", help="How to print the findings.")
    ] = LintFormat.TEXT,
    jobs: options.Jobs = CORES,
    **given: Any,
) -> None:
    """Say what the exporter would get wrong. Needs neither Aidge nor a compiler."""
    from doctor.commands.lint_many import lint_all

    manner = options.taken_for(LintManner, given)
    outcomes = lint_all(places, given, jobs)
    reports = [outcome for outcome in outcomes if isinstance(outcome, LintReport)]
    unreadable = [outcome for outcome in outcomes if isinstance(outcome, Unreadable)]
    lenient = {report.model for report in reports if _fail_on(report, manner) is FailOn.BLOCKER}
    options.write(_render(output_format, reports, unreadable, given, lenient))
    for bad in unreadable:
        typer.echo(f"error: {one_line(bad.message, 2000)}", err=True)
    fails = (each.has_blockers if each.model in lenient else each.has_errors for each in reports)
    raise typer.Exit(2 if unreadable else int(any(fails)))


def _fail_on(report: LintReport, given: Settings) -> str:
    model = Path(report.model)
    manner = LintManner(**overridden(find_project(model).settings_for(model, LintManner), given))
    return manner.fail_on


def _render(
    form: LintFormat,
    reports: Sequence[LintReport],
    unreadable: Sequence[Unreadable],
    given: Settings,
    lenient: set[str],
) -> str:
    from doctor.reports.formats import annotations, json_format, markdown, sarif, terminal

    match form:
        case LintFormat.TEXT:
            return terminal.lint_text(reports, color=terminal.wants_color(sys.stdout))
        case LintFormat.JSON:
            return json_format.lint_to_json(reports, unreadable)
        case LintFormat.SARIF:
            version, reasons = installed_version("doctor") or "", _reasons(given)
            return sarif.lint_to_sarif(
                reports, unreadable, version=version, reasons=reasons, lenient=lenient
            )
        case LintFormat.GITHUB:
            return annotations.lint_to_annotations(reports, unreadable, lenient)
        case LintFormat.MARKDOWN:
            return markdown.lint_to_markdown(reports, unreadable)


def _reasons(given: Settings) -> dict[str, str]:
    from doctor.rules.registry import all_rules

    rules = all_rules(LintRequest("", **given).options.rules)
    return {rule.name: " ".join(rule.why.split()) for rule in rules}
