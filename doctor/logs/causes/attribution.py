"""From evidence to rules, through the registry: each rule knows the log lines that it causes."""

import re
from collections.abc import Sequence

from doctor.logs.causes.clues import Evidence
from doctor.reports.explanation import LogFinding
from doctor.rules.records import Consequence
from doctor.rules.registry import all_rules, find_rule
from doctor.rules.targets.target import Target

NO_OTHER_RULE = "unsupported-operator"
UNDECIDED = "the log alone does not tell the cause"


def rules_for(evidence: Evidence, target: Target) -> list[str]:
    """The rules that leave this trace. More than one means that the log cannot decide."""
    if evidence.machine_advice:
        return []
    if evidence.rule:
        return [evidence.rule]
    text = evidence.text
    if evidence.missing_kernel:  # Aidge has many ways to say so, and a symptom need know only one
        text += f"\n[{evidence.op}]" + (" as a GenericOperator" if evidence.at_import else "")
    matching = [rule for rule in all_rules() if rule.symptom and re.search(rule.symptom, text)]
    # The version is not always known, so the target only chooses between rules.
    matching = [rule for rule in matching if rule.holds_for(target)] or matching
    for_this_op = [rule.name for rule in matching if rule.names(evidence.op)]
    if not evidence.missing_kernel:
        return for_this_op or [rule.name for rule in matching]
    for_any_op = [rule.name for rule in matching if rule.on == "*"]
    in_another_version = [] if evidence.at_import else kernel_rules(evidence.op)
    best_first = (for_any_op, kernel_rules(evidence.op, target), for_this_op, in_another_version)
    return next(filter(None, best_first), [NO_OTHER_RULE])


def kernel_rules(op: str | None, target: Target | None = None) -> list[str]:
    """The rules for an operator without a kernel, in this target or in any."""
    rules = (rule for rule in all_rules() if rule.lacks_kernel and rule.names(op))
    return [rule.name for rule in rules if target is None or rule.holds_for(target, op)]


def to_finding(evidence: Evidence, rules: Sequence[str], fatal: bool) -> LogFinding:
    if evidence.machine_advice:
        return LogFinding(
            rule=None,
            consequence=Consequence.FAILS,
            summary=evidence.words,
            lines=evidence.lines,
            fatal=fatal,
            advice=evidence.machine_advice,
        )
    rule = find_rule(rules[0]) if len(rules) == 1 and not evidence.is_vague else None
    return LogFinding(
        rule=rule.name if rule else None,
        consequence=Consequence.FAILS,
        summary=rule.summary if rule else UNDECIDED,
        detail=evidence.words,
        nodes=evidence.nodes,
        lines=evidence.lines,
        fatal=fatal,
        candidates=() if rule else tuple(rules),
        advice=evidence.script_advice,
    )
