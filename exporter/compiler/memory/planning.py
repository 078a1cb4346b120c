"""Lowers a graph in more than one way where that may save memory, and takes the best."""

from collections.abc import Callable, Collection, Sequence

from doctor.exporter.compiler.groups import Group
from doctor.exporter.compiler.lowering import Lowered
from doctor.exporter.compiler.memory import arena, ordering, stretches
from doctor.exporter.compiler.memory.stretches import Choices, Occupancy, Plan
from doctor.exporter.compiler.memory.strips import Stretch

_MOST_TRIES = 4


def best_lowering(
    lower: Callable[[Plan], Lowered],
    groups: Sequence[Group],
    outputs: Collection[str],
    most_bytes: int | None,
    has_cache: bool,
) -> Lowered:
    """Strips are for the cache by default, and for the RAM only where the arena is too large."""
    whole: Lowered | None = None
    if reordered := ordering.with_lower_peak(groups, outputs):
        whole, other = lower([*groups]), lower([*reordered])
        if other.layout.bytes < whole.layout.bytes:
            whole, groups = other, reordered
    choices = Choices.of(groups, outputs)
    plan: Plan = stretches.for_the_cache(choices) if has_cache else [*groups]
    if any(isinstance(step, Stretch) for step in plan):
        best = lower(plan)
    else:
        best = whole = whole or lower(plan)
    if most_bytes is None or best.layout.bytes <= most_bytes:
        return best
    whole = whole or lower([*groups])
    occupancy, room = _occupancy(whole, groups), most_bytes
    for _ in range(_MOST_TRIES):
        earlier, plan = plan, stretches.within(choices, occupancy, room)
        tried = lower(plan) if plan != earlier else best
        best = min(best, tried, key=lambda lowered: lowered.layout.bytes)
        if best.layout.bytes <= most_bytes:
            break
        # The plan knows neither the gaps in the arena nor a kernel's own copies.
        room -= max(tried.layout.bytes - most_bytes, most_bytes // 16)
    return best


def _occupancy(whole: Lowered, groups: Sequence[Group]) -> Occupancy:
    calls: dict[Group, list[int]] = {group: [] for group in groups}
    for number, group in enumerate(whole.groups):
        calls.get(group, []).append(number)
    lifetimes, next_call = whole.layout.lifetimes, 0
    before, during = [], []
    for own in calls.values():
        before.append(sum(life.bytes for life in lifetimes if life.first < next_call <= life.last))
        during.append(max((arena.bytes_live_in(lifetimes, call) for call in own), default=0))
        next_call += len(own)
    return Occupancy(before, during)
