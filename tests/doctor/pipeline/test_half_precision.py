"""--precision float16: where it is used, how far it may move a result, and what it refuses."""

import numpy as np
import onnx
import pytest

import doctor
from tests.tools import needs_cross_tools

pytestmark = needs_cross_tools
HALF = {"precision": "float16", "board": "rpi5", "kernels": "tuned"}
LAYERS = """(float[1,5,7,9] x) => (float[1,19,6] y) {
    c = Conv<pads=[1,1,1,1]>(x, first, b) r = Relu(c) d = Conv(r, second)
    f = Reshape(d, shape) y = MatMul(f, last)
}"""


def layers_in_halves(report):
    return [layer.nodes[0] for layer in report.resources.layers if layer.kind.startswith("Half")]


@pytest.fixture(scope="module")
def layers(make_model):
    weights = {"first": (139, 5, 3, 3), "second": (19, 139, 1, 1), "last": (63, 6)}
    random = np.random.default_rng(0)
    small = {name: random.standard_normal(shape, np.float32) / 8 for name, shape in weights.items()}
    return make_model(LAYERS, b=np.zeros(139, np.float32), shape=[1, 19, 63], **small)


def test_it_is_recorded_verified_and_right_beyond_its_range(verified, layers, warnings_are_errors):
    fixed = verified(layers, **HALF)
    assert layers_in_halves(fixed.report) == ["make_c", "make_d", "make_y"]
    assert any(fix.treatment == "float16" for fix in fixed.report.fixes)
    verification = fixed.report.verification
    assert (verification.fixed_model[0].tolerance, verification.binary[0].tolerance) == (1e-3, 1e-2)
    assert verification.binary[0].error > 1e-4
    x = np.random.default_rng(1).standard_normal((1, 5, 7, 9), np.float32)
    for scale in (1, 1e7, 1e-9):
        (wanted,) = fixed.expected(x * scale)
        fixed.assert_right_on(x * scale, rtol=0, atol=5e-3 * np.abs(wanted).max())


def test_a_layer_whose_rounding_is_magnified_stays_in_floats(make_model, tmp_path):
    text = """(float[4,32] x) => (float[4,8] y) {
        h = MatMul(x, w) g = Mul(h, gain) s = Sin(g) y = MatMul(s, v)
    }"""
    model = make_model(text, w=(32, 32), v=(32, 8), gain=4.0)
    report = doctor.fix(model, tmp_path, until="export", **HALF)
    assert layers_in_halves(report) == ["make_y"]


def test_an_overflow_is_refused_by_the_layers_name(layers, tmp_path):
    with pytest.raises(doctor.DoctorError, match="would overflow in the layer 'make_c'"):
        doctor.fix(layers, tmp_path, inputs=np.full((1, 5, 7, 9), 6e4, np.float32), **HALF)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"board": "rpi4b"}, "rpi4b has none"), ({"kernels": "aidge"}, "needs the tuned kernels")],
)
def test_what_cannot_compute_in_it_is_refused(layers, tmp_path, options, message):
    with pytest.raises(doctor.DoctorError, match=message):
        doctor.fix(layers, tmp_path, **HALF | options)


def test_it_is_never_the_default(layers, tmp_path):
    onnx.save(layers, tmp_path / "model.onnx")
    report = doctor.fix(layers, tmp_path / "out", board="rpi5", kernels="tuned", until="export")
    assert not layers_in_halves(report)
