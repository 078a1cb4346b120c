"""Channels that do no work go, from fixed.onnx and from the program, and nothing else does."""

import numpy as np
import onnx
import pytest

import doctor
from benchmarks.quantize import quantize

RANDOM = np.random.default_rng(1)
BLOCK = """(float[1,3,8,8] x) => (float[1,4] y) {
    c = Conv(x, first, b) s = Sigmoid(c) a = Mul(c, s)
    d = Conv<group=12, pads=[1,1,1,1]>(a, window, b) r = Relu(d)
    e = Conv(r, second, b) t = Relu(e)
    p = GlobalAveragePool(t) f = Flatten(p) y = Gemm<transB=1>(f, last, B)
}"""


def weights(*shape, filters=(), columns=()):
    values = RANDOM.standard_normal(shape).astype(np.float32)
    values[list(filters)] = values[:, list(columns)] = 0
    return values


@pytest.fixture(scope="module")
def pruned(make_model):
    """Of the first 12 channels, 3 are unread. One is constant, but not after the padded window.

    Of the second 12, 5 are constant.
    """
    return make_model(
        BLOCK,
        first=weights(12, 3, 1, 1, filters=[0, 1]),
        window=(12, 1, 3, 3),
        second=weights(12, 12, 1, 1, filters=[1, 3, 5, 7, 9], columns=[1, 4, 11]),
        last=(4, 12),
        b=np.linspace(2, 3, 12, dtype=np.float32),
        B=(4,),
    )


def details(report):
    return [finding.detail for finding in report.findings if finding.rule == "dead-channels"]


def test_they_go_from_a_float_model(verified, pruned):
    fixed = verified(pruned)
    assert fixed.report.portable and details(fixed.report) == [
        "3 of 12 channels",
        "5 of 12 channels",
    ]
    work = 64 * (3 * 9 + 9 * 9 + 9 * 7) + 7 * 4
    assert fixed.report.resources.multiply_accumulates == work
    assert sum(layer.multiply_adds for layer in fixed.report.resources.layers) == work
    fixed.assert_right_on(RANDOM.standard_normal((1, 3, 8, 8), np.float32) * 9, atol=1e-4)


@pytest.mark.parametrize("spelling", ["qdq", "operators"])
def test_a_quantized_model_keeps_its_bytes(verified, pruned, tmp_path, spelling):
    quantize(pruned, spelling, tmp_path / "int8.onnx")
    model = onnx.load(tmp_path / "int8.onnx")
    fixed = verified(model, kernels="tuned")
    assert len(details(fixed.report)) == 2 and not fixed.report.float_layers
    samples = [[x] for x in RANDOM.standard_normal((200, 1, 3, 8, 8), np.float32)]
    produced = fixed.program.run(samples)
    whole = verified(model, kernels="tuned", ignore=["dead-channels"], until="verify")
    np.testing.assert_equal(produced, whole.program.run(samples))


@pytest.mark.parametrize(
    "rest",
    [
        "r = Softmax<axis=1>(c) y = Conv(r, v)",
        "r = Log(c) y = Conv(r, v)",
        "r = Conv(c, v) y = Concat<axis=1>(r, c)",
        "r = Add(c, x) y = Conv(r, v)",
        "y = Conv<pads=[1,1,1,1]>(c, W)",
    ],
)
def test_a_channel_that_matters_stays(make_model, tmp_path, rest):
    model = make_model(
        f"(float[1,3,4,4] x) => (float[1,C,H,H] y) {{ c = Conv(x, w, b) {rest} }}",
        w=weights(3, 3, 1, 1, filters=[1]),
        v=weights(2, 3, 1, 1, columns=[2]),
        b=(3,),
        W=(2, 3, 3, 3),
    )
    assert not details(doctor.lint(model))


def test_a_residual_stream_loses_a_channel_that_all_its_layers_leave_out(verified, make_model):
    model = make_model(
        """(float[2,5] x) => (float[2,3] y) {
            h = Gemm(x, first, b) m = MatMul(h, inner) r = Relu(m) s = Add(h, r) y = MatMul(s, last)
        }""",
        first=weights(5, 6, columns=[2, 3]),
        inner=weights(6, 6, columns=[2, 4]),
        last=(6, 3),
        b=(6,),
    )
    assert details(verified(model).report) == ["1 of 6 channels"]
