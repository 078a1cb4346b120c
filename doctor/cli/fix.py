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
from doctor.reports.formats.json_format import fix_to_json
from doctor.reports.formats.terminal import current_summary, fix_summary, fix_table, wants_color
from doctor.reports.report import Report, Unreadable
from doctor.request.manners import CORES, FixManner
from doctor.request.requests import FixRequest
from doctor.request.settings import Settings, find_project, overridden
from doctor.request.values import TextOrJson, Until

_UNMEASURED_BUDGETS = {Until.REWRITE: ("max_ram", "max_flash"), Until.EXPORT: ("max_flash",)}


@options.with_flags((FixManner, FixRequest))
def fix(
    models: Annotated[
        list[Path],
        typer.Argument(metavar="MODEL...", help="ONNX files.", show_default=False, readable=False),
    ],
    **given: Any,
) -> None:
    """Repair a model, put it through Aidge, and build and verify a C++ program of it."""
    models = list(dict.fromkeys(models))
    remembered = find_project(models[0]).settings_for(models[0], FixManner)
    manner = FixManner(**overridden(remembered, options.taken_for(FixManner, given)))
    settings = [_settings(model, given) for model in models]
    folders = result_folders(models, [each.pop("output", None) for each in settings])
    FixRequest(models[0], **settings[0])  # a bad option is one error, not one for each model
    tasks = [
        partial(_fix_unless_current, model, folder, each, manner.force)
        for model, folder, each in zip(models, folders, settings, strict=True)
    ]
    as_json = manner.log_format is TextOrJson.JSON
    style = EventStyle(manner.verbose, as_json, manner.quiet, len(tasks) > 1)
    color = wants_color(sys.stdout)
    is_json = manner.format is TextOrJson.JSON
    if not style.shared and not is_json:
        with showing_events(style):
            report, was_current = tasks[0]()
        options.write((current_summary if was_current else fix_summary)(report, folders[0], color))
        raise typer.Exit(exit_status(report))

    outcomes = run_all(tasks, manner.jobs or CORES, partial(showing_events, style))
    results = [each if isinstance(each, Breakdown) else each[0] for each in outcomes]
    rows = [
        (
            Unreadable(str(model), result.message) if isinstance(result, Breakdown) else result,
            folder,
        )
        for model, result, folder in zip(models, results, folders, strict=True)
    ]
    current = [each[0] for each in outcomes if not isinstance(each, Breakdown) and each[1]]
    options.write(fix_to_json(rows) if is_json else fix_table(rows, color, current))
    raise typer.Exit(max(map(exit_status, results)))


def _settings(model: Path, given: Settings) -> dict[str, Any]:
    """A budget of the project's does not stand in the way of an --until that cannot measure it."""
    remembered = find_project(model).settings_for(model, FixRequest)
    unmeasured = _UNMEASURED_BUDGETS.get(given.get("until", ""), ())
    return dict(overridden({k: v for k, v in remembered.items() if k not in unmeasured}, given))


def _fix_unless_current(
    model: Path, folder: Path, settings: Settings, force: bool
) -> tuple[Report, bool]:
    """Also whether the result was current."""
    from doctor.commands.earlier_result import current_report

    if not force and (report := current_report(FixRequest(model, **settings), folder)):
        return report, True
    return command.fix(model, folder, **settings), False


def result_folders(models: Sequence[Path], outputs: Sequence[str | None]) -> list[Path]:
    """An `-o` that models share holds a folder for each. Those that would collide are numbered."""
    seen: Counter[Path] = Counter()
    folders = []
    for model, output in zip(models, outputs, strict=True):
        folder = command.default_folder(model)
        if output is not None:
            folder = Path(output, folder.name) if outputs.count(output) > 1 else Path(output)
        seen[folder.resolve()] += 1
        number = seen[folder.resolve()]
        folders.append(folder if number == 1 else folder.with_name(f"{folder.name}-{number}"))
    return folders


def exit_status(report: Report | Breakdown) -> int:
    if isinstance(report, Breakdown):
        return report.status
    return 0 if report.has_succeeded else 1
