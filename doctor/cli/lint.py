"""`doctor lint`."""

import sys
from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from doctor.errors import one_line
from doctor.reports.report import LintReport, Unreadable
from doctor.request import parsing as options


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"
    SARIF = "sarif"
    GITHUB = "github"
    MARKDOWN = "markdown"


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
        Format, typer.Option("--format", help="How to print the findings.")
    ] = Format.TEXT,
    select: Annotated[
        list[str] | None, typer.Option(metavar="RULE", help="Show only these rules' findings.")
    ] = None,
    ignore: Annotated[
        list[str] | None, typer.Option(metavar="RULE", help="Hide these rules' findings.")
    ] = None,
    jobs: Annotated[
        int | None,
        typer.Option("--jobs", "-j", min=1, help="Models to check at once. Default: one per core."),
    ] = None,
    shape: options.Shape = None,
    dim: options.Dim = None,
    const: options.Const = None,
    outputs: options.Outputs = None,
    target: options.TargetName = None,
) -> None:
    """Say what the exporter would get wrong. Needs neither Aidge nor a compiler."""
    from doctor.request.settings import Settings, rule_names

    overrides = Settings(
        target=target,
        select=rule_names(select),
        ignore=rule_names(ignore),
        shapes=options.parse_shapes(shape),
        dims=options.parse_dims(dim),
        constants=options.parse_constants(const),
        outputs=tuple(outputs or ()),
    )
    from doctor.commands.lint_many import lint_all

    outcomes = lint_all(places, overrides, jobs)
    reports = [outcome for outcome in outcomes if isinstance(outcome, LintReport)]
    unreadable = [outcome for outcome in outcomes if isinstance(outcome, Unreadable)]
    options.write(_render(output_format, reports, unreadable))
    for bad in unreadable:
        typer.echo(f"error: {one_line(bad.message, limit=2000)}", err=True)
    raise typer.Exit(2 if unreadable else int(any(report.has_errors for report in reports)))


def _render(form: Format, reports: Sequence[LintReport], unreadable: Sequence[Unreadable]) -> str:
    from doctor.reports import annotations, json_format, markdown, sarif, terminal

    match form:
        case Format.TEXT:
            return terminal.lint_text(reports, color=terminal.wants_color(sys.stdout))
        case Format.JSON:
            return json_format.lint_to_json(reports, unreadable)
        case Format.SARIF:
            from importlib.metadata import version

            return sarif.lint_to_sarif(reports, unreadable, version=version("export-doctor"))
        case Format.GITHUB:
            return annotations.lint_to_annotations(reports, unreadable)
        case Format.MARKDOWN:
            return markdown.lint_to_markdown(reports, unreadable)
