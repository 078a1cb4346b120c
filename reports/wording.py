"""Phrases that every rendering shares."""

import math
import shlex
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from doctor.reports.report import (
    BudgetExcess,
    Machine,
    OutputError,
    Report,
    Resources,
    Timing,
    Verification,
)

MEMORY_NAMES = {"ram": "RAM", "flash": "flash"}


def printable(text: object) -> str:
    """Spells out line breaks, escapes and direction marks, so that a name cannot act on a page."""
    text = str(text)
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def shorten(text: str, limit: int) -> str:
    """Cuts the middle: generated names differ at their ends."""
    keep = (limit - 3) // 2
    return text if len(text) <= limit else f"{text[:keep]}...{text[-keep:]}"


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def name_list(names: Sequence[str], limit: int = 3, quote: Callable[[str], str] = str) -> str:
    """`a, b, c and 32 more`."""
    shown = ", ".join(quote(shorten(name, 100)) for name in names[:limit])
    return shown if len(names) <= limit else f"{shown} and {len(names) - limit:,} more"


def byte_size(size: int) -> str:
    for unit, scale in (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
        if size >= scale:
            return f"{size / scale:.1f} {unit}"
    return f"{size} B"


def milliseconds(time: float) -> str:
    return f"{time:,.0f} ms" if time >= 100 else f"{time:.3g} ms"


def machine_name(machine: Machine) -> str:
    hardware = ", ".join(filter(None, [machine.product, machine.cpu]))
    name = machine.host or "this machine"
    return f"{name} ({hardware})" if hardware else name


def latency(timing: Timing) -> str:
    text = f"{milliseconds(timing.median_ms)}, the median of {count(timing.runs, 'run')}"
    if reference := timing.onnxruntime_median_ms:
        text += f"; ONNX Runtime takes {milliseconds(reference)}"
    return text


def error_figure(error: float | None) -> str:
    return "not finite" if error is None or not error < float("inf") else f"{error:.2g}"


def worst_output(outputs: Sequence[OutputError]) -> OutputError:
    """A failed output before any that passed, even one with a larger error and tolerance."""
    return max(outputs, key=lambda o: (not o.passed, float("inf") if o.error is None else o.error))


def samples_compared(check: Verification) -> str:
    edges = f" and {check.edge_samples:,} at the edges" if check.edge_samples else ""
    return count(check.samples_used, "sample") + edges


def top1_agreement(outputs: Sequence[OutputError]) -> str:
    """Of the output that agrees least. Empty if none is a row of scores."""
    shares = [output.top1_agreement for output in outputs if output.top1_agreement is not None]
    return f"top-1 agreement {math.floor(1000 * min(shares)) / 10:g}%" if shares else ""


def costs(resources: Resources) -> list[tuple[str, str]]:
    """The label and figure of each cost that was measured."""
    figures = []
    if resources.ram_bytes is not None:
        figures.append(("RAM", byte_size(resources.ram_bytes)))
    if resources.stack_bytes is not None:
        figures.append(("of it stack", byte_size(resources.stack_bytes)))
    if resources.flash_bytes is not None:
        figures.append(("flash", byte_size(resources.flash_bytes)))
    if resources.multiply_accumulates is not None:
        figures.append(("multiply-accumulates", f"{resources.multiply_accumulates:,}"))
    if resources.instructions is not None:
        figures.append(("instructions", f"{resources.instructions:,}"))
    if resources.estimated_ms is not None and resources.clock_hz:
        label = f"estimated at {resources.clock_hz / 1e6:g} MHz"
        figures.append((label, f"{float(f'{resources.estimated_ms:.2g}'):g} ms"))
    return figures


def over_budget(excess: BudgetExcess, resources: Resources) -> str:
    memory = MEMORY_NAMES.get(excess.memory, excess.memory)
    text = f"{memory} is {excess.used_bytes:,} bytes and the limit is {excess.limit_bytes:,}"
    largest = [
        f"{shorten(tensor.name, 60)} ({byte_size(tensor.bytes)})"
        for tensor in resources.largest_tensors
        if tensor.memory == excess.memory
    ]
    return f"{text}; largest tensors: {', '.join(largest[:3])}" if largest else text


def one_line(message: object, limit: int = 400) -> str:
    """Safe to print: one line, no control characters, of bounded length."""
    text = "".join(c if c.isprintable() else " " for c in str(message))
    text = " ".join(text.split())
    return text if len(text) <= limit else text[: limit - 3] + "..."


def kernels(report: Report) -> str:
    """Empty if there is no program."""
    if not report.resources or report.resources.ram_bytes is None:
        return ""
    whose = "doctor's tuned ones" if report.kernels == "tuned" else "Aidge's own"
    return f"{whose}, on {count(report.threads, 'thread')}"


def float_layers(report: Report) -> str:
    names = report.float_layers
    return f"{count(len(names), 'node')} in float: {name_list(names)}" if names else ""


def rounding(check: Verification) -> list[str]:
    """What was found for a model that quantizes its activations."""
    lines = []
    if layers := check.layers:
        ties = f", {layers.bytes_off:,} differ" if layers.bytes_off else ", none differs"
        of_bytes = f"; of {layers.bytes_compared:,} bytes{ties}" if layers.bytes_compared else ""
        lines.append(f"layer by layer at {count(layers.tensors, 'tensor')}{of_bytes}")
    if check.end_to_end:
        ours = max(output.difference for output in check.end_to_end)
        integer = max(output.integer_difference for output in check.end_to_end)
        spread = max(output.runtime_spread for output in check.end_to_end)
        lines.append(
            f"end to end: {ours:.2g} from ONNX Runtime and {integer:.2g} from its integer kernels, "
            f"which are {spread:.2g} apart"
        )
    return lines


def as_flags(options: Mapping[str, Any]) -> str:
    """A report's options as they would be typed."""
    return " ".join(
        f"--{name}" if value is True else f"--{name} {shlex.quote(text)}"
        for name, value in options.items()
        for text in _flag_values(value)
    )


def _flag_values(value: Any) -> list[str]:
    if isinstance(value, dict):
        return [f"{name}={''.join(_flag_values(each))}" for name, each in value.items()]
    if not isinstance(value, list):
        return [str(value)]
    return value if all(isinstance(each, str) for each in value) else [",".join(map(str, value))]
