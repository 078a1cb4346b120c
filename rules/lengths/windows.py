"""The layers that slide along an axis whose length varies.

What follows the rows in use is filled with the layer's own padding, so the last windows are right.
"""

import numpy as np

from doctor.rules.errors import Declined
from doctor.rules.graph.geometry import Window
from doctor.rules.graph.views import Node, Operand, Tensor
from doctor.rules.lengths import rowwise
from doctor.rules.lengths.counts import Counts, Size
from doctor.rules.lengths.padded import Padded, lowest, trimmed

_ZERO_POINTS = {"QLinearConv": 2, "ConvInteger": 2}


def _sliding_axes(x: Padded) -> list[int]:
    return [axis for axis in x.varying if axis > 1]


def slide(n: Node) -> list[Tensor]:
    """A convolution or a pool."""
    x = Padded.of(n.x)
    if not (axes := _sliding_axes(x)):
        return rowwise.each_item(n)
    rowwise.require_fixed_weights(n)
    x.require_fixed([1])
    if n.uses_output(1):
        raise Declined("its indices count along an axis whose length varies")
    window = _window(n, x)
    result = _slid(n, x, window, _padding(n, x))
    sizes = [x.sizes[0], *result.shape[1:]]
    for axis in axes:
        sizes[axis] = _results(n, x.counts, window, axis - 2, x.sizes[axis])
    if n.op == "AveragePool":
        result = _over_the_cells_in_use(n, x, result, window)
    return [trimmed(result, sizes)]


def _padding(n: Node, x: Padded) -> Operand:
    if n.op == "MaxPool":
        return lowest(x.data.type)
    return (n.op in _ZERO_POINTS and n.optional(_ZERO_POINTS[n.op])) or 0


def _window(n: Node, x: Padded) -> Window:
    """That of the whole buffer."""
    if n.attr("output_shape"):
        raise Declined("its padding depends on a length that varies")
    weights = n[3] if n.op == "QLinearConv" else n.optional(1)
    kernel = n.attr("kernel_shape") or list(weights.shape[2:] if weights else ())
    return Window.between(n, x.data, n.g.like(n, x.data)[0], kernel)


def _is_centred(n: Node) -> bool:
    return n.attr("auto_pad", "NOTSET").startswith("SAME") and n.op != "ConvTranspose"


def _slid(n: Node, x: Padded, window: Window, padding: Operand) -> Tensor:
    """With SAME padding and a stride, where the first window starts depends on the length."""
    data, pads = x.filled(padding, _sliding_axes(x)), window.pads
    if not _is_centred(n):
        return n.g.like(n, data)[0]
    if "Pool" in n.op and (
        max(window.dilations) > 1 or min(np.subtract(window.kernel, window.strides)) < -1
    ):
        raise Declined("ONNX Runtime pads it otherwise than ONNX says, along a length that varies")
    for axis in _sliding_axes(x):
        if window.strides[axis - 2] > 1:
            data = _centred(n, Padded(data, x.sizes), window, axis, padding)
            pads[axis - 2] = pads[axis - 2 + len(window.axes)] = 0
    return n.g.like(n, data, auto_pad=None, pads=pads)[0]


def _centred(n: Node, x: Padded, window: Window, axis: int, padding: Operand) -> Tensor:
    """The buffer with its padding along this axis, so that the first window starts at 0."""
    stride, span = window.strides[axis - 2], window.span(axis - 2)
    last = x.counts.tensor(x.counts.greatest(x.sizes[axis] - 1, 0))
    total = (span - 1 - (last - last / stride * stride)).clamp(0, span - 1)
    before = (total + int(n.attr("auto_pad") == "SAME_LOWER")) / 2
    wide = n.g.Pad(x.data, [span, span], n.g.constant(padding, x.data.type).reshape(), [axis])
    return n.g.Gather(wide, n.g.Sub(np.arange(window.reach(axis - 2)) + span, before), axis=axis)


def _results(n: Node, counts: Counts, window: Window, axis: int, size: Size) -> Size:
    stride, before = window.strides[axis], window.before[axis]
    if n.op == "ConvTranspose":
        return window.results[axis] - (window.sizes[axis] - size) * stride
    if _is_centred(n):
        return counts.quotient(size + stride - 1, stride)
    spare = size + before + window.after[axis] - window.span(axis)
    if not n.attr("ceil_mode"):
        return counts.quotient(spare, stride) + 1
    last = counts.quotient(spare + stride - 1, stride)
    # No window starts in the padding at the end.
    return counts.least(last, counts.quotient(size + before - 1, stride)) + 1


def _over_the_cells_in_use(n: Node, x: Padded, means: Tensor, window: Window) -> Tensor:
    """The buffer's windows have counted cells that the true ones do not."""
    counts_padding = bool(n.attr("count_include_pad"))
    is_padded = any(window.pads) or _is_centred(n)
    if not n.attr("ceil_mode") and (counts_padding or not is_padded):
        return means
    if counts_padding and is_padded:
        raise Declined("its last window counts part of the padding of a length that varies")
    ones = n.g.constant(np.ones((1, 1, *x.data.shape[2:])), x.data.type)
    shares = _slid(n, Padded(ones, (1, 1, *x.sizes[2:])), window, 0)
    return means / shares.clamp(1e-30, None)


def whole_map(n: Node) -> list[Tensor]:
    x = Padded.of(n.x)
    if not _sliding_axes(x):
        return rowwise.each_item(n)
    kind = "Max" if n.op == "GlobalMaxPool" else "Mean"
    return [rowwise.reduced(x, kind, range(2, x.rank)).trimmed()]
