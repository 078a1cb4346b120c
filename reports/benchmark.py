"""What `doctor bench` measured, as data and as text."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from doctor.reports.report import Machine
from doctor.reports.wording import count, machine_name, name_list, printable

_LAYERS_SHOWN = 8


@dataclass(frozen=True)
class LayerShare:
    kind: str
    nodes: tuple[str, ...]
    """The user's own names."""
    added_by: str
    """`doctor` or `aidge` for overhead; empty for the model's own work."""
    mean_ms: float
    share: float
    multiply_adds: int
    multiply_adds_per_second: float
    """Of the layer as the model has it, though Winograd's method makes fewer."""
    instructions: int | None = None
    """On the board, counted under the emulator."""


@dataclass(frozen=True)
class Benchmark:
    model: str
    board: str
    """What the folder was made for."""
    machine: Machine
    kernels: str
    threads: int
    runs: int
    median_ms: float
    min_ms: float
    p95_ms: float
    onnxruntime_median_ms: float | None
    share_added_by_doctor: float
    share_added_by_aidge: float
    layers: tuple[LayerShare, ...]
    """Slowest first. One that runs in strips is there once for each."""
    instructions: int | None = None
    estimated_ms: float | None = None
    """On a microcontroller, from the instructions and its clock. It is no measurement."""


def benchmark_text(result: Benchmark) -> str:
    lines = [
        f"{result.model}, on {machine_name(result.machine)}, {count(result.threads, 'thread')}, "
        f"median of {result.runs} runs",
        f"  generated C++ {result.median_ms:10.4g} ms "
        f"(min {result.min_ms:.4g}, p95 {result.p95_ms:.4g})",
    ]
    if reference := result.onnxruntime_median_ms:
        ratio = result.median_ms / reference
        lines.append(f"  ONNX Runtime  {reference:10.4g} ms (the C++ takes {ratio:.3g}x as long)")
    lines += ["", "Slowest layers, with their share of the time and their multiply-adds a second"]
    times = _by_place(result, lambda layer: layer.mean_ms)
    work = _by_place(result, lambda layer: layer.multiply_adds)
    for place in _leading(times):
        share, ms = times[place] / (sum(times.values()) or 1), times[place]
        rate = f"{work[place] / ms / 1e6:.3g} G/s" if work[place] and ms else ""
        lines.append(f"  {share:6.1%} {ms:10.4g} ms {rate:>9}  {place}")
    lines += [
        "",
        f"Nodes that doctor added take {result.share_added_by_doctor:.1%} of the time, "
        f"and those that Aidge added {result.share_added_by_aidge:.1%}.",
    ]
    if result.board != "host" and not result.machine.host:
        lines.append(
            f"These times say nothing about the {result.board}. "
            "If it runs Linux, --on USER@HOST times the board itself."
        )
    if result.instructions:
        lines += ["", *_counted(result, result.instructions, work)]
    return "".join(printable(line) + "\n" for line in lines)


def _counted(result: Benchmark, total: int, work: dict[str, float]) -> list[str]:
    lines = [f"On the {result.board}, one inference takes {total:,} instructions under emulation."]
    if result.estimated_ms is not None:
        lines.append(f"At its clock, that is an estimated {result.estimated_ms:.3g} ms.")
    lines.append("Longest layers, with their instructions in all and for each multiply-add")
    counts = _by_place(result, lambda layer: layer.instructions or 0)
    for place in _leading(counts):
        each = f"{counts[place] / work[place]:.2f}" if work[place] else ""
        lines.append(f"  {counts[place] / total:6.1%} {counts[place]:13,.0f} {each:>9}  {place}")
    return lines


def _by_place(result: Benchmark, figure: Callable[[LayerShare], float]) -> dict[str, float]:
    """The strips of a layer are added up."""
    sums: dict[str, float] = defaultdict(float)
    for layer in result.layers:
        origin = f"(added by {layer.added_by})" if layer.added_by else ""
        sums[" ".join(filter(None, [layer.kind, name_list(layer.nodes), origin]))] += figure(layer)
    return sums


def _leading(figures: dict[str, float]) -> list[str]:
    return sorted(figures, key=lambda place: -figures[place])[:_LAYERS_SHOWN]
