"""`doctor fix` on quantized models: what it ships, and what it says."""

import subprocess

import numpy as np
import onnx
import pytest

import doctor
from doctor.reports.formats.terminal import fix_summary
from doctor.rules.graph.notation import build_example

GRID = {"step": 0.05, "zero": np.int8(3), "fine": 0.004}


def whole(*shape):
    return np.random.default_rng(0).integers(-127, 128, shape).astype(np.int8)


def cut_off_in_round(folder, monkeypatch, where="true"):
    """Sets a compiler that breaks Aidge's Round in the projects for which `where` holds."""
    compiler = folder / "compiler"
    compiler.write_text(
        "#!/bin/sh\n"
        f"{where} && grep -rlE 'std::(nearbyint|round|rint)' aidge/kernels 2>/dev/null |\n"
        "    xargs -r sed -i -E 's/std::(nearbyint|round|rint)f?/std::trunc/'\n"
        'exec g++ "$@"\n'
    )
    compiler.chmod(0o755)
    monkeypatch.setenv("CXX", str(compiler))


@pytest.fixture(scope="module")
def touchy(make_model):
    """A quarter of the pool's values are ties, and the layers after it magnify each."""
    text = """(float[1,16,12,12] x) => (float[1,24,6,6] y) {
        q = QuantizeLinear(x, step, zero)  d = DequantizeLinear(q, step, zero)
        pooled = AveragePool<kernel_shape=[2,2], strides=[2,2]>(d)
        p = QuantizeLinear(pooled, step, zero)  e = DequantizeLinear(p, step, zero)
        w = DequantizeLinear(weights, fine)  c = Conv<pads=[1,1,1,1]>(e, w)
        r = QuantizeLinear(c, step, zero)  f = DequantizeLinear(r, step, zero)
        g = Conv(f, floats)  y = Tanh(g)
    }"""
    return make_model(text, weights=whole(24, 16, 3, 3), floats=(24, 24, 1, 1), **GRID)


def test_rounding_alone_is_verified_at_once_and_reported(touchy, tmp_path):
    report = doctor.fix(touchy, tmp_path)
    assert (report.verdict, report.kernels, report.attempts) == ("verified", "tuned", ())
    assert report.float_layers == ("make_g", "make_y")
    (output,) = report.verification.end_to_end
    assert min(output.difference, output.runtime_spread) > 0.2
    assert report.verification.layers.tensors == 3
    assert "roundings magnify" in report.not_portable[0]
    assert "Aidge's own kernels it is no faster" in " ".join(report.notes)
    summary = fix_summary(report)
    assert "2 nodes in float: make_g" in summary and "layer by layer at 3 tensors" in summary
    assert "end to end" in (tmp_path / "report.html").read_text()
    assert subprocess.run(["make", "-C", tmp_path / "cpp", "check"]).returncode == 0


def test_aidges_own_program_is_checked_by_layers_too(touchy, tmp_path):
    report = doctor.fix(touchy, tmp_path, kernels="aidge")
    assert (report.verdict, report.kernels, report.attempts) == ("verified", "aidge", ())
    assert report.verification.layers.tensors == 3


def test_a_fault_that_the_tolerance_hides_is_a_mismatch_at_its_layer(
    make_model, tmp_path, monkeypatch
):
    """The compiler makes Aidge's Round cut off, which moves no output by more than a step."""
    cut_off_in_round(tmp_path, monkeypatch)
    text = """(float[4,50] x) => (float[4,50] y) {
        t = Tanh(x)  q = QuantizeLinear(t, fine, zero)  y = DequantizeLinear(q, fine, zero)
    }"""
    report = doctor.fix(make_model(text, **GRID), tmp_path / "out", kernels="aidge", max_attempts=1)
    assert report.verdict == "mismatch"
    assert "the layer that makes 'q' is off by up to 1 step" in report.reason
    assert report.culprit.nodes == ("make_q", "make_t")


def test_a_quantized_stream_keeps_its_state(make_model, tmp_path):
    text = """(float[1,16] x, float[1,16] h) => (float[1,16] y, float[1,16] next) {
        s = Add(x, h)  q = QuantizeLinear(s, step, zero)  d = DequantizeLinear(q, step, zero)
        w = DequantizeLinear(weights, fine)  y = MatMul(d, w)  next = Tanh(y)
    }"""
    model = make_model(text, weights=whole(16, 16), **GRID)
    report = doctor.fix(model, tmp_path, state={"h": "next"}, kernels="tuned")
    assert report.verdict == "verified"
    assert "agree with the same frames run one by one to 0.0e+00" in " ".join(report.notes)


def test_a_fault_that_the_twin_lacks_is_not_taken_for_a_tie(make_model, tmp_path, monkeypatch):
    """Only the twin has the output `q`, and only there is Round left whole."""
    cut_off_in_round(tmp_path, monkeypatch, where="! grep -qs out_q include/model.h")
    text = """(float[4,50] x) => (int8[50,4] y) {
        t = Tanh(x)  q = QuantizeLinear(t, step, zero)  d = DequantizeLinear(q, step, zero)
        r = QuantizeLinear(d, fine, zero)  y = Transpose(r)
    }"""
    model = make_model(text, **GRID)
    report = doctor.fix(model, tmp_path / "out", kernels="aidge", max_attempts=1, time_limit=1)
    assert report.verdict == "mismatch"
    assert "output 'y'" in report.reason


def test_a_value_far_beyond_its_grid_saturates_in_the_reference_too(tmp_path):
    text = """opset 21: float[2,8] x, float s = {0.05}, uint8 z = {48} ->
        e = Exp(x) q = QuantizeLinear(e, s, z) y = DequantizeLinear(q, s, z)"""
    model = build_example(text)
    for tensor in model.graph.initializer:  # as exporters store them
        tensor.CopyFrom(
            onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(tensor), tensor.name)
        )
    assert doctor.fix(model, tmp_path, until="rewrite", max_attempts=1).verdict == "unverified"
