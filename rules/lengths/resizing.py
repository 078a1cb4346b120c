"""The operators that stretch an axis whose length varies, or stretch one to such a length."""

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from doctor.rules.errors import Declined
from doctor.rules.graph.views import Node, Tensor
from doctor.rules.lengths.counts import Size, counts_of, is_fixed, plain
from doctor.rules.lengths.entries import sizes_in
from doctor.rules.lengths.padded import Padded, replaced, room_for, trimmed

_INT64 = ir.DataType.INT64
_FREE_OF_THE_SIZE = ("half_pixel", "pytorch_half_pixel", "asymmetric")
_TIE = 1e-6
"""ONNX Runtime takes a place that is this near to the middle of two rows for a tie."""


def move_blocks(n: Node) -> Tensor:
    """A DepthToSpace or a SpaceToDepth."""
    x, block = Padded.of(n.x), n.attr("blocksize")
    x.require_fixed([1])
    if n.op == "DepthToSpace":
        data, sizes = x.data, [size * block for size in x.sizes[2:]]
    else:
        sizes = [x.counts.quotient(size, block) for size in x.sizes[2:]]
        data = x.fitted([*x.data.shape[:2], *(size * block for size in room_for(n.g, sizes))])
    (result,) = n.g.like(n, data)
    return trimmed(result, (x.sizes[0], result.dim(1), *sizes))


def resize(n: Node) -> Tensor:
    x = Padded.of(n.x)
    if n.attr("keep_aspect_ratio_policy", "stretch") != "stretch":
        raise Declined("it keeps the aspect ratio of a size that varies")
    sizes, scales = _sizes_and_scales(n, x)
    varying = [a for a in range(x.rank) if not (is_fixed(x.sizes[a]) and is_fixed(sizes[a]))]
    if all(_repeats_along(n, scales[axis]) for axis in varying):
        return trimmed(_as_a_buffer(n, x, sizes, scales), sizes)
    _require_two_taps(n)
    # ONNX Runtime copies a tensor that keeps its shape, whatever the scales.
    changes = n.g.Abs(x.counts.vector(sizes) - x.counts.vector(x.sizes)).reduce("Max", [0])
    for axis in range(x.rank):
        if not _is_one(scales[axis]):
            scale = scales[axis].where(changes.compare("Greater", 0), 1)
            places = _places(n, x.sizes[axis], sizes[axis], scale)
            x = Padded(_sampled(n, x, axis, places), replaced(x.sizes, axis, sizes[axis]))
    return x.trimmed()


def _sizes_and_scales(n: Node, x: Padded) -> tuple[list[Size], list[Tensor]]:
    counts, axes = x.counts, n.attr("axes") or range(x.rank)
    sizes, scales = list(x.sizes), [n.g.constant([1.0])] * x.rank
    if (given := n.optional(2)) and given.size:
        for axis, scale in zip(axes, given.array.tolist(), strict=True):
            scales[axis] = n.g.constant([scale])
            if scale.is_integer():
                sizes[axis] = plain(x.sizes[axis] * int(scale))
            else:
                (sizes[axis],) = sizes_in((_as_float(n, x.sizes[axis]) * scale).cast(_INT64))
        return sizes, scales
    for axis, size in zip(axes, sizes_in(n[3]), strict=True):
        before, after = x.sizes[axis], counts.as_length(size)
        factor = counts.quotient(after, before)
        if is_fixed(factor) and plain(before * factor) == after:
            scales[axis] = n.g.constant([float(factor)])
        else:
            scales[axis] = _as_float(n, after) / _as_float(n, counts.greatest(before, 1))
        sizes[axis] = after
    return sizes, scales


def _as_float(n: Node, size: Size) -> Tensor:
    return counts_of(n.g).tensor(size).to_float()


def _is_one(scale: Tensor) -> bool:
    return scale.is_constant and scale.array.item() == 1


def _mapping(n: Node) -> str:
    return str(n.attr("coordinate_transformation_mode", "half_pixel"))


def _repeats_along(n: Node, scale: Tensor) -> bool:
    """Whether each result is made alike, however long the axis is."""
    if _is_one(scale):
        return _mapping(n) != "tf_crop_and_resize"
    is_whole = scale.is_constant and scale.array.item().is_integer()
    has_plain_border = not (n.attr("exclude_outside") or n.attr("antialias"))
    return is_whole and has_plain_border and _mapping(n) in _FREE_OF_THE_SIZE


def _as_a_buffer(n: Node, x: Padded, sizes: Sequence[Size], scales: Sequence[Tensor]) -> Tensor:
    """The last row in use is repeated, as the border of the buffer is."""
    data, shape = x.data, list(sizes)
    for axis in x.varying:
        shape[axis] = data.dim(axis) * int(scales[axis].array.item())
        if not _is_one(scales[axis]):
            last = x.counts.tensor(x.counts.greatest(x.sizes[axis] - 1, 0))
            data = n.g.Gather(data, n.g.Min(np.arange(data.dim(axis)), last), axis=axis)
    if not n.optional(3):
        return n.g.like(n, data)[0]
    wanted = [shape[axis] for axis in n.attr("axes") or range(x.rank)]
    return n.g.like(n, data, n.optional(1), None, wanted)[0]


def _require_two_taps(n: Node) -> None:
    mode = n.attr("mode", "nearest")
    is_linear = mode == "linear" and n.x.is_float and not n.attr("antialias")
    if mode != "nearest" and not is_linear:
        raise Declined("along a length that varies, it must be nearest, or linear on floats")
    if _mapping(n) not in (*_FREE_OF_THE_SIZE, "align_corners"):
        raise Declined(f"it has {_mapping(n)} along a length that varies")


def _places(n: Node, before: Size, after: Size, scale: Tensor) -> Tensor:
    """Where in the input each result lies. A last bit can pick a row, so the steps are the
    runtime's."""
    results = n.g.constant(np.arange(room_for(n.g, [after])[0], dtype=np.float32))
    last, last_result = _as_float(n, before - 1), _as_float(n, after - 1)
    if _mapping(n) == "align_corners":
        places = results * last / last_result.clamp(1, None)
    elif _mapping(n) == "asymmetric":
        places = results / scale
    else:
        places = (results + 0.5) / scale - 0.5
    if _mapping(n) == "pytorch_half_pixel":
        places = places.where(last_result.compare("Greater", 0), 0)
    return places.clamp(0, last.clamp(0, None))


def _sampled(n: Node, x: Padded, axis: int, places: Tensor) -> Tensor:
    data = x.filled(0, [axis])

    def rows(at: Tensor) -> Tensor:
        return n.g.Gather(data, at.cast(_INT64).clamp(0, data.dim(axis) - 1), axis=axis)

    first = n.g.Floor(places)
    share = places - first
    if n.attr("mode", "nearest") == "linear":
        weight = share.along(axis, x.rank)
        return rows(first) * (1 - weight) + rows(n.g.Ceil(places)) * weight
    most_share = {
        "floor": 1,
        "ceil": 0,
        "round_prefer_floor": 0.5 + _TIE,
        "round_prefer_ceil": 0.5 - _TIE,
    }[n.attr("nearest_mode", "round_prefer_floor")]
    return rows(first + (share > most_share))
