"""The ways to round a network that keep all of it in bytes, from the plainest on."""

from collections.abc import Collection
from functools import cache, cached_property
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from doctor.quantizing.calibration import Calibration
from doctor.quantizing.layers import Product
from doctor.quantizing.network import Network
from doctor.quantizing.ranges import Range, clipped_range, equalised_range, error_of, whole_range
from doctor.quantizing.rounding import RoundedFilters, round_filters
from doctor.quantizing.writing import Scheme

_WORTH_EQUALISING = 0.7
"""It takes precision from the readers' weights, so it must leave less than this of the error."""


class Place(NamedTuple):
    """A layer with its weights and its input. Either is empty if it has none, or an earlier
    layer has it. A tensor that no layer with weights reads goes by the node that makes it."""

    node: str
    tensor: str
    weights: str

    @property
    def names(self) -> list[str]:
        return [name for name in (self.tensor, self.weights) if name]


class Treatments:
    def __init__(self, network: Network, calibration: Calibration) -> None:
        self._network, self._calibration = network, calibration
        self.tensors = calibration.tensors
        self._corrected = cache(self._correct)

    @cached_property
    def places(self) -> list[Place]:
        """In the order in which they run."""
        network, places = self._network, []
        multiplied = {node.input[0] for node in network.nodes if network.multiplies(node)}
        waiting = set(self.tensors)
        for node in network.nodes:
            tensor = node.input[0] if network.multiplies(node) and node.input[0] in waiting else ""
            waiting.discard(tensor)
            own = [name for name in node.input if network.layers.get(name) is node]
            for pair in zip_longest([tensor] if tensor else [], own, fillvalue=""):
                places.append(Place(node.name, *pair))
            made = (name for name in node.output if name in waiting and name not in multiplied)
            places += [Place(node.name, name, "") for name in made]
        return places

    def plain(self) -> Scheme:
        ranges = {name: whole_range(seen) for name, seen in self.tensors.items()}
        return Scheme(ranges, [*self._network.layers], lambda x, y: round_filters(x, y, None))

    def at_no_cost(self) -> Scheme:
        """Its program is the same as the plain one, with other numbers."""
        return self._scheme([name for name in self._equalised if self._is_free(name)])

    def with_channel_scales(self) -> Scheme | None:
        """Equalises also where that takes a multiplication, as after HardSwish."""
        return None if all(map(self._is_free, self._equalised)) else self._scheme(self._equalised)

    def applied(self, scheme: Scheme, name: str) -> str:
        """The ledger's name for what the scheme does to a tensor or to weights, if anything."""
        if name in self._network.layers:
            if name not in scheme.weights:
                return "float-weights"
            return "corrected" if name in self._calibration.patches else ""
        if (chosen := scheme.ranges.get(name)) is None:
            return "float-input"
        if chosen.factors is not None:
            return "equalised" if self._is_free(name) else "channel-scales"
        return "clipped-range" if chosen.scale < whole_range(self.tensors[name]).scale else ""

    def _scheme(self, equalised: Collection[str]) -> Scheme:
        ranges = self._clipped | {name: self._equalised[name] for name in equalised}
        return Scheme(ranges, [*self._network.layers], self._corrected)

    def _correct(self, layer: Product, source: Range | None) -> RoundedFilters:
        return round_filters(layer, source, self._calibration.patches.get(layer.weights))

    def _is_free(self, tensor: str) -> bool:
        axis = self._network.axis_to_equalise(tensor)
        return axis is not None and self._network.is_free_to_equalise(tensor, axis)

    @cached_property
    def _clipped(self) -> dict[str, Range]:
        return {
            name: clipped_range(each, self._importance(name)) for name, each in self.tensors.items()
        }

    @cached_property
    def _equalised(self) -> dict[str, Range]:
        found = {}
        for name, seen in self.tensors.items():
            if self._network.axis_to_equalise(name) is None:
                continue
            importance = self._importance(name)
            own = equalised_range(seen, importance)
            before, after = (
                error_of(each, seen, importance) for each in (self._clipped[name], own)
            )
            if after < _WORTH_EQUALISING * before:
                found[name] = own
        return found

    def _importance(self, tensor: str) -> np.ndarray:
        """How much of each channel's noise its readers pass on."""
        layers = self._network.products_of(tensor)
        if not layers or self._network.axis_to_equalise(tensor) is None:
            return np.ones(1)
        gains = np.sum([np.square(each.filters).sum((1, 3)).ravel() for each in layers], axis=0)
        shortcuts = len(self._network.readers[tensor]) - len(layers)
        return gains + shortcuts * gains.mean() + 1e-30
