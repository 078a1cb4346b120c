"""`doctor verify`."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from doctor.cli import options
from doctor.cli.events import EventStyle, showing_events
from doctor.reports.formats.json_format import recheck_to_json
from doctor.reports.formats.terminal import recheck_summary, wants_color
from doctor.request.requests import FixRequest
from doctor.request.values import TextOrJson


@options.with_flags(FixRequest, "inputs", "labels", "constants", "rules", "aidge_python")
def verify(
    folder: options.ResultArgument,
    model: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The original model, if it has moved.")
    ] = None,
    on: options.On = None,
    output_format: options.OutputFormat = TextOrJson.TEXT,
    quiet: options.Quiet = False,
    **given: Any,
) -> None:
    """Check a result's program against the original model again, here or on a real board."""
    from doctor.commands.verify import verify

    with showing_events(EventStyle(quiet=quiet, may_prompt=on is not None)):
        report, recheck = verify(folder, model, on, given)
    if output_format is TextOrJson.JSON:
        options.write(recheck_to_json(recheck))
    else:
        options.write(recheck_summary(report, recheck, folder, wants_color(sys.stdout)))
    raise typer.Exit(0 if recheck.verdict == "verified" else 1)
