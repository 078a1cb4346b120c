"""The samples of a job with --quantize, and the loss on those that the quantizer never sees."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import onnx

from doctor.errors import DoctorError
from doctor.exporter import Program
from doctor.onnx_files.figures import estimate_work
from doctor.onnx_files.tensors import with_its_data
from doctor.pipeline.basis import slowdown_of
from doctor.pipeline.job import Job
from doctor.progress import log
from doctor.quantizing.labels import Labels, as_labels, class_folders, given_labels, labels_among
from doctor.quantizing.loss.accuracy import accuracy_of
from doctor.quantizing.loss.classes import Classes, as_rows
from doctor.quantizing.loss.measures import Measure, measures_for
from doctor.quantizing.loss.signals import stacked
from doctor.quantizing.running import Named, Runner
from doctor.quantizing.splitting import Split, all_held_out, split
from doctor.reports.quantization import Accuracy, Loss
from doctor.rules.result import Repair
from doctor.verification.reference.original import reference_model
from doctor.verification.reference.restating import safe_for_the_runtime
from doctor.verification.reference.tensors import value_ports
from doctor.verification.samples.photo_files import files_used, names_photographs, photographs_at
from doctor.verification.samples.user_inputs import in_onnx_order, user_samples


@dataclass(frozen=True)
class HeldOut:
    samples: Sequence[Named]
    expected: Sequence[Named]
    """From the float original."""
    measures: Sequence[Measure]
    labels: Labels | None
    runner: Runner

    def loss_of_program(self, program: Program) -> Loss:
        """Raises RunFailed."""
        log.info("measuring the loss", samples=len(self.samples))
        program, state = replace(program, may_exceed_limits=True), self.runner.state
        inputs = [[x for name, x in each.items() if name not in state] for each in self.samples]
        results = program.stream(inputs) if state else program.run(inputs)
        return self._loss([dict(zip(self.expected[0], y, strict=True)) for y in results], True)

    def loss_of_model(self, model: onnx.ModelProto) -> Loss:
        return self._loss(list(self.runner.run(model, self.samples, [*self.expected[0]])), False)

    def _loss(self, actual: Sequence[Named], of_binary: bool) -> Loss:
        losses = tuple(measure.loss(self.expected, actual) for measure in self.measures)
        return Loss(len(actual), of_binary, losses, self._accuracy(actual))

    def _accuracy(self, actual: Sequence[Named]) -> Accuracy | None:
        if self.labels is None or (scores := _scores(self.measures)) is None:
            return None
        return accuracy_of(self.labels, scores.answers(self.expected), scores.answers(actual))


@dataclass(frozen=True)
class UserData:
    given: Sequence[Named]
    """For calibration and the search."""
    held_out: HeldOut
    notes: Sequence[str]


def user_data(job: Job, fixed: Repair, are_all_new: bool = False) -> UserData:
    """`fixed` is the float model's repair. Raises RuntimeRefused."""
    samples, state = _samples(job, fixed), job.request.state or {}
    divide = all_held_out if are_all_new else split
    parts = divide(samples, bool(state), estimate_work(fixed.model.graph), slowdown_of(job))
    given, held_out = ([samples[place] for place in each] for each in (parts.given, parts.held_out))
    log.info("running the float model", samples=len(given) + len(held_out))
    model, runner = _original(job, fixed), Runner(state, is_literal=True)
    names = [value.name for value in model.graph.output if value.name not in state.values()]

    def answers(some: Sequence[Named], runner: Runner) -> list[Named]:
        return list(runner.run(model, [{**fixed.constants, **each} for each in some], names))

    expected = answers(held_out, runner)
    runs = [*answers(given, Runner(state)), *expected]
    labels, notes = _labels(job, runs, len(samples), parts)
    measures = measures_for(runs, job.request.max_loss, labels is not None)
    return UserData(given, HeldOut(held_out, expected, measures, labels, runner), notes)


def _samples(job: Job, fixed: Repair) -> list[Named]:
    ports, arrays = value_ports(fixed.model.graph.inputs), job.user_samples or {}
    arrays = in_onnx_order(arrays, ports) if job.request.channels_last else arrays
    names, samples = (
        [port.name for port in ports],
        user_samples(arrays, ports, job.request.state or ()),
    )
    for sample in samples:
        if not all(np.isfinite(x).all() for x in sample.inputs):
            raise DoctorError(f"--quantize needs finite values, and {sample.label} has others")
    return [dict(zip(names, sample.inputs, strict=True)) for sample in samples]


def _original(job: Job, fixed: Repair) -> onnx.ModelProto:
    model, _ = reference_model(job.source.proto, job.request.options, fixed.labels)
    return safe_for_the_runtime(with_its_data(model, job.source.folder))


def _scores(measures: Sequence[Measure]) -> Classes | None:
    return next((each for each in measures if isinstance(each, Classes)), None)


def _labels(
    job: Job, runs: Sequence[Named], count: int, parts: Split
) -> tuple[Labels | None, list[str]]:
    """Those of the held-out samples, and notes. Labels that nobody named may be something else."""
    if (values := _label_values(job)) is None:
        return None, []
    try:
        if (scores := _scores(measures_for(runs, None, has_labels=True))) is None:
            raise DoctorError("labels are for a classifier, and no output is a row of scores")
        batch, classes = as_rows(stacked(scores.name, runs[:1])[0]).shape
        if job.source.pictures and count * batch - batch < len(values) <= count * batch:
            values = np.resize(values, (count * batch, *values.shape[1:]))  # as the photographs
        labels = as_labels(values, count * batch, classes)
    except DoctorError as error:
        if job.request.labels is not None:
            raise DoctorError(f"--labels: {error}") from None
        return None, [f"The accuracy is not measured, as {error}."]
    return replace(labels, classes=labels.classes.reshape(count, -1)[[*parts.held_out]].ravel()), []


def _label_values(job: Job) -> np.ndarray | None:
    place, given = job.request.inputs, job.request.labels
    if isinstance(place, Path) and names_photographs(place):
        used = files_used(place, job.request.most_photographs)
        if given is None:
            return class_folders(place, used)
        return np.atleast_1d(given_labels(given, photographs_at(place), used))
    if given is not None:
        return np.atleast_1d(given_labels(given, (), ()))
    inputs = [value.name for value in job.source.proto.graph.input]
    return labels_among(job.user_samples or {}, inputs)
