"""The operators that compute on a padded tensor, without letting an unused row into a result."""

from collections.abc import Iterable, Sequence

import numpy as np
import onnx_ir as ir

from doctor.rules.errors import Declined
from doctor.rules.graph.geometry import reduced_axes
from doctor.rules.graph.views import Node, Tensor
from doctor.rules.lengths.counts import Counts, Size, is_fixed, product
from doctor.rules.lengths.entries import sizes_in
from doctor.rules.lengths.padded import Padded, highest, lowest, replaced, room_for, trimmed


def broadcast(
    operands: Sequence[Padded], also: Sequence[Size] = ()
) -> tuple[list[Tensor], list[Size]]:
    """Buffers that broadcast as the operands do, and the sizes of the result."""
    counts, rank = operands[0].counts, max(len(also), *(each.rank for each in operands))
    lifted = [each.with_rank(rank) if each.varying else each for each in operands]
    shapes = [(*[1] * (rank - len(s)), *s) for s in (also, *(each.sizes for each in operands))]
    sizes = [_common(counts, along) for along in zip(*shapes, strict=True)]
    return [_stretched(each, sizes) for each in lifted], sizes


def _common(counts: Counts, sizes: Iterable[Size]) -> Size:
    """Two sizes that vary differently must be equal when they meet, unless one is 1."""
    first, *others = sorted(dict.fromkeys(s for s in sizes if s != 1), key=is_fixed) or [1]
    if others and is_fixed(others[-1]):
        return others[-1]
    for other in others:
        first = counts.if_negative(first - 1, 0, counts.if_negative(first - 2, other, first))
    return first


def _stretched(x: Padded, sizes: Sequence[Size]) -> Tensor:
    if not x.varying:
        return x.data
    room = room_for(x.data.g, sizes)
    data = x.fitted(
        [room[axis] if axis in x.varying else size for axis, size in enumerate(x.sizes)]
    )
    for axis in x.varying:
        if x.sizes[axis] != sizes[axis] and data.size:
            is_single = x.counts.tensor(x.sizes[axis]).compare("Equal", 1)
            places = data.g.constant([0]).where(is_single, np.arange(room[axis]))
            data = data.g.Gather(data, places, axis=axis)
    return data


def elementwise(n: Node) -> Tensor:
    operands, sizes = broadcast(list(map(Padded.of, n.inputs)))
    return trimmed(n.g.like(n, *operands)[0], sizes)


def each_element(n: Node) -> list[Tensor]:
    """For an operator whose other inputs are its parameters."""
    x = Padded.of(n.x)
    results = n.g.like(n, x.data, *(t and Padded.of(t).data for t in n.slots[1:]))
    return [trimmed(y, x.sizes) if y.rank == x.rank else y for y in results]


def each_item(n: Node) -> list[Tensor]:
    """For a layer whose first axis is a batch."""
    x = Padded.of(n.x)
    x.require_fixed(range(1, x.rank))
    require_fixed_weights(n)
    results = n.g.like(n, x.data)
    if any(y.shape[:1] != x.data.shape[:1] for y in results):
        raise Declined("it works along an axis whose length depends on the data")
    return [trimmed(y, (x.sizes[0], *y.shape[1:])) for y in results]


def require_fixed_weights(n: Node) -> None:
    if any(Padded.of(tensor).varying for tensor in n.inputs[1:]):
        raise Declined("the size of its weights depends on the data")


def each_place(n: Node) -> list[Tensor]:
    """For a layer that looks only across the channels."""
    x = Padded.of(n.x)
    if n.attr("training_mode") or n.uses_output(1):
        raise Declined("it takes statistics along an axis whose length varies")
    x.require_fixed([1] if x.rank > 1 else [])
    return each_element(n)


def each_row(n: Node) -> Tensor:
    """For a product of bytes with a matrix of fixed size."""
    x = Padded.of(n.x)
    x.require_fixed([-1])
    require_fixed_weights(n)
    if n[3 if n.op == "QLinearMatMul" else 1].rank != 2:
        raise Declined("it multiplies batches of a length that varies")
    (result,) = n.g.like(n, x.data)
    return trimmed(result, replaced(x.sizes, -1, result.dim(-1)))


def along_an_axis(n: Node) -> Tensor:
    x = Padded.of(n.x)
    is_running = n.op.startswith("Cum")
    neutral = int(n.op == "CumProd") if is_running else lowest(x.data.type)
    data = x.filled(neutral, [n[1].ints[0] if is_running else n.axis(-1)])
    return trimmed(n.g.like(n, data)[0], x.sizes)


def reduce(n: Node) -> Tensor:
    x, kind = Padded.of(n.x), n.op.removeprefix("Reduce").removeprefix("Arg")
    axes = [n.axis(0)] if n.op.startswith("Arg") else reduced_axes(n)
    terms, keeps = product([x.sizes[axis] for axis in axes]), n.attr("keepdims", 1)
    if n.op in ("ReduceMean", "ReduceMax", "ReduceMin") and not is_fixed(terms):
        kept = reduced(x, kind, axes).data
        result = kept.reshape(
            *(size for a, size in enumerate(kept.shape) if keeps or a not in axes)
        )
    else:
        (result,) = n.g.like(n, x.filled(_neutral(kind, x), axes))
    if n.attr("select_last_index") and not is_fixed(terms):
        result = result.clamp(None, x.counts.tensor(terms - 1).reshape())
    sizes = _without(x.sizes, axes)
    return trimmed(result, [size for axis, size in enumerate(sizes) if keeps or axis not in axes])


def reduced(x: Padded, kind: str, axes: Sequence[int]) -> Padded:
    """A Mean, Max or Min that keeps its axes. The fixed ones go first, to leave less to fill."""
    terms, step = product([x.sizes[axis] for axis in axes]), "Sum" if kind == "Mean" else kind
    fixed = [axis for axis in axes if axis not in x.varying and x.sizes[axis] > 1]
    x = Padded(x.data.reduce(step, fixed), _without(x.sizes, fixed))
    data = x.filled(_neutral(kind, x), axes).reduce(step, set(axes).difference(fixed))
    if kind == "Mean":
        data /= x.counts.tensor(x.counts.greatest(terms, 1)).cast(data.type).reshape()
    return Padded(data, _without(x.sizes, axes))


def _neutral(kind: str, x: Padded) -> float:
    extremes = {"Max": lowest, "LogSumExp": lowest, "Min": highest}
    return extremes[kind](x.data.type) if kind in extremes else int(kind == "Prod")


def _without(sizes: Sequence[Size], axes: Sequence[int]) -> tuple[Size, ...]:
    return tuple(1 if axis in axes else size for axis, size in enumerate(sizes))


def matmul(n: Node) -> Tensor:
    return _product(Padded.of(n.x), Padded.of(n[1])).trimmed()


def gemm(n: Node) -> Tensor:
    a, b = (
        Padded(x.data.transpose(1, 0), x.sizes[::-1]) if n.attr(f"trans{letter}") else x
        for x, letter in zip(map(Padded.of, n.inputs), "AB", strict=False)
    )
    result = _product(a, b)
    data = result.data * n.attr("alpha", 1.0)
    if bias := n.optional(2):
        data += _stretched(Padded.of(bias).with_rank(2), result.sizes) * n.attr("beta", 1.0)
    return trimmed(data, result.sizes)


def _product(a: Padded, b: Padded) -> Padded:
    inner = max(b.rank - 2, 0)
    depth = min(a.data.dim(-1), b.data.dim(inner))
    batch = max(a.rank, b.rank, 2) - 2
    shapes = [(*[1] * (batch - len(x.sizes[:-2])), *x.sizes[:-2]) for x in (a, b)]
    if any(p != q and 1 not in (p, q) for p, q in zip(*shapes, strict=True)):
        raise Declined("its two batches may differ in length")
    sizes = [q if p == 1 else p for p, q in zip(*shapes, strict=True)]
    sizes += [*a.sizes[-2:-1], *b.sizes[inner + 1 :]]
    room_for(a.data.g, sizes)
    left, right = (
        Padded(x.fitted(replaced(x.data.shape, axis, depth)), x.sizes).filled(0, [axis])
        for x, axis in ((a, -1), (b, inner))
    )
    return Padded(a.data.g.MatMul(left, right), tuple(sizes))


def einsum(n: Node) -> Tensor:
    equation = n.attr("equation").replace(" ", "")
    if "->" not in equation or "." in equation:
        raise Declined("its equation does not name each axis of a tensor whose length varies")
    terms, kept = equation.split("->")
    operands = list(zip(terms.split(","), map(Padded.of, n.inputs), strict=True))
    sizes: dict[str, Size] = {}
    for letters, x in operands:
        for letter, size in zip(letters, x.sizes, strict=True):
            if sizes.get(letter, 1) == 1:
                sizes[letter] = size
            elif size not in (1, sizes[letter]):
                raise Declined("two of its axes with one letter may differ in length")
    filled = [x.filled(0, [i for i, a in enumerate(own) if a not in kept]) for own, x in operands]
    return trimmed(n.g.like(n, *filled)[0], [sizes[letter] for letter in kept])


def one_hot(n: Node) -> Tensor:
    x = Padded.of(n.x)
    (result,) = n.g.like(n, x.data, n.g.constant(n[1].array))
    axis = n.attr("axis", -1) % result.rank
    return trimmed(result, (*x.sizes[:axis], result.dim(axis), *x.sizes[axis:]))


def grid_sample(n: Node) -> Tensor:
    image, grid = Padded.of(n.x), Padded.of(n[1])
    image.require_fixed(range(1, image.rank))
    points = grid.fitted(replaced(grid.data.shape, 0, image.data.dim(0)))
    return trimmed(n.g.like(n, image.data, points)[0], (*image.sizes[:2], *grid.sizes[1:-1]))


def roi_align(n: Node) -> Tensor:
    image, regions = Padded.of(n.x), Padded.of(n[1])
    image.require_fixed(range(image.rank))
    window = (n.attr("output_height", 1), n.attr("output_width", 1))
    sizes = (regions.sizes[0], image.sizes[1], *window)
    items = Padded(Padded.of(n[2]).fitted(room_for(n.g, sizes)[:1]), sizes[:1]).filled(0)
    return trimmed(n.g.like(n, image.data, regions.filled(0), items)[0], sizes)


def either(n: Node) -> Tensor:
    """One of two results that have both been computed: an If's, or a Loop's with a trip more."""
    a, b = Padded.of(n[1]), Padded.of(n[2])
    if a.rank != b.rank:
        raise Declined("its branches give results of different ranks")
    taken = sizes_in(n.x.reshape(1).cast(ir.DataType.INT64))[0] if a.sizes != b.sizes else 0
    sizes = [a.counts.if_negative(-taken, p, q) for p, q in zip(a.sizes, b.sizes, strict=True)]
    room = room_for(n.g, sizes)
    if not a.data.size or not b.data.size:
        return trimmed(a.data if a.data.size else b.data, sizes)
    return trimmed(a.fitted(room).where(n.x.reshape(), b.fitted(room)), sizes)
