"""Depthwise convolutions and pools."""

import numpy as np

from doctor.exporter.kernels.windows import WindowAxis, windows_of
from doctor.exporter.tuning.formulas import Term
from doctor.exporter.tuning.fusion import Fused, Sink, Walk
from doctor.exporter.tuning.kernels.packing import packed
from doctor.exporter.tuning.kernels.windows import Image, as_image, as_pixels
from doctor.exporter.tuning.plan import Plan, statement, template
from doctor.exporter.tuning.views import View, channels_last

_HEADER = "tuned/depthwise.hpp"


def convolve(plan: Plan, image: Image, weights: np.ndarray, sink: Sink, walk: Walk) -> None:
    """`weights` is [channels, 1, height, width]."""
    by_tap = weights.reshape(len(weights), -1).T
    kind = template("Weighted", *by_tap.shape) + f"{{{plan.weight(packed(by_tap))}}}"
    code = _slide(plan, image, kind, sink.text(plan, lambda view: as_pixels(walk(view))))
    plan.add("DepthwiseConv", _HEADER, code, walk(sink.result).size * len(by_tap))


def _slide(plan: Plan, image: Image, kind: str, sink: str) -> str:
    view = plan.stored(image.view)
    function = template("slide", plan.axes(view, [0]), *image.windows(), view.shape[1])
    return statement(function, plan.pointer(view), kind, sink)


def pool(fused: Fused) -> None:
    node, plan = fused.node, fused.plan
    x = fused.places.contiguous(node.input(0), 1)
    image = Image(as_image(x), *windows_of(node, node.attributes["kernel_shape"]))
    if node.op_type == "MaxPool":
        kind, sink = "Largest{}", fused.sink(channels_last(x.rank), [x])
    else:
        counts_padding = bool(node.number("count_include_pad"))
        down, across = (_taps_counted(w, counts_padding) for w in (image.down, image.across))
        divisors = _divisor(down, (-1, 1)), _divisor(across, (-1,))
        kind, sink = (
            "Summed{}",
            fused.sink(channels_last(x.rank), [x], "{0} / ({1} * {2})", *divisors),
        )
    plan.add(node.op_type, _HEADER, _slide(plan, image, kind, sink.text(plan, as_pixels)))


def _taps_counted(window: WindowAxis, counts_padding: bool) -> np.ndarray:
    starts = np.arange(window.results)[:, None] * window.stride - window.before
    pixels = starts + np.arange(window.taps) * window.dilation
    low, high = (-window.before, window.size + window.after) if counts_padding else (0, window.size)
    return np.maximum(((pixels >= low) & (pixels < high)).sum(1), 1)


def _divisor(counts: np.ndarray, shape: tuple[int, ...]) -> Term:
    if len(set(counts)) == 1:
        return float(counts[0])
    return View.of(counts.astype(np.float32).reshape(shape))
