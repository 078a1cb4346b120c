"""Transforms of a signal whose length varies, and the sum of its frames."""

from collections.abc import Sequence

from doctor.rules.graph.geometry import transformed_axis
from doctor.rules.graph.views import Node, Tensor
from doctor.rules.lengths import rowwise
from doctor.rules.lengths.counts import Size, is_fixed, plain
from doctor.rules.lengths.entries import sizes_in
from doctor.rules.lengths.padded import Padded, room_for, trimmed
from doctor.rules.lengths.rearranging import reshaped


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
    x.require_fixed([transformed_axis(n), -1])
    (result,) = n.g.like(n, x.data)
    sizes = enumerate(x.sizes)
    return trimmed(result, [result.dim(a) if is_fixed(size) else size for a, size in sizes])


def overlap_add(n: Node) -> Tensor:
    """A Col2Im. The patches that are not in use add zeros."""
    x, kernel = Padded.of(n.x), n[2].ints
    x.require_fixed([1])
    counts, rank = x.counts, len(kernel)
    image = list(map(counts.as_length, sizes_in(n[1])))
    strides, dilations = (n.attr(name) or [1] * rank for name in ("strides", "dilations"))
    pads = n.attr("pads") or [0] * 2 * rank

    def patches(sizes: Sequence[Size]) -> list[Size]:
        along = []
        for axis, size in enumerate(sizes):
            span = (kernel[axis] - 1) * dilations[axis] + 1
            spare = size + pads[axis] + pads[rank + axis] - span
            along.append(plain(counts.quotient(spare, strides[axis]) + 1))
        return along

    room = room_for(n.g, image)
    grid = Padded.of(reshaped(x, [*x.sizes[:2], *patches(image)]))
    grid = Padded(grid.fitted([*x.data.shape[:2], *patches(room)]), grid.sizes)
    columns = grid.filled(0, range(2, grid.rank)).reshape(*x.data.shape[:2], -1)
    (result,) = n.g.like(n, columns, room)
    return trimmed(result, (x.sizes[0], result.dim(1), *image))
