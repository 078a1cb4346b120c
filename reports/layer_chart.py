"""Strips of bars, with one bar a layer: for time, RAM and flash, and for quantizing's errors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from doctor.reports.loss_wording import layer_name
from doctor.reports.report import LayerCost, Report
from doctor.reports.wording import byte_size, milliseconds, name_list

_HEAVIEST_OF_EACH = 4


@dataclass(frozen=True)
class Strip:
    kind: str
    title: str
    values: Sequence[float]
    figure: Callable[..., str]

    def height(self, layer: int) -> float:
        """In percent of the largest."""
        return round(100 * self.values[layer] / (max(self.values) or 1), 1)


@dataclass(frozen=True)
class LayerChart:
    labels: Sequence[str]
    strips: Sequence[Strip]

    @property
    def heaviest(self) -> list[int]:
        """The layers that lead in any of the strips, in the order in which they run."""
        leaders: set[int] = set()
        for strip in self.strips:
            ranked = sorted((-value, layer) for layer, value in enumerate(strip.values) if value)
            leaders.update(layer for _, layer in ranked[:_HEAVIEST_OF_EACH])
        return sorted(leaders)


def layer_chart(report: Report) -> LayerChart | None:
    if not report.resources or not (layers := report.resources.layers):
        return None
    ram = Strip("ram", "RAM that it fills", [each.result_bytes for each in layers], byte_size)
    flash = Strip("flash", "Flash for its weights", [x.weight_bytes for x in layers], byte_size)
    return LayerChart([*map(_label, layers)], [_time(report, layers), ram, flash])


def error_chart(report: Report) -> LayerChart | None:
    layers = report.quantization.layers if report.quantization else ()
    if not any(layer.after is not None for layer in layers):
        return None
    percent = "{:.2f}%".format
    strips = [
        Strip("wrong", "With plain rounding", [each.before or 0 for each in layers], percent),
        Strip("verified", "As shipped", [each.after or 0 for each in layers], percent),
    ]
    return LayerChart([*map(layer_name, layers)], [each for each in strips if any(each.values)])


def _time(report: Report, layers: Sequence[LayerCost]) -> Strip:
    """A board's times before this machine's. Without either, the work stands in."""
    measured = [each for each in report.timings if len(each.layers_ms) == len(layers)]
    if not measured:
        return Strip(
            "time", "Multiply-adds", [each.multiply_adds for each in layers], "{:,}".format
        )
    timing = max(reversed(measured), key=lambda each: bool(each.machine.host))
    return Strip(
        "time", f"Time on {timing.machine.host or 'this machine'}", timing.layers_ms, milliseconds
    )


def _label(layer: LayerCost) -> str:
    added = f"(added by {layer.added_by})" if layer.added_by else ""
    return " ".join(filter(None, [layer.kind, name_list(layer.nodes, 1), added]))
