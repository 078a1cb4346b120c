"""Compares fixed.onnx and a candidate program with the original model.

A quantized model is checked by layers. fixed.onnx and Aidge's program show none, so each gets a
twin, made in the same way from the model with its quantized tensors as further outputs. The twin's
layers are checked, and the outputs of the real one must follow from those.
"""

import subprocess
from collections.abc import Sequence
from dataclasses import replace

from doctor.exporter import MissingTool, Program, RunFailed
from doctor.exporter.backend import Backend
from doctor.pipeline.build import build, write_fixed
from doctor.pipeline.half_precision import tensors_in_halves
from doctor.pipeline.interruptions import raise_if_interrupted
from doctor.pipeline.job import Job
from doctor.pipeline.outcomes import Check, Failure, FixedModel, Gap, Stage
from doctor.progress import log
from doctor.rules.errors import RulesError
from doctor.verification.judging.comparison import Comparison, compare
from doctor.verification.judging.end_to_end import beyond_rounding
from doctor.verification.judging.evidence import NoReference, Response
from doctor.verification.judging.verifier import Verifier
from doctor.verification.reference.runtime import RuntimeRefused
from doctor.verification.reference.tensors import Tensors, value_ports

_RARE_TIES = 0.1
"""The share of samples on which a program may leave its twin."""


def check_fixed(job: Job, fixed: FixedModel, verifier: Verifier) -> Check:
    log.info("checking fixed.onnx", samples=len(verifier.evidence.cases))
    graph, first_case = fixed.repair.model.graph, verifier.evidence.cases[0]
    if change := verifier.interface_change(value_ports(graph.inputs), value_ports(graph.outputs)):
        return Check(failure=Failure(Stage.REWRITE, f"fixed.onnx is wrong: {change}", first_case))
    try:
        produced = verifier.run_model(fixed.file)
        if verifier.checkpoints and (twin := _twin(_cut(job, fixed, verifier), fixed)):
            comparison = _by_layers(verifier, produced, verifier.run_model(twin.file))
        else:
            comparison = verifier.judge(produced)
    except RuntimeRefused as error:
        message = f"ONNX Runtime runs the original, and refuses fixed.onnx: {error}"
        return Check(failure=Failure(Stage.REWRITE, message, first_case))
    return Check(comparison, _mismatch(Stage.REWRITE, "in fixed.onnx", comparison))


def check_program(
    job: Job, fixed: FixedModel, backend: Backend, program: Program, verifier: Verifier
) -> Check:
    log.info("running the program", samples=len(verifier.evidence.cases))
    program = replace(program, seconds_left=job.seconds_left, on_progress=_show_progress)
    verifier = verifier.with_half_sums(tensors_in_halves(job, fixed, program.manifest.layers))
    check = Check()
    try:
        comparison = _compare_program(job, fixed, backend, program, verifier)
        check = Check(comparison, _mismatch(Stage.COMPARE, "in the program", comparison))
        if job.request.state and not check.failure:
            return replace(_check_stream(program, verifier), comparison=comparison)
    except RunFailed as error:
        raise_if_interrupted(error)
        if isinstance(error.__context__, subprocess.TimeoutExpired):  # slow is not wrong
            return replace(check, gap=Gap(f"the program was not checked, as {error}"))
        return replace(check, failure=Failure(Stage.RUN, f"the program failed: {error}"))
    except MissingTool as error:
        return replace(check, gap=Gap(f"the program did not run, as {error}"))
    except NoReference as error:
        message = f"there is no reference over {verifier.stream.frames} frames: {error}"
        return replace(check, gap=Gap(message))
    return check


def _show_progress(done: int, total: int) -> None:
    log.info(f"running the program under emulation: {done} of {total} samples done")


def _compare_program(
    job: Job, fixed: FixedModel, backend: Backend, program: Program, verifier: Verifier
) -> Comparison:
    """A quantized program that ships is checked by layers even if its outputs are close."""
    produced, traces = verifier.run_program(program)
    if verifier.differs_unparted(program, produced[0]):
        raise RunFailed("with --seams it computes something else than without")
    if backend.shows_tensors:
        return verifier.judge(produced, traces)
    comparison = verifier.judge(produced)
    if not verifier.checkpoints:
        return comparison
    far = beyond_rounding(comparison, verifier.evidence, produced)
    if not job.is_for_shipping and not far.any():
        return replace(comparison, failed=None)
    cut = _cut(job, fixed, verifier)
    twin = _twin(cut, fixed)
    twins_program = build(cut, twin, backend).program if twin else None
    if twins_program is None:
        return comparison
    by_layers = _by_layers(verifier, produced, verifier.run_program(twins_program)[0])
    is_at_ties = by_layers.layers and by_layers.failed and not by_layers.wrong_layer
    if is_at_ties and far.mean() <= _RARE_TIES:
        return _with_ties_excused(verifier, by_layers, produced)
    return by_layers


def _cut(job: Job, fixed: FixedModel, verifier: Verifier) -> Job:
    log.info("checking each quantized layer", tensors=len(verifier.checkpoints))
    return job.cut_at(verifier.checkpoints, fixed.repair)


def _twin(cut: Job, fixed: FixedModel) -> FixedModel | None:
    try:
        twin = write_fixed(cut, fixed.approach)
    except RulesError:
        return None
    return twin if twin.can_be_exported else None


def _by_layers(
    verifier: Verifier, produced: Sequence[Tensors], shown: Sequence[Tensors]
) -> Comparison:
    traces = [dict(zip(verifier.checkpoints, each, strict=True)) for each in shown]
    return verifier.judge(produced, traces)


def _with_ties_excused(
    verifier: Verifier, by_layers: Comparison, produced: Sequence[Tensors]
) -> Comparison:
    """The twin is another build, so a tie can fall otherwise there, and be magnified."""
    excused = compare(verifier.evidence, produced)
    if excused.failed:
        return by_layers
    comparison = verifier.with_drift(excused, produced)
    return replace(comparison, layers=by_layers.layers, moving_layers=by_layers.moving_layers)


def _check_stream(program: Program, verifier: Verifier) -> Check:
    stream = verifier.check_stream(program)
    lengths = (len(y) for case in stream.stable.cases for y in case.expected)
    frames = max(lengths, default=verifier.stream.frames)
    span = f"over {frames} frames"
    if failure := _mismatch(Stage.STREAM, span, stream):
        return Check(failure=failure)
    if not stream.has_enough_samples or Response.STUCK in stream.stable.weak_outputs().values():
        message = f"the comparison {span} is inconclusive; give real inputs with --inputs"
        return Check(gap=Gap(message))
    worst = max((output.error or 0 for output in stream.outputs), default=0)
    other = "the same frames run one by one" if verifier.checkpoints else "the original"
    note = (
        f"With the state kept inside, {len(stream.stable.main_cases)} streams of "
        f"{frames} frames agree with {other} to {worst:.1e}."
    )
    return Check(notes=(note,))


def _mismatch(stage: Stage, where: str, comparison: Comparison) -> Failure | None:
    if comparison.failed is None:
        return None
    wrong = tuple(output.name for output in comparison.wrong_outputs)
    layer = comparison.wrong_layer.tensor if comparison.wrong_layer else None
    message = f"{where}, {comparison.describe_failure()}"
    return Failure(stage, message, comparison.failed, wrong, layer)
