"""What the answers should be: the original model under ONNX Runtime."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Protocol

import numpy as np
import onnx

from doctor.rules.lengths.extents import Extent
from doctor.verification.reference.dataflow import Dataflow, with_more_outputs
from doctor.verification.reference.draws import Draws
from doctor.verification.reference.inner_limits import exceeded, stopping_beyond
from doctor.verification.reference.node_by_node import Stepper, Visitor
from doctor.verification.reference.restating import safe_for_fusing, safe_for_the_runtime
from doctor.verification.reference.runtime import IN_INTEGERS, RuntimeRefused, Session
from doctor.verification.reference.seams import parted
from doctor.verification.reference.sizing import Sizes, Sizing
from doctor.verification.reference.tensors import (
    Port,
    Tensors,
    input_ports,
    is_float,
    show_shape,
)


class BeyondLimits(RuntimeRefused):
    """The program would say that its result is not valid, so there is nothing to compare."""


class Oracle(Protocol):
    """A source of right answers."""

    inputs: list[Port]
    output_names: list[str]
    dataflow: Dataflow
    model: onnx.ModelProto

    def run(self, inputs: Tensors, visit: Visitor | None = None) -> list[np.ndarray]:
        """With `visit`, node by node. Raises RuntimeRefused."""


class Reference:
    """The original model, taking the inputs that fixed.onnx has left.

    `inputs` has the original's own float types, so that what narrowing loses is seen.
    Each seam is one more input and one more output.
    """

    def __init__(
        self,
        model: onnx.ModelProto,
        fixed_inputs: Sequence[Port],
        constants: Mapping[str, np.ndarray] | None = None,
        base_dir: Path | None = None,
        file: Path | None = None,
        seams: Mapping[str, Port] | None = None,
        extents: Sequence[Extent] = (),
        draws: Draws | None = None,
        ranges: Mapping[str, tuple[int, int]] | None = None,
    ) -> None:
        self.draws = draws or {}
        """The random numbers that `model` has as constants."""
        self.seams, self.extents = dict(seams or {}), [e for e in extents if not e.is_inner]
        self._inner_extents = [extent for extent in extents if extent.is_inner]
        self.output_names = [*(output.name for output in model.graph.output), *self.seams]
        self.model = model = parted(model, self.seams)
        fixed_inputs = [*fixed_inputs, *self.seams.values()]
        own_types = {port.name: port.dtype for port in input_ports(model.graph)}
        self.base_dir = base_dir
        self.constants = dict(constants or {})
        self.inputs = [_as_given(port, own_types.get(port.name)) for port in fixed_inputs]
        self.sizing = Sizing(self.inputs, ranges or {})
        self.dataflow = Dataflow(model.graph, [port.name for port in fixed_inputs])
        self._file = None if seams else file
        self._session: Session | None = None
        self._stepper: Stepper | None = None

    def choose_sizes(self, sizes: Sizes) -> None:
        """Those that `inputs` has from now on. It still runs at any other."""
        self.inputs = self.sizing.at(sizes)

    def feeds(self, inputs: Tensors) -> dict[str, np.ndarray]:
        names = (port.name for port in self.inputs)
        return {**self.constants, **dict(zip(names, inputs, strict=True))}

    @cached_property
    def runnable(self) -> onnx.ModelProto:
        return stopping_beyond(safe_for_the_runtime(self.model), self._inner_extents)

    def run(self, inputs: Tensors, visit: Visitor | None = None) -> list[np.ndarray]:
        if visit is not None:
            self._stepper = self._stepper or Stepper(self.runnable, self.base_dir)
            return self._stepper.run(self.feeds(inputs), visit)
        return self.run_and_measure(inputs)[0]

    def run_and_measure(
        self, inputs: Tensors
    ) -> tuple[list[np.ndarray], dict[str, tuple[int, ...]]]:
        """Also the shapes of the tensors whose length varies. Raises RuntimeRefused."""
        names = [extent.tensor for extent in self.extents]
        if self._session is None:
            model = with_more_outputs(self.runnable, names)
            file = self._file if model is self.model else None
            self._session = Session(file or model, self.base_dir)
        try:
            results = self._session.run(self.feeds(inputs))
        except RuntimeRefused as error:
            if extent := exceeded(error, self._inner_extents):
                raise BeyondLimits(f"{extent.tensor!r} has another shape") from error
            raise
        named = dict(zip(self._session.output_names, results, strict=True))
        for extent in self.extents:
            if not extent.allows(shape := named[extent.tensor].shape):
                raise BeyondLimits(f"{extent.tensor!r} has shape {show_shape(shape)}")
        return results[: len(self.output_names)], {name: named[name].shape for name in names}

    def with_own_seams(self, inputs: Tensors) -> Tensors:
        """The model's inputs, followed by the values that it computes from them at its seams."""
        values = [np.zeros(port.shape, port.dtype) for port in self.inputs[len(inputs) :]]
        with suppress(RuntimeRefused):
            for _ in self.seams:  # one seam may follow from another
                before, values = values, self.run([*inputs, *values])[-len(values) :]
                if all(map(np.array_equal, before, values)):
                    break
        return [*inputs, *values]

    def run_in_integers(self, samples: Sequence[Tensors]) -> list[list[np.ndarray]]:
        """With ONNX Runtime's optimisations and integer kernels. Raises RuntimeRefused."""
        model = safe_for_fusing(self.runnable)
        file = self._file if model is self.model else None
        session = Session(file or model, self.base_dir, optimised=IN_INTEGERS)
        return [session.run(self.feeds(inputs)) for inputs in samples]

    def release(self) -> None:
        """Frees ONNX Runtime's copy of the weights until the next run."""
        self._session = self._stepper = None


def _as_given(port: Port, original: np.dtype | None) -> Port:
    if original is None or not is_float(original):
        return port
    return replace(port, dtype=original, is_narrowed=original.itemsize > port.dtype.itemsize)
