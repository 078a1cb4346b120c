"""Runs the branches of a graph in the order that needs the least memory at once."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from doctor.exporter.compiler.groups import Group
from doctor.rules.graph.operators import REARRANGING

_MOST_STATES, _MOST_CHOICES = 32, 8
_STATES_IN_ALL = 10_000


class _State(NamedTuple):
    """Some groups have run. `done` has a bit for each."""

    peak: int
    live: int
    done: int
    ready: tuple[int, ...]
    order: tuple[int, ...]


class _Graph:
    """A view shares the buffer of its input, and the parts of a Concat that of its result."""

    def __init__(self, groups: Sequence[Group], outputs: Collection[str]) -> None:
        makers = {spec.name: at for at, group in enumerate(groups) for spec in group.results}
        self.needs = [{makers[s.name] for s in g.operands if s.name in makers} for g in groups]
        self.unlocks: list[list[int]] = [[] for _ in groups]
        for at, needs in enumerate(self.needs):
            for earlier in needs:
                self.unlocks[earlier].append(at)
        homes, self.bytes = _buffers(groups)
        self.buffers = [
            {homes[spec.name] for spec in (*g.operands, *g.results) if spec.name in homes}
            for g in groups
        ]
        self.users = dict.fromkeys(self.bytes, 0)
        for at, buffers in enumerate(self.buffers):
            for buffer in buffers:
                self.users[buffer] |= 1 << at
        self.kept = {homes.get(name) for name in outputs}

    def start(self) -> _State:
        return _State(0, 0, 0, tuple(at for at, needs in enumerate(self.needs) if not needs), ())

    def after(self, state: _State, at: int) -> _State:
        done, buffers = state.done | 1 << at, self.buffers[at]
        live = state.live + sum(self.bytes[b] for b in buffers if not self.users[b] & state.done)
        spent = (b for b in buffers if not self.users[b] & ~done and b not in self.kept)
        freed = (n for n in self.unlocks[at] if all(done >> each & 1 for each in self.needs[n]))
        ready = tuple(sorted({*state.ready, *freed} - {at}))
        left = live - sum(self.bytes[buffer] for buffer in spent)
        return _State(max(state.peak, live), left, done, ready, (*state.order, at))


def _buffers(groups: Sequence[Group]) -> tuple[dict[str, str], dict[str, int]]:
    joined: dict[str, Group] = {}
    for group in groups:
        if group.head and group.head.op_type == "Concat":
            for part in group.operands:
                joined.setdefault(part.name, group)
    homes, sizes = dict[str, str](), dict[str, int]()
    for group in groups:
        for spec in group.results:
            if group.head and group.head.op_type in REARRANGING:
                source = homes.get(group.head.input(0).name)
                homes |= {spec.name: source} if source else {}
                continue
            whole = spec
            while whole.name in joined:
                whole = joined[whole.name].results[0]
            homes[spec.name], sizes[whole.name] = whole.name, whole.bytes
    return homes, sizes


def with_lower_peak(groups: Sequence[Group], outputs: Collection[str]) -> list[Group] | None:
    """None unless an order is found that seems better. It is a beam search."""
    graph = _Graph(groups, outputs)
    given, has_choices = graph.start(), False
    for at in range(len(groups)):
        has_choices |= len(given.ready) > 1
        given = graph.after(given, at)
    if not has_choices:
        return None
    width = min(max(_STATES_IN_ALL // len(groups), 1), _MOST_STATES)
    states = [graph.start()]
    for _ in groups:
        steps = (graph.after(s, at) for s in states for at in s.ready[:_MOST_CHOICES])
        best: dict[int, _State] = {}
        for state in sorted(steps, key=lambda state: (state.peak, state.live)):
            if state.peak < given.peak:
                best.setdefault(state.done, state)
        if not (states := list(best.values())[:width]):
            return None
    return [groups[at] for at in states[0].order]
