"""`--model`: the log's findings on the user's own nodes."""

import onnx
import pytest

from doctor import explain
from doctor.errors import DoctorError
from tests.doctor.logs import sample_logs as logs
from tests.doctor.logs.sample_logs import join


@pytest.fixture
def save(tmp_path):
    def save(body, names=(), output="float[1,4,5,6] y"):
        header = '<ir_version: 8, opset_import: ["": 17]>'
        model = onnx.parser.parse_model(f"{header} g (float[1,4,5,6] x) => ({output}) {{{body}}}")
        for node, name in zip(model.graph.node, names, strict=False):
            node.name = name
        onnx.save(model, tmp_path / "net.onnx")
        return tmp_path / "net.onnx"

    return save


@pytest.mark.parametrize(
    ("given", "logged", "expected"),
    [
        ("/features/norm.1/LRN", "features_norm_1_LRN", "/features/norm.1/LRN"),
        ("7:norm", "layer_data_7_norm", "7:norm"),
        ("", "y", "LRN#1"),
        ("second", "_3_LRN_1", None),
    ],
)
def test_mangled_names_lead_back_to_the_node(save, given, logged, expected):
    model = save("a = LRN<size=3>(x) y = LRN<size=3>(a)", ["first", given])
    explanation = explain(text=join(logs.no_implementation(logged, "LRN")), model=model)
    fatal = explanation.findings[0]
    assert fatal.rule == "missing-lrn-kernel"
    assert fatal.nodes == ((expected,) if expected else ("first", "second"))
    assert explanation.next_command == f"doctor fix {model}"


def test_a_part_of_an_expanded_operator_leads_back_to_it(save):
    model = save("y = Softplus(x)", ["act"])
    explanation = explain(text=join(logs.no_implementation("_Exp_act", "Exp")), model=model)
    assert [finding.nodes for finding in explanation.findings] == [("act",)]


def test_what_only_the_model_shows_is_added(save):
    body = """low = Constant<value=float{0}>() high = Constant<value=float{6}>()
              a = LRN<size=3>(x) y = Clip(a, low, high)"""
    model = save(body, ["low", "high", "norm", "relu6"])
    explanation = explain(text=join(logs.no_implementation("norm", "LRN")), model=model)
    clip = next(f for f in explanation.findings if f.rule == "clip-bounds-ignored")
    assert (clip.nodes, clip.lines, clip.fatal) == (("relu6",), (), False)


def test_the_model_decides_a_bare_signal(save):
    body = "k = Constant<value=float[6]{1,2,3,4,5,6}>() y = Mul(x, k)"
    fatal = explain(text="Floating point exception", model=save(body, ["k", "gain"])).findings[0]
    assert fatal.rule is not None
    assert fatal.nodes == ("gain",)


def test_a_sound_model_is_not_blamed_for_a_signal(save):
    for signal in ("Segmentation fault", "Floating point exception"):
        (fatal,) = explain(text=signal, model=save("y = Relu(x)")).findings
        assert (fatal.rule, fatal.nodes) == (None, ())


def test_another_model_is_noticed(save):
    explanation = explain(text=logs.MISSING_LRN, model=save("y = LRN<size=3>(x)", ["other"]))
    assert any("not the same model" in note for note in explanation.notes)
    assert explanation.findings[0].nodes == ("norm_a", "norm_b")


def test_an_unreadable_model_is_an_error(tmp_path):
    with pytest.raises(DoctorError, match=r"absent\.onnx"):
        explain(text=logs.MISSING_LRN, model=tmp_path / "absent.onnx")
