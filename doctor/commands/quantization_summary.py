"""What `--quantize` adds to a report: the loss, which the verdict then rests on too, or advice."""

import shlex
from dataclasses import replace
from pathlib import Path

from doctor.commands.fix_summary import findings_of, operators_of
from doctor.errors import DoctorError
from doctor.exporter import RunFailed
from doctor.pipeline.budgets import budgets_exceeded
from doctor.pipeline.held_out import HeldOut
from doctor.pipeline.job import Approach, Job
from doctor.pipeline.outcomes import Outcome
from doctor.pipeline.quantization import QuantizedJob, memory_in_int8, needing_the_runtime
from doctor.progress import log
from doctor.quantizing.splitting import FEWEST_HELD_OUT
from doctor.quantizing.writing import MARK
from doctor.reports.loss_wording import excess_of, layer_name, worst_layers
from doctor.reports.quantization import Loss, Quantization
from doctor.reports.report import Culprit, Report, Verdict
from doctor.reports.wording import MEMORY_NAMES, as_flags, byte_size, count
from doctor.request.recording import recorded_options
from doctor.request.requests import FixRequest
from doctor.request.values import Kernels, Precision

_ENOUGH_SAMPLES = 100
_TOO_FEW = (
    "There are too few samples to tell what quantizing has lost; give at least "
    f"{2 * FEWEST_HELD_OUT} different ones with --inputs, and better some hundreds."
)


def with_quantization(report: Report, quantized: QuantizedJob, shipped: Outcome) -> Report:
    """The findings and the names become those of the user's own model again."""
    result, data, float_job = quantized.result, quantized.data, quantized.float_job
    if data is None:
        loss: Loss | None = Loss(0, of_binary=False, outputs=result.losses)
    else:
        loss = measured_loss(data.held_out, quantized.job, shipped)
    record = Quantization(
        str(float_job.request.quantize), len(data.given) if data else 0, loss, result.layers
    )
    verdict, reason = verdict_with(loss, report.verdict, report.reason)
    culprit = report.culprit
    if loss and not loss.passed and report.verdict in (Verdict.VERIFIED, Verdict.UNVERIFIED):
        culprit = _culprit(quantized, record)
        reason += (
            f" It loses the most in {layer_name(worst[0])}."
            if (worst := worst_layers(record))
            else ""
        )
    as_given = replace(shipped.fixed, approach=Approach(), repair=quantized.float_repair)
    return replace(
        _without_added_nodes(report),
        quantization=record,
        verdict=verdict,
        reason=reason,
        culprit=culprit,
        findings=(*findings_of(float_job, as_given), *report.blockers),
        operators_before=operators_of(float_job.source),
        notes=(*_notes(quantized, loss), *report.notes),
    )


def measured_loss(held_out: HeldOut, job: Job, outcome: Outcome) -> Loss | None:
    """None if there are too few samples."""
    if not held_out.samples:
        return None
    if outcome.program and not outcome.failure:
        try:
            return held_out.loss_of_program(outcome.program)
        except RunFailed as error:
            raise DoctorError(
                f"the loss was not measured, as the program failed: {error}"
            ) from error
    with needing_the_runtime():
        return held_out.loss_of_model(job.source.proto)


def verdict_with(loss: Loss | None, verdict: Verdict, reason: str) -> tuple[Verdict, str]:
    """The check has compared the program with quantized.onnx, and that is not the original."""
    reason = reason.replace("with the original model", "with quantized.onnx")
    reason = reason.replace("with the original", "with quantized.onnx")
    if verdict in (Verdict.BLOCKED, Verdict.MISMATCH):
        return verdict, reason
    if loss is None:
        return Verdict.UNVERIFIED, _TOO_FEW
    if not loss.passed:
        return Verdict.MISMATCH, f"Quantizing loses too much: {excess_of(loss)}."
    if verdict is Verdict.VERIFIED:
        samples = "your samples" if loss.samples else "generated samples"
        reason += f" On {samples}, its loss beside the float model is within the limit."
    return verdict, reason


def _culprit(quantized: QuantizedJob, record: Quantization) -> Culprit:
    result = quantized.result
    if result.was_cut_short:
        cause = "The search ran out of time; a longer --time-limit may help"
    elif result.was_held_by_a_budget:
        cause = "The budget has no room for these layers in float"
    else:
        cause = "No treatment that leaves most of the model in bytes is enough"
    weights = "--quantize weights loses less, and " if record.mode == "int8" else ""
    samples = "" if quantized.data else "--inputs lets doctor correct the weights, and "
    nodes = dict.fromkeys(layer.node for layer in worst_layers(record))
    return Culprit(tuple(nodes), f"{cause}. {weights}{samples}--max-loss accepts more.")


def _notes(quantized: QuantizedJob, loss: Loss | None) -> list[str]:
    notes = [*quantized.data.notes] if quantized.data else []
    if quantized.data is None:
        notes.append("What the weights lose on real data is not known. --inputs measures it.")
    elif loss and loss.samples < _ENOUGH_SAMPLES:
        notes.append(
            f"{count(loss.samples, 'held-out sample')} are too few to tell of a loss on inputs "
            f"that are rarer than 1 in {loss.samples // 3}."
        )
    if loss and loss.accuracy and loss.accuracy.before < 50:
        notes.append(
            "The float model gets most labels wrong. Check their order, and that the samples are "
            "prepared as in training."
        )
    if quantized.result.was_cut_short:
        notes.append("--time-limit ended the search for the layers that lose the most.")
    return notes


def _without_added_nodes(report: Report) -> Report:
    def own(names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(name for name in names if MARK not in name)

    if resources := report.resources:
        layers = tuple(
            replace(each, nodes=own(each.nodes) or each.nodes) for each in resources.layers
        )
        resources = replace(resources, layers=layers)
    return replace(report, float_layers=own(report.float_layers), resources=resources)


def with_int8_advice(report: Report, job: Job, shipped: Outcome, given: FixRequest) -> Report:
    """For a float model over a budget. `given` is the request as the user made it."""
    can_quantize = job.aidge.target.takes_own_kernels and not job.request.ranges
    if not can_quantize or not budgets_exceeded(shipped.memory, job.request, job.board):
        return report
    log.info("finding what int8 would need")
    try:
        memory = memory_in_int8(job, shipped.fixed.repair)
    except DoctorError as error:
        log.debug("int8 is no way out", cause=str(error))
        return report
    if not memory:
        return report
    needs = " and ".join(
        f"{byte_size(size)} of {MEMORY_NAMES[name]}" for name, size in memory.items()
    )
    if budgets_exceeded(memory, job.request, job.board):
        advice = f"In int8 the model would need at least {needs}, which is still too much."
    else:
        command = _command(report, given)
        advice = f"In int8 the model would need about {needs}, which fits. Run: {command}"
    return replace(report, notes=(advice, *report.notes))


def _command(report: Report, given: FixRequest) -> str:
    kernels = Kernels.AUTO if given.kernels is Kernels.AIDGE else given.kernels
    precision = Precision.MODEL if given.precision is Precision.FLOAT16 else given.precision
    options = recorded_options(replace(given, kernels=kernels, precision=precision), Path())
    samples = options.pop("inputs", "PHOTOGRAPHS" if given.image else "SAMPLES.npz")
    flags = as_flags({**options, "quantize": "int8", "inputs": samples})
    return f"doctor fix {shlex.quote(report.model)} {flags}"
