"""`doctor bench`."""

import json
from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from doctor.request import parsing as options

if TYPE_CHECKING:
    from doctor.commands.bench import Benchmark

_FORMAT_VERSION = 1
_LAYERS_SHOWN = 8


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


def bench(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A result of `doctor fix`.")],
    repeat: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Runs to time. Default: about two seconds' worth."),
    ] = None,
    output_format: Annotated[
        Format, typer.Option("--format", help="How to print the figures.")
    ] = Format.TEXT,
    quiet: options.Quiet = False,
) -> None:
    """Time the generated program on this machine, beside ONNX Runtime, layer by layer."""
    from doctor.cli.events import EventStyle, showing_events
    from doctor.commands.bench import benchmark

    with showing_events(EventStyle(quiet=quiet)):
        result = benchmark(folder, repeat)
    if output_format is Format.JSON:
        document = {"format_version": _FORMAT_VERSION, **asdict(result)}
        options.write(json.dumps(document, indent=2) + "\n")
    else:
        options.write(_describe(result))


def _describe(result: "Benchmark") -> str:
    from doctor.reports.wording import name_list, printable

    lines = [
        f"{result.model}, on this machine, one thread, median of {result.runs} runs",
        f"  generated C++ {result.median_ms:10.4g} ms "
        f"(min {result.min_ms:.4g}, p95 {result.p95_ms:.4g})",
    ]
    if reference := result.onnxruntime_median_ms:
        ratio = result.median_ms / reference
        lines.append(f"  ONNX Runtime  {reference:10.4g} ms (the C++ takes {ratio:.3g}x as long)")
    lines += ["", "Slowest layers"]
    for layer in result.layers[:_LAYERS_SHOWN]:
        origin = f"(added by {layer.added_by})" if layer.added_by else ""
        place = " ".join(filter(None, [layer.kind, name_list(layer.nodes), origin]))
        lines.append(f"  {layer.share:6.1%} {layer.mean_ms:10.4g} ms  {place}")
    lines += [
        "",
        f"Nodes that doctor added take {result.share_added_by_doctor:.1%} of the time, "
        f"and those that Aidge added {result.share_added_by_aidge:.1%}.",
    ]
    if result.board != "host":
        lines.append(
            f"These times say nothing about the {result.board}: "
            "run `build/run_model --repeat N` on the board itself."
        )
    return "".join(printable(line) + "\n" for line in lines)
