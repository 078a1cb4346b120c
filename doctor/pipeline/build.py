"""From fixed.onnx to a candidate program, with either backend. Nothing is compared here."""

from dataclasses import replace
from functools import partial

from doctor import exporter
from doctor.exporter import BuildFailed, ExportFailed, MissingTool, Program, RunFailed
from doctor.exporter.backend import Backend, Handover
from doctor.exporter.interface import interface_of
from doctor.exporter.project.writing import export
from doctor.exporter.toolchain.counting import CannotCount, count_inference
from doctor.layout import AIDGE_LOG, BUILD_LOG, CPP_FOLDER
from doctor.onnx_files.saving import save_model
from doctor.pipeline.budgets import why_it_cannot_fit
from doctor.pipeline.interruptions import raise_if_interrupted
from doctor.pipeline.job import Approach, Job
from doctor.pipeline.outcomes import Candidate, Failure, FixedModel, Gap, Stage
from doctor.progress import log
from doctor.request.values import Until
from doctor.rules.result import Repair


def write_fixed(job: Job, approach: Approach, repair: Repair | None = None) -> FixedModel:
    fixed = FixedModel(approach, repair or job.repair(approach), job.new_folder())
    if job.request.state and fixed.can_be_exported and job.request.until is not Until.REWRITE:
        interface_of(fixed.repair.model.graph, job.export_settings(fixed.repair))  # may raise
    if not fixed.repair.blockers:
        save_model(fixed.repair.model, fixed.file)
    return fixed


def build(job: Job, fixed: FixedModel, backend: Backend) -> Candidate:
    return compiled(job, exported(job, fixed, backend))


def exported(job: Job, fixed: FixedModel, backend: Backend) -> Candidate:
    candidate = Candidate(backend, job.new_folder())
    settings = replace(
        job.export_settings(fixed.repair),
        traced=fixed.verifier.checkpoints if fixed.verifier else (),
        timeout=job.seconds_left(),
        log_path=candidate.folder / AIDGE_LOG,
    )
    model = Handover(fixed.file, partial(job.repair, fixed.approach))
    log.info(f"exporting with {backend.author}")
    try:
        project = export(backend, model, candidate.folder / CPP_FOLDER, settings)
    except ExportFailed as error:
        raise_if_interrupted(error)
        if error.stage == "start":
            return replace(candidate, gap=Gap(f"no C++ was made, as {error}; see --aidge-python"))
        message = f"the export by {backend.author} failed: {error}"
        return replace(candidate, failure=Failure(Stage.of_export(error), message))
    shortage = "" if job.cuts else why_it_cannot_fit(project, job.request, job.board)
    gap = Gap(shortage, is_too_large=True) if shortage else None
    return replace(candidate, export=project, gap=gap)


def is_to_be_compiled(job: Job, candidate: Candidate) -> bool:
    return bool(candidate.export) and not candidate.gap and job.request.until is Until.VERIFY


def compiled(job: Job, candidate: Candidate) -> Candidate:
    if not is_to_be_compiled(job, candidate):
        return candidate
    log.info(f"compiling the program from {candidate.backend.author}", board=job.board.name)
    try:
        program = exporter.build(
            candidate.folder / CPP_FOLDER, job.board, timeout=job.seconds_left()
        )
        stack_bytes = program.stack_bytes() if job.board.is_microcontroller else None
    except MissingTool as error:
        return replace(candidate, gap=Gap(f"nothing was built, as {error}"))
    except RunFailed as error:
        raise_if_interrupted(error)
        return replace(candidate, failure=Failure(Stage.RUN, f"the program failed: {error}"))
    except BuildFailed as error:
        raise_if_interrupted(error)
        job.seconds_left()  # a build that was cut short says nothing about the model
        (candidate.folder / BUILD_LOG).write_text(error.log, encoding="utf-8", errors="replace")
        message = f"the generated C++ does not build: {error}"
        return replace(candidate, failure=Failure(Stage.BUILD, message))
    instructions = _instructions(program) if job.board.is_microcontroller else None
    return replace(candidate, program=program, stack_bytes=stack_bytes, instructions=instructions)


def _instructions(program: Program) -> int | None:
    try:
        return count_inference(program)
    except CannotCount as error:
        log.warning(f"the time is not estimated, as {error}")
        return None
