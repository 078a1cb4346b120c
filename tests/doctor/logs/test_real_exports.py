"""Rules' own examples fail in the real Aidge, and its log leads back to the rule."""

import onnx
import pytest

from doctor import explain
from doctor.commands.probe import runnable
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


@pytest.mark.parametrize(("rule", "index"), TOLD_BY_THE_LOG + TOLD_WITH_THE_MODEL)
def test_the_log_leads_back_to_its_rule(rule, index, stock_aidge, tmp_path):
    model, samples = runnable(find_rule(rule).examples()[index])
    log = stock_aidge.failure(model, samples[0], tmp_path / "stock")
    onnx.save(find_rule(rule).examples()[index], tmp_path / "model.onnx")
    assert explain(text=log, model=tmp_path / "model.onnx").findings[0].rule == rule
    if (rule, index) in TOLD_BY_THE_LOG:
        assert explain(text=log).findings[0].rule == rule
