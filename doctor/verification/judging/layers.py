"""Judges a program that rounds its activations, one layer at a time.

Two correct runs of such a model drift apart, so no tolerance at its end both passes every right
program and fails the wrong ones. But given the same inputs, a layer has one right result, except
where a value lies at a tie.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from doctor.reports.report import LayerCheck
from doctor.verification.judging.comparison import RARE, Comparison, WrongLayer, compare
from doctor.verification.judging.evidence import Case, Evidence, Origin
from doctor.verification.judging.measure import Yardstick, differences
from doctor.verification.judging.resumed_reference import Follower, Following, Trace
from doctor.verification.reference.tensors import Tensors, is_float, show_shape

_STEPS_OF_A_BYTE = 255
_STEPS_TO_MOVE = 8


@dataclass(frozen=True)
class _Outcome:
    """Of one case."""

    case: Case
    """With the outputs that follow from the program's own tensors."""
    follower: Follower
    wrong: WrongLayer | None = None
    is_unstable: bool = False
    is_undefined: bool = False


def compare_by_layers(
    evidence: Evidence, produced: Sequence[Tensors], traces: Sequence[Trace]
) -> Comparison:
    samples = [case.inputs for case in evidence.cases]
    oracle = Following(evidence.oracle, list(zip(samples, traces, strict=True)))
    outcomes: list[_Outcome] = []
    for case, outputs in zip(evidence.cases, produced, strict=True):
        follower, expected = oracle.follow(case.inputs)
        outcome = _Outcome(replace(case, expected=expected), follower)
        if not any(each.wrong for each in outcomes):  # one fault is enough, and slow to confirm
            outcome = _Judge(evidence, outcome, outputs).outcome()
        outcomes.append(outcome)
    followed = replace(evidence, oracle=oracle, cases=[each.case for each in outcomes])
    check = compare(followed, produced)
    undefined = {*check.undefined, *(each.case for each in outcomes if each.is_undefined)}
    unstable = {*check.unstable, *(each.case for each in outcomes if each.is_unstable)} - undefined
    failure = next((each for each in outcomes if each.wrong), None)
    return replace(
        check,
        stable=replace(
            followed, cases=[c for c in followed.cases if c not in undefined | unstable]
        ),
        unstable=tuple(case for case in followed.cases if case in unstable),
        undefined=tuple(case for case in followed.cases if case in undefined),
        failed=failure.case if failure else check.failed,
        suspects=(failure.case, *check.suspects) if failure else check.suspects,
        wrong_layer=failure.wrong if failure else None,
        layers=_tally([each.follower for each in outcomes]),
        moving_layers=_moving(o.follower.own for o in outcomes if o.case.origin is not Origin.EDGE),
    )


def differ_only_at_true_ties(evidence: Evidence, traces: Sequence[Trace]) -> bool:
    """Whether a float's last bits can decide each byte that is not the original's."""
    for case, trace in zip(evidence.cases, traces, strict=True):
        if case.origin is Origin.EDGE:
            continue
        follower, _ = Following(evidence.oracle, [(case.inputs, trace)]).follow(case.inputs)
        if follower.blurred:
            return False
        if not (names := [name for name, ties in follower.at_a_tie.items() if ties.any()]):
            continue
        oracle = Following(evidence.oracle, [(case.inputs, trace)], names)
        own = replace(case, expected=[follower.own[name] for name in names])
        needed = [follower.at_a_tie[name].astype(float) for name in names]
        allowed = replace(evidence, oracle=oracle).leeway(own).by_rounding(needed)
        if any((a > b).any() for a, b in zip(needed, allowed, strict=True)):
            return False
    return True


class _Judge:
    def __init__(self, evidence: Evidence, start: _Outcome, outputs: Tensors) -> None:
        self._evidence, self._start = evidence, start
        follower, names = start.follower, evidence.oracle.output_names
        ends = zip(names, start.case.expected, outputs, strict=True)
        self._pairs = {name: (own, follower.trace[name]) for name, own in follower.own.items()}
        for name, expected, actual in ends:
            if is_float(expected.dtype) and expected.shape == actual.shape:
                self._pairs.setdefault(name, (expected, actual))

    def outcome(self) -> _Outcome:
        for name, (expected, actual) in self._pairs.items():
            if expected.shape != actual.shape:
                shapes = f"{show_shape(actual.shape)}, not {show_shape(expected.shape)}"
                return replace(self._start, wrong=WrongLayer(name, f"has shape {shapes}"))
        doubts = {name: d for name in self._pairs if (d := self._in_doubt(name)).any()}
        return self._excused(doubts) if doubts else self._start

    def _in_doubt(self, name: str) -> np.ndarray:
        """The differences that are too large, with zeros for the others."""
        (expected, actual), follower = self._pairs[name], self._start.follower
        if np.array_equal(expected, actual):
            return np.zeros(())
        apart, is_blurred = differences(expected, actual), name in follower.blurred
        wider = self._evidence.tolerances.of(name)
        if not is_float(expected.dtype):
            limit = np.ceil(wider * _STEPS_OF_A_BYTE) * is_blurred
        elif is_blurred:
            limit = wider * Yardstick([expected]).whole_scale(expected)
        else:  # no hidden rounding comes before it
            tolerance = self._evidence.tolerances.of_floats(name)
            limit = tolerance * Yardstick.of_one_sample(expected, tolerance).scales(expected)
        return np.where((apart <= limit) | follower.at_a_tie.get(name, False), 0, apart)

    def _excused(self, doubts: dict[str, np.ndarray]) -> _Outcome:
        """A layer may itself magnify a last bit, as a norm does on a flat frame."""
        start, original = self._start, self._evidence.oracle
        oracle = Following(original, [(start.case.inputs, start.follower.trace)], list(doubts))
        case = replace(start.case, expected=[self._pairs[name][0] for name in doubts])
        leeway = replace(self._evidence, oracle=oracle).leeway(case)
        undefined = set() if case.origin is Origin.USER else leeway.undefined_outputs
        needed = [np.zeros_like(d) if name in undefined else d for name, d in doubts.items()]
        for name, wanted in zip(doubts, needed, strict=True):
            if name in start.follower.exact and wanted.any():
                return self._wrong(name, wanted)
        for name, wanted, allowed in zip(doubts, needed, leeway.by_rounding(needed), strict=True):
            if (wanted > allowed).any():
                return self._wrong(name, np.where(wanted > allowed, wanted, 0))
        return replace(
            start,
            is_unstable=any(np.count_nonzero(each) > RARE * each.size for each in needed),
            is_undefined=not undefined.isdisjoint(doubts),
        )

    def _wrong(self, name: str, apart: np.ndarray) -> _Outcome:
        most = f"{apart.max():.2g}" if is_float(self._pairs[name][0].dtype) else _steps(apart.max())
        share = f"{np.count_nonzero(apart):,} of {apart.size:,} values"
        detail = f"is off by up to {most} in {share}, on {self._start.case.label}"
        return replace(self._start, wrong=WrongLayer(name, detail))


def _steps(count: float) -> str:
    return "1 step" if count == 1 else f"{count:g} steps"


def _tally(followers: Sequence[Follower]) -> LayerCheck:
    pairs = [(own, each.trace[name]) for each in followers for name, own in each.own.items()]
    rounded = [(a, b) for a, b in pairs if not is_float(a.dtype) and a.shape == b.shape]
    return LayerCheck(
        tensors=len(followers[0].own),
        bytes_compared=sum(a.size for a, _ in rounded) - sum(each.left_out for each in followers),
        bytes_off=sum(int((a != b).sum()) for a, b in rounded),
    )


def _moving(samples: Iterable[Trace]) -> frozenset[str]:
    """The bytes that differ enough between samples to show the layers before them."""
    first, *others = samples
    return frozenset(
        name
        for name, x in first.items()
        for y in (other.get(name, x) for other in others)
        if not is_float(x.dtype) and x.shape == y.shape
        if differences(x, y).max(initial=0) >= _STEPS_TO_MOVE
    )
