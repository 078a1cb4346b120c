"""Tries other treatments at the place of a failure, until one works or the bounds are reached."""

import shutil
from collections.abc import Hashable
from dataclasses import dataclass, field

from doctor.pipeline.source import PassFailed
from doctor.pipeline.trial import Approach, Stage, Trial
from doctor.pipeline.workbench import Workbench
from doctor.progress import log
from doctor.repair_loop.diagnosis import Diagnosis, diagnose
from doctor.repair_loop.examiner import Deadline, OutOfTime
from doctor.repair_loop.ideas import Idea, ideas
from doctor.repair_loop.reproducer import write_reproducer
from doctor.reports.report import Attempt, Culprit
from doctor.reports.wording import one_line
from doctor.rules.errors import RulesError
from doctor.rules.result import Repair


@dataclass
class Outcome:
    trial: Trial
    """The one that got furthest. Its files are the results."""
    attempts: list[Attempt] = field(default_factory=list)
    culprit: Culprit | None = None
    notes: list[str] = field(default_factory=list)


def improve(bench: Workbench, first: Trial) -> Outcome:
    if first.failure is None:
        return Outcome(first)
    return _Loop(bench, first).run()


class _Loop:
    def __init__(self, bench: Workbench, first: Trial) -> None:
        self._bench = bench
        self._outcome = Outcome(first)
        self._deadline = Deadline(bench.request.time_limit)
        self._diagnosis = diagnose(bench, first, self._deadline)
        self._considered = {first.approach}
        self._tried = {_ledger(first.approach, first.repair)}
        self._cures: list[Idea] = []

    def run(self) -> Outcome:
        outcome, request = self._outcome, self._bench.request
        try:
            while outcome.trial.failure and len(outcome.attempts) + 1 < request.max_attempts:
                every = ideas(self._bench, outcome.trial, self._diagnosis, self._cures)
                idea = next((i for i in every if i.approach not in self._considered), None)
                if idea is None:
                    break
                self._deadline.left()
                self._try(idea, outcome.trial.failure.message)
            self._deadline.left()
        except OutOfTime:
            if outcome.trial.failure:
                outcome.notes.append(
                    f"The repair loop used up --time-limit {request.time_limit:g}."
                )
        if outcome.trial.failure and self._diagnosis:
            outcome.culprit = self._diagnosis.culprit
            outcome.notes += write_reproducer(self._bench, outcome.trial, self._diagnosis)
        return outcome

    def _try(self, idea: Idea, seen: str) -> None:
        self._considered.add(idea.approach)
        attempts = self._outcome.attempts
        nodes = self._diagnosis.culprit.nodes if self._diagnosis else ()
        try:
            rewritten = self._bench.rewrite(idea.approach)
            if (ledger := _ledger(idea.approach, rewritten)) in self._tried:
                return  # the treatment declined
            self._tried.add(ledger)
            log.info(f"attempt {len(attempts) + 2}: {idea.description}")
            result = self._weigh(idea, self._bench.attempt(idea.approach, rewritten))
        except (PassFailed, RulesError) as error:
            result = one_line(error)
        attempts.append(Attempt(seen, idea.description, result, nodes))

    def _weigh(self, idea: Idea, trial: Trial) -> str:
        """Moves on to the trial if it got further, and says what came of it."""
        if blockers := trial.repair.blockers:
            return f"blocked by {blockers[0].rule}"
        failed_at = self._outcome.trial.failure
        if trial.failure is None:
            self._outcome.trial = trial
            return "verified" if trial.is_verified else "the failure is gone"
        before, after = self._diagnosis, None
        was_rules = failed_at is not None and failed_at.stage is Stage.REWRITE
        is_rules = trial.failure.stage is Stage.REWRITE
        if was_rules or (before and idea.choices and not is_rules):
            after = diagnose(self._bench, trial, self._deadline, before)
        if not (was_rules and not is_rules) and not _has_moved(before, after):
            shutil.rmtree(trial.folder, ignore_errors=True)
            return f"no better: {trial.failure.message}"
        self._outcome.trial, self._diagnosis = trial, after
        self._cures.append(idea)
        return f"that fault is gone, but {trial.failure.message}"


def _ledger(approach: Approach, repair: Repair) -> Hashable:
    """The same for two approaches that give the same model."""
    return approach.first, tuple((fix.rule, fix.treatment, fix.nodes) for fix in repair.fixes)


def _has_moved(before: Diagnosis | None, after: Diagnosis | None) -> bool:
    if before is None or after is None:
        return False
    return set(before.culprit.nodes).isdisjoint(after.culprit.nodes)
