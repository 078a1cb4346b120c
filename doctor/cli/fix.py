"""`doctor fix`."""

import sys
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from doctor.cli import options
from doctor.cli.events import EventStyle, showing_events
from doctor.commands import fix as command
from doctor.commands.workers import Breakdown, run_all
from doctor.reports.report import Report, Unreadable
from doctor.reports.terminal import fix_summary, fix_table, wants_color
from doctor.request.requests import FixRequest
from doctor.request.settings import find_project, overridden


@options.with_flags(FixRequest)
def fix(
    models: Annotated[
        list[Path],
        typer.Argument(metavar="MODEL...", help="ONNX files.", show_default=False, readable=False),
    ],
    jobs: options.Jobs = options.CORES,
    verbose: options.Verbose = False,
    quiet: options.Quiet = False,
    log_format: Annotated[
        options.TextOrJson, typer.Option(help="How to write progress and logs to stderr.")
    ] = options.TextOrJson.TEXT,
    **given: Any,
) -> None:
    """Repair a model, export it to C++ with Aidge, and verify the compiled program."""
    models, output = list(dict.fromkeys(models)), given.pop("output", None)
    folders = result_folders(models, None if output is None else Path(output))
    settings = [overridden(find_project(m).settings_for(m, FixRequest), given) for m in models]
    FixRequest(models[0], **settings[0])  # a bad option is one error, not one for each model
    tasks = [
        partial(command.fix, m, f, **s) for m, f, s in zip(models, folders, settings, strict=True)
    ]
    style = EventStyle(verbose, log_format is options.TextOrJson.JSON, quiet, len(tasks) > 1)
    if not style.shared:
        with showing_events(style):
            report = tasks[0]()
        options.write(fix_summary(report, folders[0], wants_color(sys.stdout)))
        raise typer.Exit(exit_status(report))
    results = run_all(tasks, jobs, partial(showing_events, style))
    rows = [
        (
            Unreadable(str(model), result.message) if isinstance(result, Breakdown) else result,
            folder,
        )
        for model, result, folder in zip(models, results, folders, strict=True)
    ]
    options.write(fix_table(rows, wants_color(sys.stdout)))
    raise typer.Exit(max(map(exit_status, results)))


def result_folders(models: Sequence[Path], output: Path | None) -> list[Path]:
    """For several models, `-o` holds a folder for each. Those that would collide are numbered."""
    if output is not None and len(models) == 1:
        return [output]
    wanted = [command.default_folder(model) for model in models]
    if output is not None:
        wanted = [output / folder.name for folder in wanted]
    seen: Counter[Path] = Counter()
    folders = []
    for folder in wanted:
        seen[folder.resolve()] += 1
        number = seen[folder.resolve()]
        folders.append(folder if number == 1 else folder.with_name(f"{folder.name}-{number}"))
    return folders


def exit_status(report: Report | Breakdown) -> int:
    if isinstance(report, Breakdown):
        return report.status
    if report.resources and report.resources.budgets_exceeded:
        return 1
    reached = {"rewrite": "fixed.onnx", "export": "cpp/"}.get(report.until) in report.files
    return 0 if report.verdict == "verified" or (report.verdict == "unverified" and reached) else 1
