"""One approach with one backend: rewrite, build and check, up to the first failure."""

from dataclasses import replace
from functools import partial

from doctor.exporter.backend import Backend
from doctor.pipeline.basis import gather_basis
from doctor.pipeline.build import build, write_fixed
from doctor.pipeline.check import check_fixed, check_program
from doctor.pipeline.job import Approach, Job
from doctor.pipeline.outcomes import Basis, Candidate, Check, FixedModel, Outcome
from doctor.pipeline.weighing import weigh
from doctor.progress import log
from doctor.rules.errors import RulesError
from doctor.rules.result import Repair

_MOST_CUTS = 4


def rewrite(
    job: Job, approach: Approach, repair: Repair | None = None, basis: Basis | None = None
) -> FixedModel:
    fixed = write_fixed(job, approach, repair)
    return fixed if fixed.repair.blockers else with_check(job, fixed, basis)


def with_check(job: Job, fixed: FixedModel, basis: Basis | None = None) -> FixedModel:
    basis = basis or gather_basis(job, fixed.repair)
    check = check_fixed(job, fixed, basis.verifier) if basis.verifier else Check(gap=basis.gap)
    return replace(fixed, basis=basis, check=check)


def attempt(job: Job, fixed: FixedModel, backend: Backend | None) -> Outcome:
    """Without a backend, fixed.onnx is the result."""
    candidate = build(job, fixed, backend) if backend and fixed.can_be_exported else None
    return check(job, fixed, candidate)


def check(job: Job, fixed: FixedModel, candidate: Candidate | None) -> Outcome:
    last, verifier = fixed.check, fixed.verifier
    if candidate and candidate.program and verifier:
        verifier = verifier if job.is_for_shipping else verifier.with_affordable_edges()
        last = check_program(job, fixed, candidate.backend, candidate.program, verifier)
    outcome = Outcome(fixed, candidate, last)
    if last.comparison and not outcome.failure and not outcome.gap:
        outcome = replace(outcome, check=weigh(last, partial(_cut_short, job, outcome)))
    failure, gap = outcome.failure, outcome.gap
    log.debug("attempt ended", failure=failure and failure.message, gap=gap and gap.message)
    return outcome


def _cut_short(job: Job, whole: Outcome, tensors: tuple[str, ...]) -> Outcome | None:
    if job.cuts == _MOST_CUTS:
        return None
    log.info("checking before the last layer", tensors=tensors)
    cut = job.cut_at(tensors, whole.fixed.repair)
    backend = whole.candidate.backend if whole.candidate else None
    key = tensors, whole.fixed.approach
    try:
        if key not in job.cut_models:
            job.cut_models[key] = rewrite(cut, whole.fixed.approach)
        return attempt(cut, job.cut_models[key], backend)
    except RulesError:
        return None
