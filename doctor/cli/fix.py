"""`doctor fix`."""

import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from doctor.request import parsing as options
from doctor.request.requests import DEFAULT_MAX_ATTEMPTS, DEFAULT_TIME_LIMIT, Until

if TYPE_CHECKING:
    from doctor.cli.events import EventStyle
    from doctor.commands.workers import Task
    from doctor.request.settings import Settings

_CHECKING, _REPAIR_LOOP, _CODE = "Verification", "Repair loop", "Generated code"


def _option(panel: str | None, metavar: str | None, text: str, *flags: str) -> Any:
    return typer.Option(*flags, metavar=metavar, help=text, rich_help_panel=panel)


def fix(
    models: options.Models,
    output: Annotated[
        Path | None,
        _option(None, "DIR", "Where the results go. Default: MODEL.doctor", "--output", "-o"),
    ] = None,
    until: Annotated[Until, _option(None, None, "The last stage to run.")] = Until.VERIFY,
    shape: options.Shape = None,
    dim: options.Dim = None,
    const: options.Const = None,
    outputs: options.Outputs = None,
    target: options.TargetName = None,
    ignore: options.Ignore = None,
    keep_dynamic: Annotated[
        bool,
        _option(
            options.MODEL_PANEL,
            None,
            "Leave dynamic dimensions as they are. Needs --until rewrite.",
            "--keep-dynamic",
        ),
    ] = False,
    tolerance: Annotated[
        float | None,
        _option(
            _CHECKING,
            "1e-3",
            "An output's largest difference over its largest expected value. "
            "Default: 1e-3, or wider for float16 and quantized models.",
        ),
    ] = None,
    inputs: Annotated[
        Path | None, _option(_CHECKING, "FILE", "Verify on your own samples, a .npy or .npz.")
    ] = None,
    simplify: Annotated[
        bool, _option(_REPAIR_LOOP, None, "Run onnxsim once before the rules.", "--simplify")
    ] = False,
    max_attempts: Annotated[
        int, _option(_REPAIR_LOOP, "N", "How many ways to try. 1 only diagnoses a failure.")
    ] = DEFAULT_MAX_ATTEMPTS,
    time_limit: Annotated[
        float, _option(_REPAIR_LOOP, "SECONDS", "How long to go on after the first failure.")
    ] = DEFAULT_TIME_LIMIT,
    name: Annotated[str, _option(_CODE, "PREFIX", "The prefix of the C API.")] = "model",
    board: Annotated[
        str, _option(_CODE, "host|rpi4b|rpi5", "Build for this board, and verify that binary.")
    ] = "host",
    channels_last: Annotated[
        bool, _option(_CODE, None, "The C API takes images as NHWC.", "--channels-last")
    ] = False,
    state: Annotated[
        list[str] | None, _option(_CODE, "IN=OUT", "Keep this output inside as the next input.")
    ] = None,
    max_ram: Annotated[
        str | None, _option(_CODE, "SIZE", "Fail above this much RAM, such as 256KiB.")
    ] = None,
    max_flash: Annotated[
        str | None, _option(_CODE, "SIZE", "Fail above this much of weights and code.")
    ] = None,
    aidge_python: options.AidgePython = None,
    jobs: Annotated[
        int | None,
        typer.Option("--jobs", "-j", min=1, help="Models to fix at once. Default: one per core."),
    ] = None,
    verbose: options.Verbose = False,
    quiet: options.Quiet = False,
    log_format: options.LogFormatChoice = options.LogFormat.TEXT,
) -> None:
    """Repair a model, export it to C++ with Aidge, and verify the compiled program."""
    from doctor.cli.events import EventStyle
    from doctor.commands.workers import Task, result_folders
    from doctor.request.settings import Settings, rule_names

    overrides = Settings(
        target=target,
        shapes=options.parse_shapes(shape),
        dims=options.parse_dims(dim),
        constants=options.parse_constants(const),
        outputs=tuple(outputs or ()),
    )
    common = {
        # Not the project's list: hiding a finding from lint must not switch its repair off.
        "ignore": rule_names(ignore),
        "keep_dynamic": keep_dynamic,
        "until": until,
        "tolerance": tolerance,
        "inputs": inputs,
        "simplify": simplify,
        "max_attempts": max_attempts,
        "time_limit": time_limit,
        "name": name,
        "board": board,
        "channels_last": channels_last,
        "state": options.parse_pairs("--state", "IN=OUT", state),
        "max_ram": options.parse_size("--max-ram", max_ram),
        "max_flash": options.parse_size("--max-flash", max_flash),
        "aidge_python": aidge_python,
    }
    models = list(dict.fromkeys(models))
    tasks = [
        Task(model, folder, {**common, **_model_arguments(model, overrides)})
        for model, folder in zip(models, result_folders(models, output), strict=True)
    ]
    style = EventStyle(verbose, log_format is options.LogFormat.JSON, quiet, len(tasks) > 1)
    raise typer.Exit(_fix_many(tasks, jobs, style) if style.shared else _fix_one(tasks[0], style))


def _model_arguments(model: Path, overrides: "Settings") -> Mapping[str, Any]:
    from doctor.request.settings import find_project

    settings = find_project(model).settings_for(model).overridden_by(overrides)
    fields = ("target", "shapes", "dims", "constants", "outputs")
    return {field: getattr(settings, field) for field in fields}


def _fix_one(task: "Task", style: "EventStyle") -> int:
    from doctor.cli.events import showing_events
    from doctor.commands import fix as fixing
    from doctor.commands.workers import exit_status
    from doctor.reports.terminal import fix_summary, wants_color

    with showing_events(style):
        report = fixing.fix(task.model, task.folder, **task.arguments)
    options.write(fix_summary(report, task.folder, wants_color(sys.stdout)))
    return exit_status(report)


def _fix_many(tasks: "Sequence[Task]", jobs: int | None, style: "EventStyle") -> int:
    from doctor.commands.workers import run_all
    from doctor.reports.terminal import fix_table, wants_color

    results = run_all(tasks, jobs or os.cpu_count() or 1, style)
    rows = [(result, task.folder) for (result, _), task in zip(results, tasks, strict=True)]
    options.write(fix_table(rows, wants_color(sys.stdout)))
    return max(status for _, status in results)
