"""Chooses inputs on which a wrong program could not give the right answers."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np

from doctor.verification.measure import SMALLEST_SCALE, Yardstick, is_exact, magnitude
from doctor.verification.reference import Oracle
from doctor.verification.runtime import ModelRefused, RuntimeRefused
from doctor.verification.samples import Sample, generate, shifted
from doctor.verification.tensors import Port, Tensors, is_float

TOLERANCES_TO_MOVE = 5
_LARGEST_MOVE_ASKED = 0.5  # so that a very loose --tolerance does not make everything inconclusive
_FEWEST_SAMPLES, _MOST_SAMPLES = 3, 12
_WORK_FOR_THE_PROGRAM = 3e9  # multiply-accumulates: a few seconds of Aidge's kernels
_FEWEST_DRAWS, _MOST_DRAWS = 24, 120
_WORK_FOR_THE_SEARCH = 1e11  # ONNX Runtime alone is far faster
_ENOUGH_LABELS = 256


class Response(IntEnum):
    """How much an output says about the computation behind it."""

    STUCK = 0
    """The same for every input."""
    SATURATED = 1
    """It only jumps between extremes, which roughly right numbers would do too."""
    TELLING = 2


@dataclass(frozen=True)
class Case:
    label: str
    inputs: Tensors
    expected: Tensors


@dataclass(frozen=True)
class Evidence:
    """Inputs with their right answers, all finite."""

    oracle: Oracle
    tolerance: float
    cases: Sequence[Case]
    unusable: int = 0
    """Inputs that the reference refused, or answered with NaN or an infinity."""

    def yardsticks(self) -> list[Yardstick]:
        sticks = []
        for position, name in enumerate(self.oracle.output_names):
            peak = max((magnitude(case.expected[position]) for case in self.cases), default=0)
            # An output that is always tiny is measured against its own size, or nothing would fail.
            is_tiny = 0 < peak < SMALLEST_SCALE
            own_size = is_tiny and not self.oracle.dataflow.last_layer(name).has_sigmoid
            sticks.append(Yardstick(name, peak if own_size else SMALLEST_SCALE))
        return sticks

    def weak_outputs(self) -> dict[str, Response]:
        """Leaves out those that are constant by construction, or a view of a telling output."""
        flow = self.oracle.dataflow
        responses = {
            stick.name: self._response(stick, [case.expected[position] for case in self.cases])
            for position, stick in enumerate(self.yardsticks())
            if not flow.is_constant(stick.name)
        }
        sources = {name: flow.last_layer(name).source for name in responses}
        told = {sources[name] for name in responses if responses[name] is Response.TELLING}
        return {name: response for name, response in responses.items() if sources[name] not in told}

    def _response(self, stick: Yardstick, values: list[np.ndarray]) -> Response:
        if values and not values[0].size:
            return Response.TELLING  # its shape is all there is to check
        move = min(TOLERANCES_TO_MOVE * self.tolerance, _LARGEST_MOVE_ASKED)
        pairs = itertools.chain(itertools.pairwise(values), ((values[0], v) for v in values[2:]))
        if not any(a.shape == b.shape and stick.error(a, b) > move for a, b in pairs):
            return Response.STUCK
        if is_exact(values[0].dtype):
            plenty = sum(value.size for value in values) >= _ENOUGH_LABELS
            return Response.TELLING if plenty else Response.SATURATED
        low, high = min(float(v.min()) for v in values), max(float(v.max()) for v in values)
        margin = min(move, 0.25) * (high - low)
        between = any(((v > low + margin) & (v < high - margin)).any() for v in values)
        return Response.TELLING if between else Response.SATURATED


class NoReference(Exception):
    """No input has a right answer to compare with. The message says why."""


class _Unusable(Exception):
    """This input has none."""


def gather(
    oracle: Oracle,
    tolerance: float,
    work: int = 0,
    given: Sequence[Sample] = (),
    *,
    ports: Sequence[Port] | None = None,
) -> Evidence:
    """Takes the user's samples or the first usable ones, then searches for any that say more.

    `work` is one inference's multiply-accumulates: a large model gets fewer samples.
    """
    wanted = int(np.clip(_WORK_FOR_THE_PROGRAM / max(work, 1), _FEWEST_SAMPLES, _MOST_SAMPLES))
    draws = int(np.clip(_WORK_FOR_THE_SEARCH / max(work, 1), _FEWEST_DRAWS, _MOST_DRAWS))
    candidates = itertools.islice(
        _candidates(oracle, ports or oracle.inputs, given), len(given) + draws
    )
    cases: list[Case] = []
    causes = []
    for sample in itertools.islice(candidates, len(given) or None):
        try:
            cases.append(_answer(oracle, sample))
        except _Unusable as error:
            causes.append(str(error))
        if not given and len(cases) == wanted:
            break
    if not cases:
        raise NoReference(f"for every input tried, {causes[0]}")
    return _strengthen(Evidence(oracle, tolerance, cases, len(causes)), candidates)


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
    yield from given
    yield from shifted(given, 4)
    integers = [port.name for port in ports if not is_float(port.dtype)]
    yield from generate(ports, set(filter(oracle.dataflow.is_used_as_index, integers)))


def _answer(oracle: Oracle, sample: Sample) -> Case:
    try:
        expected = oracle.run(sample.inputs)
    except ModelRefused as error:
        raise NoReference(f"ONNX Runtime cannot load the original model: {error}") from error
    except RuntimeRefused as error:
        raise _Unusable(f"ONNX Runtime cannot run the original model: {error}") from error
    for name, value in zip(oracle.output_names, expected, strict=True):
        if is_float(value.dtype) and not np.isfinite(value).all():
            raise _Unusable(f"the original model gives NaN or an infinity in {name!r}")
    return Case(sample.label, sample.inputs, expected)
