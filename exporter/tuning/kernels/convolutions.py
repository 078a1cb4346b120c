"""Conv and ConvTranspose in 1D and 2D, and which kernel runs each."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from doctor.exporter.kernels.windows import Window, windows_of
from doctor.exporter.tuning.fusion import Fused, Sink, Walk
from doctor.exporter.tuning.kernels import depthwise, products, winograd
from doctor.exporter.tuning.kernels.packing import PANEL
from doctor.exporter.tuning.kernels.windows import Image, as_image, as_pixels
from doctor.exporter.tuning.passes import arranged
from doctor.exporter.tuning.plan import Plan, template
from doctor.exporter.tuning.views import View, channels_last

# With so few channels, a test for padding at each tap costs more than a padded copy.
_THIN = 16


@dataclass(frozen=True)
class _Filters:
    values: np.ndarray
    """As [filters, channels of a group, height, width]."""
    groups: int

    @property
    def count(self) -> int:
        return len(self.values)

    @property
    def channels(self) -> int:
        return self.values.shape[1]

    @property
    def is_depthwise(self) -> bool:
        return self.groups > 1 and self.channels == 1 and self.count < PANEL * self.groups


def conv(fused: Fused) -> None:
    node, plan, weights = fused.node, fused.plan, fused.constant(1)
    down, across = windows_of(node, weights.shape[2:])
    values = weights.reshape(*weights.shape[:2], down.taps, across.taps)
    filters = _Filters(values, node.number("group", 1))
    image = Image(as_image(fused.view(0)), down, across)
    may_transform = plan.tuning.winograd and filters.groups == 1
    side = winograd.best_side(image, filters.count) if may_transform else None
    image = _prepared(fused, image, filters) if side is None else _side_by_side(fused, image)
    sink = _sink(fused, image)
    if side is None:
        _convolve(plan, image, filters, sink, as_image)
        return
    code = winograd.convolve(plan, image, values, side, sink.text(plan, as_pixels))
    plan.add("WinogradConv", "tuned/winograd.hpp", code, sink.result.size * values[0].size)


def _side_by_side(fused: Fused, image: Image) -> Image:
    x = fused.places.contiguous(fused.node.input(0), 1)
    return replace(image, view=as_image(fused.plan.stored(x)))


def _prepared(fused: Fused, image: Image, filters: _Filters) -> Image:
    """The input, copied if the kernel needs it in another form."""
    if filters.is_depthwise and filters.count > filters.groups:
        repeated = np.arange(filters.groups).repeat(filters.count // filters.groups)
        view = arranged(fused.plan, image.view.taken(1, repeated.tolist()), channels_last(4))
        return replace(image, view=view)
    if image.is_padded and image.view.shape[1] <= _THIN and not filters.is_depthwise:
        return image.with_zeros_around(fused.plan)
    return _side_by_side(fused, image)


def _sink(fused: Fused, image: Image) -> Sink:
    order = channels_last(len(fused.node.output.shape))
    if not fused.node.has_input(2):
        return fused.sink(order, [image.view])
    bias = View.of(fused.constant(2).reshape(-1, *[1] * (len(order) - 2)))
    return fused.sink(order, [image.view], "{0} + {1}", bias)


def _convolve(plan: Plan, image: Image, filters: _Filters, sink: Sink, walk: Walk) -> None:
    """`walk` gives the part of the result to compute, as an image."""
    if filters.is_depthwise:
        depthwise.convolve(plan, image, filters.values, sink, walk)
        return
    groups, each = filters.groups, filters.count // filters.groups
    weights = filters.values.reshape(groups, each, *filters.values.shape[1:])
    matrices = weights.transpose(0, 3, 4, 2, 1).reshape(groups, -1, each)

    def by_group(view: View) -> View:
        return walk(view).split(1, groups, each).transposed(1, 0, 3, 4, 2)

    size = walk(sink.result).size
    code = products.multiply(
        (groups, size // filters.count, each),
        _left(plan, image, filters),
        products.packed_weights(plan, matrices),
        sink.text(plan, by_group),
    )
    plan.add("Conv", products.HEADER, code, size * matrices.shape[1])


def _left(plan: Plan, image: Image, filters: _Filters) -> str:
    if not image.is_padded:
        patches = image.patches().split(5, filters.groups, filters.channels)
        return products.patches(plan, patches.transposed(5, 0, 1, 2, 3, 4, 6), depth_axes=3)
    images = plan.axes(image.view.split(1, filters.groups, filters.channels), [1, 0])
    kind = template("PaddedPatches", images, *image.windows(), filters.channels)
    return f"{kind}{{{plan.pointer(image.view)}}}"


@dataclass(frozen=True)
class _Phase:
    """The results along one axis that are a stride apart. They all use the same taps."""

    results: range
    taps: list[int]
    """In the order of the pixels that they meet."""
    window: Window


def conv_transpose(fused: Fused) -> None:
    """Each phase is a plain convolution, so no work is spent on the zeros between pixels."""
    node, plan, weights = fused.node, fused.plan, fused.constant(1)
    groups, windows = node.number("group", 1), windows_of(node, weights.shape[2:])
    by_group = weights.reshape(groups, -1, weights.shape[1], *(w.taps for w in windows))
    values = by_group.swapaxes(1, 2).reshape(-1, by_group.shape[1], *by_group.shape[3:])
    phases = [list(_phases(window)) for window in windows]
    whole = Image(as_image(fused.view(0)), *map(_covering, phases))
    image = _prepared(fused, whole, _Filters(values, groups))
    sink = _sink(fused, image)
    for down, across in itertools.product(*phases):

        def walk(view: View, down: _Phase = down, across: _Phase = across) -> View:
            return as_image(view).taken(2, down.results).taken(3, across.results)

        taps = values[:, :, down.taps][:, :, :, across.taps]
        if not taps.size:  # only the bias reaches these results
            _convolve_zeros(plan, sink, walk)
            continue
        part = Image(
            image.view,
            _moved(down.window, whole.down, image.down),
            _moved(across.window, whole.across, image.across),
        )
        _convolve(plan, part, _Filters(taps, groups), sink, walk)


def _phases(w: Window) -> Iterator[_Phase]:
    for first in range(min(w.stride, w.results)):
        reaching = ((first + w.before - tap * w.dilation, tap) for tap in reversed(range(w.taps)))
        taps = {at // w.stride: tap for at, tap in reaching if at % w.stride == 0}
        results, spacing = (
            range(first, w.results, w.stride),
            w.dilation // math.gcd(w.dilation, w.stride),
        )
        window = Window(w.size, len(results), len(taps), 1, spacing, -min(taps, default=0), 0)
        yield _Phase(results, list(taps.values()), window)


def _covering(phases: list[_Phase]) -> Window:
    """A window of one tap that visits every pixel that any phase reads."""
    windows = [phase.window for phase in phases]
    before = max(w.before for w in windows)
    end = max(w.results + max(w.taps - 1, 0) * w.dilation - w.before for w in windows)
    return Window(windows[0].size, before + end, 1, 1, 1, before, 0)


def _moved(window: Window, given: Window, prepared: Window) -> Window:
    """Over the prepared image, which may hold the padding."""
    return window._replace(
        size=prepared.size, before=window.before - given.before + prepared.before
    )


def _convolve_zeros(plan: Plan, sink: Sink, walk: Walk) -> None:
    count, channels, *sizes = walk(sink.result).shape
    zero = plan.stored(View.of(np.zeros(1, np.float32))).broadcast([count, 1, *sizes])
    image = Image(zero, *(Window(size, size, 1, 1, 1, 0, 0) for size in sizes))
    _convolve(plan, image, _Filters(np.zeros((channels, 1, 1, 1), np.float32), 1), sink, walk)
