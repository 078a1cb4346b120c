"""The arena's planner, against a count of who owns each byte."""

import pytest
from hypothesis import given, settings, strategies

from doctor.exporter.compiler.memory.arena import Lifetime, assert_disjoint, place, size_of_arena

LIFETIMES = strategies.builds(
    lambda size, first, length: Lifetime(size, first, first + length),
    *(strategies.integers(low, high) for low, high in ((1, 20), (0, 10), (0, 5))),
)


@settings(derandomize=True, deadline=None)
@given(strategies.lists(LIFETIMES, max_size=25))
def test_no_byte_has_two_live_owners(lifetimes):
    owned = [
        (layer, byte)
        for life, offset in zip(lifetimes, place(lifetimes), strict=True)
        for layer in range(life.first, life.last + 1)
        for byte in range(offset, offset + life.bytes)
    ]
    assert len(owned) == len(set(owned))


def test_a_chain_needs_only_its_two_largest_neighbours():
    chain = [Lifetime(size, layer, layer + 1) for layer, size in enumerate([4, 16, 8, 16, 2])]
    assert size_of_arena(chain, place(chain)) == 24


def test_an_overlap_is_noticed():
    with pytest.raises(AssertionError, match="overlap"):
        assert_disjoint([Lifetime(8, 0, 1), Lifetime(8, 1, 2)], [0, 7])


def test_a_buffer_may_overtake_the_one_that_it_reads():
    chain = [Lifetime(100, 0, 1), Lifetime(100, 1, 2, 0, 10), Lifetime(50, 2, 3, 1, 5)]
    assert place(chain) == [15, 5, 0]
    with pytest.raises(AssertionError, match="overlap"):
        assert_disjoint(chain, [14, 5, 0])
