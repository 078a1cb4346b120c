"""The original model, made to go on from a program's own tensors.

So each of its layers gets the inputs that the program's layer had, and a rounding that went the
other way is not passed on.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx

from doctor.verification.judging.checkpoints import (
    is_dynamic,
    is_exact,
    is_rounding,
    other_roundings,
)
from doctor.verification.reference.node_by_node import Compute, Values, Visitor
from doctor.verification.reference.oracle import Oracle
from doctor.verification.reference.tensors import Tensors, is_float

Trace = Mapping[str, np.ndarray]
"""The tensors that a program showed on one sample, by their names in the original.

What it has no need to compute is masked."""


@dataclass
class Follower:
    """Visits one run, and notes what the original makes of each tensor in the trace."""

    trace: Trace
    inner: Visitor | None = None
    own: dict[str, np.ndarray] = field(default_factory=dict)
    at_a_tie: dict[str, np.ndarray] = field(default_factory=dict)
    """Where the program has the other of two bytes that are about equally near."""
    blurred: set[str] = field(default_factory=set)
    """The tensors that depend on such a tie in a rounding which the program does not show."""
    exact: set[str] = field(default_factory=set)
    """Those that follow from the trace by integer arithmetic alone."""
    left_out: int = 0
    """How many values of the trace were masked."""
    _computed: set[str] = field(default_factory=set)
    _from_floats: set[str] = field(default_factory=set)

    def __call__(self, node: onnx.NodeProto, inputs: Values, compute: Compute) -> list[Any]:
        results = list(self.inner(node, inputs, compute) if self.inner else compute(inputs))
        self._fill_in(node, results)
        if self.inner is None:
            with np.errstate(all="ignore"):
                self._look_for_ties(node, inputs, compute, results[0])
        is_from_floats = not self._from_floats.isdisjoint(node.input)
        self.exact.update(node.output if is_exact(node) and not is_from_floats else ())
        for index, name in enumerate(node.output):
            if name in self.trace:
                self.own[name] = self._own(node, inputs, results[index])
                results[index] = self.trace[name].astype(results[index].dtype)
            elif name:
                self._computed.add(name)
                is_whole = isinstance(y := results[index], np.ndarray) and not is_float(y.dtype)
                self._from_floats.update([] if is_whole and not is_from_floats else [name])
        return results

    def _fill_in(self, node: onnx.NodeProto, results: Values) -> None:
        """The next layer then shows whether the program was right to leave those values out."""
        for name, own in zip(node.output, results, strict=False):
            shown = self.trace.get(name)
            if shown is not None and shown.ndim == own.ndim and shown.shape != own.shape:
                shown = shown[tuple(map(slice, own.shape))]  # it lies at the start of a buffer
                self.trace = {**self.trace, name: shown}
            if isinstance(shown, np.ma.MaskedArray) and shown.shape == own.shape:
                self.left_out += int(np.ma.count_masked(shown))
                self.trace = {**self.trace, name: np.where(shown.mask, own, shown.data)}

    def _own(self, node: onnx.NodeProto, inputs: Values, result: np.ndarray) -> np.ndarray:
        """A disturbed run has NaN for what could be anything, and a byte would not show that."""
        if self.inner is None or node.op_type != "QuantizeLinear":
            return result
        return np.where(np.isnan(inputs[0]), np.inf, result)

    def _look_for_ties(
        self, node: onnx.NodeProto, inputs: Values, compute: Compute, result: np.ndarray
    ) -> None:
        name, unseen = node.output[0], self._computed.intersection(node.input)
        hides_rounding = is_dynamic(node) and (node.input[0] in unseen or "LSTM" in node.op_type)
        if hides_rounding or not self.blurred.isdisjoint(unseen):
            self.blurred.update(node.output)
        shown = self.trace.get(name)
        if not is_rounding(node) or is_float(result.dtype):
            return
        if shown is not None and np.array_equal(shown, result):
            return
        others = other_roundings(node, inputs, compute)
        if shown is None:
            if any((other != result).any() for other in others):
                self.blurred.add(name)
        elif shown.shape == result.shape:
            is_other = np.any([other == shown for other in others], axis=0)
            self.at_a_tie[name] = is_other & (np.abs(shown.astype(int) - result) == 1)


class Following:
    """An oracle for the samples that have a trace. It gives the `tensors`, or else the outputs."""

    def __init__(
        self, original: Oracle, traces: Sequence[tuple[Tensors, Trace]], tensors: Sequence[str] = ()
    ) -> None:
        self._original = original
        self._traces = traces
        self.inputs, self.dataflow, self.model = original.inputs, original.dataflow, original.model
        self.output_names = list(tensors or original.output_names)

    def follow(self, inputs: Tensors, visit: Visitor | None = None) -> tuple[Follower, Tensors]:
        follower = Follower(next(trace for x, trace in self._traces if x is inputs), visit)
        return follower, self._original.run(inputs, follower)

    def run(self, inputs: Tensors, visit: Visitor | None = None) -> list[np.ndarray]:
        follower, outputs = self.follow(inputs, visit)
        named = dict(zip(self._original.output_names, outputs, strict=True)) | follower.own
        return [named[name] for name in self.output_names]
