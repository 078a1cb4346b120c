"""Judges one program's outputs against the evidence."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from doctor.reports.report import OutputError
from doctor.verification.evidence import Case, Evidence, Origin
from doctor.verification.measure import differences
from doctor.verification.tensors import Tensors, is_float, show_shape

_RARE = 0.01
"""Rounding may decide this share of an output's values, and the sample still counts."""


@dataclass(frozen=True)
class Comparison:
    outputs: tuple[OutputError, ...]
    stable: Evidence
    """The evidence without the cases that were set aside."""
    scales: dict[Case, Tensors]
    """What each difference was divided by. Infinite where there is no right answer."""
    unstable: tuple[Case, ...] = ()
    """Cases in which rounding decides much of an output. The rest of them was still compared."""
    undefined: tuple[Case, ...] = ()
    """Generated cases in which an output has no right answer."""
    failed: Case | None = None
    """The first case with a difference that neither explains."""

    @property
    def wrong_outputs(self) -> list[OutputError]:
        return [output for output in self.outputs if not output.passed]

    @property
    def main_cases_set_aside(self) -> int:
        return sum(case.origin is not Origin.EDGE for case in (*self.unstable, *self.undefined))

    @property
    def has_enough_samples(self) -> bool:
        return len(self.stable.main_cases) >= self.main_cases_set_aside

    def describe_failure(self) -> str:
        worst = max(self.wrong_outputs, key=lambda output: output.error or math.inf)
        name = f"output {worst.name!r}{worst.part}"
        if worst.error is None:
            return f"{name} {worst.detail}"
        return f"{name} is off by {worst.error:.2g} (tolerance {worst.tolerance:g}), {worst.detail}"


class _Verdict:
    """On one case."""

    def __init__(self, evidence: Evidence, case: Case, actual: Tensors) -> None:
        self._evidence, self.case, self.actual = evidence, case, actual
        self.is_unstable = self.is_undefined = False
        self.scales = [s.scales(e) for s, e in zip(evidence.yardsticks, case.expected, strict=True)]
        self.has_right_shapes = [e.shape for e in case.expected] == [a.shape for a in actual]

    def errors(self, position: int) -> np.ndarray:
        expected, actual, scales = (
            self.case.expected[position],
            self.actual[position],
            self.scales[position],
        )
        if expected.shape != actual.shape:
            return np.array(math.inf)
        with np.errstate(all="ignore"):
            return np.where(np.isinf(scales), 0, differences(expected, actual) / scales)

    def wrong(self) -> list[np.ndarray]:
        return [
            self.errors(position) > self._evidence.tolerance for position in range(len(self.actual))
        ]

    def fails(self) -> bool:
        return any(wrong.any() for wrong in self.wrong())

    def excuse(self) -> None:
        """Widens the scale of just those elements on which two correct programs could differ."""
        leeway = self._evidence.leeway(self.case)
        if self.case.origin is not Origin.USER:
            for position, name in enumerate(self._evidence.oracle.output_names):
                if name in leeway.undefined_outputs and self.wrong()[position].any():
                    self.scales[position] = np.full(self.scales[position].shape, np.inf, np.float32)
                    self.is_undefined = True
        pairs = zip(self.wrong(), self.case.expected, self.actual, strict=True)
        needed = [
            np.where(wrong, differences(expected, actual), 0) for wrong, expected, actual in pairs
        ]
        for position, allowed in enumerate(leeway.by_rounding(needed)):
            self._widen(position, needed[position], allowed)

    def _widen(self, position: int, needed: np.ndarray, allowed: np.ndarray) -> None:
        explained = (needed > 0) & (needed <= allowed)
        whole = self._evidence.yardsticks[position].whole_scale(self.case.expected[position])
        # Noise in a part that is near zero is held to the whole output's scale instead.
        is_noise = explained & (needed <= whole * self._evidence.tolerance / 2)
        decided = explained & ~is_noise
        self.scales[position] = np.where(
            decided, np.inf, np.where(is_noise, whole, self.scales[position])
        )
        self.is_unstable |= bool(
            (explained & (needed > whole * self._evidence.tolerance)).sum() > _RARE * needed.size
        )


def compare(evidence: Evidence, produced: Sequence[Tensors]) -> Comparison:
    """`produced` has every output, in order, for each of the evidence's cases."""
    verdicts, failed = [], None
    for case, actual in zip(evidence.cases, produced, strict=True):
        verdict = _Verdict(evidence, case, actual)
        if verdict.fails():
            if failed is not None:
                continue  # whether rounding explains it too is slow to find, and changes nothing
            if verdict.has_right_shapes:
                verdict.excuse()
            failed = case if verdict.fails() else None
        verdicts.append(verdict)
    undefined = [v.case for v in verdicts if v.is_undefined and v.case is not failed]
    unstable = [v.case for v in verdicts if v.is_unstable and v.case not in (failed, *undefined)]
    stable = [case for case in evidence.cases if case not in (*undefined, *unstable)]
    return Comparison(
        outputs=tuple(
            _summary(evidence, verdicts, produced, i) for i in range(len(evidence.yardsticks))
        ),
        stable=replace(evidence, cases=stable) if undefined or unstable else evidence,
        scales={verdict.case: verdict.scales for verdict in verdicts},
        unstable=tuple(unstable),
        undefined=tuple(undefined),
        failed=failed,
    )


def _summary(
    evidence: Evidence, verdicts: Sequence[_Verdict], produced: Sequence[Tensors], position: int
) -> OutputError:
    worst = max(verdicts, key=lambda verdict: verdict.errors(position).max(initial=0))
    errors = worst.errors(position)
    error, expected, actual = (
        float(errors.max(initial=0)),
        worst.case.expected[position],
        worst.actual[position],
    )
    detail = part = ""
    if expected.shape != actual.shape:
        detail = f"has shape {show_shape(actual.shape)}, not {show_shape(expected.shape)}"
    elif error:
        place = tuple(map(int, np.unravel_index(errors.argmax(), errors.shape)))
        part = evidence.yardsticks[position].part_at(expected, place)
        detail = f"worst on {worst.case.label}"
        if not math.isfinite(error):
            detail = f"holds {actual[place]} for {expected[place]}, on {worst.case.label}"
    pairs = [
        (case.expected[position], outputs[position])
        for case, outputs in zip(evidence.cases, produced, strict=True)
        if case.origin is not Origin.EDGE
    ]
    name = evidence.oracle.output_names[position]
    finite = error if math.isfinite(error) else None
    return OutputError(name, finite, evidence.tolerance, detail, part, _top1_agreement(pairs))


def _top1_agreement(pairs: Sequence[tuple[np.ndarray, np.ndarray]]) -> float | None:
    """For an output that is a row of scores for each item of the batch."""
    if not pairs or not all(_is_scores(e) and e.shape == a.shape for e, a in pairs):
        return None
    agrees = []
    for expected, actual in pairs:
        rows = expected.reshape(len(expected), -1)
        chosen = actual.reshape(rows.shape).argmax(1)
        is_first = rows.argmax(1) == chosen
        agrees += list(is_first | (rows[np.arange(len(rows)), chosen] == rows.max(1)))
    return float(np.mean(agrees))


def _is_scores(values: np.ndarray) -> bool:
    has_one_class_axis = values.size and sum(size > 1 for size in values.shape[1:]) == 1
    return (
        bool(has_one_class_axis)
        and (is_float(values.dtype) or values.dtype.itemsize == 1)
        and values.dtype.kind != "b"
    )
