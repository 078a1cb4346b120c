"""How far a correct program may be from the reference on one sample, and why."""

from collections.abc import Collection, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import onnx

from doctor.verification.judging.magnifiers import Quotients
from doctor.verification.judging.measure import differences
from doctor.verification.judging.rounding import Disturbance
from doctor.verification.judging.undefined import Watch
from doctor.verification.reference.node_by_node import Compute, Values
from doctor.verification.reference.oracle import Oracle
from doctor.verification.reference.runtime import RuntimeRefused
from doctor.verification.reference.tensors import Tensors

_MARGIN = 4
"""A few runs do not show the whole spread."""


class Leeway:
    """Works out no more than it is asked, and keeps that for the next candidate."""

    def __init__(
        self,
        oracle: Oracle,
        inputs: Tensors,
        expected: Tensors,
        rounds: int,
        conditions: Collection[str],
    ) -> None:
        self._oracle, self._inputs, self._expected = oracle, inputs, expected
        self._conditions = conditions
        self._rounds = iter(range(rounds))
        self._spreads = [np.zeros(value.shape) for value in expected]
        self._reshaped: set[int] = set()

    @cached_property
    def _undisturbed(self) -> tuple[Watch, Quotients]:
        """Both visit one run. Raises RuntimeRefused."""
        flow = self._oracle.dataflow
        watch, quotients = Watch(flow, self._conditions), Quotients(flow)

        def visit(node: onnx.NodeProto, inputs: Values, compute: Compute) -> list[Any]:
            return watch(node, inputs, partial(quotients, node, compute=compute))

        self._oracle.run(self._inputs, visit)
        return watch, quotients

    @cached_property
    def undefined_outputs(self) -> set[str]:
        try:
            watch, _ = self._undisturbed
        except RuntimeRefused:
            return set()
        return self._oracle.dataflow.downstream(watch.tensors)

    def by_rounding(self, needed: Sequence[np.ndarray]) -> list[np.ndarray]:
        """How far rounding moves each element. It stops looking once that covers `needed`."""
        while any(
            (wanted > allowed).any()
            for wanted, allowed in zip(needed, self._allowed(), strict=True)
        ):
            if (number := next(self._rounds, None)) is None:
                break
            self._disturb(number)
        return self._allowed()

    def changes_shape(self, position: int) -> bool:
        """Whether rounding decides how long that output is."""
        while position not in self._reshaped and (number := next(self._rounds, None)) is not None:
            self._disturb(number)
        return position in self._reshaped

    def _allowed(self) -> list[np.ndarray]:
        return [_MARGIN * spread for spread in self._spreads]

    def _disturb(self, number: int) -> None:
        try:
            _, quotients = self._undisturbed
            visit = quotients.without_noise(Disturbance(number))
            moved = self._oracle.run(self._inputs, visit)
        except RuntimeRefused:
            return
        self._reshaped.update(i for i, y in enumerate(moved) if y.shape != self._expected[i].shape)
        for spread, expected, actual in zip(self._spreads, self._expected, moved, strict=True):
            if expected.shape == actual.shape:
                with np.errstate(over="ignore"):
                    np.maximum(spread, differences(expected, actual), out=spread, casting="unsafe")
