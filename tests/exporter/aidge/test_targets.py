"""Targets as data: the built-in ones, saved ones of each format, and what they declare legal."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from doctor.exporter.aidge.targets import built_in_targets, load_target
from doctor.exporter.aidge.targets.known_good import KNOWN_GOOD
from doctor.exporter.tuned import TUNED_TARGET
from doctor.rules import Rule
from doctor.rules.engine.rule import Phase, Workaround
from doctor.rules.errors import OptionError
from doctor.rules.records import Consequence
from doctor.rules.registry import all_rules, find_rule
from tests.rules.harness import TARGET, operators, repaired

STORED = Path(__file__).parent / "stored"
BUILT_IN = pytest.mark.parametrize("target", built_in_targets().values(), ids=lambda t: t.name)
TRUE_OF_ANY_EXPORTER = {
    "dynamic-dimension": "C++ buffers have a fixed size",
    "unbounded-shape": "C++ buffers have a fixed size",
    "unsupported-type": "C++ has no such types",
    "float-pads": "the model breaks ONNX's own rules",
    "unsupported-model": "it is about C++ and doctor's own limits",
    "text-labels": "the generated C++ has no text",
    "empty-port": "C has no empty arrays",
    "random-result": "it is doctor that adds a generator",
    "unknown-attribute": "it is about what doctor knows",
    "new-opset": "it is about what ONNX Runtime runs",
    "same-pool-padding": "it is about what ONNX Runtime computes",
    "masked-scores": "it is about what ONNX Runtime computes",
    "unused-bias": "it is about what ONNX says",
    "known-count": "it follows from doctor's own buffers",
    "close-selection": "it serves the check",
    "constant-input": "the user asks for it",
    "quantize": "the user asks for it",
    "matrix-inverse": "the operator is not ONNX's",
    "pixel-input": "the user asks for it",
    "decisive-function": "it is about doctor's own formulas",
    "unsorted-top-k": "it is about ONNX Runtime's order",
    "double-needed": "it is doctor that keeps doubles",
    "narrowed-double": "it is doctor that narrows doubles",
    "fast-math-hazard": "it is about a compiler's flag",
    "infinite-constant": "it is about a compiler's flag",
    "suspect-node": "it is for faults that nobody knows",
    "unsupported-operator": "it follows from the target's kernels",
}
CLIP = "float[3,8] x, float a = {-1}, float b = {1} -> y = Clip(x, a, b)"


def saved(folder, fields):
    (folder / "saved.json").write_text(json.dumps(fields))
    return load_target(folder / "saved.json")


def holding(target):
    return {rule.name for rule in all_rules() if rule.holds_for(target)}


@BUILT_IN
def test_a_target_says_of_every_fact_whether_it_holds(target):
    """The probe measures just these, so no rule about Aidge escapes it."""
    rules = (
        r for r in all_rules() if not r.lacks_kernel and r.consequence is not Consequence.WASTE
    )
    assert target.faults.keys() == {rule.name for rule in rules} - TRUE_OF_ANY_EXPORTER.keys()
    assert target.kernels.keys() <= KNOWN_GOOD.keys()


@BUILT_IN
def test_a_built_in_target_is_valid_and_survives_saving(target, tmp_path):
    assert saved(tmp_path, json.loads(target.to_json())) == target


@pytest.mark.parametrize("name", ["aidge-0.10", "aidge-0.9-field"])
def test_a_target_saved_in_format_1_means_what_it_meant(name):
    old, now = load_target(STORED / f"{name}-v1.json"), load_target(name)
    stored = json.loads((STORED / f"{name}-v1.json").read_text())
    assert holding(old) ^ holding(now) <= {"shared-integer-input"} - holding(old)
    assert (old.kernels, old.takes_own_kernels) == (now.kernels, now.takes_own_kernels)
    for field in ("name", "measured_versions", "recipe", "layout", "layout_model"):
        assert getattr(old, field) == stored[field]


def test_a_target_saved_before_the_typed_kernels_gets_them(tmp_path):
    old = json.loads((STORED / "aidge-0.10-v1.json").read_text())
    target = saved(tmp_path, old | {"own_kernels": ["Sin", "TopK"]})
    assert repaired("int32[4] x, int32 k = {1} -> y = Add(x, k)", target=target).own_kernels


def test_each_switch_of_format_1_still_works(tmp_path):
    old = json.loads((STORED / "aidge-0.10-v1.json").read_text())

    def findings(**changes):
        found = repaired(CLIP, target=saved(tmp_path, old | changes)).findings
        return [(finding.rule, finding.consequence) for finding in found]

    rule, others = "clip-bounds-ignored", [op for op in old["kernels"] if op != "Clip"]
    assert findings() == [(rule, "wrong")]
    assert findings(faults=[]) == findings(exempt=[rule]) == []
    assert findings(consequences={rule: "waste"}) == [(rule, "waste")]
    assert findings(consequences={rule: "waste"}, faults=[]) == []
    assert findings(kernels=others, exempt=[rule]) == [("missing-unary-kernel", "fails")]
    short = saved(tmp_path, {"format_version": 1, "name": "mine", "extends": "aidge-0.9"})
    assert holding(short) == holding(load_target("aidge-0.9"))


def test_a_target_that_extends_none_has_the_workarounds_that_it_does_not_rule_out(tmp_path):
    fields = json.loads(TARGET.to_json()) | {"faults": {"neg-in-place": False}}
    assert holding(TARGET) - holding(saved(tmp_path, fields)) == {"neg-in-place"}


def test_no_workaround_reaches_the_tuned_target():
    workarounds = {rule.name for rule in all_rules() if isinstance(rule, Workaround)}
    assert "grouped-convolution" in workarounds <= TARGET.faults.keys()
    assert workarounds.isdisjoint(holding(TUNED_TARGET))


def test_a_saved_target_learns_of_later_faults_from_the_one_it_extends(tmp_path):
    fields = {"format_version": 2, "name": "mine", "extends": "aidge-0.10"}
    target = saved(tmp_path, fields | {"faults": {"neg-in-place": False}})
    assert holding(TARGET) ^ holding(target) == {"neg-in-place"}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 3}, "newer doctor"),
        ({"layout": {"Conv": "spacial"}}, "layout: Input should be 'spatial'"),
        ({"recipe": "other"}, "recipe: "),
        ({"kernels": ["Add"]}, "kernels: "),
        ({"faults": {"branch": "perhaps"}}, "faults: "),
        ({"extends": "aidge-0.1"}, "did you mean"),
    ],
)
def test_a_damaged_target_names_its_field(change, message, tmp_path):
    with pytest.raises(OptionError, match=message):
        saved(tmp_path, json.loads(TARGET.to_json()) | change)


def test_declaring_a_type_legal_ends_its_rewrite():
    text = "int32[3,8] x, int32[3,8] K -> y = Add(x, K)"
    mended = replace(TARGET, kernels=TARGET.kernels | {"Add": ["float", "int32"]})
    assert [fix.rule for fix in repaired(text).fixes] == ["integer-tensor"]
    assert repaired(text, target=mended).fixes == []


@pytest.mark.parametrize(
    ("rewrite", "problem"),
    [
        (lambda n, g: g.Elu(n.x), "Elu"),
        (lambda n, g: g.Abs(g.Cast(n.x, to=6)).to_float(), "Abs of int32"),
    ],
)
def test_an_illegal_node_that_a_late_step_makes_is_blocked(rewrite, problem):
    late = Rule("late", phase=Phase.GUARD, on="Tanh", summary="Is late", why="It runs last.")
    late.treatment("illegal")(rewrite)
    (blocker,) = repaired("float[3,8] x -> y = Tanh(x)", rules=(late,)).blockers
    assert (blocker.rule, blocker.nodes) == ("unsupported-operator", ("tanh0",))
    assert blocker.detail.startswith(problem)


def test_a_node_whose_rule_is_switched_off_is_left_to_the_exporter():
    rule = find_rule("missing-lrn-kernel")
    result = repaired(rule.example, ignore=frozenset([rule.name]))
    assert not result.blockers and "LRN" in operators(result)
