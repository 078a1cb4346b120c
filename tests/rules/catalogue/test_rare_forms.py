"""Each rare form against ONNX Runtime, and the attributes that the rules know."""

import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema

import doctor
from doctor.rules.catalogue.normalise.attributes import known_attributes
from doctor.rules.graph.notation import build_example
from doctor.rules.registry import all_rules
from tests.rules import harness
from tests.rules.catalogue.rare_forms import FORMS
from tests.tools import thinned


@pytest.mark.parametrize("name", FORMS)
def test_form_is_rewritten(name, tmp_path):
    report = doctor.fix(build_example(FORMS[name]), tmp_path, until="rewrite", max_attempts=1)
    assert report.reason.endswith("fixed.onnx agrees with the original."), report.findings


@pytest.mark.parametrize("name", thinned(FORMS, 4))
def test_form_is_verified(name, tmp_path):
    report = doctor.fix(build_example(FORMS[name]), tmp_path / "out", max_attempts=1)
    assert report.verdict == "verified", (report.reason, report.findings)
    assert report.kernels == "tuned", report.notes


def test_a_departure_from_the_specification_is_noted():
    (note,) = harness.repaired(FORMS["dilated SAME MaxPool"]).notes
    assert "follows ONNX Runtime" in note


def test_a_function_is_read_in_the_opset_of_the_model():
    """In the function's own opset, this Softmax would span the last two axes."""
    harness.check_rewrite(
        """opset 18: float[2,3,4] x -> y = local.Spread(x)
        @ <domain: "local", opset_import: ["": 11]> Spread(a) => (b) { b = Softmax<axis=1>(a) }"""
    )


@pytest.mark.parametrize(
    "node",
    [
        "Relu<alpha=0.1>(x)",
        "Softmax<axis=1, temperature=2.0>(x)",
        "com.microsoft.Gelu<fast=1>(x)",
        "ai.onnx.ml.Binarizer<threshold=0.5, strict=1>(x)",
    ],
)
def test_an_unknown_attribute_blocks_its_node(node):
    (blocker,) = harness.repaired(f"float[3,8] x -> t = Tanh(x) y = {node}").blockers
    assert blocker.rule == "unknown-attribute"
    assert "is unknown" in blocker.detail


def test_every_operator_of_the_runtime_that_a_rule_takes_has_its_attributes_listed():
    taken = {op for rule in all_rules() for op in rule.ops if op.startswith("com.microsoft.")}
    schemas = [s for s in get_all_operator_schema() if f"{s.domain}.{s.name}" in taken]
    assert len(schemas) > 30
    assert [s.name for s in schemas if known_attributes(s.domain, s.name, 1) is None] == []
