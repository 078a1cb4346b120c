"""A model that ONNX Runtime runs gets a verdict, and the advice leads to a result."""

import re
import shlex

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import doctor
from doctor.reports.next_steps import next_steps
from doctor.rules.graph.notation import build_example
from tests.rules import harness

POLICY = """float[N,4] x, float[N,3] mask, float[4,3] W, float[1] y2 = {3} -> m = MatMul(x, W)
    l = Mul(m, mask) s = LogSoftmax(l) y1 = acme.Sample(s)"""


def _advice(text, **options):
    (blocker,) = harness.repaired(text, **options).blockers
    return blocker.advice


def _cut(advice):
    return shlex.split(re.search(r"--outputs (.*) to cut", advice)[1])


@pytest.mark.parametrize("constants", [{}, {"mask": "1"}])
def test_the_cut_before_a_blocker_is_verified(constants, tmp_path):
    outputs = _cut(_advice(POLICY))
    report = doctor.fix(
        build_example(POLICY), tmp_path / "out", outputs=outputs, constants=constants
    )
    assert (outputs, report.verdict) == (["s"], "verified"), report.reason


@pytest.mark.parametrize(
    ("declared", "given", "options", "expected"),
    [
        ("N,3", "1", {}, [[1, 1, 1]]),
        ("N,3", "1,0,1", {}, [[1, 0, 1]]),
        ("N,3", "1,0,1", {"dims": {"N": 2}}, [[1, 0, 1]] * 2),
        ("0", np.zeros(0), {}, []),
        ("N,k", "2", {"shapes": {"x": (1, 2)}}, [[2, 2]]),
    ],
)
def test_a_constant_fills_an_input_with_open_dimensions(declared, given, options, expected):
    text = f"float[{declared}] x, float[{declared}] mask -> y = Mul(x, mask)"
    result = harness.repaired(text, constants={"mask": given}, **options)
    assert result.constants["mask"].tolist() == expected


def test_a_wide_cut_moves_back_to_where_it_is_narrow():
    columns = " ".join(
        f"i{i} = Constant<value_int={i}>() c{i} = Gather(s, i{i})" for i in range(40)
    )
    draws = " ".join(f"y{i} = acme.Sample(c{i})" for i in range(40))
    blockers = harness.repaired(f"float[40,2] x -> s = Sigmoid(x) {columns} {draws}").blockers
    cut = _cut(blockers[0].advice)
    assert "s" in cut and len(cut) <= 8


@pytest.mark.parametrize(
    "text",
    [
        "float[2,4] x, float r = {0.5}, bool t = {1} -> y = Dropout(x, r, t)",
        "float[2,4] x, float[4] P -> y, m, v = BatchNormalization<training_mode=1>(x, P, P, P, P)",
    ],
)
def test_a_layer_in_training_mode_asks_for_eval_mode(text):
    assert "again in eval mode" in _advice(text)


def test_an_input_that_decides_a_size_can_be_given_a_value(tmp_path):
    text = "int64 n -> y = HannWindow(n)"
    assert "--const n=VALUE" in _advice(text)
    assert (
        doctor.fix(build_example(text), tmp_path / "out", constants={"n": 9}).verdict == "verified"
    )


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("float[N,4] x, int64[2] s = {2,8} -> y = Reshape(x, s)", "--dim N="),
        ("float[1,3,0,0] x, float[4,3,3,3] W -> y = Conv(x, W)", "--shape x=1,3,N,N"),
        ("float[] x -> y = Relu(x)", "--shape x="),
        ("int64[3] x -> y = ConstantOfShape(x)", "--max-rows"),
        ("optional(float[2]) x -> y = OptionalGetElement(x)", "plain tensors"),
        ("float[1] x, int64[1] s = {600000000} -> e = Expand(x, s) y = ReduceSum(e)", "smaller"),
        ("string[2] x -> y = StringNormalizer(x)", "in your own code"),
    ],
)
def test_a_valid_model_is_blocked_with_advice_rather_than_refused(text, advice, tmp_path):
    report = doctor.fix(build_example(text), tmp_path / "out")
    assert report.verdict == "blocked"
    assert [advice in finding.advice for finding in report.findings if finding.blocker] == [True]


def _with_sparse_weights():
    model = build_example("float[4] x, float[4] w -> y = Add(x, w)")
    del model.graph.input[1]
    values, places = numpy_helper.from_array(np.float32([2, 3]), "w"), np.int64([1, 3])
    sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(places), [4])
    model.graph.sparse_initializer.append(sparse)
    return model


@pytest.mark.parametrize(
    "model",
    [
        "float[3,8] x, int64[1] s = {2} -> y1 = Slice(x, s, s) y2 = Relu(x)",
        "float[2,0] x -> y = Relu(x)",
        "float[0,4] x -> y = Tanh(x)",
        _with_sparse_weights(),
    ],
    ids=["an empty output", "nothing but empty ones", "a batch of 0", "sparse weights"],
)
def test_an_unusual_interface_is_verified(model, tmp_path):
    model = model if isinstance(model, onnx.ModelProto) else build_example(model)
    report = doctor.fix(model, tmp_path / "out", max_attempts=1)
    assert report.verdict == "verified", report.reason


def test_a_branch_that_does_not_fit_the_inputs_asks_for_the_value_that_avoids_it():
    text = """float[1,6] x, int64 rate, int64 high = {16000}, int64[2] s = {2,3},
        int64[2] t = {2,2} -> c = Equal(rate, high)
        y = If(c) <then_branch = a () => (p) { p = Reshape(x, s) },
            else_branch = b () => (q) { q = Reshape(x, t) }>"""
    assert "--const rate=VALUE" in _advice(text)
    assert not harness.repaired(text, constants={"rate": 16000}).blockers


def test_an_output_that_folds_to_a_constant_need_not_move(tmp_path):
    model = build_example("float[3,4] x, int64 k = {4} -> y = Trilu(x, k)")
    assert doctor.fix(model, tmp_path / "out").verdict == "verified"


def test_a_scale_for_each_channel_under_opset_11_needs_a_newer_opset():
    text = """opset 11: float[1,4] x, int8[4,2] Q, float[2] PS ->
        w = DequantizeLinear<axis=1>(Q, PS) y = MatMul(x, w)"""
    assert _advice(text).startswith("export the model with a newer opset, 13 or later")


@pytest.mark.parametrize("domain", ["qonnx.custom_op.general", "onnx.brevitas"])
def test_qonnx_is_to_be_converted(domain):
    text = f"float[1,4] x, float s = {{0.1}} -> y = {domain}.Quant(x, s, s, s)"
    assert _advice(text).startswith("convert the model from QONNX to QCDQ")


@pytest.mark.parametrize(("state", "suffix"), [(None, "npz"), ({"b": "y"}, "npy")])
def test_several_inputs_need_named_samples(tmp_path, state, suffix):
    model = build_example("float[1,4] a, float[1,4] b -> s = Add(a, b) y = Tanh(s) y2 = Sin(s)")
    report = doctor.fix(model, tmp_path, kernels="tuned", state=state)
    assert next_steps(report)[0].command.endswith(f"--inputs SAMPLES.{suffix}")
