"""Holds one model's evidence, and checks each candidate for it against that."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from doctor.errors import DoctorError
from doctor.exporter import Program
from doctor.verification.comparison import Comparison, compare
from doctor.verification.dynamic_sizes import gather_at_several_sizes
from doctor.verification.evidence import Evidence, gather, with_edges
from doctor.verification.reference import STREAM_FRAMES, Reference, StreamReference, stack_frames
from doctor.verification.runtime import Session
from doctor.verification.tensors import Port, input_ports, is_float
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
    ) -> None:
        self.reference = reference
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

    def check_model(self, path: Path) -> Comparison:
        """fixed.onnx under ONNX Runtime. Raises RuntimeRefused."""
        session = Session(path)
        produced = [session.run(self.reference.feeds(case.inputs)) for case in self.evidence.cases]
        del session  # before the comparison can load the reference again
        return compare(self.evidence, produced)

    def check_program(self, program: Program) -> Comparison:
        """Raises RunFailed."""
        samples = [case.inputs for case in self.evidence.cases]
        produced = program.run([*samples, *(sample.inputs for sample in self.evidence.unanswered)])
        return compare(self.evidence, produced[: len(samples)])

    def check_stream(self, program: Program) -> Comparison:
        """Reset, then a step for each frame, with the state kept inside the program."""
        produced = []
        for case in self._stream_evidence.cases:
            frames = [[x[frame] for x in case.inputs] for frame in range(STREAM_FRAMES)]
            produced.append(stack_frames(program.stream(frames)))
        return compare(self._stream_evidence, produced)

    @cached_property
    def _stream_evidence(self) -> Evidence:
        stream = StreamReference(self.reference, self._state)
        evidence = gather(stream, self.evidence.tolerance, self._work * STREAM_FRAMES)
        # Single steps were judged part by part. This is about what is kept between them.
        return replace(evidence, by_parts=False, conditions=self.evidence.conditions)


def _signature(ports: Iterable[tuple[str, np.dtype]]) -> str:
    return ", ".join(f"{'float' if is_float(dtype) else dtype} {name!r}" for name, dtype in ports)
