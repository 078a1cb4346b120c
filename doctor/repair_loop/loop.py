"""Tries other treatments at the place of a failure, until one works or the bounds are reached."""

import itertools
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from doctor.pipeline.source import SimplifyFailed
from doctor.pipeline.trial import Approach, Stage, Trial
from doctor.pipeline.workbench import Workbench
from doctor.progress import log
from doctor.repair_loop.diagnosis import Diagnosis, diagnose
from doctor.repair_loop.examiner import Deadline, OutOfTime
from doctor.repair_loop.reproducer import write_reproducer
from doctor.reports.report import Attempt, Culprit
from doctor.rules.errors import RulesError
from doctor.rules.options import Choice


@dataclass
class Outcome:
    trial: Trial
    """The one that got furthest. Its files are the results."""
    attempts: list[Attempt] = field(default_factory=list)
    culprit: Culprit | None = None
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Idea:
    approach: Approach
    description: str
    choice: Choice | None = None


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
        self._tried = {first.approach}
        self._cures: list[Choice] = []

    def run(self) -> Outcome:
        outcome, request = self._outcome, self._bench.request
        try:
            while outcome.trial.failure and len(self._tried) < request.max_attempts:
                idea = next((i for i in self._ideas() if i.approach not in self._tried), None)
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

    def _try(self, idea: _Idea, seen: str) -> None:
        self._tried.add(idea.approach)
        log.info("trying another way", attempt=len(self._tried), way=idea.description)
        nodes = self._diagnosis.culprit.nodes if self._diagnosis else ()
        try:
            result = self._weigh(idea, self._bench.attempt(idea.approach))
        except (SimplifyFailed, RulesError) as error:
            result = str(error)
        self._outcome.attempts.append(Attempt(seen, idea.description, result, nodes))

    def _weigh(self, idea: _Idea, trial: Trial) -> str:
        """Moves on to the trial if it got further, and says what came of it."""
        if blockers := trial.repair.blockers:
            return f"blocked by {blockers[0].rule}"
        if trial.failure is None:
            self._outcome.trial = trial
            return "verified" if trial.is_verified else "the failure is gone"
        before, failed_at = self._diagnosis, self._outcome.trial.failure
        was_rules = failed_at is not None and failed_at.stage is Stage.REWRITE
        is_rules = trial.failure.stage is Stage.REWRITE
        after = None
        if was_rules or (before and idea.choice and not is_rules):
            after = diagnose(self._bench, trial, self._deadline, before.tensor if before else None)
        if not (was_rules and not is_rules) and not _has_moved(before, after):
            shutil.rmtree(trial.folder, ignore_errors=True)
            return f"no better: {trial.failure.message}"
        self._outcome.trial, self._diagnosis = trial, after
        self._cures += filter(None, [idea.choice])
        return f"that fault is gone, but {trial.failure.message}"

    def _ideas(self) -> Iterator[_Idea]:
        """Best first. They all build on the trial that got furthest."""
        trial, diagnosis = self._outcome.trial, self._diagnosis
        approach = trial.approach
        is_rules = trial.failure is not None and trial.failure.stage is Stage.REWRITE
        if approach.simplified and is_rules:
            yield _Idea(Approach(), "without onnxsim")
        choices = self._choices(diagnosis) if diagnosis else []
        yield from self._earlier_cures(choices)
        ideas = [_Idea(approach.choosing(c), _describe(c), c) for c in choices]
        yield from ideas[:4]
        if not approach.simplified:
            # Nodes that onnxsim keeps also keep their names, so the plan still applies to them.
            yield _Idea(replace(approach, simplified=True), "one pass of onnxsim first")
        yield from ideas[4:]

    def _choices(self, diagnosis: Diagnosis) -> list[Choice]:
        alternatives = self._outcome.trial.repair.alternatives
        if diagnosis.suspect_fixes:
            choices = []
            for fix in diagnosis.suspect_fixes:
                for node in fix.nodes[:1]:
                    choices += [c for c in alternatives(node) if c.rule == fix.rule]
                    choices.append(Choice(node, fix.rule, None))
        else:
            # Each node's best comes before any node's second best; the last node is likeliest.
            ranked = itertools.zip_longest(*map(alternatives, reversed(diagnosis.culprit.nodes)))
            choices = [choice for rank in ranked for choice in rank if choice]
        ignored = self._bench.request.options.ignore
        return [choice for choice in dict.fromkeys(choices) if choice.rule not in ignored]

    def _earlier_cures(self, choices: list[Choice]) -> Iterator[_Idea]:
        """A fault met twice is probably everywhere: treat each node of that operator at once."""
        repair = self._outcome.trial.repair
        nodes = self._bench.source.proto.graph.node
        operators = {id_: node.op_type for id_, node in zip(repair.node_ids, nodes, strict=False)}
        for cure, choice in itertools.product(self._cures, choices):
            operator = operators.get(cure.node)
            if replace(cure, node=choice.node) == choice and operators.get(choice.node) == operator:
                same = [replace(cure, node=id_) for id_, op in operators.items() if op == operator]
                same = [c for c in same if c.treatment is None or c in repair.alternatives(c.node)]
                approach = self._outcome.trial.approach.choosing(*same)
                yield _Idea(approach, _describe(cure, f"every {operator}"), choice)


def _has_moved(before: Diagnosis | None, after: Diagnosis | None) -> bool:
    if before is None or after is None:
        return False
    return set(before.culprit.nodes).isdisjoint(after.culprit.nodes)


def _describe(choice: Choice, place: str = "") -> str:
    if choice.treatment is None:
        return f"rolling back {choice.rule} at {place or choice.node}"
    return f"{choice.treatment} ({choice.rule}) at {place or choice.node}"
