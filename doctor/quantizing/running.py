"""Runs a model on samples. Q/DQ pairs round, and the layers between them are floats."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import onnx

from doctor.verification.reference.dataflow import with_more_outputs
from doctor.verification.reference.runtime import IN_FLOATS, Session, side_by_side

Named = Mapping[str, np.ndarray]
"""Some tensors of one sample."""
_BATCH = 8


@dataclass(frozen=True)
class Runner:
    state: Mapping[str, str] = field(default_factory=dict)
    """If there is any, the samples are the frames of one stream."""
    is_literal: bool = False
    """Slower, and nothing rests on ONNX Runtime's optimiser."""

    def run(
        self, model: onnx.ModelProto, samples: Sequence[Named], tensors: Sequence[str]
    ) -> Iterator[Named]:
        """Gives those tensors for each sample. Raises RuntimeRefused."""
        inputs = {value.name for value in model.graph.input}
        computed = [name for name in tensors if name not in inputs]
        settings = None if self.is_literal else IN_FLOATS
        session = Session(with_more_outputs(model, computed), optimised=settings)

        def step(feeds: Named) -> Named:
            return {**feeds, **dict(zip(session.output_names, session.run(feeds), strict=True))}

        state: Named = {}
        size = 1 if self.state else _BATCH
        for start in range(0, len(samples), size):
            batch = [{**sample, **state} for sample in samples[start : start + size]]
            for known in map(step, batch) if self.state else side_by_side(step, batch):
                state = {name: known[source] for name, source in self.state.items()}
                yield {name: known[name] for name in tensors}
