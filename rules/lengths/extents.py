"""What the check needs to know about the user's tensors whose length depends on the data."""

from collections import defaultdict
from dataclasses import dataclass, replace

import onnx_ir as ir

from doctor.rules.engine.workspace import Workspace
from doctor.rules.lengths.counts import counts_of
from doctor.rules.lengths.indexing import IS_A_WINDOW
from doctor.rules.lengths.padded import ROOM, SIZES


@dataclass(frozen=True)
class Extent:
    tensor: str
    room: tuple[int, ...]
    is_window: bool = False
    """It was given a fixed shape, which it has unless it leaves the tensor that it is cut from."""
    is_capped: bool = False
    """By --max-rows, so the original may exceed it."""

    is_inner: bool = False
    """It lies in a subgraph, so it cannot be made an output."""
    counts_trips: bool = False
    """The tensor is a loop's first result, and the room is for that loop's trips."""

    def allows(self, shape: tuple[int, ...]) -> bool:
        """Whether the program is meant to handle an input that gives this shape."""
        if self.is_window:
            return shape == self.room
        return not self.is_capped or all(a <= b for a, b in zip(shape, self.room, strict=True))


def find_extents(space: Workspace) -> list[Extent]:
    """For each length, the first tensor that has it."""
    found: dict[object, Extent] = {}
    for value, name in space.originals.items():
        if extent := _extent(space, value, name):
            sizes = value.meta.get(SIZES, [name])
            found.setdefault(frozenset(s for s in sizes if not isinstance(s, int)), extent)
    loops = [
        Extent(name, (trips,), is_inner=True, counts_trips=True)
        for name, trips in space.g.effects.capped_loops.items()
    ]
    return [*found.values(), *_inner_limits(space), *loops]


def _extent(space: Workspace, value: ir.Value, name: str) -> Extent | None:
    if SIZES in value.meta and not all(map(counts_of(space.g).is_given, value.meta[SIZES])):
        return Extent(name, value.meta[ROOM], is_capped=space.options.max_rows is not None)
    if IS_A_WINDOW in value.meta and value.shape is not None and value.shape.is_static():
        return Extent(name, value.shape.numpy(), is_window=True)
    return None


def _inner_limits(space: Workspace) -> list[Extent]:
    """Those that are the same on every trip."""
    by_name: dict[str, set[Extent]] = defaultdict(set)
    for value, name in space.inner_originals.items():
        if (extent := _extent(space, value, name)) and (extent.is_window or extent.is_capped):
            by_name[name].add(replace(extent, is_inner=True))
    return [each.pop() for each in by_name.values() if len(each) == 1]
