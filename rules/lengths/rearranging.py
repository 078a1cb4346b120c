"""The operators that give a padded tensor another shape."""

import math
from collections.abc import Sequence

import numpy as np

from doctor.rules.errors import Declined
from doctor.rules.graph.analyses.intervals import union
from doctor.rules.graph.primitives import APPEND
from doctor.rules.graph.views import Node, Operand, Tensor
from doctor.rules.lengths.counts import Size, counts_of, is_fixed, plain, product, with_zero_for
from doctor.rules.lengths.entries import sizes_in
from doctor.rules.lengths.padded import Padded, replaced, room_for, trimmed
from doctor.rules.lengths.rowwise import broadcast
from doctor.rules.lengths.selections import true_places
from doctor.rules.lengths.squeezing import is_indifferent_to_its_rank


def shape(n: Node) -> Tensor:
    x = Padded.of(n.x)
    if n.op == "Size":
        return x.counts.tensor(product(x.sizes)).reshape()
    sizes = x.sizes[n.attr("start", 0) : n.attr("end")]
    return x.counts.vector(sizes) if sizes else n.g.constant([])


def transpose(n: Node) -> Tensor:
    x = Padded.of(n.x)
    order = n.attr("perm", range(x.rank)[::-1])
    return trimmed(x.data.transpose(*order), [x.sizes[axis] for axis in order])


def squeeze(n: Node) -> Tensor:
    x = Padded.of(n.x)
    ones = [axis for axis, size in enumerate(x.sizes) if size == 1]
    if not n.optional(1) and any(1 in x.counts.bounds(x.sizes[axis]) for axis in x.varying):
        is_first = all(axis in ones for axis in range(x.varying[0]))
        if len(x.varying) > 1 or not is_indifferent_to_its_rank(n.y, is_first):
            raise Declined("it has no axes, so the rank of its result depends on the data")
        n.g.effects.squeezed_axes[n.y.value.name or ""] = ones
        n.g.note(
            "A Squeeze has no axes. With one row the original drops that axis too, and the "
            "program keeps it. The values are the same."
        )
    gone = {axis % x.rank for axis in n[1].ints} if n.optional(1) else set(ones)
    return reshaped(x, [size for axis, size in enumerate(x.sizes) if axis not in gone])


def unsqueeze(n: Node) -> Tensor:
    x = Padded.of(n.x)
    sizes = list(x.sizes)
    for axis in sorted(axis % (x.rank + n[1].size) for axis in n[1].ints):
        sizes.insert(axis, 1)
    return reshaped(x, sizes)


def flatten(n: Node) -> Tensor:
    x, axis = Padded.of(n.x), n.attr("axis", 1)
    return reshaped(x, [product(x.sizes[:axis]), product(x.sizes[axis:])])


def reshape(n: Node) -> Tensor:
    x, sizes = Padded.of(n.x), sizes_in(n[1])
    counts = x.counts
    if not n.attr("allowzero"):
        sizes = [x.sizes[axis] if size == 0 else size for axis, size in enumerate(sizes)]
    if any(not is_fixed(size) and counts.bounds(size).low < 0 for size in sizes):
        raise Declined("its new shape is an input", "give that input its value with --const")
    shared_axes = range(min(len(sizes), x.rank))
    actual = _completed(x, sizes) if n.attr("allowzero") else _zeros_copied(x, sizes, shared_axes)
    return reshaped(
        x, [counts.least(size, x.data.size) if x.data.size else size for size in actual]
    )


def _zeros_copied(x: Padded, sizes: Sequence[Size], axes: Sequence[int]) -> Sequence[Size]:
    """On these axes, a size that turns out to be 0 stands for the input's own size there."""
    if not axes:
        return _completed(x, sizes)
    size, usual = sizes[axes[0]], _zeros_copied(x, sizes, axes[1:])
    if is_fixed(size) or x.counts.bounds(size).low > 0:
        return usual
    at_zero = Padded(x.data, with_zero_for(size, x.sizes))
    if (own := at_zero.sizes[axes[0]]) == 0:
        return usual
    copied = _zeros_copied(at_zero, replaced(with_zero_for(size, sizes), axes[0], own), axes[1:])
    if is_fixed(excess := plain(product(copied) - product(at_zero.sizes))) and excess:
        return usual  # the original refuses such an input
    return [x.counts.if_negative(size - 1, a, b) for a, b in zip(copied, usual, strict=True)]


def _completed(x: Padded, sizes: Sequence[Size]) -> Sequence[Size]:
    """A size of -1 takes all that the others leave."""
    if -1 not in sizes:
        return sizes
    rest = product([size for size in sizes if size != -1])
    return replaced(sizes, sizes.index(-1), x.counts.quotient(product(x.sizes), rest))


def reshaped(x: Padded, sizes: Sequence[Size]) -> Tensor:
    g, room = x.data.g, room_for(x.data.g, sizes)
    if not x.data.size or 0 in room:
        return trimmed(x.fitted(room), sizes)
    if [size for size in x.sizes if size != 1] == [size for size in sizes if size != 1]:
        return trimmed(x.data.reshape(*room), sizes)
    before, after = _leading_fixed(x.sizes), _leading_fixed(sizes)
    outer = before if before == after else 1
    flat = _flattened(x, outer)
    if _is_dense(sizes, outer):
        flat = Padded(flat, flat.shape).fitted([outer, math.prod(room) // outer])
        return trimmed(flat.reshape(*room), sizes)
    places = g.constant([0])
    for axis, size in enumerate(room):
        stride = x.counts.tensor(product(sizes[axis + 1 :]))
        places = places + (stride * np.arange(size)).along(axis, len(room))
    dense = flat if outer == 1 else _flattened(x, 1)
    inside = places.clamp(0, dense.size - 1)  # what is unused may point anywhere
    return trimmed(g.Gather(dense.reshape(-1), inside), sizes)


def _leading_fixed(sizes: Sequence[Size]) -> int:
    """The product of the sizes before the first that varies, or 1 if none does."""
    first = next((axis for axis, size in enumerate(sizes) if not is_fixed(size)), 0)
    return int(product(sizes[:first]))


def _is_dense(sizes: Sequence[Size], outer: int) -> bool:
    """Whether a buffer, seen as `outer` rows, has no gaps between the elements of a row."""
    return sum(not is_fixed(size) for size in sizes) <= 1 and _leading_fixed(sizes) == outer


def _flattened(x: Padded, outer: int) -> Tensor:
    """As `outer` rows, each of which starts with its elements in use."""
    if _is_dense(x.sizes, outer):
        return x.data.reshape(outer, -1)
    g = x.data.g
    in_use = Padded(g.constant(np.ones(x.data.shape, bool)), x.sizes).filled(False)
    places, _ = true_places(in_use.reshape(outer, -1).take([0], 0).reshape(-1))
    return g.Gather(x.data.reshape(outer, -1), places.reshape(-1), axis=1)


def expand(n: Node) -> Tensor:
    wanted = list(map(counts_of(n.g).as_length, sizes_in(n[1])))
    (data,), sizes = broadcast([Padded.of(n.x)], wanted)
    return trimmed(data.expand(room_for(n.g, sizes)), sizes)


def tile(n: Node) -> Tensor:
    x = Padded.of(n.x)
    repeats = list(map(x.counts.as_length, sizes_in(n[1])))
    spread = [size for pair in zip(repeats, x.sizes, strict=True) for size in pair]
    once = x.data.reshape(*(size for dim in x.data.shape for size in (1, dim)))
    copies = Padded(once.expand(room_for(n.g, spread)), tuple(spread))
    return reshaped(copies, [plain(a * b) for a, b in zip(repeats, x.sizes, strict=True)])


def concat(n: Node) -> Tensor:
    return _joined(list(map(Padded.of, n.inputs)), n.axis(0)).trimmed()


def _joined(parts: Sequence[Padded], axis: int) -> Padded:
    g, counts = parts[0].data.g, parts[0].counts
    parts = [part for part in parts if part.sizes[axis] != 0] or parts[:1]
    across = zip(*(part.sizes for part in parts), strict=True)
    others = [next(filter(is_fixed, sizes), sizes[0]) for sizes in across]
    lengths = [part.sizes[axis] for part in parts]
    sizes = replaced(others, axis, plain(sum(lengths)))
    room = room_for(g, sizes)
    rooms = [part.data.dim(axis) for part in parts]
    pieces = [part.fitted(replaced(room, axis, part.data.dim(axis))) for part in parts]
    if len(parts) == 2 and not is_fixed(lengths[0]) and all(piece.size for piece in pieces):
        bounds = union([piece.range for piece in pieces])
        result = pieces[0].type, replaced(room, axis, sum(rooms)), bounds
        inputs = [pieces[0], counts.tensor(lengths[0]), pieces[1]]
        return Padded(g.primitive(APPEND, inputs, [result], axis=axis)[0], sizes)
    data = g.concat(pieces, axis)
    if all(map(is_fixed, lengths[:-1])) or not data.size:
        return Padded(data, sizes)

    def in_use() -> Sequence[Tensor]:
        rows = (
            Padded(g.constant(np.ones(k, bool)), (n,)) for k, n in zip(rooms, lengths, strict=True)
        )
        return true_places(g.concat([each.filled(False) for each in rows], 0))

    places, count = counts.shared(("Concat", *lengths, *rooms), in_use)
    if not is_fixed(sizes[axis]):
        counts.holding(sizes[axis], count)
    return Padded(g.Gather(data, places.reshape(-1), axis=axis), sizes)


def pad(n: Node) -> Tensor:
    x, amounts = Padded.of(n.x), sizes_in(n[1])
    axes = [axis % x.rank for axis in n[3].ints] if n.optional(3) else range(x.rank)
    pairs = zip(axes, amounts[: len(axes)], amounts[len(axes) :], strict=True)
    changed = {axis: (before, after) for axis, before, after in pairs if before != 0 or after != 0}
    if all(map(is_fixed, amounts)) and not changed.keys() & set(x.varying):
        (data,) = n.g.like(n, x.data, amounts)
        return trimmed(data, [data.dim(a) if a in changed else x.sizes[a] for a in range(x.rank)])
    for axis, (before, after) in changed.items():
        if (mode := n.attr("mode", "constant")) == "constant":
            x = _padded_along(x, axis, before, after, n.optional(2) or 0)
        else:
            x = _repeated_along(x, axis, before, after, mode)
    return x.trimmed()


def _repeated_along(x: Padded, axis: int, before: Size, after: Size, mode: str) -> Padded:
    g, counts = x.data.g, x.counts
    if min(counts.bounds(before).low, counts.bounds(after).low) < 0:
        raise Declined("it may crop an axis whose length varies, and repeats its cells")
    sizes = replaced(x.sizes, axis, counts.as_length(before + x.sizes[axis] + after))
    places = g.Sub(np.arange(room_for(g, sizes)[axis]), counts.tensor(before))
    last = counts.tensor(counts.greatest(x.sizes[axis] - 1, 0))
    if mode == "wrap":
        places = g.Mod(places, last + 1)
    elif mode == "reflect":
        places = last - g.Abs(g.Mod(places, (last * 2).clamp(1, None)) - last)
    inside = places.clamp(0, last).clamp(0, x.data.dim(axis) - 1)
    return Padded(g.Gather(x.data, inside, axis=axis), sizes)


def _padded_along(x: Padded, axis: int, before: Size, after: Size, value: Operand) -> Padded:
    g, counts = x.data.g, x.counts
    length = counts.as_length(before + x.sizes[axis] + after)
    if counts.bounds(before).low < 0:
        return _shifted(x, axis, before, length, value)
    if before != 0:
        sizes = replaced(x.sizes, axis, counts.as_length(before))
        start = Padded(x.fitted(room_for(g, sizes)), sizes).with_size(axis, 0)
        x = _joined([Padded(start.filled(value, [axis]), sizes), x], axis)
    sizes = replaced(x.sizes, axis, length)
    return Padded(Padded(x.fitted(room_for(g, sizes)), x.sizes).filled(value, [axis]), sizes)


def _shifted(x: Padded, axis: int, by: Size, length: Size, value: Operand) -> Padded:
    """For padding that may crop the start."""
    g, sizes = x.data.g, replaced(x.sizes, axis, length)
    places = g.Sub(np.arange(room_for(g, sizes)[axis]), x.counts.tensor(by))
    end = x.counts.tensor(x.sizes[axis])
    is_inside = g.And(places.compare("GreaterOrEqual", 0), places.compare("Less", end))
    taken = g.Gather(x.data, places.clamp(0, x.data.dim(axis) - 1), axis=axis)
    return Padded(taken.where(is_inside.along(axis, x.rank), value), sizes)
