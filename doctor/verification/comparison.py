"""Judges one program's outputs against the evidence."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from doctor.reports.report import OutputError
from doctor.verification.evidence import Case, Evidence
from doctor.verification.measure import Yardstick
from doctor.verification.runtime import RuntimeRefused
from doctor.verification.samples import nudge
from doctor.verification.tensors import Tensors, is_float, show_shape

_NUDGES = 12
_SHARE_OF_TOLERANCE = 1 / 3  # the reference must itself move by about the tolerance,
_SHARE_OF_ERROR = 1 / 8  # and each failing output by enough to account for its difference


@dataclass(frozen=True)
class Comparison:
    outputs: tuple[OutputError, ...]
    stable: Evidence
    """The evidence without the cases that were set aside."""
    unstable: tuple[Case, ...] = ()
    """Cases that differ no more than the reference does from itself."""
    failed: Case | None = None
    """The first case with a difference that rounding does not explain."""

    @property
    def wrong_outputs(self) -> list[OutputError]:
        return [output for output in self.outputs if not output.passed]

    @property
    def has_enough_samples(self) -> bool:
        return len(self.stable.cases) >= len(self.unstable)

    def describe_failure(self) -> str:
        worst = max(self.wrong_outputs, key=lambda output: output.error or math.inf)
        if worst.error is None:
            return f"output {worst.name!r} {worst.detail}"
        return f"output {worst.name!r} is off by {worst.error:.2g} (tolerance {worst.tolerance:g})"


def compare(evidence: Evidence, produced: Sequence[Tensors]) -> Comparison:
    """`produced` has every output, in order, for each of the evidence's cases."""
    sticks = evidence.yardsticks()
    worst = [(0.0, "")] * len(sticks)
    stable, unstable = [], []
    failed = None
    for case, actual in zip(evidence.cases, produced, strict=True):
        errors = _errors(sticks, case.expected, actual)
        if max(errors, default=0) > evidence.tolerance:
            if _reference_is_unstable(evidence, sticks, case, errors):
                unstable.append(case)
                continue
            failed = failed or case
        stable.append(case)
        for position, error in enumerate(errors):
            if error > worst[position][0]:
                worst[position] = error, _detail(case, position, actual[position], error)
    outputs = tuple(
        OutputError(stick.name, error if math.isfinite(error) else None, evidence.tolerance, detail)
        for stick, (error, detail) in zip(sticks, worst, strict=True)
    )
    return Comparison(outputs, replace(evidence, cases=stable), tuple(unstable), failed)


def _errors(sticks: Sequence[Yardstick], expected: Tensors, actual: Tensors) -> list[float]:
    return [stick.error(e, a) for stick, e, a in zip(sticks, expected, actual, strict=True)]


def _reference_is_unstable(
    evidence: Evidence, sticks: Sequence[Yardstick], case: Case, errors: Sequence[float]
) -> bool:
    """Whether changing the input's last bit moves every failing output about as much."""
    if math.inf in errors or not any(is_float(value.dtype) for value in case.inputs):
        return False
    needed = np.array([e * _SHARE_OF_ERROR if e > evidence.tolerance else 0 for e in errors])
    moves = np.zeros(len(errors))
    rng = np.random.default_rng(0)
    for round_number in range(_NUDGES):
        try:
            nearby = evidence.oracle.run([nudge(x, rng, round_number) for x in case.inputs])
        except RuntimeRefused:
            continue
        moves = np.maximum(moves, _errors(sticks, case.expected, nearby))
        if moves.max() >= evidence.tolerance * _SHARE_OF_TOLERANCE and (moves >= needed).all():
            return True
    return False


def _detail(case: Case, position: int, actual: np.ndarray, error: float) -> str:
    expected = case.expected[position]
    if expected.shape != actual.shape:
        return f"has shape {show_shape(actual.shape)}, not {show_shape(expected.shape)}"
    if not math.isfinite(error):
        return f"holds NaN or an infinity, on {case.label}"
    return f"worst on {case.label}"
