"""The measurements of the check can themselves tell right from wrong."""

import numpy as np
import onnx

import doctor
from benchmarks.mutation import fates
from benchmarks.second_check import second_check
from doctor.exporter import Aidge
from doctor.rules.graph.notation import build_example

CLASSIFIER = """uint8[1,3,6,6] x, float[4,3,3,3] W, float[4] B, float[64,5] V, float[5] C ->
    f = Cast<to=1>(x) c = Conv(f, W, B) r = Relu(c) l = Flatten(r) y = Gemm(l, V, C)"""


def test_every_kind_of_mutant_is_planted_and_caught(tmp_path):
    onnx.save(build_example(CLASSIFIER), tmp_path / "model.onnx")
    with Aidge() as aidge:
        harmful = [f for f in fates(tmp_path / "model.onnx", aidge, each_kind=4) if f.change > 1]
    assert len({fate.mutant.kind for fate in harmful}) == 6
    assert all(fate.is_caught for fate in harmful)


def test_the_second_check_passes_a_right_program_and_fails_a_wrong_one(tmp_path):
    model = build_example("float[2,6] x, float[6,5] W, float[5] B -> y = Gemm(x, W, B)")
    doctor.fix(model, tmp_path)
    assert second_check(model, tmp_path, seed=0) == ""
    weights = tmp_path / "cpp/src/model_weights.bin"
    (np.fromfile(weights, np.float32) * np.float32(1.01)).tofile(weights)
    assert "holds" in second_check(model, tmp_path, seed=0)
