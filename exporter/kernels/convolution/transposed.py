"""ConvTranspose, as one plain convolution for each phase of its stride.

So no work is spent on the zeros between the pixels.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from doctor.exporter.compiler.emitter import Emitter
from doctor.exporter.compiler.fusion import Epilogue, FusedGroup, Walk
from doctor.exporter.compiler.kernel import gives_floats
from doctor.exporter.compiler.node import KernelNode
from doctor.exporter.compiler.views import View
from doctor.exporter.compiler.windows import WindowAxis, windows_of
from doctor.exporter.kernels.convolution.vector import Filters, biased_epilogue, convolve, prepared
from doctor.exporter.kernels.convolution.windows import Bundles, Image, as_image


@dataclass(frozen=True)
class _Phase:
    """The results along one axis that are a stride apart. They all use the same taps."""

    results: range
    taps: list[int]
    """In the order of the pixels that they meet."""
    window: WindowAxis


def is_explicit(node: KernelNode) -> bool:
    """Whether its padding is given in numbers, and its weights are known."""
    attributes = node.attributes
    is_automatic = attributes.get("auto_pad", "NOTSET") != "NOTSET" or attributes.get(
        "output_shape"
    )
    has_weights = node.is_constant(1) and (node.is_constant(2) or not node.has_input(2))
    return gives_floats(node) and len(node.output.shape) <= 4 and has_weights and not is_automatic


def conv_transpose(fused: FusedGroup) -> None:
    node, emitter, weights = fused.node, fused.emitter, fused.weights(1)
    groups, windows = node.number("group", 1), windows_of(node, weights.shape[2:])
    by_group = weights.reshape(groups, -1, weights.shape[1], *(w.taps for w in windows))
    values = by_group.swapaxes(1, 2).reshape(-1, by_group.shape[1], *by_group.shape[3:])
    downs, acrosses = (list(_phases(window)) for window in windows)
    given = Image(
        as_image(fused.view(0)), _covering(downs), _covering(acrosses), zero=fused.optional(3)
    )
    image = prepared(fused, given, Filters(values, groups))
    epilogue = biased_epilogue(fused, image)
    for down, alike in itertools.product(downs, _bundled(acrosses, epilogue, groups)):
        taps = np.concatenate([values[:, :, down.taps][..., across.taps] for across in alike])
        if not taps.size:
            _only_finish(emitter, epilogue, _walk(down, alike))
            continue
        part = Image(
            image.view,
            _moved(down.window, given.down, image.down),
            _moved(alike[0].window, given.across, image.across),
            zero=image.zero,
        )
        convolve(emitter, part, Filters(taps, groups), epilogue, _walk(down, alike))


def _phases(w: WindowAxis) -> Iterator[_Phase]:
    spacing = w.dilation // math.gcd(w.dilation, w.stride)
    for first in range(min(w.stride, w.results)):
        reaching = ((first + w.before - tap * w.dilation, tap) for tap in reversed(range(w.taps)))
        taps = {at // w.stride: tap for at, tap in reaching if at % w.stride == 0}
        results = range(first, w.results, w.stride)
        window = WindowAxis(w.size, len(results), len(taps), 1, spacing, -min(taps, default=0), 0)
        yield _Phase(results, list(taps.values()), window)


def _bundled(phases: list[_Phase], epilogue: Epilogue, groups: int) -> list[list[_Phase]]:
    """Neighbouring phases that read the same pixels run as one convolution, with more filters."""
    runs = [list(run) for _, run in itertools.groupby(phases, key=lambda phase: phase.window)]
    fits = (_bundles(run).fit(as_image(view)) for run in runs for view in epilogue.views)
    return runs if groups == 1 and all(fits) else [[phase] for phase in phases]


def _bundles(alike: list[_Phase]) -> Bundles:
    results = alike[0].results
    return Bundles(results.start, len(results), results.step, len(alike))


def _walk(down: _Phase, alike: list[_Phase]) -> Walk:
    return lambda view: _bundles(alike).of(as_image(view).taken(2, down.results))


def _covering(phases: list[_Phase]) -> WindowAxis:
    """A window of one tap that visits every pixel that any phase reads."""
    windows = [phase.window for phase in phases]
    before = max(w.before for w in windows)
    end = max(w.results + max(w.taps - 1, 0) * w.dilation - w.before for w in windows)
    return WindowAxis(windows[0].size, before + end, 1, 1, 1, before, 0)


def _moved(window: WindowAxis, given: WindowAxis, padded: WindowAxis) -> WindowAxis:
    """Over the prepared image, which may hold the padding."""
    return window._replace(size=padded.size, before=window.before - given.before + padded.before)


def _only_finish(emitter: Emitter, epilogue: Epilogue, walk: Walk) -> None:
    """No tap reaches these results, so they are the bias."""
    count, channels, *sizes = walk(epilogue.result).shape
    zero = emitter.stored(View.of(np.zeros(1, np.float32))).broadcast([count, 1, *sizes])
    image = Image(zero, *(WindowAxis(size, size, 1, 1, 1, 0, 0) for size in sizes))
    convolve(emitter, image, Filters(np.zeros((channels, 1, 1, 1), np.float32), 1), epilogue, walk)
