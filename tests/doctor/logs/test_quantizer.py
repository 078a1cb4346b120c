"""Failures of Aidge's own quantizer. benchmarks/naive_quantizers.py makes real logs of them."""

import pytest

from doctor import explain
from tests.doctor.logs.sample_logs import join, raised, said

START = said("NOTICE", "=== QUANT PTQ 0.3.0 ===")
EQUALISING = said("NOTICE", "Applying the Cross-Layer Equalization ...")
REFUSAL = said("ERROR", "GraphView can't be quantized : node type LayerNorm is not supported !")
LOGS = {
    "does not know LayerNormalization": [REFUSAL],
    "leaves the graph float": [
        REFUSAL,
        raised("RuntimeError: Cannot treat operator of type Slice"),
    ],
    "a bias that Mul does not have": [
        EQUALISING,
        raised("RuntimeError: getRawInput(): Mul operator has only 2 input(s), trying to get #2"),
    ],
    "channels do not correspond": [raised("RuntimeError: CLE: unexpected dimensions: w1=[4]")],
    "an axis, a channel or an input": [raised("IndexError: vector::_M_range_check: __n is 1")],
    "lost track of a node": [raised("RuntimeError: No node named w_ProducerScaling_CastOut in g")],
    "sizes are not known yet": [
        said("NOTICE", "Inserting the scaling nodes ..."),
        ["Segmentation fault"],
    ],
    "runs the float graph to calibrate it": [
        EQUALISING,
        said("NOTICE", "Computing the value ranges ..."),
        raised("RuntimeError: Every input must have the same DataFormat"),
    ],
    "cannot run or export the mix": [
        said("NOTICE", "Network is quantized !"),
        raised("RuntimeError: Not applicable on scalars."),
    ],
}


@pytest.mark.parametrize("cause", LOGS)
def test_each_kind_gets_its_cause_and_the_way_round(cause):
    explanation = explain(text=join(START, *LOGS[cause]))
    assert cause in explanation.sentence
    assert explanation.stage == "quantization"
    assert explanation.next_command == "doctor fix MODEL.onnx --quantize int8 --inputs SAMPLES"


@pytest.mark.parametrize(
    "log", [join(raised("IndexError: vector::_M_range_check")), join(START, ["Killed"])]
)
def test_the_quantizer_is_not_blamed_for_other_troubles(log):
    assert explain(text=log).stage != "quantization"


def test_an_unknown_base_type_is_about_the_order_of_imports():
    error = (
        'ImportError: generic_type: type "Op" referenced unknown base type "Aidge::OperatorTensor"'
    )
    explanation = explain(text=join(raised(error)))
    assert explanation.blame == "script"
    assert explanation.findings[0].advice.startswith("put `import aidge_core` first")
