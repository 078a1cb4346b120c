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
from doctor.request.requests import LintRequest
from doctor.versions import installed_version


class LintFormat(StrEnum):
    TEXT = "text"
    JSON = "json"
    SARIF = "sarif"
    GITHUB = "github"
    MARKDOWN = "markdown"


@options.with_flags(LintRequest)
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
    jobs: options.Jobs = options.CORES,
    **given: Any,
) -> None:
    """Say what the exporter would get wrong. Needs neither Aidge nor a compiler."""
    from doctor.commands.lint_many import lint_all

    outcomes = lint_all(places, given, jobs)
    reports = [outcome for outcome in outcomes if isinstance(outcome, LintReport)]
    unreadable = [outcome for outcome in outcomes if isinstance(outcome, Unreadable)]
    options.write(_render(output_format, reports, unreadable))
    for bad in unreadable:
        typer.echo(f"error: {one_line(bad.message, 2000)}", err=True)
    raise typer.Exit(2 if unreadable else int(any(report.has_errors for report in reports)))


def _render(
    form: LintFormat, reports: Sequence[LintReport], unreadable: Sequence[Unreadable]
) -> str:
    from doctor.reports import annotations, json_format, markdown, sarif, terminal

    match form:
        case LintFormat.TEXT:
            return terminal.lint_text(reports, color=terminal.wants_color(sys.stdout))
        case LintFormat.JSON:
            return json_format.lint_to_json(reports, unreadable)
        case LintFormat.SARIF:
            return sarif.lint_to_sarif(
                reports, unreadable, version=installed_version("doctor") or ""
            )
        case LintFormat.GITHUB:
            return annotations.lint_to_annotations(reports, unreadable)
        case LintFormat.MARKDOWN:
            return markdown.lint_to_markdown(reports, unreadable)
