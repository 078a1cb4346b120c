"""`doctor explain`: the cause of a failed export, or a rule's manual page."""

import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from doctor.cli import options
from doctor.errors import DoctorError, as_doctor_errors
from doctor.reports.formats.explanation_formats import to_json, to_text
from doctor.reports.rule_docs import rule_to_text, rules_to_json
from doctor.request.outside_rules import load_rules
from doctor.request.requests import LintRequest
from doctor.rules.errors import OptionError
from doctor.rules.records import RuleDoc


@options.with_flags(LintRequest, "rules")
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
    output_format: options.OutputFormat = options.TextOrJson.TEXT,
    **given: Any,
) -> None:
    """Say why an export failed, from its log; or explain a rule.

    Exit status: 0 when the failure is recognised, 1 when it is not, 2 for unreadable input.
    """
    subjects, rules = list(dict.fromkeys(subjects)), given.get("rules", ())
    as_json = output_format is options.TextOrJson.JSON
    pages = [page for subject in subjects if (page := _rule_page(subject, rules))]
    if not pages:
        raise typer.Exit(_explain_logs(subjects, model, rules, as_json))
    if len(pages) < len(subjects):
        raise DoctorError("give logs or rules, not both")
    if model:
        raise DoctorError("--model goes with a log; `doctor lint MODEL` finds a rule's nodes")
    typer.echo(rules_to_json(pages) if as_json else "\n\n".join(map(rule_to_text, pages)))


def _rule_page(subject: str, files: Sequence[str]) -> RuleDoc | None:
    """A file wins over a rule of the same name."""
    # os.path, because Path.is_file raises on a name that is too long.
    if not re.fullmatch(r"[A-Za-z][\w-]*", subject) or os.path.isfile(subject):  # noqa: PTH113
        return None

    from doctor.commands.manual import describe
    from doctor.rules.registry import find_rule

    outside = load_rules(files)
    try:
        rule = find_rule(subject, outside)
    except OptionError as error:
        if os.path.exists(subject):  # noqa: PTH110
            return None
        raise DoctorError(f"there is no file {subject!r}, and: {error}") from None
    with as_doctor_errors():
        return describe(rule, outside)


def _explain_logs(logs: list[str], model: Path | None, rules: Sequence[str], as_json: bool) -> int:
    from doctor.commands.explain import explain as explain_log

    explanations = []
    unreadable: dict[str, str] = {}
    for log in logs:
        try:
            text = _read(log)
        except DoctorError as error:
            unreadable[log] = str(error)
            typer.echo(f"error: {unreadable[log]}", err=True)
        else:
            explanations.append(explain_log(log, text=text, model=model, rules=rules))
    if as_json:
        typer.echo(to_json(explanations, unreadable))
    elif explanations:
        options.write("\n\n".join(map(to_text, explanations)) + "\n")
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
