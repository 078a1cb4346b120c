"""`doctor explain`: the cause of a failed export, or a rule's manual page."""

import os
import re
import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from doctor.errors import DoctorError, one_line

if TYPE_CHECKING:
    from doctor.logs import Explanation
    from doctor.rules.records import RuleDoc


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


def explain(
    subjects: Annotated[
        list[str],
        typer.Argument(
            metavar="LOG|RULE|-",
            help="Log files, - for standard input, or names from `doctor rules`.",
            show_default=False,
        ),
    ],
    model: Annotated[
        Path | None,
        typer.Option(
            "--model", metavar="MODEL", help="The ONNX file that failed, to name its own nodes."
        ),
    ] = None,
    output_format: Annotated[Format, typer.Option("--format", help="Output format.")] = Format.TEXT,
) -> None:
    """Say why an export failed, from its log; or explain a rule.

    Exit status: 0 when the failure is recognised, 1 when it is not, 2 for unreadable input.
    """
    subjects = list(dict.fromkeys(subjects))
    pages = [page for subject in subjects if (page := _rule_page(subject))]
    if not pages:
        raise typer.Exit(_explain_logs(subjects, model, output_format))
    if len(pages) < len(subjects):
        raise DoctorError("give logs or rules, not both")
    if model:
        raise DoctorError("--model goes with a log; `doctor lint MODEL` finds a rule's nodes")

    from doctor.reports.rule_docs import rule_to_text, rules_to_json

    as_json = output_format is Format.JSON
    typer.echo(rules_to_json(pages) if as_json else "\n\n".join(map(rule_to_text, pages)))


def _rule_page(subject: str) -> "RuleDoc | None":
    """A file wins over a rule of the same name."""
    # os.path, because Path.is_file raises on a name that is too long.
    if not re.fullmatch(r"[A-Za-z][\w-]*", subject) or os.path.isfile(subject):  # noqa: PTH113
        return None

    from doctor.rules.errors import OptionError
    from doctor.rules.manual import describe
    from doctor.rules.registry import find_rule

    try:
        return describe(find_rule(subject))
    except OptionError as error:
        if os.path.exists(subject):  # noqa: PTH110
            return None
        raise DoctorError(f"there is no file {subject!r}, and: {error}") from None


def _explain_logs(logs: list[str], model: Path | None, output_format: Format) -> int:
    from doctor.logs import explain as explain_log
    from doctor.reports.explanation_formats import to_json, to_text

    explanations: list[Explanation] = []
    unreadable: dict[str, str] = {}
    for log in logs:
        try:
            text = _read(log)
        except DoctorError as error:
            unreadable[log] = one_line(error, 2000)
            typer.echo(f"error: {unreadable[log]}", err=True)
        else:
            explanations.append(explain_log(log, text=text, model=model))
    if output_format is Format.JSON:
        typer.echo(to_json(explanations, unreadable))
    elif explanations:
        encoding = sys.stdout.encoding or "utf-8"  # a Windows console lacks most of Unicode
        report = "\n\n".join(map(to_text, explanations))
        typer.echo(report.encode(encoding, "replace").decode(encoding))
    if unreadable:
        return 2
    return 0 if all(explanation.recognised for explanation in explanations) else 1


def _read(log: str) -> str:
    from doctor.logs.text.decoding import read_file, read_stream

    if log != "-":
        return read_file(Path(log))
    if sys.stdin is None:
        raise DoctorError("standard input is closed")
    return read_stream(sys.stdin.buffer, "standard input")
