"""One program for every size in a range."""

import subprocess
from random import Random

import numpy as np
import onnx
import pytest

from benchmarks.random_graphs.ranged import random_sequence_model
from doctor.errors import DoctorError
from doctor.exporter.errors import RunFailed

RANDOM = np.random.default_rng(0)
ENCODER = """float[1,n,8] x, float[8,8] W, float[8,8] V -> k = MatMul(x, W) v = MatMul(x, V)
    t = Transpose<perm=[0,2,1]>(k) s = MatMul(x, t) p = Softmax<axis=-1>(s) y = MatMul(p, v)"""
DECODER = """float[1,1,8] x, float[1,past,8] "past.key", float[1,past,8] "past.value", float[8,8] W,
    float[8,8] V -> k = MatMul(x, W) v = MatMul(x, V)
    y2 = Concat<axis=1>("past.key", k) y3 = Concat<axis=1>("past.value", v)
    t = Transpose<perm=[0,2,1]>(y2) s = MatMul(x, t) p = Softmax<axis=-1>(s) y1 = MatMul(p, y3)"""
CACHE = {"past.key": "y2", "past.value": "y3"}


def noise(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def assert_right_at(fixed, samples):
    """In one process, so that what a larger sample leaves behind is met."""
    for sample, produced in zip(samples, fixed.program.run(samples), strict=True):
        for got, wanted in zip(produced, fixed.expected(*sample), strict=True):
            assert got.shape == wanted.shape
            np.testing.assert_allclose(got, wanted, 1e-3, 2e-4)


def test_every_size_gives_the_originals_result(
    verified, doctor_command, tmp_path, warnings_are_errors
):
    fixed = verified(ENCODER, dims={"n": (1, 40)})
    fixed.program.run([[np.full((1, 40, 8), np.nan, np.float32)]])
    assert_right_at(fixed, [[noise(1, n, 8)] for n in range(40, 0, -1)])
    assert fixed.of_fixed_model(noise(1, 7, 8))[0].shape == (1, 7, 8)
    assert "n was checked at" in " ".join(fixed.report.notes)
    assert subprocess.run(["make", "-s", "-C", fixed.folder / "cpp", "check"]).returncode == 0
    with pytest.raises(RunFailed, match="n is 41, and the program takes 1 to 40"):
        fixed.program.run([[noise(1, 41, 8)]])
    np.save(tmp_path / "real.npy", noise(5, 1, 23, 8))
    onnx.save(fixed.original, tmp_path / "m.onnx")
    assert (
        doctor_command("verify", "out", "--model", "m.onnx", "--inputs", "real.npy").returncode == 0
    )


def test_a_size_outside_the_range_touches_nothing(verified, tmp_path):
    fixed = verified(ENCODER, dims={"n": "2..9"})
    project = fixed.folder / "cpp"
    assert fixed.report.options["dim"] == {"n": "2..9"}
    (tmp_path / "main.c").write_text(
        """#include "model.h"
        int main(void) {
            float x[8] = {1}, y[1] = {7};
            int32_t count = -1;
            for (int32_t n = -1; n < 12; n += n == 1 ? 9 : 1) {
                model_run(n, x, y, &count);
                if (model_is_valid() || y[0] != 7 || count != -1) return 1;
            }
            return MODEL_SIZE_N_MIN != 2 || MODEL_SIZE_N_MAX != 9;
        }"""
    )
    build = f"make -s lib && c++ -Iinclude {tmp_path}/main.c build/libmodel.a -o main && ./main"
    assert subprocess.run(build, shell=True, cwd=project).returncode == 0


@pytest.mark.parametrize(
    "model",
    [
        "float[1,n,256] x, float[256,256] W -> m = MatMul(x, W) y = Tanh(m)",
        """float[1,n,256] x, float[256,64,8] W -> t = Transpose<perm=[0,2,1]>(x)
            y = ConvTranspose<strides=[4], pads=[2,2]>(t, W)""",
        """float[1,n,256] x, float[512,256,3] W -> t = Transpose<perm=[0,2,1]>(x)
            y = Conv<strides=[2], pads=[1,1]>(t, W)""",
    ],
    ids=["product", "transposed convolution", "strided convolution"],
)
def test_the_work_follows_the_size(verified, model):
    program = verified(model, dims={"n": (1, 1000)}).program
    short, long = (program.time([noise(1, n, 256)], 20).min_ms for n in (10, 1000))
    assert short < long / 8


@pytest.mark.parametrize("seed", range(6))
def test_random_networks_are_right_at_every_size(verified, seed):
    model, (low, high) = random_sequence_model(Random(seed))
    channels = model.graph.input[0].type.tensor_type.shape.dim[1].dim_value
    fixed = verified(model, dims={"n": (low, high)})
    assert_right_at(fixed, [[noise(1, channels, n)] for n in range(high, low - 1, -1)])


def test_a_dimension_that_is_a_sum_follows_the_others(verified, make_model):
    model = make_model("""(float[1,n] x, float[1,m] mask) => (float[1,m] y) {
        one = Constant<value = float[1,1] {1}>() c = Concat<axis=1>(x, one) y = Mul(c, mask) }""")
    model.graph.input[1].type.tensor_type.shape.dim[1].dim_param = "n + 1"
    fixed = verified(model, dims={"n": (0, 9)})
    assert_right_at(fixed, [[noise(1, n), noise(1, n + 1)] for n in (9, 0, 4)])


def test_a_cache_grows_in_place_up_to_its_range(verified, warnings_are_errors):
    fixed = verified(DECODER, dims={"past": (0, 12)}, state=CACHE)
    frames, expected = [[noise(1, 1, 8)] for _ in range(13)], []
    cache = [noise(1, 0, 8)] * 2
    for (x,) in frames:
        *cache, y = fixed.expected(x, *cache)
        expected.append([y])
    np.testing.assert_allclose(fixed.program.stream(frames), expected, 1e-3, 1e-5)
    with pytest.raises(RunFailed, match="sample 13 is beyond the limits"):
        fixed.program.stream([*frames, frames[0]])
    assert (
        "const_cast<float *>(input1) + in_use" in (fixed.folder / "cpp/src/model.cpp").read_text()
    )


def test_a_state_of_whole_numbers_grows(verified):
    model = """int64[1,1] x, int64[1,past] seen, float[9,4] W, int64[1] a = {1} ->
        y2 = Concat<axis=1>(seen, x) e = Gather(W, y2) y1 = ReduceMean(e, a)"""
    fixed = verified(model, dims={"past": (0, 6)}, state={"seen": "y2"})
    tokens = np.array([[8, 0, 3, 3, 7, 1, 5]])
    expected = [fixed.expected(tokens[:, [i]], tokens[:, :i])[1:] for i in range(7)]
    produced = fixed.program.stream([[tokens[:, [i]]] for i in range(7)])
    np.testing.assert_allclose(produced, expected, 1e-4, 1e-6)


def test_a_cache_may_keep_only_its_last_rows(verified):
    model = """float[1,2,1,4] x, float[1,2,past,4] seen, int64[1] a = {2}, int64[1] s = {-3},
        int64[1] e = {99} -> all = Concat<axis=2>(seen, x) y1 = ReduceSum(all, a)
        y2 = Slice(all, s, e, a)"""
    fixed = verified(model, dims={"past": (0, 3)}, state={"seen": "y2"})
    frames = noise(9, 1, 2, 1, 4)
    expected = [[frames[max(i - 3, 0) : i + 1].sum(0)] for i in range(9)]
    np.testing.assert_allclose(fixed.program.stream([[x] for x in frames]), expected, 1e-4, 1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"dims": {"past": (1, 9)}, "state": CACHE},
            r"starts empty, so it needs --dim past=0\.\.9",
        ),
        ({"dims": {"past": 4}, "state": CACHE}, r"is float32 \[1, 4, 8\], but output 'y2'"),
        ({"dims": {"past": (0, 9)}, "state": {"past.*": "y"}}, "both names need as many"),
        ({"dims": {"past": (0, 9)}, "state": {"old.*": "new.*"}}, "no input is like 'old.*'"),
        ({"dims": {"past": (0, 9)}, "state": {"past.*": "present.*"}}, "no output 'present.key'"),
        ({"dims": {"past": (9, 2)}}, "a range goes up"),
        ({"dims": {"past": "1.."}}, "not a range with both ends"),
        ({"dims": {"pasts": (1, 4)}}, "did you mean 'past'"),
        ({"dims": {"past": (1, 4)}, "kernels": "aidge"}, "does not go with --kernels aidge"),
    ],
)
def test_what_does_not_fit_is_named(verified, options, message):
    with pytest.raises(DoctorError, match=message):
        verified(DECODER, **options)


def test_a_range_over_its_budget_is_not_sent_to_quantize(verified):
    report = verified(ENCODER, dims={"n": (1, 200)}, max_ram=1000).report
    assert report.resources.ram_bytes > 1000 and "int8" not in " ".join(report.notes)
