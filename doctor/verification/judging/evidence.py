"""Chooses inputs on which a wrong program could not give the right answers."""

import contextlib
import itertools
import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, IntEnum, auto
from functools import cached_property, partial

import numpy as np

from doctor.verification.effort import affordable
from doctor.verification.judging.leeway import Leeway
from doctor.verification.judging.measure import Yardstick
from doctor.verification.judging.tolerance import Tolerances
from doctor.verification.reference.oracle import BeyondLimits, Oracle
from doctor.verification.reference.runtime import ModelRefused, RuntimeRefused, side_by_side
from doctor.verification.reference.tensors import Port, Tensors, is_float, padded_alike
from doctor.verification.samples.edges import edge_samples, hostile_samples
from doctor.verification.samples.noise import Sample, generate, shifted
from doctor.verification.samples.typical_rows import with_typical_rows
from doctor.verification.spooling import spooled

TOLERANCES_TO_MOVE = 5
_LARGEST_MOVE_ASKED = 0.5  # so that a very loose --tolerance does not make everything inconclusive
_FEWEST_SAMPLES, _MOST_SAMPLES = 3, 12
_WORK_FOR_THE_PROGRAM = 3e9  # multiply-accumulates: a few seconds of Aidge's kernels
_FEWEST_DRAWS, _MOST_DRAWS = 24, 120
_WORK_FOR_THE_SEARCH = 1e11  # ONNX Runtime alone is far faster
_FEWEST_EDGES, _MOST_EDGES = 3, 80
# Every sample and its answer are kept. The second is for one sample of each kind.
_ELEMENTS_FOR_THE_EDGES, _ELEMENTS_AT_MOST = 4e7, 2e8
_FEWEST_SIZES, _MOST_SIZES = 6, 40
_MOST_HOSTILE, _MOST_WITH_NAN = 4, 3
_FEWEST_ROUNDS, _MOST_ROUNDS = 12, 36
_ENOUGH_LABELS = 256
_SMALLEST_PART_IN_HALVES = 16


class Response(IntEnum):
    """How much an output says about the computation behind it."""

    STUCK = 0
    """The same for every input."""
    SATURATED = 1
    """It only jumps between extremes, which roughly right numbers would do too."""
    TELLING = 2


class Origin(Enum):
    ORDINARY = auto()
    EDGE = auto()
    USER = auto()


@dataclass(frozen=True, eq=False)
class Case:
    label: str
    inputs: Tensors
    expected: Tensors
    origin: Origin = Origin.ORDINARY


@dataclass(frozen=True)
class Evidence:
    """Inputs with their right answers."""

    oracle: Oracle
    tolerances: Tolerances
    cases: Sequence[Case]
    unanswered: Sequence[Sample] = ()
    """Inputs that have no right answer. The program must still not crash on them."""
    refused: Sequence[str] = ()
    """The user's own samples that ONNX Runtime cannot run, each with its reason."""
    work: int = 0
    by_parts: bool = True
    conditions: Collection[str] = ()
    """What the repair assumes of the values, and the verdict will state."""
    proved_constant: Collection[str] = ()
    """Outputs that need not move. They are still compared, on samples sought to move them."""
    always_empty: Sequence[str] = ()
    """The tensors of varying length that had no rows on any sample."""
    fills: Sequence[str] = ()
    """How far the samples filled such tensors, in words."""
    sizes: Sequence[Mapping[str, int]] = ()
    refused_sizes: Sequence[Mapping[str, int]] = ()
    """Of the dimensions in a range: where there are samples, and where there was no answer."""
    _leeways: dict[Case, Leeway] = field(default_factory=dict, repr=False)

    @property
    def main_cases(self) -> list[Case]:
        return [case for case in self.cases if case.origin is not Origin.EDGE]

    @cached_property
    def yardsticks(self) -> list[Yardstick]:
        return [
            Yardstick(
                (case.expected[position] for case in self.main_cases),
                self.tolerances.of(name),
                has_sigmoid=self.oracle.dataflow.last_layer(name).has_sigmoid,
                smallest_part=self._smallest_part(name),
            )
            for position, name in enumerate(self.oracle.output_names)
        ]

    def _smallest_part(self, output: str) -> float:
        """Half precision leaves noise at the size of a layer's usual values, so a single value
        that is near zero by chance, as a logit is, cannot be held to its own size."""
        if not self.by_parts:
            return math.inf
        return _SMALLEST_PART_IN_HALVES if output in self.tolerances.after_half_sums else 1

    @property
    def tolerance(self) -> float:
        """The widest of any output."""
        return max(map(self.tolerances.of, self.oracle.output_names))

    def leeway(self, case: Case) -> Leeway:
        if case not in self._leeways:
            rounds = affordable(_WORK_FOR_THE_SEARCH / 10, self.work, _FEWEST_ROUNDS, _MOST_ROUNDS)
            self._leeways[case] = Leeway(
                self.oracle, case.inputs, case.expected, rounds, self.conditions
            )
        return self._leeways[case]

    def weak_outputs(self) -> dict[str, Response]:
        """Leaves out those that are constant by construction, or a view of a telling output."""
        flow = self.oracle.dataflow
        responses = {
            name: self._response(position)
            for position, name in enumerate(self.oracle.output_names)
            if not flow.is_constant(name) and name not in self.proved_constant
        }
        sources = {name: flow.last_layer(name).source for name in responses}
        told = {sources[name] for name in responses if responses[name] is Response.TELLING}
        return {name: response for name, response in responses.items() if sources[name] not in told}

    def _response(self, position: int) -> Response:
        stick = self.yardsticks[position]
        values = self._series(self.main_cases, position)
        if values and not values[0].size:
            return Response.TELLING  # its shape is all there is to check
        move = min(TOLERANCES_TO_MOVE * stick.tolerance, _LARGEST_MOVE_ASKED)
        if not _moves(stick, values, move):
            with_edges = self._series(self.cases, position)
            jumps = _moves(stick, with_edges, move) or self._changes_length(position)
            return Response.SATURATED if jumps else Response.STUCK
        if stick.is_exact(values[0].dtype):
            plenty = sum(value.size for value in values) >= _ENOUGH_LABELS
            return Response.TELLING if plenty else Response.SATURATED
        numbers = [value[np.isfinite(value)].astype(np.float64) for value in values]
        low = min(float(v.min(initial=math.inf)) for v in numbers)
        high = max(float(v.max(initial=-math.inf)) for v in numbers)
        margin = min(move, 0.25) * (high - low)
        between = any(((v > low + margin) & (v < high - margin)).any() for v in numbers)
        return Response.TELLING if between else Response.SATURATED

    @property
    def _has_one_size(self) -> bool:
        return all(port.is_static for port in self.oracle.inputs)

    def _changes_length(self, position: int) -> bool:
        """That is a move, unless the inputs' sizes changed too."""
        return self._has_one_size and len({c.expected[position].shape for c in self.cases}) > 1

    def _series(self, cases: Sequence[Case], position: int) -> list[np.ndarray]:
        values = [case.expected[position] for case in cases]
        return padded_alike(values) if self._has_one_size else values


def _moves(stick: Yardstick, values: list[np.ndarray], by: float) -> bool:
    """A change to NaN does not count: nearly any program makes that of a NaN."""
    pairs = itertools.chain(itertools.pairwise(values), ((values[0], v) for v in values[2:]))
    alike = ((a, b) for a, b in pairs if a.shape == b.shape)
    return any(stick.error(a, np.where((a != a) | (b != b), a, b)) > by for a, b in alike)


class NoReference(Exception):
    """No input has a right answer to compare with. The message says why."""


class _Unusable(Exception):
    """This input has none."""


def gather(
    oracle: Oracle,
    tolerances: Tolerances,
    work: int = 0,
    given: Sequence[Sample] = (),
    *,
    ports: Sequence[Port] | None = None,
) -> Evidence:
    """Takes the user's samples or the first usable ones, then searches for any that say more.

    `work` is one inference's multiply-accumulates: a large model gets fewer samples.
    """
    draws = affordable(_WORK_FOR_THE_SEARCH, work, _FEWEST_DRAWS, _MOST_DRAWS)
    candidates = itertools.islice(_candidates(oracle, ports or oracle.inputs, given), draws)
    start = Evidence(oracle, tolerances, [], work=work)
    wanted = affordable(_WORK_FOR_THE_PROGRAM, work, _FEWEST_SAMPLES, _MOST_SAMPLES)
    first = _with_given(start, given) if given else _with_first(start, candidates, wanted)
    return _strengthen(first, candidates)


def gather_a_few(like: Evidence) -> Evidence:
    """Generated samples alone, under the same terms."""
    candidates = itertools.islice(_candidates(like.oracle, like.oracle.inputs, ()), _FEWEST_DRAWS)
    return _with_first(replace(like, unanswered=(), refused=()), candidates, _FEWEST_SAMPLES)


def with_failed_samples(evidence: Evidence, samples: Sequence[Sample]) -> Evidence:
    """They were failed on once, so nothing is excused on them that is not on the user's own."""
    cases, unanswered = list(evidence.cases), list(evidence.unanswered)
    for sample in samples:
        try:
            cases.append(_answer(evidence.oracle, sample, Origin.USER))
        except _Unusable:
            unanswered.append(sample)
    return replace(evidence, cases=cases, unanswered=unanswered)


def with_edges(evidence: Evidence) -> Evidence:
    """Adds the samples at the edges, for a model whose sizes are fixed.

    Any model gets one of each kind. A small one also gets them for each input alone.
    """
    oracle, first = evidence.oracle, evidence.cases[0]
    wanted = _affordable_edges(evidence)
    most = affordable(_ELEMENTS_AT_MOST, _elements(first), _FEWEST_EDGES, _MOST_EDGES)
    each_kind, further = edge_samples(oracle, first.inputs, first.origin is Origin.USER)
    cases, unanswered = list[Case](), []
    for samples, limit in ((each_kind, most), (further, wanted)):
        while batch := list(itertools.islice(samples, max(limit - len(cases), 0))):
            answers = side_by_side(partial(answer_at_an_edge, oracle), batch)
            cases += filter(None, answers)
            unanswered += [sample for sample, case in zip(batch, answers, strict=True) if not case]
    hostile = itertools.islice(
        hostile_samples(oracle.inputs, first.inputs), min(wanted // _FEWEST_EDGES, _MOST_HOSTILE)
    )
    return replace(
        evidence,
        cases=[*evidence.cases, *cases],
        unanswered=[*evidence.unanswered, *unanswered[:wanted], *hostile],
    )


def with_affordable_edges(evidence: Evidence) -> Evidence:
    """For a slow program that is not shipped. A small model loses no sample."""
    edges = [case for case in evidence.cases if case.origin is Origin.EDGE]
    if not (spared := edges[_affordable_edges(evidence, _MOST_EDGES * 2) :]):
        return evidence
    return replace(evidence, cases=[case for case in evidence.cases if case not in spared])


def _affordable_edges(evidence: Evidence, most: int = _MOST_EDGES) -> int:
    return min(
        affordable(_WORK_FOR_THE_PROGRAM, evidence.work, _FEWEST_EDGES, most),
        affordable(_ELEMENTS_FOR_THE_EDGES, _elements(evidence.cases[0]), _FEWEST_EDGES, most),
    )


def affordable_sizes(evidence: Evidence) -> int:
    return min(
        affordable(_WORK_FOR_THE_SEARCH, evidence.work, _FEWEST_SIZES, _MOST_SIZES),
        affordable(
            _ELEMENTS_FOR_THE_EDGES, _elements(evidence.cases[0]), _FEWEST_SIZES, _MOST_SIZES
        ),
    )


def _elements(case: Case) -> int:
    return sum(value.size for value in (*case.inputs, *case.expected))


def _with_given(evidence: Evidence, given: Sequence[Sample]) -> Evidence:
    cases, unanswered, refused = [], [], []
    for sample in given:
        try:
            cases.append(_answer(evidence.oracle, sample, Origin.USER))
        except _Unusable as error:
            unanswered.append(sample)
            refused.append(f"{sample.label}: {error}")
    if not cases:
        raise NoReference(f"on {refused[0]}")
    return replace(evidence, cases=cases, unanswered=unanswered, refused=refused)


def _with_first(evidence: Evidence, candidates: Iterable[Sample], wanted: int) -> Evidence:
    """Inputs that give NaN are compared too, but others are sought, as they show more."""
    cases: list[Case] = []
    with_nan: list[Case] = []
    cause = "the original model gives nothing but NaN in an output"
    for sample in candidates:
        try:
            case = _answer(evidence.oracle, sample)
        except _Unusable as error:
            cause = str(error)
            continue
        nans = [value != value for value in case.expected if value.size]
        if not any(nan.any() for nan in nans):
            cases.append(case)
        elif not any(nan.all() for nan in nans) and len(with_nan) < wanted:
            with_nan.append(case)
        if len(cases) == wanted:
            break
    if not cases and not with_nan:
        raise NoReference(f"for every input tried, {cause}; give real inputs with --inputs")
    edges = [replace(case, origin=Origin.EDGE) for case in with_nan[:_MOST_WITH_NAN]]
    return replace(evidence, cases=[*cases, *edges] if cases else with_nan)


def _strengthen(evidence: Evidence, candidates: Iterator[Sample]) -> Evidence:
    """Adds only the samples that wake an output up: each one costs a run of the program."""
    weak = evidence.weak_outputs()
    while weak and (sample := next(candidates, None)):
        with contextlib.suppress(_Unusable):
            larger = replace(evidence, cases=[*evidence.cases, _answer(evidence.oracle, sample)])
            after = larger.weak_outputs()
            if any(after.get(name, Response.TELLING) > weak[name] for name in weak):
                evidence, weak = larger, after
    return evidence


def _candidates(oracle: Oracle, ports: Sequence[Port], given: Sequence[Sample]) -> Iterator[Sample]:
    yield from shifted(given, 4)
    yield from generated(oracle, ports)


def generated(oracle: Oracle, ports: Sequence[Port]) -> Iterator[Sample]:
    integers = [port.name for port in ports if not is_float(port.dtype)]
    drawn = generate(ports, set(filter(oracle.dataflow.is_used_as_index, integers)))
    yield from with_typical_rows(drawn, oracle.model, ports)


def answer_at_an_edge(oracle: Oracle, sample: Sample) -> Case | None:
    try:
        return _answer(oracle, sample, Origin.EDGE)
    except _Unusable:
        return None


def _answer(oracle: Oracle, sample: Sample, origin: Origin = Origin.ORDINARY) -> Case:
    try:
        return Case(sample.label, sample.inputs, spooled(oracle.run(sample.inputs)), origin)
    except ModelRefused as error:
        raise NoReference(f"ONNX Runtime cannot load the original model: {error}") from error
    except BeyondLimits as error:
        raise _Unusable(f"{error}, which is beyond the program's limits") from error
    except RuntimeRefused as error:
        raise _Unusable(f"ONNX Runtime cannot run the original model: {error}") from error
