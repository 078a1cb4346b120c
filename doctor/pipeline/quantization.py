"""--quantize: the step from a job on a float model to one on its quantized.onnx."""

import itertools
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import onnx

from doctor.errors import DoctorError
from doctor.layout import QUANTIZED_MODEL
from doctor.onnx_files.figures import estimate_work
from doctor.onnx_files.loading import MAX_FILE_BYTES, load_model
from doctor.onnx_files.tensors import data_files, with_its_data
from doctor.pipeline.backends import tuned_backend
from doctor.pipeline.basis import slowdown_of
from doctor.pipeline.budgets import budgets_exceeded, budgets_of
from doctor.pipeline.build import build, write_fixed
from doctor.pipeline.held_out import UserData, user_data
from doctor.pipeline.job import Approach, Job
from doctor.pipeline.retreats import fitted
from doctor.progress import log
from doctor.quantizing.preparing import FIRST_OPSET, prepared, with_node_ids
from doctor.quantizing.quantizer import QuantizedModel, Quantizer, network_of
from doctor.quantizing.running import Named, Runner
from doctor.request.requests import FixRequest
from doctor.request.values import Quantize
from doctor.rules.catalogue.whole_model.constant_inputs import CONSTANT_INPUT
from doctor.rules.catalogue.whole_model.quantizing import QUANTIZE
from doctor.rules.records import Fix
from doctor.rules.result import Repair
from doctor.steps.other_tools import UPGRADE, ToolFailed, has_old_opset
from doctor.steps.source import Source
from doctor.verification.effort import affordable
from doctor.verification.judging.tolerance import rounds_activations
from doctor.verification.reference.original import reference_model
from doctor.verification.reference.runtime import RuntimeRefused
from doctor.verification.reference.tensors import value_ports
from doctor.verification.samples.noise import of_usual_size

_GENERATED_SAMPLES = 32
_WORK_OF_THE_CHECK, _FEWEST_CHECKED, _MOST_CHECKED = 1e9, 6, 48
"""The check by layers holds every tensor of every sample."""


@dataclass(frozen=True)
class QuantizedJob:
    job: Job
    """On quantized.onnx."""
    file: Path
    result: QuantizedModel
    float_job: Job
    float_repair: Repair
    data: UserData | None


def check_samples_for_int8(request: FixRequest) -> None:
    if request.quantize is Quantize.INT8 and request.inputs is None:
        raise DoctorError(
            "--quantize int8 needs real samples in --inputs: the range of each tensor is measured "
            "on them, and generated ones would give wrong ranges. --quantize weights needs none"
        )


def quantize(job: Job) -> QuantizedJob | None:
    """None if that was not asked for, or if the float model is blocked."""
    if job.request.quantize is None or (fixed := job.repair(Approach())).blockers:
        return None
    end = time.monotonic() + job.request.time_limit
    with needing_the_runtime():
        _refuse_what_cannot_be_quantized(job, fixed)
        data = None if job.user_samples is None else user_data(job, fixed)
        quantizer = _quantizer(job, fixed, data.given if data else None, job.request.quantize)
        limit = job.request.max_loss
        result = quantizer.searched(
            data.held_out.measures if data else quantizer.heads_as_signals(limit),
            lambda model: _fits(job, fixed, model),
            lambda: time.monotonic() < end,
        )
    file, ledger = _saved(job, result.model), _ledger(job.request.quantize, result)
    return QuantizedJob(job_on(file, job, fixed, ledger), file, result, job, fixed, data)


def memory_in_int8(job: Job, fixed: Repair) -> dict[str, int]:
    """What a float job's program would take. Raises DoctorError."""
    with needing_the_runtime():
        _refuse_what_cannot_be_quantized(job, fixed)
        quantizer = _quantizer(job, fixed, None, Quantize.INT8)
        return _memory(job, fixed, replace(quantizer, samples=quantizer.samples[:2]).plain())


def job_on(file: Path, job: Job, fixed: Repair, ledger: Sequence[Fix] = ()) -> Job:
    """The file has the float job's sizes fixed, its constants bound and its outputs cut."""
    graph, given = fixed.model.graph, job.source
    frozen = [fix for fix in fixed.fixes if fix.rule == CONSTANT_INPUT.name]
    proto, folder = load_model(file)
    steps, fixes = (*given.steps, QUANTIZE.name), (*given.fixes, *frozen, *ledger)
    work = estimate_work(graph) * slowdown_of(job)
    return replace(
        job,
        source=Source(proto, folder, file, given.pictures, steps, fixes),
        request=replace(job.request, shapes=None, dims=None, constants=None, outputs=()),
        most_user_samples=affordable(_WORK_OF_THE_CHECK, work, _FEWEST_CHECKED, _MOST_CHECKED),
        cut_models={},
        _sources={},
    )


@contextmanager
def needing_the_runtime() -> Iterator[None]:
    try:
        yield
    except RuntimeRefused as error:
        raise DoctorError(f"--quantize needs ONNX Runtime to run the model: {error}") from error


def _refuse_what_cannot_be_quantized(job: Job, fixed: Repair) -> None:
    source = job.source
    if rounds_activations(source.proto):
        raise DoctorError("--quantize is for a float model, and this one is quantized already")
    if any(value.name in fixed.labels for value in fixed.model.graph.inputs):
        raise DoctorError("--quantize takes no model with text among its inputs")
    if (
        sum(path.stat().st_size for path in data_files(source.proto, source.folder))
        > MAX_FILE_BYTES / 2
    ):
        raise DoctorError("--quantize takes models of up to 1 GiB")


def _quantizer(job: Job, fixed: Repair, samples: Sequence[Named] | None, mode: str) -> Quantizer:
    log.info("preparing the model for quantizing")
    model = prepared(
        _in_a_recent_opset(job), value_ports(fixed.model.graph.inputs), fixed.constants
    )
    used = samples or _generated_samples(job, fixed)
    runner = Runner(job.request.state or {})
    return Quantizer(network_of(model, used[0]), runner, used, mode == Quantize.INT8, bool(samples))


def _in_a_recent_opset(job: Job) -> onnx.ModelProto:
    model = with_its_data(job.source.proto, job.source.folder)
    with_node_ids(model)
    model, _ = reference_model(model, job.request.options)
    if not has_old_opset(model, FIRST_OPSET):
        return model
    try:
        return UPGRADE.apply(Source(model, None), job.request, job.new_folder())[0].proto
    except ToolFailed as error:
        raise DoctorError(f"--quantize needs opset {FIRST_OPSET} or later, and {error}") from error


def _generated_samples(job: Job, fixed: Repair) -> list[Named]:
    ports, state = value_ports(fixed.model.graph.inputs), job.request.state or {}
    return [
        {
            p.name: np.zeros_like(x) if p.name in state else x
            for p, x in zip(ports, each, strict=True)
        }
        for each in itertools.islice(of_usual_size(ports), _GENERATED_SAMPLES)
    ]


def _saved(job: Job, model: onnx.ModelProto) -> Path:
    file = job.new_folder() / QUANTIZED_MODEL
    file.write_bytes(model.SerializeToString())
    return file


def _fits(job: Job, fixed: Repair, model: onnx.ModelProto) -> bool:
    if not any(budgets_of(job.request, job.board).values()):
        return True
    log.info("trying whether that keeps to the budgets")
    return not budgets_exceeded(_memory(job, fixed, model), job.request, job.board)


def _memory(float_job: Job, float_repair: Repair, model: onnx.ModelProto) -> dict[str, int]:
    job = job_on(_saved(float_job, model), float_job, float_repair)
    fixed = write_fixed(job, Approach())
    backend = tuned_backend(job, fixed)
    return (
        fitted(job, fixed, backend, build(job, fixed, backend)).memory
        if fixed.can_be_exported
        else {}
    )


def _ledger(mode: str, result: QuantizedModel) -> list[Fix]:
    treated: dict[str, dict[str, None]] = defaultdict(dict)
    for layer in result.layers:
        for treatment in (mode, *layer.treatments):
            treated[treatment][layer.node] = None
    reasons = QUANTIZE.engine_treatments
    return [
        Fix(QUANTIZE.name, name, reasons[name].rstrip("."), tuple(treated[name]), exact=False)
        for name in reasons
        if name in treated
    ]
