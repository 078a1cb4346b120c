"""Builds and checks a tuned program, and gives up speed where it is too large or too rough."""

from dataclasses import replace
from typing import TYPE_CHECKING

from doctor.exporter.records import IN_HALVES
from doctor.pipeline.attempt import check
from doctor.pipeline.backends import half_nodes, winograd_nodes
from doctor.pipeline.budgets import budgets_exceeded
from doctor.pipeline.build import build, compiled, exported
from doctor.pipeline.job import Job
from doctor.pipeline.outcomes import Candidate, FixedModel, Outcome
from doctor.request.values import Precision

if TYPE_CHECKING:
    from doctor.exporter.tuned import TunedBackend

_MOST_FITTINGS = 2


def finish_tuned(job: Job, fixed: FixedModel, backend: "TunedBackend", first: Candidate) -> Outcome:
    """`first` is what the backend has exported."""

    def attempt(other: "TunedBackend") -> Outcome:
        return check(job, fixed, fitted(job, fixed, other, build(job, fixed, other)))

    tuned = check(job, fixed, fitted(job, fixed, backend, compiled(job, first)))
    while tuned.failure and half_nodes(tuned):
        backend = replace(backend, half_nodes=backend.half_nodes[: len(backend.half_nodes) // 2])
        tuned = attempt(backend)
    is_over_budget = budgets_exceeded(tuned.memory, job.request, job.board)
    if winograd_nodes(tuned) and (tuned.failure or is_over_budget):
        cause = tuned.failure.message if tuned.failure else "the program was over budget"
        tuned = attempt(replace(backend, winograd=False))
        tuned = tuned.noting(f"Winograd's faster convolution is not used. With it, {cause}.")
    if job.request.precision is Precision.FLOAT16 and tuned.export:
        return tuned.noting(_about_halves(tuned))
    return tuned


def _about_halves(tuned: Outcome) -> str:
    assert tuned.export
    layers = tuned.export.layers
    in_halves = sum(each.multiply_adds for each in layers if each.kind.startswith(IN_HALVES))
    share = in_halves / max(sum(each.multiply_adds for each in layers), 1)
    return (
        f"With --precision float16, {share:.0%} of the multiply-adds are in half precision. The "
        "others have no such kernel, or would move an output too far; a wider --tolerance admits "
        "more."
    )


def fitted(job: Job, fixed: FixedModel, backend: "TunedBackend", first: Candidate) -> Candidate:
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
