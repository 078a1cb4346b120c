"""Whether an unmodified Aidge exports fixed.onnx correctly. Only a run can say that it does."""

from dataclasses import replace

from doctor.exporter import (
    HOST,
    BuildFailed,
    RunFailed,
    SettingsError,
    built_with_aidges_flags,
    check_toolchain,
)
from doctor.onnx_files.figures import estimate_work
from doctor.pipeline.attempt import check
from doctor.pipeline.build import compiled, exported
from doctor.pipeline.interruptions import raise_if_interrupted
from doctor.pipeline.job import Deadline, Job, OutOfTime
from doctor.pipeline.outcomes import Candidate, FixedModel, Gap, Outcome, Stage
from doctor.progress import log
from doctor.reports.report import Portability
from doctor.request.values import Until
from doctor.rules.catalogue.guard.fast_math import REMEDY

_MOST_NODES_A_SECOND = 10
"""Aidge and the compiler are slower than this on a large graph, so it is not even begun."""
_MOST_WORK_A_NODE = 1_000_000
_NO, _UNKNOWN = Portability.NO, Portability.UNKNOWN


def on_the_host(job: Job) -> Job:
    """Emulation is slow, and a board's memory says nothing about the file."""
    request = replace(job.request, board=HOST.name, max_ram=None, max_flash=None)
    return replace(job, request=request, is_for_shipping=False)


def _with_the_quicker_build(job: Job, fixed: FixedModel) -> Job:
    """Less optimisation saves time on each node, and loses time on each multiplication."""
    graph = fixed.repair.model.graph
    is_light = estimate_work(graph) < _MOST_WORK_A_NODE * len(graph)
    return replace(job, aidge=replace(job.aidge, builds_quickly=is_light))


def try_aidge(job: Job, fixed: FixedModel) -> Outcome:
    """The portability run. It stops where the answer is already no, and at the time limit."""
    if fixed.repair.not_portable or not fixed.can_be_exported:
        return Outcome(fixed, None, fixed.check)
    limit, nodes = job.request.time_limit, len(fixed.repair.model.graph)
    job = replace(_with_the_quicker_build(on_the_host(job), fixed), deadline=Deadline(limit))
    try:
        if nodes > limit * _MOST_NODES_A_SECOND:
            raise OutOfTime
        if job.request.until is Until.VERIFY:
            check_toolchain(HOST)
        candidate = exported(job, fixed, job.aidge)
        if candidate.failure and candidate.failure.stage is Stage.TIMEOUT:
            raise OutOfTime
        if candidate.export and not candidate.export.is_stock:
            return Outcome(fixed, candidate, fixed.check)
        return check(job, fixed, compiled(job, candidate))
    except SettingsError as error:
        gap = Gap(str(error))
    except OutOfTime:
        gap = Gap(f"its {nodes:,} nodes need longer than --time-limit {limit:g}")
    return Outcome(fixed, Candidate(job.aidge, job.new_folder(), gap=gap), fixed.check)


def portability_of(job: Job, run: Outcome) -> tuple[Portability, tuple[str, ...]]:
    """`run` is what became of fixed.onnx in Aidge. The reasons explain any answer but yes."""
    if reasons := run.fixed.repair.not_portable:
        return _NO, tuple(reasons)
    if run.fixed.repair.blockers or run.failure:
        cause = f": {run.failure.message}" if run.failure else ""
        return _NO, (f"it does not get through Aidge correctly{cause}",)
    if run.export and not run.export.is_stock:
        return _NO, ("the export needed steps that Aidge's own recipe does not have",)
    if not run.is_verified:
        return _UNKNOWN, (_why_unknown(job, run),)
    if _fails_under_fast_math(run):
        return _NO, (f"it computes wrongly under the -ffast-math of Aidge's own build; {REMEDY}",)
    if (comparison := run.check.comparison) and not comparison.is_close_end_to_end:
        worst = max(output.difference for output in comparison.end_to_end)
        return _NO, (
            "an unmodified Aidge exports it, but sums in another order than ONNX Runtime, and "
            f"this model's roundings magnify that to {worst:.2g} of an output",
        )
    return Portability.YES, ()


def _why_unknown(job: Job, run: Outcome) -> str:
    if run.candidate and run.gap:
        return f"the run through Aidge did not settle it: {run.gap.message}"
    if job.request.until is not Until.VERIFY:
        return f"--until {job.request.until} stopped before Aidge's program ran"
    return "--kernels tuned skipped the run through Aidge"


def _fails_under_fast_math(run: Outcome) -> bool:
    """Portability speaks of Aidge's own build, which has that flag."""
    assert run.export and run.program and run.fixed.verifier
    if not run.fixed.repair.needs_ieee_arithmetic:
        return False
    log.info("compiling with Aidge's own flags")
    verifier = run.fixed.verifier.with_affordable_edges()
    try:
        with built_with_aidges_flags(run.export.folder, run.program.board) as program:
            comparison = verifier.judge(verifier.run_program(program)[0])
    except (BuildFailed, RunFailed) as error:
        raise_if_interrupted(error)
        return True
    is_rounding = bool(comparison.end_to_end) and comparison.is_close_end_to_end
    return comparison.failed is not None and not is_rounding
