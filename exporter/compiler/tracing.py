"""Lets the program show a tensor as soon as it is made, so that each layer can be checked."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from doctor.exporter.compiler.emitter import Emitter
from doctor.exporter.compiler.groups import Group
from doctor.exporter.compiler.memory.strips import Part
from doctor.exporter.compiler.placement import Placement
from doctor.exporter.compiler.views import View
from doctor.exporter.records import TensorSpec, TracedTensor
from doctor.rules.records import KeptChannels
from doctor.rules.result import Repair


@dataclass(frozen=True)
class Shown:
    names: Mapping[str, str]
    """For each tensor that is to be shown, its name in the user's model."""
    kept: Mapping[str, KeptChannels]
    whole: set[str]
    """Those that are no buffer, so that all of each must be computed."""

    @classmethod
    def of(cls, repair: Repair, wanted: Collection[str]) -> "Shown":
        known = repair.buffers | repair.tensors
        names = {own: name for own, name in known.items() if name in wanted}
        return cls(names, repair.kept_channels, names.keys() & repair.tensors.keys())


NOTHING_SHOWN = Shown({}, {}, set())


class TraceWriter:
    """A program may have only part of a tensor of the user's model."""

    def __init__(self, shown: Shown, parts: Iterable[Part]) -> None:
        self._names, self._kept = shown.names, shown.kept
        self._parts = {part.spec: part for part in parts}
        self.traced: list[TracedTensor] = []

    def show(self, group: Group, places: Placement) -> None:
        """A mere view of an input is not shown."""
        for spec in group.results:
            part = self._parts.get(spec)
            if (name := self._names.get(part.whole.name if part else spec.name)) is None:
                continue
            view = places.view(spec)
            if view.buffer.is_in_arena and view.size:
                self.traced.append(self._placed(_shown(places.emitter, name, view), part))

    def _placed(self, traced: TracedTensor, part: Part | None) -> TracedTensor:
        shape, places = list(part.whole.shape if part else traced.spec.shape), {}
        if kept := self._kept.get(traced.spec.name):
            shape[kept.axis], places[kept.axis] = kept.shape[kept.axis], kept.places
        if part:
            along = places.get(part.axis, range(part.end))
            places[part.axis] = tuple(along[part.first : part.end])
        return replace(traced, whole=tuple(shape), places=places) if places else traced


def _shown(emitter: Emitter, name: str, view: View) -> TracedTensor:
    offsets = [
        np.array(stride if isinstance(stride, tuple) else [0, stride * (size - 1)])
        for size, stride in zip(view.shape, view.strides, strict=True)
    ]
    first, last = sum(int(each.min()) for each in offsets), sum(int(each.max()) for each in offsets)
    spec = TensorSpec(name, view.shape, view.buffer.dtype)
    traced = TracedTensor(spec, view.strides, -first, last - first + 1)
    start = replace(view, offset=view.offset + first)
    emitter.extend_last_call(f"show({emitter.pointer(start)}, {traced.bytes});")
    return traced
