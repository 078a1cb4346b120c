"""`doctor bench`."""

import json
from dataclasses import asdict
from typing import Annotated

import typer

from doctor.cli import options
from doctor.cli.events import EventStyle, showing_events
from doctor.reports.benchmark import benchmark_text

_FORMAT_VERSION = 1


def bench(
    folder: options.ResultArgument,
    repeat: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Runs to time. Default: about two seconds' worth."),
    ] = None,
    on: options.On = None,
    output_format: options.OutputFormat = options.TextOrJson.TEXT,
    quiet: options.Quiet = False,
) -> None:
    """Time the generated program layer by layer: here beside ONNX Runtime, or on a board."""
    from doctor.commands.bench import benchmark

    with showing_events(EventStyle(quiet=quiet, may_prompt=on is not None)):
        result = benchmark(folder, repeat, on)
    if output_format is options.TextOrJson.JSON:
        document = {"format_version": _FORMAT_VERSION, **asdict(result)}
        options.write(json.dumps(document, indent=2) + "\n")
    else:
        options.write(benchmark_text(result))
