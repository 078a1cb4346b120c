"""What `doctor bench` measured, as data and as text."""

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
    """Slowest first."""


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
    for layer in result.layers[:_LAYERS_SHOWN]:
        origin = f"(added by {layer.added_by})" if layer.added_by else ""
        place = " ".join(filter(None, [layer.kind, name_list(layer.nodes), origin]))
        rate = f"{layer.multiply_adds_per_second / 1e9:.3g} G/s" if layer.multiply_adds else ""
        lines.append(f"  {layer.share:6.1%} {layer.mean_ms:10.4g} ms {rate:>9}  {place}")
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
    return "".join(printable(line) + "\n" for line in lines)
