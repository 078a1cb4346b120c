"""Every rule, through its own examples: against ONNX Runtime, then against the real Aidge."""

import re

import onnx
import pytest

import doctor
from doctor.exporter import Aidge, ExporterError, ExportSettings, build
from doctor.exporter.kernels import OWN_KERNELS
from doctor.rules.engine.rule import Phase
from doctor.rules.graph.notation import build_example
from doctor.rules.registry import all_rules, find_rule
from doctor.rules.targets.target import built_in_targets
from doctor.verification.dataflow import with_outputs
from doctor.verification.tensors import info_for
from tests.rules import harness

RULES = [rule for rule in all_rules() if rule.holds_for(harness.TARGET)]
ONLY_BLOCK = ("unbounded-shape", "unsupported-type")
ROUNDING_RULES = ("quantized-operator", "bias-before-rounding")
QUANTIZED_TOLERANCE = 0.02
NOT_PUT_TO_AIDGE = {
    "float-pads": "ONNX Runtime gives no answer for the example",
    "instance-norm-crash": "whether Aidge crashes depends on where its objects land in memory",
}


def _texts(rule):
    return [rule.example] if isinstance(rule.example, str) else rule.example


def _is_for_this_target(rule, text):
    """A rule for a missing kernel also has examples for targets that lack other kernels."""
    operators = {node.op_type for node in build_example(text).graph.node}
    return not rule.lacks_kernel or any(
        rule.holds_for(harness.TARGET, op) for op in operators & {*rule.ops}
    )


EXAMPLES = [
    pytest.param(rule, text, id=f"{rule.name}-{number}")
    for rule in RULES
    for number, text in enumerate(_texts(rule))
    if _is_for_this_target(rule, text) and rule.name not in ONLY_BLOCK
]


@pytest.fixture(scope="module")
def aidge():
    with Aidge() as running:
        yield running


@pytest.mark.parametrize("rule", all_rules(), ids=lambda rule: rule.name)
def test_rule_explains_itself(rule):
    assert re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", rule.name)
    assert [other.name for other in all_rules()].count(rule.name) == 1
    assert rule.summary and rule.why and all(t.description for t in rule.treatments)
    assert rule.example or (rule.silent and rule.phase is Phase.WHOLE_MODEL)
    re.compile(rule.symptom)


@pytest.mark.parametrize("target", built_in_targets().values(), ids=lambda target: target.name)
def test_target_names_only_what_exists(target):
    assert target.faults <= {rule.name for rule in all_rules() if rule.fault}
    assert target.own_kernels <= OWN_KERNELS


@pytest.mark.parametrize("name", ONLY_BLOCK)
def test_example_that_cannot_be_repaired_is_blocked_by_its_rule_alone(name):
    result = harness.repaired(find_rule(name).example)
    assert [finding.rule for finding in result.findings] == [name]
    assert result.blockers == result.findings


@pytest.mark.parametrize(("rule", "text"), EXAMPLES)
def test_example_is_found_and_repaired(rule, text):
    result = harness.check_rewrite(text, _tolerance(rule))
    assert rule.silent or rule.name in harness.rules_found(result) | {f.rule for f in result.fixes}
    assert (
        result.not_portable
        or rule.name in {f.rule for f in result.fixes} | harness.ABOUT_BUILD_FLAGS
    )


@pytest.mark.parametrize(("rule", "text"), EXAMPLES)
def test_repair_keeps_intermediates_that_are_outputs(rule, text):
    """An inner tensor with a second reader must survive any fusion or clean-up."""
    model = build_example(text)
    inferred = onnx.shape_inference.infer_shapes(model).graph.value_info
    outputs = {value.name for value in model.graph.output}
    model.graph.output.extend(
        value
        for value in inferred
        if value.name not in outputs
        and value.type.tensor_type.elem_type == onnx.TensorProto.FLOAT
        and all(dim.dim_value for dim in value.type.tensor_type.shape.dim)
    )
    harness.check_rewrite(model, _tolerance(rule))


@pytest.mark.parametrize(("rule", "text"), EXAMPLES)
def test_every_other_treatment_is_also_right(rule, text):
    result = harness.repaired(text)
    for node in result.node_ids:
        for choice in result.alternatives(node):
            if choice.rule == rule.name:
                harness.check_rewrite(text, _tolerance(rule), plan=(choice,))


@pytest.mark.parametrize(("rule", "text"), EXAMPLES)
def test_example_is_verified_with_the_real_aidge(rule, text, tmp_path):
    report = doctor.fix(build_example(text), tmp_path / "out", max_attempts=1)
    assert report.verdict == "verified", report.reason


def _must_fail(rule, text):
    findings = harness.repaired(text).findings
    is_error = any(f.rule == rule.name and f.consequence.is_error for f in findings)
    return is_error and rule.name not in NOT_PUT_TO_AIDGE


@pytest.mark.parametrize(("rule", "text"), [e for e in EXAMPLES if _must_fail(*e.values)])
def test_example_fails_in_the_real_aidge(rule, text, aidge, tmp_path):
    model = build_example(text)
    for dim in (dim for value in model.graph.input for dim in value.type.tensor_type.shape.dim):
        dim.dim_value = dim.dim_value or 1
    assert _fails(aidge, model, tmp_path)


def _fails(aidge, model, folder):
    runtime = harness.session(model)
    feeds = harness.random_inputs(runtime)
    names, expected = [o.name for o in runtime.get_outputs()], runtime.run(None, feeds)
    declared = with_outputs(model, [])
    declared.graph.output.extend(map(info_for, names, expected))
    onnx.save(declared, folder / "model.onnx")
    try:
        export = aidge.export(folder / "model.onnx", folder / "cpp", ExportSettings(timeout=60))
        if not export.portable_recipe:
            return True
        (produced,) = build(export.folder, quick=True).run([list(feeds.values())])
    except ExporterError:
        return True
    return not all(harness.error(*pair) <= 1e-3 for pair in zip(expected, produced, strict=True))


def _tolerance(rule):
    return QUANTIZED_TOLERANCE if rule.name in ROUNDING_RULES else 1e-4
