"""Gives each buffer a place in one block of memory, which buffers share once they are dead."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Lifetime:
    """A buffer is live from the first layer that uses it to the last, both included."""

    bytes: int
    first: int
    last: int
    overtakes: int | None = None
    """The number of a buffer that it may overwrite, as its first layer is done with each part."""
    head_start: int = 0
    """By how many bytes it must then begin before that one."""


# No one order is best for every graph, and each costs little.
_ORDERS: tuple[Callable[[Lifetime], tuple[int, ...]], ...] = (
    lambda life: (-life.bytes, life.first),
    lambda life: (-life.bytes, -life.first),
    lambda life: (-life.bytes * (life.last - life.first + 1),),
    lambda life: (life.first, -life.bytes),
)


def place(lifetimes: Sequence[Lifetime]) -> list[int]:
    """The offset of each buffer."""
    orders = [sorted(range(len(lifetimes)), key=lambda n: key(lifetimes[n])) for key in _ORDERS]
    if chasers := _chasers(lifetimes):
        orders += [_chasers_first(order, chasers) for order in orders]
    tries = (_first_fit(lifetimes, order) for order in orders)
    offsets = min(tries, key=lambda offsets: size_of_arena(lifetimes, offsets))
    assert_disjoint(lifetimes, offsets)
    return offsets


def size_of_arena(lifetimes: Sequence[Lifetime], offsets: Sequence[int]) -> int:
    return max((at + life.bytes for at, life in zip(offsets, lifetimes, strict=True)), default=0)


def bytes_live_in(lifetimes: Sequence[Lifetime], layer: int) -> int:
    live = [life for life in lifetimes if life.first <= layer <= life.last]
    shared = (
        life.bytes - life.head_start for life in live if life.first == layer and life.head_start
    )
    return sum(life.bytes for life in live) - sum(shared)


def _chasers(lifetimes: Sequence[Lifetime]) -> dict[int, int]:
    """For a buffer, the one that overtakes it."""
    return {life.overtakes: n for n, life in enumerate(lifetimes) if life.overtakes is not None}


def _chasers_first(order: Sequence[int], chasers: dict[int, int]) -> list[int]:
    """Or there would be no room for them below."""
    result: dict[int, None] = {}
    for number in order:
        chain = [number]
        while chain[-1] in chasers:
            chain.append(chasers[chain[-1]])
        result |= dict.fromkeys(reversed(chain))
    return list(result)


def _first_fit(lifetimes: Sequence[Lifetime], order: Sequence[int]) -> list[int]:
    (sizes, firsts, lasts), chasers = _columns(lifetimes), _chasers(lifetimes)
    offsets = np.full(len(lifetimes), -1)
    for number in order:
        life, starts, ends = lifetimes[number], offsets.copy(), offsets + sizes
        if life.overtakes is not None:
            starts[life.overtakes] += life.bytes - life.head_start
        if (chaser := chasers.get(number)) is not None:
            ends[chaser] = starts[chaser] + lifetimes[chaser].head_start
        is_in_the_way = (offsets >= 0) & (firsts <= life.last) & (lasts >= life.first)
        taken = zip(starts[is_in_the_way].tolist(), ends[is_in_the_way].tolist(), strict=True)
        free = 0
        for start, end in sorted(taken):
            if free + life.bytes <= start:
                break
            free = max(free, end)
        offsets[number] = free
    return offsets.tolist()


def assert_disjoint(lifetimes: Sequence[Lifetime], offsets: Sequence[int]) -> None:
    """No sanitizer can see inside the arena, so an overlap would only show as a wrong result."""
    (sizes, firsts, lasts), starts = _columns(lifetimes), np.array(offsets)
    for number, (life, start) in enumerate(zip(lifetimes, offsets, strict=True)):
        is_live = (firsts <= life.last) & (lasts >= life.first)
        overlaps = is_live & (starts < start + life.bytes) & (starts + sizes > start)
        for other in np.flatnonzero(overlaps).tolist():
            pairs = (number, other), (other, number)
            if other != number and not any(_is_ahead(lifetimes, offsets, *pair) for pair in pairs):
                raise AssertionError(f"the live buffers {number} and {other} overlap")


def _is_ahead(lifetimes: Sequence[Lifetime], offsets: Sequence[int], new: int, old: int) -> bool:
    life = lifetimes[new]
    takes_over = life.overtakes == old and life.first == lifetimes[old].last
    return takes_over and offsets[new] + life.head_start <= offsets[old]


def _columns(lifetimes: Sequence[Lifetime]) -> np.ndarray:
    rows = [(life.bytes, life.first, life.last) for life in lifetimes]
    return np.array(rows, np.int64).reshape(-1, 3).T
