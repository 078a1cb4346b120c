"""Judges one program's outputs against the evidence."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from doctor.reports.report import EndToEnd, LayerCheck, OutputError
from doctor.verification.judging.evidence import Case, Evidence, Origin
from doctor.verification.judging.leeway import Leeway
from doctor.verification.judging.measure import Yardstick, differences
from doctor.verification.reference.tensors import Tensors, is_float, show_shape

RARE = 0.01
"""Rounding may decide this share of an output's values, and the sample still counts."""
_CLOSE_CALL = 0.5
"""From this share of the tolerance on, rounding is looked for: a board may round worse."""


@dataclass(frozen=True)
class WrongLayer:
    tensor: str
    detail: str


class Scales:
    """What each difference of one case is divided by. Infinite where there is no right answer.

    They are as large as the outputs, so only those that were widened are kept.
    """

    def __init__(self, sticks: Sequence[Yardstick], expected: Tensors) -> None:
        self._sticks, self._expected = sticks, expected
        self.widened: dict[int, np.ndarray] = {}

    def of(self, position: int) -> np.ndarray:
        if position in self.widened:
            return self.widened[position]
        return self._sticks[position].scales(self._expected[position])

    def of_each_output(self) -> list[np.ndarray]:
        return [self.of(position) for position in range(len(self._expected))]


@dataclass(frozen=True)
class Comparison:
    outputs: tuple[OutputError, ...]
    stable: Evidence
    """The evidence without the cases that were set aside."""
    scales: dict[Case, Scales]
    unstable: tuple[Case, ...] = ()
    """Cases in which rounding decides much of an output. The rest of them was still compared."""
    undefined: tuple[Case, ...] = ()
    """Generated cases in which an output has no right answer."""
    failed: Case | None = None
    """The first case with a difference that neither explains."""
    suspects: tuple[Case, ...] = ()
    """That one, and the later cases with too large a difference, which were not looked into."""
    wrong_layer: WrongLayer | None = None
    layers: LayerCheck | None = None
    """For a quantized model. The expected outputs then follow from the program's own layers."""
    moving_layers: frozenset[str] = frozenset()
    end_to_end: tuple[EndToEnd, ...] = ()
    drifting: tuple[EndToEnd, ...] = ()
    """The outputs that are often further from ONNX Runtime's than its own rounding explains."""
    is_close_end_to_end: bool = True
    """Whether most samples are within the tolerance of the unoptimised ONNX Runtime's."""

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
        if layer := self.wrong_layer:
            return f"given the same inputs, the layer that makes {layer.tensor!r} {layer.detail}"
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
        self.scales = Scales(evidence.yardsticks, case.expected)
        self.largest_errors = self._largest_errors()

    def _largest_errors(self) -> list[float]:
        return [float(self.errors(i).max(initial=0)) for i in range(len(self.case.expected))]

    def errors(self, position: int) -> np.ndarray:
        expected, actual = self.case.expected[position], self.actual[position]
        if expected.shape != actual.shape:
            return np.array(math.inf)
        scales = self.scales.of(position)
        with np.errstate(all="ignore"):
            return np.where(np.isinf(scales), 0, differences(expected, actual) / scales)

    def exceeds(self, share_of_tolerance: float) -> bool:
        pairs = zip(self.largest_errors, self._evidence.yardsticks, strict=True)
        return any(error > share_of_tolerance * stick.tolerance for error, stick in pairs)

    def excuse(self) -> None:
        """Widens the scale of just those elements on which two correct programs could differ."""
        leeway = self._evidence.leeway(self.case)
        if self._excuse_lengths(leeway):
            self._excuse_values(leeway)
        self.largest_errors = self._largest_errors()

    def _excuse_values(self, leeway: Leeway) -> None:
        for position, name in enumerate(self._evidence.oracle.output_names):
            is_excusable = self.case.origin is not Origin.USER and self._in_doubt(position).any()
            if is_excusable and name in leeway.undefined_outputs:
                shape = self.actual[position].shape
                self.scales.widened[position] = np.full(shape, np.inf, np.float32)
                self.is_undefined = True
        needed = [self._in_doubt(position) for position in range(len(self.actual))]
        for position, allowed in enumerate(leeway.by_rounding(needed)):
            if needed[position].any():
                self._widen(position, needed[position], allowed)

    def _excuse_lengths(self, leeway: Leeway) -> bool:
        """False if an output has a wrong shape that nothing explains."""
        for position, name in enumerate(self._evidence.oracle.output_names):
            expected = self.case.expected[position]
            if expected.shape == self.actual[position].shape:
                continue
            if self.case.origin is not Origin.USER and name in leeway.undefined_outputs:
                self.is_undefined = True
            elif leeway.changes_shape(position):
                self.is_unstable = True
            else:
                return False
            self.actual = [*self.actual[:position], expected, *self.actual[position + 1 :]]
        return True

    def _in_doubt(self, position: int) -> np.ndarray:
        """The differences that are too large or nearly so, with zeros for the others."""
        is_large = (
            self.errors(position) > _CLOSE_CALL * self._evidence.yardsticks[position].tolerance
        )
        apart = differences(self.case.expected[position], self.actual[position])
        return np.where(is_large, apart, 0)

    def _widen(self, position: int, needed: np.ndarray, allowed: np.ndarray) -> None:
        explained = (needed > 0) & (needed <= allowed)
        stick = self._evidence.yardsticks[position]
        whole = stick.whole_scale(self.case.expected[position])
        bearable = whole * stick.tolerance
        # Noise in a part that is near zero is held to the whole output's scale instead.
        widened = np.where(needed <= bearable * _CLOSE_CALL, whole, np.inf)
        self.scales.widened[position] = np.where(explained, widened, self.scales.of(position))
        decided = explained & (needed > bearable)
        self.is_unstable |= bool(decided.sum() > RARE * needed.size)


def compare(
    evidence: Evidence, produced: Sequence[Tensors], *, excusing: bool = True
) -> Comparison:
    """`produced` has every output, in order, for each of the evidence's cases."""
    verdicts, failed, later = [], None, []
    for case, actual in zip(evidence.cases, produced, strict=True):
        verdict = _Verdict(evidence, case, actual)
        if failed is not None and verdict.exceeds(1):
            later.append(case)
            continue  # whether rounding explains it too is slow to find, and changes nothing
        if excusing and failed is None and verdict.exceeds(_CLOSE_CALL):
            verdict.excuse()
        if verdict.exceeds(1):
            failed = case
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
        suspects=() if failed is None else (failed, *later),
    )


def _summary(
    evidence: Evidence, verdicts: Sequence[_Verdict], produced: Sequence[Tensors], position: int
) -> OutputError:
    worst = max(verdicts, key=lambda verdict: verdict.largest_errors[position])
    errors, error = worst.errors(position), worst.largest_errors[position]
    expected, actual = worst.case.expected[position], worst.actual[position]
    detail = part = ""
    if expected.shape != actual.shape:
        detail = f"has shape {show_shape(actual.shape)}, not {show_shape(expected.shape)}"
    elif error:
        place = tuple(map(int, np.unravel_index(errors.argmax(), errors.shape)))
        part = _worst_part(errors, place)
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
    tolerance = evidence.yardsticks[position].tolerance
    return OutputError(name, finite, tolerance, detail, part, top1_agreement(pairs))


def _worst_part(errors: np.ndarray, place: tuple[int, ...]) -> str:
    """The slice through the worst element that is most thoroughly wrong, as NumPy indexes it."""
    is_wrong = errors >= errors[place] / 10
    axes = [axis for axis, size in enumerate(errors.shape) if size > 1]
    if not axes:
        return ""
    chosen = max(axes, key=lambda axis: is_wrong.take(place[axis], axis).mean())
    return f"[{', '.join(str(at) if axis == chosen else ':' for axis, at in enumerate(place))}]"


def top1_agreement(pairs: Sequence[tuple[np.ndarray, np.ndarray]]) -> float | None:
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
    has_one_class_axis = values.size > 0 and sum(size > 1 for size in values.shape[1:]) == 1
    return has_one_class_axis and (is_float(values.dtype) or values.dtype in (np.int8, np.uint8))
