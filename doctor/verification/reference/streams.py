"""The original model, stepped through a stream of frames with its state fed back."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from doctor.verification.effort import affordable
from doctor.verification.reference.node_by_node import Visitor
from doctor.verification.reference.oracle import Reference
from doctor.verification.reference.sizing import Sizes
from doctor.verification.reference.tensors import Tensors, padded_alike

_FEWEST_FRAMES, _MOST_FRAMES = 4, 100
_BYTES_OF_A_STREAM = 64 << 20

_Step = Callable[[Sequence[Tensors]], Sequence[Tensors]]
"""Takes a frame and the state of each stream, and gives all the outputs of each."""


class StreamReference:
    """It starts from a state of zeros, or an empty one. Every tensor gains a first axis of frames.

    A stream ends early if its state outgrows its range.
    """

    def __init__(self, reference: Reference, state: Mapping[str, str], results: Tensors) -> None:
        """`results` are those of any sample, for their size."""
        self._reference, self._state, self._sizing = reference, state, reference.sizing
        usual = self._sizing.sizes_in({port.name: port.shape for port in reference.inputs})
        self._held = self._sizing.sizes_in(
            {p.name: p.shape for p in reference.inputs if p.name in state}
        )
        # The smaller the frames, the more of them a state that grows has room for.
        least = {name: max(low, 1) for name, (low, _) in self._sizing.ranges.items()}
        self._sizes = least if self._held else usual
        most = {name: self._sizing.ranges[name][1] for name in self._held}
        ports = [p for p in self._sizing.at(self._sizes | most) if p.name not in state]
        named = dict(zip(reference.output_names, results, strict=True))
        self.output_names = [name for name in named if name not in state.values()]
        each = sum(math.prod(port.shape) * port.dtype.itemsize for port in ports)
        each += sum(named[name].nbytes for name in self.output_names)
        self.frames = affordable(_BYTES_OF_A_STREAM, each, _FEWEST_FRAMES, _MOST_FRAMES)
        self.inputs = [replace(port, dims=(self.frames, *port.dims)) for port in ports]
        self.dataflow, self.model = reference.dataflow, reference.model

    def run(self, inputs: Tensors, visit: Visitor | None = None) -> list[np.ndarray]:
        return self.run_all([inputs], lambda samples: [self._reference.run(samples[0], visit)])[0]

    def run_all(self, streams: Sequence[Tensors], step: _Step) -> list[list[np.ndarray]]:
        names = self._reference.output_names
        empty = self._sizing.at(self._sizes | dict.fromkeys(self._held, 0))
        zeros = {p.name: np.zeros(p.shape, p.dtype) for p in empty if p.name in self._state}
        states = [zeros] * len(streams)
        frames: list[list[Tensors]] = [[] for _ in streams]
        for frame in range(self.frames):
            if any(self._sizing.outside(self._sizes_with(state)) for state in states):
                break
            results = step([self._fed(x, frame, s) for x, s in zip(streams, states, strict=True)])
            named = [dict(zip(names, values, strict=True)) for values in results]
            states = [
                {name: each[source] for name, source in self._state.items()} for each in named
            ]
            for outputs, done in zip(named, frames, strict=True):
                done.append([outputs[name] for name in self.output_names])
        return list(map(stack_frames, frames))

    def frames_of(self, inputs: Tensors) -> list[Tensors]:
        """What a program that keeps the state inside is given at each step."""
        if not self._held:
            return [[x[frame] for x in inputs] for frame in range(self.frames)]
        frames: list[Tensors] = []

        def step(samples: Sequence[Tensors]) -> list[Tensors]:
            given = zip(self._sizing.ports, samples[0], strict=True)
            frames.append([x for port, x in given if port.name not in self._state])
            return [self._reference.run(samples[0])]

        self.run_all([inputs], step)
        return frames

    def _sizes_with(self, state: Mapping[str, np.ndarray]) -> Sizes:
        return self._sizes | self._sizing.sizes_in({name: x.shape for name, x in state.items()})

    def _fed(self, inputs: Tensors, frame: int, state: Mapping[str, np.ndarray]) -> Tensors:
        """An input such as a mask may grow with the state."""
        given = {port.name: x[frame, ...] for port, x in zip(self.inputs, inputs, strict=True)}
        return [
            state[p.name]
            if p.name in state
            else np.asarray(given[p.name][tuple(map(slice, p.shape))])
            for p in self._sizing.at(self._sizes_with(state))
        ]


def stack_frames(frames: Sequence[Tensors]) -> list[np.ndarray]:
    return [np.stack(padded_alike(series)) for series in zip(*frames, strict=True)]
