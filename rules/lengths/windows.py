"""The layers that slide along an axis whose length varies.

What follows the rows in use is filled with the layer's own padding, so the last windows are right.
"""

import numpy as np
import onnx_ir as ir

from doctor.rules.errors import Declined
from doctor.rules.graph.geometry import Window
from doctor.rules.graph.views import Node, Operand, Tensor
from doctor.rules.lengths import rowwise
from doctor.rules.lengths.counts import Counts, Size, is_fixed
from doctor.rules.lengths.padded import Padded, lowest, replaced, room_for, trimmed

_ZERO_POINTS = {"QLinearConv": 2, "ConvInteger": 2}
_FREE_OF_THE_SIZE = ("half_pixel", "asymmetric")
_MOST_SEQUENCES = 4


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
    result = n.g.like(n, x.filled(_padding(n, x), axes))[0]
    window = _window(n, x, result)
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


def _window(n: Node, x: Padded, result: Tensor) -> Window:
    weights = n[3] if n.op == "QLinearConv" else n.optional(1)
    kernel = n.attr("kernel_shape") or list(weights.shape[2:] if weights else ())
    window = Window.between(n, x.data, result, kernel)
    is_same = n.attr("auto_pad", "NOTSET").startswith("SAME")
    if n.attr("output_shape") or (is_same and n.op == "ConvTranspose"):
        raise Declined("its padding depends on a length that varies")
    if is_same and any(window.strides[axis - 2] > 1 for axis in _sliding_axes(x)):
        raise Declined("its padding depends on a length that varies")
    return window


def _results(n: Node, counts: Counts, window: Window, axis: int, size: Size) -> Size:
    stride, before = window.strides[axis], window.before[axis]
    if n.op == "ConvTranspose":
        return window.results[axis] - (window.sizes[axis] - size) * stride
    spare = size + before + window.after[axis] - window.span(axis)
    if not n.attr("ceil_mode"):
        return counts.quotient(spare, stride) + 1
    last = counts.quotient(spare + stride - 1, stride)
    # No window starts in the padding at the end.
    return counts.least(last, counts.quotient(size + before - 1, stride)) + 1


def _over_the_cells_in_use(n: Node, x: Padded, means: Tensor, window: Window) -> Tensor:
    """The buffer's windows have counted cells that the true ones do not."""
    counts_padding = bool(n.attr("count_include_pad"))
    if not n.attr("ceil_mode") and (counts_padding or not any(window.pads)):
        return means
    if counts_padding and any(window.pads):
        raise Declined("its last window counts part of the padding of a length that varies")
    ones = n.g.constant(np.ones((1, 1, *x.data.shape[2:])), x.data.type)
    shares = n.g.like(n, Padded(ones, (1, 1, *x.sizes[2:])).filled(0))[0]
    return means / shares.clamp(1e-30, None)


def whole_map(n: Node) -> list[Tensor]:
    x = Padded.of(n.x)
    if not _sliding_axes(x):
        return rowwise.each_item(n)
    kind = "Max" if n.op == "GlobalMaxPool" else "Mean"
    return [rowwise.reduced(x, kind, range(2, x.rank)).trimmed()]


def instance_norm(n: Node) -> list[Tensor]:
    x = Padded.of(n.x)
    if not _sliding_axes(x):
        return rowwise.each_item(n)
    scale, bias = (n[slot].along(1, x.rank) for slot in (1, 2))
    axes = range(2, x.rank)
    centred = x.data - rowwise.reduced(x, "Mean", axes).data
    variance = rowwise.reduced(Padded(centred * centred, x.sizes), "Mean", axes).data
    deviation = n.g.Sqrt(variance + n.attr("epsilon", 1e-5))
    return [trimmed(centred / deviation * scale + bias, x.sizes)]


def resize(n: Node) -> list[Tensor]:
    """By a whole factor. The last row in use is repeated, as the border of the buffer is."""
    x = Padded.of(n.x)
    if not (axes := _sliding_axes(x)):
        return rowwise.each_item(n)
    x.require_fixed([1])
    scales, mapping = n.optional(2), n.attr("coordinate_transformation_mode", "half_pixel")
    if not scales or not scales.size or n.attr("axes") or n.attr("exclude_outside"):
        raise Declined("it resizes an axis whose length varies, and not by a constant factor")
    factors = scales.array
    is_whole = factors[0] == 1 and all(factors[axis] % 1 == 0 for axis in axes)
    if not is_whole or mapping.removeprefix("pytorch_") not in _FREE_OF_THE_SIZE:
        raise Declined("where it samples depends on a length that varies")
    data = x.data
    for axis in axes:
        last = x.counts.tensor(x.counts.greatest(x.sizes[axis] - 1, 0))
        data = n.g.Gather(data, n.g.Min(np.arange(data.dim(axis)), last), axis=axis)
    (result,) = n.g.like(n, data)
    sizes = enumerate(x.sizes)
    return [
        trimmed(result, [result.dim(a) if is_fixed(s) else s * int(factors[a]) for a, s in sizes])
    ]


def short_time_spectra(n: Node) -> Tensor:
    x = Padded.of(n.x)
    x.require_fixed(range(2, x.rank))
    rowwise.require_fixed_weights(n)
    length = n[3].ints[0] if n.optional(3) else n[2].size
    (result,) = n.g.like(n, x.data)
    frames = x.counts.quotient(x.sizes[1] - length, n[1].ints[0]) + 1
    return trimmed(result, (x.sizes[0], frames, *result.shape[2:]))


def spectrum(n: Node) -> Tensor:
    x = Padded.of(n.x)
    axis = (n[2].ints[0] if n.optional(2) else n.attr("axis", 1 if n.opset < 20 else -2)) % x.rank
    x.require_fixed([axis, -1])
    (result,) = n.g.like(n, x.data)
    sizes = enumerate(x.sizes)
    return trimmed(result, [result.dim(a) if is_fixed(size) else size for a, size in sizes])


def recur(n: Node) -> list[Tensor]:
    """An LSTM, a GRU or an RNN. Its sequence lengths say where the steps in use end."""
    x = Padded.of(n.x)
    x.require_fixed([2])
    if n.attr("layout") or any(t and Padded.of(t).varying for t in n.slots[1:4]):
        raise Declined("it has its batch first, or weights whose size varies")
    steps, batch, _ = x.sizes
    room = x.data.dim(1)
    states = [t and _for_each_item(t, 1, room) for t in n.slots[5:7]]
    lengths = n.optional(4) and Padded(_for_each_item(n[4], 0, room), (batch,)).filled(0)
    if is_fixed(steps):
        results = _recurrent(n, x.data, lengths, states)
    else:
        lengths = lengths or x.counts.tensor(steps).cast(ir.DataType.INT32).expand([room])
        results = _one_by_one(n, x.filled(0), lengths, states)
    directions, hidden = n[2].dim(0), n[2].dim(2)
    sizes = [(steps, directions, batch, hidden), *[(directions, batch, hidden)] * 2]
    return list(map(trimmed, results, sizes))


def _for_each_item(tensor: Tensor, axis: int, room: int) -> Tensor:
    x = Padded.of(tensor)
    return x.fitted(room_for(tensor.g, replaced(x.sizes, axis, room)))


def _one_by_one(n: Node, x: Tensor, lengths: Tensor, states: list[Tensor | None]) -> list[Tensor]:
    """The kernel on vectors takes a length only for a batch of one."""
    if x.dim(1) > _MOST_SEQUENCES:
        return _recurrent(n, x, lengths, states)
    each = [
        _recurrent(n, x.take([i], 1), lengths.take([i], 0), [t and t.take([i], 1) for t in states])
        for i in range(x.dim(1))
    ]
    return [n.g.concat(parts, -2) for parts in zip(*each, strict=True)]


def _recurrent(
    n: Node, x: Tensor, lengths: Tensor | None, states: list[Tensor | None]
) -> list[Tensor]:
    return n.g.like(n, x, n[1], n[2], n.optional(3), lengths, *states)
