"""Long loops, and transforms at their true cost."""

import numpy as np
import pytest

from doctor.errors import DoctorError
from tests.doctor.pipeline.test_ranges import assert_right_at, noise

FILTER = """float[{0},4] x, float[4] s, float[4,4] W -> y1, y2 = Scan(s, x) <num_scan_inputs = 1,
    scan_input_directions = [{1}],
    body = b (float[4] h, float[4] u) => (float[4] next, float[4] each) {{
        m = MatMul(h, W) t = Tanh(m) half = Mul(t, t) next = Add(half, u) each = Neg(next) }}>"""
HALVING = """float[3] x, bool go = {1}, float least = {0.01}, float half = {0.5} ->
    y1, y2 = Loop(, go, x) <
    body = b (int64 i, bool c, float[3] v) => (bool d, float[3] w, float[3] e) {
        w = Mul(v, half) a = Abs(w) m = ReduceMax<keepdims=0>(a) d = Greater(m, least)
        e = Tanh(w) }>"""


def test_a_loops_code_does_not_grow_with_its_trips(verified):
    sizes = []
    for trips in (1100, 3000):
        fixed = verified(FILTER.format(trips, 0))
        assert_right_at(fixed, [[noise(trips, 4), noise(4)]])
        sizes.append(fixed.program.code_bytes)
    assert sizes[1] < 1.2 * sizes[0]


def test_a_scan_runs_backwards_along_a_length_in_a_range(verified, warnings_are_errors):
    fixed = verified(FILTER.format("n", 1), dims={"n": (1, 50)})
    assert_right_at(fixed, [[noise(n, 4), noise(4)] for n in (50, 22, 1)])


def test_a_loop_that_the_data_ends_has_its_bound(verified):
    fixed = verified(HALVING, max_rows=20)
    assert_right_at(fixed, [[np.float32([size, 0, 0])] for size in (0, 3, 0.009 * 2**20)])
    assert not fixed.is_valid_on(np.float32([0.011 * 2**20, 0, 0]))


@pytest.mark.parametrize("length", [2048, 1500, 1031])
@pytest.mark.parametrize("form", ["onesided=1", "inverse=1"])
def test_a_fourier_transform_of_any_length_needs_no_table(verified, length, form):
    parts = 1 if form == "onesided=1" else 2
    fixed = verified(f"float[2,{length},{parts}] x -> y = DFT<axis=1, {form}>(x)")
    x = noise(2, length, parts)
    signal = x[..., 0] + (1j * x[..., 1] if parts == 2 else 0)
    wanted = np.fft.rfft(signal.real) if parts == 1 else np.fft.ifft(signal)
    ((y,),) = fixed.program.run([[x]])
    np.testing.assert_allclose(y[..., 0] + 1j * y[..., 1], wanted, atol=1e-5 * abs(wanted).max())
    assert (fixed.folder / "cpp/src/model_weights.bin").stat().st_size < 100 * length


@pytest.mark.parametrize(
    ("model", "shape"),
    [
        (
            """float[1,64,30] x, int64[1] size = {528}, int64[1] frame = {64} ->
            y = Col2Im<strides=[16]>(x, size, frame)""",
            (1, 64, 30),
        ),
        (
            """float[1,2,9,9] x, float[2,5] r = {0,1,1,6,8, 0,0,3,20,4} ->
            y = MaxRoiPool<pooled_shape=[2,3]>(x, r)""",
            (1, 2, 9, 9),
        ),
        (
            """float[2,3,3] x, float[3,3] d = {0,9,0, 9,0,0, 0,0,9} -> t = Tanh(x) s = Add(t, d)
            y = com.microsoft.Inverse(s)""",
            (2, 3, 3),
        ),
    ],
)
def test_own_kernels_agree_with_the_original(verified, model, shape):
    verified(model).assert_right_on(noise(*shape), atol=1e-5)


def test_a_long_loop_is_refused_with_aidges_kernels(verified):
    with pytest.raises(DoctorError, match="too long for --kernels aidge"):
        verified(FILTER.format(1100, 0), kernels="aidge")


@pytest.mark.parametrize("flag", [0, 1])
def test_a_branch_on_a_constant_input_is_checked_as_its_nodes(verified, flag):
    fixed = verified(
        """float[4] x, bool[1] flag -> y = If(flag) <
        then_branch = t () => (float[4] y) { w = Constant<value = float[4] {1,2,3,4}>()
            y = Mul(x, w) },
        else_branch = e () => (float[4] z) { z = Tanh(x) }>""",
        constants={"flag": [flag]},
    )
    x = noise(4)
    ((y,),) = fixed.program.run([[x]])
    np.testing.assert_allclose(y, x * [1, 2, 3, 4] if flag else np.tanh(x), 1e-5)


IN_A_BRANCH = """float[3,1] x, bool[1] flag, float step = {{0.05}}, int8 zero = {{0}} ->
    y = If(flag) <else_branch = e () => (float[3,1] r) {{ h = Tanh(x) {} }},
    then_branch = t () => (float[3,1] z) {{ z = Neg(x) }}>"""


def test_a_decided_branch_that_saturates_is_checked_before_its_last_layer(verified):
    fixed = verified(IN_A_BRANCH.format("r = Softmax(h)"), constants={"flag": "0"})
    assert any("up to 'h'" in note for note in fixed.report.notes)


@pytest.mark.parametrize("kernels", ["tuned", "aidge"])
def test_a_decided_branch_that_is_quantized_is_checked_by_layers(verified, kernels):
    rounding = "q = QuantizeLinear(h, step, zero) d = DequantizeLinear(q, step, zero) r = Exp(d)"
    fixed = verified(IN_A_BRANCH.format(rounding), constants={"flag": 0}, kernels=kernels)
    assert fixed.report.verification.layers
