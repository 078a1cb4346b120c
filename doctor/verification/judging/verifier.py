"""Holds one model's evidence, and checks each candidate for it against that."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import numpy as np
import onnx

from doctor.errors import DoctorError
from doctor.exporter import Program
from doctor.verification.judging.checkpoints import find_checkpoints
from doctor.verification.judging.comparison import Comparison, compare
from doctor.verification.judging.dynamic_sizes import gather_at_several_sizes
from doctor.verification.judging.end_to_end import with_end_to_end
from doctor.verification.judging.evidence import (
    Case,
    Evidence,
    NoReference,
    Origin,
    gather,
    gather_a_few,
    with_affordable_edges,
    with_edges,
    with_failed_samples,
)
from doctor.verification.judging.layers import compare_by_layers, differ_only_at_true_ties
from doctor.verification.judging.lengths import with_all_lengths
from doctor.verification.judging.ranges import usual_sizes, with_other_sizes
from doctor.verification.judging.resumed_reference import Trace
from doctor.verification.judging.tolerance import Tolerances, default_tolerances, reached
from doctor.verification.reference.draws import fixed_with_draws
from doctor.verification.reference.oracle import Reference
from doctor.verification.reference.runtime import RuntimeRefused, Session, side_by_side
from doctor.verification.reference.seams import parted_at_its_seams
from doctor.verification.reference.streams import StreamReference, stack_frames
from doctor.verification.reference.tensors import Port, Tensors, input_ports, is_float
from doctor.verification.samples.noise import Sample
from doctor.verification.samples.user_inputs import user_samples
from doctor.verification.spooling import spooled

T = TypeVar("T")


class Verifier:
    """Raises NoReference when the original model gives nothing to compare with."""

    def __init__(
        self,
        reference: Reference,
        tolerance: float | None,
        work: int,
        user_arrays: Mapping[str, np.ndarray] | None = None,
        most_given: int | None = None,
        state: Mapping[str, str] | None = None,
        conditions: Sequence[str] = (),
        proved_constant: Collection[str] = (),
        failed_before: Mapping[str, Mapping[str, np.ndarray]] | None = None,
    ) -> None:
        """`failed_before` has the samples on which `doctor verify` failed, by their file.

        With no `tolerance`, each output has the one that its arithmetic calls for.
        """
        self.reference = reference
        self.checkpoints = find_checkpoints(reference.model, reference.dataflow)
        """The tensors at which a quantized model is checked. A float model has none."""
        self._work = work
        self._state = state or {}
        if tolerance:
            limits = Tolerances(tolerance, is_given=True)
        else:
            limits = default_tolerances(reference.model, reference.dataflow, self._state)
        if reference.sizing.ranges or all(port.is_static for port in reference.inputs):
            evidence = self._gathered(limits, user_arrays, most_given)
            self.evidence = with_failed_samples(evidence, self._fitting(failed_before or {}))
        elif user_arrays is None:
            self.evidence = gather_at_several_sizes(reference, limits)
        else:
            raise DoctorError("--inputs has one size, and --keep-dynamic is checked at several")
        self.evidence = replace(
            self.evidence, conditions=conditions, proved_constant=proved_constant
        )
        reference.release()

    def _gathered(
        self, limits: Tolerances, arrays: Mapping[str, np.ndarray] | None, most: int | None
    ) -> Evidence:
        reference, refusals = self.reference, []
        for sizes in usual_sizes(reference.sizing, arrays):
            reference.choose_sizes(sizes)
            try:
                evidence = gather(reference, limits, self._work, self._given(arrays, most))
            except NoReference as error:
                refusals.append(error)
                continue
            evidence = with_all_lengths(with_edges(evidence), reference)
            return with_other_sizes(evidence, reference.sizing, sizes)
        raise refusals[0]

    def _given(
        self, arrays: Mapping[str, np.ndarray] | None, most: int | None = None
    ) -> list[Sample]:
        if arrays is None:
            return []
        sizing = self.reference.sizing
        ports = sizing.at(next(usual_sizes(sizing, arrays))) if sizing.ranges else sizing.ports
        samples = user_samples(arrays, self._own(ports), optional=self._state)
        samples = samples[:: math.ceil(len(samples) / most) or 1] if most else samples
        return [replace(s, inputs=self.reference.with_own_seams(s.inputs)) for s in samples]

    def _fitting(self, failed: Mapping[str, Mapping[str, np.ndarray]]) -> list[Sample]:
        samples = []
        for file, arrays in failed.items():
            with suppress(DoctorError):  # the model has other inputs now, so it cannot apply
                label = f"the sample {file}, which `doctor verify` failed on"
                samples += [replace(sample, label=label) for sample in self._given(arrays)]
        return samples

    @property
    def has_users_samples(self) -> bool:
        return any(case.origin is Origin.USER for case in self.evidence.cases)

    def on_generated_samples(self) -> "Verifier":
        """Raises NoReference."""
        other = copy(self)
        other.evidence = gather_a_few(self.evidence)
        vars(other).pop("_in_integers", None)
        return other

    def with_affordable_edges(self) -> "Verifier":
        other = copy(self)
        other.evidence = with_affordable_edges(self.evidence)
        return other

    def with_half_sums(self, tensors: Collection[str]) -> "Verifier":
        """For a program that sums these tensors of the original in half precision."""
        if not tensors:
            return self
        other, after = copy(self), reached(self.reference.dataflow, self._state, tensors)
        tolerances = replace(self.evidence.tolerances, after_half_sums=after)
        other.evidence = replace(self.evidence, tolerances=tolerances)
        vars(other).pop("_stream_evidence", None)
        return other

    def named_inputs(self, case: Case) -> dict[str, np.ndarray]:
        """As `--inputs` takes them."""
        ports = self._own(self.reference.inputs)
        return {port.name: value for port, value in zip(ports, case.inputs, strict=False)}

    def _own(self, ports: Sequence[T]) -> Sequence[T]:
        """Without those that the seams add."""
        return ports[: len(ports) - len(self.reference.seams)]

    def interface_change(self, inputs: Sequence[Port], outputs: Sequence[Port]) -> str:
        """Says how these differ from the original's in name, order or type. Floats may change."""
        graph, constants = self.reference.model.graph, self.reference.constants
        own_inputs = [(p.name, p.dtype) for p in input_ports(graph) if p.name not in constants]
        own_types = (value.dtype for value in self.evidence.cases[0].expected)
        own_outputs = list(zip(self.reference.output_names, own_types, strict=True))
        for side, ports, own in (("inputs", inputs, own_inputs), ("outputs", outputs, own_outputs)):
            found = _signature((p.name, p.dtype) for p in ports)
            if found != (wanted := _signature(self._own(own))):
                return f"its {side} are {found}, not {wanted}"
        return ""

    def as_checked(self, fixed: onnx.ModelProto) -> onnx.ModelProto:
        """fixed.onnx with the reference's draws and seams."""
        drawn = fixed_with_draws(fixed, self.reference.draws)
        return parted_at_its_seams(drawn, self.reference.seams)

    def run_model(self, path: Path) -> list[Tensors]:
        """Under ONNX Runtime, on each case. Raises RuntimeRefused."""
        model: Path | onnx.ModelProto = path
        if self.reference.seams or self.reference.draws:
            model = self.as_checked(onnx.load(path, load_external_data=False))
        session = Session(model, path.parent)
        feeds = [self.reference.feeds(case.inputs) for case in self.evidence.cases]
        return side_by_side(lambda each: spooled(session.run(each)), feeds)

    def run_program(self, program: Program) -> tuple[Sequence[Tensors], Sequence[Trace]]:
        """Its outputs and the tensors that it shows, on each case. Raises RunFailed."""
        program = program.parted()
        count = len(program.inputs)  # a twin that ends before the seams has none
        lenient = replace(program, may_exceed_limits=True)
        lenient.run([sample.inputs[:count] for sample in self.evidence.unanswered])
        produced, traces = program.trace([case.inputs[:count] for case in self.evidence.cases])
        return list(map(spooled, produced)), traces

    def differs_unparted(self, program: Program, produced: Tensors) -> bool:
        """Whether the program as the user runs it does anything but go on from its own seams."""
        if not self.reference.seams:
            return False
        lenient = replace(program, may_exceed_limits=True)
        inputs = self._own(self.evidence.cases[0].inputs)
        (whole,) = lenient.run([inputs])
        for _ in range(len(self.reference.seams) + 1):  # one seam may follow from another
            (produced,) = lenient.parted().run([[*inputs, *produced[len(whole) :]]])
            if all(a.tobytes() == b.tobytes() for a, b in zip(whole, produced, strict=False)):
                return False
        return True

    def judge(
        self, produced: Sequence[Tensors], traces: Sequence[Trace] | None = None
    ) -> Comparison:
        """Without traces, a quantized model can fail for its rounding alone."""
        if not self.checkpoints:
            return compare(self.evidence, produced)
        if traces is None:
            return self.with_drift(compare(self.evidence, produced, excusing=False), produced)
        check = self.with_drift(compare_by_layers(self.evidence, produced, traces), produced)
        if check.drifting and not check.failed and differ_only_at_true_ties(self.evidence, traces):
            return replace(check, drifting=())
        return check

    def with_drift(self, check: Comparison, produced: Sequence[Tensors]) -> Comparison:
        return with_end_to_end(check, self.evidence, produced, self._in_integers)

    @cached_property
    def _in_integers(self) -> Sequence[Tensors]:
        cases = self.evidence.main_cases
        try:
            return self.reference.run_in_integers([case.inputs for case in cases])
        except RuntimeRefused:  # then ONNX Runtime has only one way to run it
            return [case.expected for case in cases]

    def check_stream(self, program: Program) -> Comparison:
        """Reset, then a step for each frame, with the state kept inside the program."""
        evidence = self._stream_evidence
        if self.checkpoints:
            evidence = self._by_single_steps(program)
        produced = []
        for case in evidence.cases:
            produced.append(stack_frames(program.stream(self.stream.frames_of(case.inputs))))
        return compare(evidence, produced, excusing=not self.checkpoints)

    def _by_single_steps(self, program: Program) -> Evidence:
        """A quantized stream drifts from the original, so it is held to the program's own steps."""
        evidence = self._stream_evidence
        answers = self.stream.run_all([case.inputs for case in evidence.cases], program.run)
        cases = [replace(c, expected=y) for c, y in zip(evidence.cases, answers, strict=True)]
        return replace(evidence, cases=cases)

    @cached_property
    def stream(self) -> StreamReference:
        return StreamReference(self.reference, self._state, self.evidence.cases[0].expected)

    @cached_property
    def _stream_evidence(self) -> Evidence:
        evidence = gather(self.stream, self.evidence.tolerances, self._work * self.stream.frames)
        # Single steps were judged part by part. This is about what is kept between them.
        return replace(evidence, by_parts=False, conditions=self.evidence.conditions)


def _signature(ports: Iterable[tuple[str, np.dtype]]) -> str:
    return ", ".join(f"{'float' if is_float(dtype) else dtype} {name!r}" for name, dtype in ports)
