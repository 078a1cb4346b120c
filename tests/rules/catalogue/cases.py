"""Every example of the catalogue, with the target and the plan under which it is tried."""

from dataclasses import dataclass

from doctor.exporter.aidge.targets import load_target
from doctor.rules.engine.rule import Rule
from doctor.rules.graph.notation import build_example
from doctor.rules.registry import all_rules
from doctor.rules.repair import repair
from doctor.rules.target import Target
from tests.rules.catalogue.more_examples import MORE_EXAMPLES

ONLY_BLOCK = (
    "unbounded-shape",
    "unknown-attribute",
    "unsupported-model",
    "unsupported-type",
)
_QUANTIZED_TOLERANCE = 0.02


@dataclass(frozen=True)
class Case:
    rule: Rule
    number: int
    text: str
    target: Target
    plan: tuple = ()

    def __str__(self):
        return "-".join([self.rule.name, str(self.number), *(c.treatment for c in self.plan)])

    @property
    def is_the_rules_own(self):
        return self.text in _own_texts(self.rule)

    @property
    def tolerance(self):
        rounds = self.rule.name in ("quantized-operator", "bias-before-rounding")
        return _QUANTIZED_TOLERANCE if rounds else 1e-4

    def model(self):
        model = build_example(self.text)
        if model.graph.node[0].op_type == "TreeEnsemble":
            model.opset_import[1].version = 5
        return model

    def repaired(self):
        return repair(self.model(), self.target, plan=self.plan)


def _own_texts(rule):
    return [rule.example] if isinstance(rule.example, str) else list(rule.example)


def _applies(rule, text, target):
    """A rule for missing kernels also has examples for targets that lack other kernels."""
    operators = {node.op_type for node in build_example(text).graph.node} & {*rule.ops}
    return any(rule.holds_for(target, op) for op in operators or [None])


def _cases():
    """Each for the default target, or for Aidge 0.9 if only that has the fault."""
    for rule in all_rules():
        for number, text in enumerate(_own_texts(rule) + MORE_EXAMPLES.get(rule.name, [])):
            targets = (load_target(), load_target("aidge-0.9"))
            target = next(target for target in targets if _applies(rule, text, target))
            if rule.name not in ONLY_BLOCK:
                yield Case(rule, number, text, target)


CASES = list(_cases())
DEFAULT_CASES = [case for case in CASES if case.target == load_target()]
CASES_09 = [case for case in CASES if case.target != load_target()]
