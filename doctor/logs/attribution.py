"""From evidence to rules, through the registry: each rule knows the log lines that it causes."""

import re
from collections.abc import Sequence

from doctor.logs.evidence import Evidence
from doctor.logs.explanation import LogFinding
from doctor.rules.records import Consequence
from doctor.rules.registry import all_rules, find_rule

NO_OTHER_RULE = "unsupported-operator"
UNDECIDED = "the log alone does not tell the cause"


def rules_for(evidence: Evidence) -> list[str]:
    """The rules that leave this trace. More than one means that the log cannot decide."""
    if evidence.machine_advice:
        return []
    if evidence.rule:
        return [evidence.rule]
    text = evidence.text
    if evidence.missing_kernel:  # Aidge has many ways to say so, and a symptom need know only one
        text += f"\n[{evidence.op}]" + (" as a GenericOperator" if evidence.at_import else "")
    matching = [rule for rule in all_rules() if rule.symptom and re.search(rule.symptom, text)]
    for_this_op = [rule.name for rule in matching if evidence.op in rule.ops]
    if evidence.missing_kernel:
        for_any_op = [rule.name for rule in matching if rule.on == "*"]
        return for_this_op or for_any_op or kernel_rules(evidence.op) or [NO_OTHER_RULE]
    return for_this_op or [rule.name for rule in matching]


def kernel_rules(op: str | None) -> list[str]:
    return [rule.name for rule in all_rules() if rule.lacks_kernel and op in rule.ops]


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
    )
