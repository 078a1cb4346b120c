"""Norms, whose means are over the rows in use."""

from collections.abc import Sequence

from doctor.rules.errors import Declined
from doctor.rules.graph.views import Node, Tensor
from doctor.rules.lengths import rowwise
from doctor.rules.lengths.padded import Padded, replaced, trimmed


def instance_norm(n: Node) -> list[Tensor]:
    x = Padded.of(n.x)
    if x.varying == [0]:
        return rowwise.each_item(n)
    return [trimmed(_per_channel(n, _normalised(n, x, range(2, x.rank))), x.sizes)]


def group_norm(n: Node) -> list[Tensor]:
    x = Padded.of(n.x)
    if x.varying == [0]:
        return rowwise.each_item(n)
    x.require_fixed([1])
    groups, shape = n.attr("num_groups"), x.data.shape
    parted = groups, shape[1] // groups
    data = x.data.reshape(*replaced(shape, 1, *parted))
    result = _normalised(n, Padded(data, replaced(x.sizes, 1, *parted)), range(2, data.rank))
    if n[1].size == shape[1]:  # opset 18 scales each group
        result = result.reshape(*shape)
    return [trimmed(_per_channel(n, result).reshape(*shape), x.sizes)]


def layer_norm(n: Node) -> list[Tensor]:
    """Also an RMSNormalization."""
    x = Padded.of(n.x)
    axes = range(n.axis(-1), x.rank)
    rowwise.require_fixed_weights(n)
    if set(axes).isdisjoint(x.varying):
        results = n.g.like(n, x.data)
        return [trimmed(y, (*x.sizes[: axes[0]], *y.shape[axes[0] :])) for y in results]
    if n.uses_output(1) or n.uses_output(2):
        raise Declined("it returns its statistics along an axis whose length varies")
    return [trimmed(_normalised(n, x, axes) * n[1] + (n.optional(2) or 0), x.sizes)]


def lp_norm(n: Node) -> Tensor:
    x = Padded.of(n.x)
    return trimmed(n.g.like(n, x.filled(0, [n.axis(-1)]))[0], x.sizes)


def _normalised(n: Node, x: Padded, axes: Sequence[int]) -> Tensor:
    centred = x.data
    if n.op != "RMSNormalization":
        centred -= rowwise.reduced(x, "Mean", axes).data
    variance = rowwise.reduced(Padded(centred * centred, x.sizes), "Mean", axes).data
    return centred / n.g.Sqrt(variance + n.attr("epsilon", 1e-5))


def _per_channel(n: Node, x: Tensor) -> Tensor:
    return x * n[1].along(1, x.rank) + n[2].along(1, x.rank)
