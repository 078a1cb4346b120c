"""Recurrent layers over a number of steps that varies."""

import onnx_ir as ir

from doctor.rules.errors import Declined
from doctor.rules.graph.views import Node, Tensor
from doctor.rules.lengths.counts import is_fixed
from doctor.rules.lengths.padded import Padded, replaced, room_for, trimmed

_MOST_SEQUENCES = 4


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
