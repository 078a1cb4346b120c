"""Rules' own examples fail in the real Aidge, and its log leads back to the rule."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import onnx
import pytest

from doctor import explain
from doctor.rules.registry import find_rule

# A rule, and which of its examples.
TOLD_BY_THE_LOG = [
    *(("branch", 0), ("loop", 0), ("sequence", 0), ("classical-model", 0), ("tree-ensemble", 0)),
    *(("data-dependent-shape", 0), ("dynamic-split", 0), ("dynamic-split", 1), ("old-opset", 1)),
    *(("dequantized-weights", 0), ("gemm-form", 0), ("grouped-convolution", 0), ("pad-fusion", 0)),
    *(("indices-are-input", 0), ("input-rank", 0), ("float-type", 0), ("reversed-slice", 0)),
    *(("layout-mismatch", 3), ("layout-mismatch", 6), ("runtime-operator", 0)),
    *(("missing-lrn-kernel", 0), ("missing-recurrent-kernel", 0), ("unsupported-operator", 0)),
]
TOLD_WITH_THE_MODEL = [("several-inputs", 0), ("empty-tensor", 0), ("local-function", 0)]

pytestmark = pytest.mark.skipif(
    not (importlib.util.find_spec("aidge_core") and hasattr(os, "fork")), reason="needs Aidge"
)


def test_each_log_leads_back_to_its_rule(tmp_path):
    models = {}
    for rule, index in TOLD_BY_THE_LOG + TOLD_WITH_THE_MODEL:
        models[rule, index] = tmp_path / f"{len(models)}.onnx"
        onnx.save(find_rule(rule).examples()[index], models[rule, index])
    script = Path(__file__).with_name("export_each.py")
    subprocess.run([sys.executable, script, *models.values()], check=True, timeout=600)

    def fatal_rule(case, **options):
        explanation = explain(models[case].with_suffix(".log"), **options)
        return explanation.recognised and explanation.findings[0].rule

    assert [fatal_rule(case) for case in TOLD_BY_THE_LOG] == [rule for rule, _ in TOLD_BY_THE_LOG]
    assert [fatal_rule(case, model=models[case]) for case in models] == [rule for rule, _ in models]
