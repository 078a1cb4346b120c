"""Builds a model's programs, checks them, and chooses the one to ship."""

from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial

from doctor.errors import DoctorError
from doctor.exporter import building_ahead
from doctor.exporter.backend import Backend
from doctor.layout import CPP_FOLDER
from doctor.pipeline.attempt import attempt, rewrite
from doctor.pipeline.backends import ships_aidges_program, tuned_backend
from doctor.pipeline.budgets import budgets_exceeded
from doctor.pipeline.build import exported, is_to_be_compiled
from doctor.pipeline.half_precision import nodes_for_halves
from doctor.pipeline.job import Approach, Job
from doctor.pipeline.outcomes import FixedModel, Outcome, Stage
from doctor.pipeline.portability import on_the_host, try_aidge
from doctor.pipeline.retreats import finish_tuned
from doctor.repair_loop.loop import History, diagnose_only, improve
from doctor.request.values import Kernels, Until
from doctor.steps.other_tools import SIMPLIFY


@dataclass(frozen=True)
class Decision:
    shipped: Outcome
    """The verdict is about this."""
    through_aidge: Outcome
    """What became of the same fixed.onnx in Aidge, which shows whether it is portable."""
    history: History


def decide(job: Job) -> Decision:
    fixed = rewrite(job, Approach(first=SIMPLIFY if job.request.simplify else None))
    rewritten, history = _until_right(job, fixed, None, History())
    fixed = rewritten.fixed
    if job.request.until is Until.REWRITE or rewritten.failure or fixed.repair.blockers:
        return Decision(rewritten, rewritten, history)
    if ships_aidges_program(job):
        if fixed.repair.needs_the_tuned_kernels:
            raise DoctorError("the model has a loop that is too long for --kernels aidge")
        return _with_aidge(job, fixed, history)
    tuned, portable = _side_by_side(job, fixed)
    if tuned.failure:
        history = diagnose_only(job, tuned, history)
    if fallback := _fallback(job, tuned, history):
        return fallback
    portable, history = improve(on_the_host(job), portable, partial(try_aidge, job), history)
    if portable.failure and portable.failure.stage is Stage.REWRITE:
        return Decision(portable, portable, history)
    return Decision(replace(tuned, fixed=portable.fixed), portable, history)


def _until_right(
    job: Job, fixed: FixedModel, backend: Backend | None, history: History
) -> tuple[Outcome, History]:
    run = partial(attempt, job, backend=backend)
    return improve(job, run(fixed), run, history)


def _with_aidge(job: Job, fixed: FixedModel, history: History) -> Decision:
    outcome, history = _until_right(job, fixed, job.aidge, history)
    return Decision(outcome, outcome, history)


def _side_by_side(job: Job, fixed: FixedModel) -> tuple[Outcome, Outcome]:
    """The tuned program compiles on another core while fixed.onnx goes through Aidge."""
    backend = replace(tuned_backend(job, fixed), half_nodes=nodes_for_halves(job, fixed))
    candidate = exported(job, fixed, backend)
    portable = Outcome(fixed, None, fixed.check)
    if job.request.kernels is Kernels.AUTO:
        project = candidate.folder / CPP_FOLDER
        is_ready = is_to_be_compiled(job, candidate)
        with building_ahead(project, job.board) if is_ready else nullcontext():
            portable = try_aidge(job, fixed)
    return finish_tuned(job, fixed, backend, candidate), portable


def _fallback(job: Job, tuned: Outcome, history: History) -> Decision | None:
    """Aidge's program, where it does better. It never stands in for threads that were asked for."""
    shortfall = _shortfall(job, tuned)
    if not shortfall or job.request.kernels is not Kernels.AUTO or job.request.threads > 1:
        return None
    if tuned.fixed.repair.needs_the_tuned_kernels:
        return None
    other = _with_aidge(job, tuned.fixed, history)
    both_fail = tuned.failure and other.shipped.failure
    if not both_fail and _merit(job, other.shipped) <= _merit(job, tuned):
        return None
    note = f"The program has Aidge's slower kernels. With the tuned ones, {shortfall}."
    return replace(other, shipped=other.shipped.noting(note))


def _shortfall(job: Job, outcome: Outcome) -> str:
    """What another backend might do better."""
    if outcome.failure:
        return outcome.failure.message
    if outcome.gap and outcome.gap is not outcome.fixed.basis.gap:
        return outcome.gap.message
    for excess in budgets_exceeded(outcome.memory, job.request, job.board):
        return f"it would need {excess.used_bytes:,} bytes, which is over --max-{excess.memory}"
    return ""


def _merit(job: Job, outcome: Outcome) -> tuple[int, ...]:
    has_project = outcome.export is not None and not outcome.failure
    return has_project, not outcome.is_too_large, outcome.is_verified, -_over_budget(job, outcome)


def _over_budget(job: Job, outcome: Outcome) -> int:
    return len(budgets_exceeded(outcome.memory, job.request, job.board))
