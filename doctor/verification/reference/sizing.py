"""The shapes of the inputs, for a program that takes the sizes of some dimensions at run time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from doctor.rules.graph.size_sums import terms_of
from doctor.verification.reference.tensors import Port

Sizes = Mapping[str, int]


@dataclass(frozen=True)
class Sizing:
    ports: Sequence[Port]
    """With the names of those dimensions."""
    ranges: Mapping[str, tuple[int, int]]

    def at(self, sizes: Sizes) -> list[Port]:
        return [replace(p, dims=tuple(_size(dim, sizes) for dim in p.dims)) for p in self.ports]

    def sizes_in(self, shapes: Mapping[str, Sequence[int]]) -> dict[str, int]:
        """Those that these inputs show. A shape may have more axes in front, or fewer."""
        found: dict[str, int] = {}
        for port in self.ports:
            axes = zip(reversed(port.dims), reversed(shapes.get(port.name, ())), strict=False)
            found |= {
                dim: size for dim, size in axes if isinstance(dim, str) and dim in self.ranges
            }
        return found

    def outside(self, sizes: Sizes) -> list[str]:
        """The names of those that are not in their range."""
        return [
            n for n, size in sizes.items() if not self.ranges[n][0] <= size <= self.ranges[n][1]
        ]


def _size(dim: int | str, sizes: Sizes) -> int | str:
    terms = terms_of(dim, sizes) if isinstance(dim, str) else []
    return sum(sizes[t] if isinstance(t, str) else t for t in terms) if terms else dim
