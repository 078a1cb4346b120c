"""Builds a model's programs, checks them, and chooses the one to ship."""

from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from doctor.exporter import building_ahead
from doctor.exporter.backend import Backend
from doctor.layout import CPP_FOLDER
from doctor.pipeline.attempt import attempt, check, rewrite
from doctor.pipeline.backends import ships_aidges_program, tuned_backend, winograd_nodes
from doctor.pipeline.budgets import budgets_exceeded
from doctor.pipeline.build import compiled, exported, is_to_be_compiled
from doctor.pipeline.job import Approach, Job
from doctor.pipeline.outcomes import Candidate, FixedModel, Outcome, Stage
from doctor.pipeline.portability import on_the_host, try_aidge
from doctor.repair_loop.loop import History, diagnose_only, improve
from doctor.request.values import Kernels, Until
from doctor.steps.other_tools import SIMPLIFY

if TYPE_CHECKING:
    from doctor.exporter.tuned import TunedBackend

_MOST_FITTINGS = 2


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
    backend = tuned_backend(job, fixed)
    candidate = exported(job, fixed, backend)
    portable = Outcome(fixed, None, fixed.check)
    if job.request.kernels is Kernels.AUTO:
        project = candidate.folder / CPP_FOLDER
        is_ready = is_to_be_compiled(job, candidate)
        with building_ahead(project, job.board) if is_ready else nullcontext():
            portable = try_aidge(job, fixed)
    tuned = check(job, fixed, _fitted(job, fixed, backend, compiled(job, candidate)))
    if winograd_nodes(tuned) and (tuned.failure or _over_budget(job, tuned)):
        cause = tuned.failure.message if tuned.failure else "the program was over budget"
        tuned = attempt(job, fixed, replace(backend, winograd=False))
        tuned = tuned.noting(f"Winograd's faster convolution is not used. With it, {cause}.")
    return tuned, portable


def _fitted(job: Job, fixed: FixedModel, backend: "TunedBackend", first: Candidate) -> Candidate:
    """The stack and the states take RAM beside the arena. Only a first program shows how much."""
    candidate, budget = first, backend.most_arena_bytes
    for _ in range(_MOST_FITTINGS):
        if candidate.export is None or budget is None or candidate.memory["ram"] <= budget:
            return candidate
        arena = candidate.export.arena_bytes
        room = budget - (candidate.memory["ram"] - arena)
        smaller = exported(job, fixed, replace(backend, most_arena_bytes=room))
        if smaller.export is None or smaller.export.arena_bytes >= arena:
            break
        candidate = compiled(job, smaller)
    return candidate


def _fallback(job: Job, tuned: Outcome, history: History) -> Decision | None:
    """Aidge's program, where it does better. It never stands in for threads that were asked for."""
    shortfall = _shortfall(job, tuned)
    if not shortfall or job.request.kernels is not Kernels.AUTO or job.request.threads > 1:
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
