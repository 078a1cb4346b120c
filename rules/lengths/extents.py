"""What the check needs to know about the user's tensors whose length depends on the data."""

from dataclasses import dataclass

from doctor.rules.engine.workspace import Workspace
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

    def allows(self, shape: tuple[int, ...]) -> bool:
        """Whether the program is meant to handle an input that gives this shape."""
        if self.is_window:
            return shape == self.room
        return not self.is_capped or all(a <= b for a, b in zip(shape, self.room, strict=True))


def find_extents(space: Workspace) -> list[Extent]:
    """For each length, the first tensor that has it."""
    found: dict[object, Extent] = {}
    for value, name in space.originals.items():
        if SIZES in value.meta:
            lengths = frozenset(size for size in value.meta[SIZES] if not isinstance(size, int))
            is_capped = space.options.max_rows is not None
            found.setdefault(lengths, Extent(name, value.meta[ROOM], is_capped=is_capped))
        elif IS_A_WINDOW in value.meta and value.shape is not None:
            found[name] = Extent(name, value.shape.numpy(), is_window=True)
    return list(found.values())
