"""Chooses the stretches of layers that run in strips: to fit the RAM, or to stay in the cache."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

from doctor.exporter.compiler.groups import Group
from doctor.exporter.compiler.memory.strips import Stretch, stretches_ending_in
from doctor.exporter.compiler.views import BYTES

Plan = list[Group | Stretch]

_LONGEST = 48
_CALLS_OF_NEW_CODE = 8
"""The first and the last strip of a layer need code of their own, which weighs as these calls."""
CACHED_BYTES = 512 << 10
"""The second-level cache of a Pi 5. With half of it, strips of floats gained nothing."""
_SHARE_WORTH_NEW_CODE = 1 / 4
_FEWEST_CHANNELS_OF_WINOGRAD = 16


@dataclass(frozen=True)
class Occupancy:
    """The bytes of the arena that are live when no layer runs in strips."""

    before: Sequence[int]
    during: Sequence[int]


@dataclass(frozen=True)
class Choices:
    groups: Sequence[Group]
    ending_at: Sequence[Sequence[Stretch]]

    @classmethod
    def of(cls, groups: Sequence[Group], outputs: Collection[str]) -> "Choices":
        needed_later, ending_at = set(outputs), []
        for end in reversed(range(len(groups))):
            before = groups[max(end - _LONGEST, 0) : end + 1]
            ending_at.append(list(stretches_ending_in(before, needed_later)))
            needed_later.update(spec.name for spec in groups[end].operands)
        return cls(groups, ending_at[::-1])

    def cheapest(
        self,
        cost_alone: Callable[[int], float],
        in_strips: Callable[[int, Stretch], tuple[float, Stretch]],
        join: Callable[[float, float], float] = lambda a, b: a + b,
    ) -> tuple[float, Plan]:
        """Both functions get the number of the first group."""
        costs, steps = [0.0], list[Group | Stretch]()
        for end, group in enumerate(self.groups):
            options: list[tuple[float, Group | Stretch]] = [
                (join(costs[end], cost_alone(end)), group)
            ]
            for stretch in self.ending_at[end]:
                start = end + 1 - len(stretch.groups)
                cost, fitted = in_strips(start, stretch)
                options.append((join(costs[start], cost), fitted))
            cost, step = min(options, key=lambda option: option[0])
            costs.append(cost)
            steps.append(step)
        plan, end = Plan(), len(self.groups)
        while end:
            plan.append(step := steps[end - 1])
            end -= len(step.groups) if isinstance(step, Stretch) else 1
        return costs[-1], plan[::-1]


def within(choices: Choices, occupancy: Occupancy, most_bytes: int) -> Plan:
    """With the fewest calls. If nothing fits, the plan that comes nearest."""

    def around(start: int, stretch: Stretch) -> int:
        return occupancy.before[start] + stretch.result.bytes

    def least_bytes(start: int, stretch: Stretch) -> tuple[float, Stretch]:
        return around(start, stretch) + stretch.bytes_held(1), stretch

    def calls(start: int, stretch: Stretch) -> tuple[float, Stretch]:
        if (fitted := _tallest(stretch, room - around(start, stretch))) is None:
            return math.inf, stretch
        return len(fitted.groups) * (_strips(fitted) + _CALLS_OF_NEW_CODE), fitted

    least, _ = choices.cheapest(occupancy.during.__getitem__, least_bytes, max)
    room = max(most_bytes, int(least))
    return choices.cheapest(lambda at: 0 if occupancy.during[at] <= room else math.inf, calls)[1]


def for_the_cache(choices: Choices) -> Plan:
    """It counts the bytes that leave the cache.

    A model is quantized to save RAM, and in half the room its strips are still tall enough.
    """
    results = (spec for group in choices.groups for spec in group.results)
    largest = max(results, key=lambda spec: spec.bytes, default=None)
    room = CACHED_BYTES // 2 if largest and largest.dtype in BYTES else CACHED_BYTES

    def spilled(group: Group) -> int:
        return sum(spec.bytes for spec in group.results if spec.bytes > room)

    def in_strips(_: int, stretch: Stretch) -> tuple[float, Stretch]:
        fitted = _tallest(stretch, room)
        if fitted is None or not all(map(_waits_for_memory, stretch.groups)):
            return math.inf, stretch
        weights = sum(map(_weight_bytes, stretch.groups))
        read_again = weights * _strips(fitted) if weights > room // 4 else 0
        code = len(stretch.groups) * int(room * _SHARE_WORTH_NEW_CODE)
        return spilled(stretch.groups[-1]) + read_again + code, fitted

    return choices.cheapest(lambda at: spilled(choices.groups[at]), in_strips)[1]


def _weight_bytes(group: Group) -> int:
    return sum(tensor.nbytes for node in group.nodes for tensor in node.constants.values())


def _waits_for_memory(group: Group) -> bool:
    """A dense window does so much with each value that the cache hardly matters."""
    if group.head is None or not group.head.op_type.endswith("Conv"):
        return True
    _, channels, *taps = group.head.input(1).shape
    return math.prod(taps) == 1 or channels < _FEWEST_CHANNELS_OF_WINOGRAD


def _strips(stretch: Stretch) -> int:
    return math.ceil(stretch.rows / stretch.height)


def _tallest(stretch: Stretch, room: int) -> Stretch | None:
    heights = sorted({math.ceil(stretch.rows / count) for count in range(2, stretch.rows + 1)})
    fitting = list(takewhile(lambda height: stretch.bytes_held(height) <= room, heights))
    return replace(stretch, height=fitting[-1]) if fitting else None
