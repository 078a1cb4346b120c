"""Holds one model's evidence, and checks each candidate for it against that."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from doctor.errors import DoctorError
from doctor.exporter import Program
from doctor.verification.checkpoints import find_checkpoints
from doctor.verification.comparison import Comparison, compare
from doctor.verification.dynamic_sizes import gather_at_several_sizes
from doctor.verification.end_to_end import with_end_to_end
from doctor.verification.evidence import Evidence, gather, with_edges
from doctor.verification.following import Trace
from doctor.verification.layers import compare_by_layers
from doctor.verification.reference import STREAM_FRAMES, Reference, StreamReference, stack_frames
from doctor.verification.runtime import RuntimeRefused, Session
from doctor.verification.tensors import Port, Tensors, input_ports, is_float
from doctor.verification.tolerance import default_tolerance
from doctor.verification.user_inputs import user_samples


class Verifier:
    """Raises NoReference when the original model gives nothing to compare with."""

    def __init__(
        self,
        reference: Reference,
        tolerance: float,
        work: int,
        user_arrays: Mapping[str, np.ndarray] | None = None,
        state: Mapping[str, str] | None = None,
        conditions: Sequence[str] = (),
        float_tolerance: float | None = None,
    ) -> None:
        self.reference = reference
        self.checkpoints = find_checkpoints(reference.model, reference.dataflow)
        """The tensors at which a quantized model is checked. A float model has none."""
        self._float_tolerance = float_tolerance or default_tolerance(reference.model, False)[0]
        self._work = work
        self._state = state or {}
        if all(port.is_static for port in reference.inputs):
            given = []
            if user_arrays is not None:
                given = user_samples(user_arrays, reference.inputs, optional=self._state)
            self.evidence = with_edges(gather(reference, tolerance, work, given))
        elif user_arrays is None:
            self.evidence = gather_at_several_sizes(reference, tolerance)
        else:
            raise DoctorError("--inputs has one size, and --keep-dynamic is checked at several")
        self.evidence = replace(self.evidence, conditions=conditions)
        reference.release()

    def interface_change(self, inputs: Sequence[Port], outputs: Sequence[Port]) -> str:
        """Says how these differ from the original's in name, order or type. Floats may narrow."""
        graph, constants = self.reference.model.graph, self.reference.constants
        own_inputs = [(p.name, p.dtype) for p in input_ports(graph) if p.name not in constants]
        own_types = (value.dtype for value in self.evidence.cases[0].expected)
        own_outputs = list(zip(self.reference.output_names, own_types, strict=True))
        for side, ports, own in (("inputs", inputs, own_inputs), ("outputs", outputs, own_outputs)):
            found, wanted = _signature((p.name, p.dtype) for p in ports), _signature(own)
            if found != wanted:
                return f"its {side} are {found}, not {wanted}"
        return ""

    def run_model(self, path: Path) -> list[Tensors]:
        """Under ONNX Runtime, on each case. Raises RuntimeRefused."""
        session = Session(path)
        return [session.run(self.reference.feeds(case.inputs)) for case in self.evidence.cases]

    def run_program(self, program: Program) -> tuple[Sequence[Tensors], Sequence[Trace]]:
        """Its outputs and the tensors that it shows, on each case. Raises RunFailed."""
        samples = [case.inputs for case in self.evidence.cases]
        outputs, traces = program.trace([*samples, *(x.inputs for x in self.evidence.unanswered)])
        return outputs[: len(samples)], traces[: len(samples)]

    def judge(
        self, produced: Sequence[Tensors], traces: Sequence[Trace] | None = None
    ) -> Comparison:
        """Without traces, a quantized model can fail for its rounding alone."""
        if not self.checkpoints:
            return compare(self.evidence, produced)
        if traces is None:
            check = compare(self.evidence, produced, excusing=False)
        else:
            check = compare_by_layers(self.evidence, produced, traces, self._float_tolerance)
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
            frames = [[x[frame] for x in case.inputs] for frame in range(STREAM_FRAMES)]
            produced.append(stack_frames(program.stream(frames)))
        return compare(evidence, produced, excusing=not self.checkpoints)

    def _by_single_steps(self, program: Program) -> Evidence:
        """A quantized stream drifts from the original, so it is held to the program's own steps."""
        evidence, stream = self._stream_evidence, StreamReference(self.reference, self._state)
        answers = stream.run_all([case.inputs for case in evidence.cases], program.run)
        cases = [replace(c, expected=y) for c, y in zip(evidence.cases, answers, strict=True)]
        return replace(evidence, cases=cases)

    @cached_property
    def _stream_evidence(self) -> Evidence:
        stream = StreamReference(self.reference, self._state)
        evidence = gather(stream, self.evidence.tolerance, self._work * STREAM_FRAMES)
        # Single steps were judged part by part. This is about what is kept between them.
        return replace(evidence, by_parts=False, conditions=self.evidence.conditions)


def _signature(ports: Iterable[tuple[str, np.dtype]]) -> str:
    return ", ".join(f"{'float' if is_float(dtype) else dtype} {name!r}" for name, dtype in ports)
