"""An image and the windows over it, as windows.hpp takes them."""

from dataclasses import dataclass, field, replace

import numpy as np

from doctor.exporter.compiler.emitter import Emitter, template
from doctor.exporter.compiler.passes import pad_into
from doctor.exporter.compiler.views import View, channels_last
from doctor.exporter.compiler.windows import WindowAxis


def as_image(view: View) -> View:
    """With four axes. A signal has a single row."""
    return view if view.rank == 4 else view.with_new_axis(2)


def as_pixels(view: View) -> View:
    """A row for each pixel, and a column for each channel."""
    return view.with_last(1)


def reach(window: WindowAxis) -> int:
    """The pixels that all its places cover together, with the padding."""
    return (window.results - 1) * window.stride + window.span


@dataclass(frozen=True)
class Image:
    """A view of [images, channels, height, width], with the channels side by side."""

    view: View
    down: WindowAxis
    across: WindowAxis
    zero: View | None = field(default=None, kw_only=True)
    """The zero point, if it is an image of bytes."""

    @property
    def is_padded(self) -> bool:
        return any(w.before > 0 or reach(w) - w.before > w.size for w in (self.down, self.across))

    def windows(self) -> list[str]:
        return [
            template(
                "Window",
                w.size,
                w.results,
                w.taps,
                w.stride,
                w.dilation,
                w.before,
                self.view.stride(axis),
            )
            for axis, w in ((2, self.down), (3, self.across))
        ]

    def with_zeros_around(self, emitter: Emitter) -> "Image":
        """A copy that holds its padding."""
        down, across = (w._replace(size=reach(w), before=0) for w in (self.down, self.across))
        result = View.fresh([*self.view.shape[:2], down.size, across.size], channels_last(4))
        before = [0, 0, self.down.before, self.across.before]
        pad_into(emitter, self.view, result, before, View.of(np.zeros((), np.float32)))
        return Image(result, down, across)

    def patches(self) -> View:
        """As [images, result row, result column, tap down, tap across, channels]. No padding."""
        view, down, across = self.view, self.down, self.across
        row, pixel = view.stride(2), view.stride(3)
        shape = view.shape[0], down.results, across.results, down.taps, across.taps, view.shape[1]
        moves = row * down.stride, pixel * across.stride
        taps = row * down.dilation, pixel * across.dilation
        offset = view.offset - down.before * row - across.before * pixel
        return View(view.buffer, shape, (view.strides[0], *moves, *taps, view.strides[1]), offset)


@dataclass(frozen=True)
class Bundles:
    """Along each row, `count` bundles of `size` neighbouring pixels, which start `stride` apart.

    A convolution with few filters fills its vectors by taking a bundle as one wide pixel.
    """

    first: int
    count: int
    stride: int
    size: int

    def fit(self, view: View) -> bool:
        return (
            view.is_constant
            or self.size == 1
            or self._apart(view).reshaped(self._shape(view)) is not None
        )

    def of(self, view: View) -> View:
        """From an image to one with a pixel for each bundle."""
        apart, shape = self._apart(view), self._shape(view)
        if (joined := apart.reshaped(shape)) is None:
            values = apart.array()
            repeated = np.broadcast_to(values, (*values.shape[:3], *apart.shape[3:]))
            joined = View.of(repeated.reshape(*values.shape[:3], -1)).broadcast(shape)
        return joined.transposed(0, 3, 1, 2)

    def _shape(self, view: View) -> tuple[int, ...]:
        return view.shape[0], view.shape[2], self.count, self.size * view.shape[1]

    def _apart(self, view: View) -> View:
        pixel = view.stride(3)
        shape = view.shape[0], view.shape[2], self.count, self.size, view.shape[1]
        strides = view.strides[0], view.strides[2], self.stride * pixel, pixel, view.strides[1]
        return replace(view, shape=shape, strides=strides, offset=view.offset + self.first * pixel)
