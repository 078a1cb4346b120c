"""32-bit NEON and Helium drop denormals, which must never show."""

import numpy as np
import pytest

from doctor.exporter import build
from tests.exporter.kernels.forms import Forms
from tests.tools import on_board

BOARDS = [on_board("rpi-armhf"), on_board("cortex-m55")]
TINY = np.arange(1, 65, dtype=np.float32).reshape(8, 8) * np.float32(1e-41)


def run(bench, forms, board):
    export = bench.export_tuned(forms.model())
    keeps_them = "DOCTOR_KEEPS_DENORMALS" in (export.folder / "src/prelude.hpp").read_text()
    return build(export.folder, board).run([[TINY]])[0] if board else None, keeps_them


@pytest.mark.parametrize("board", BOARDS)
def test_other_layers_keep_them_beside_a_product(bench, board):
    f = Forms()
    x = f.x(8, 8)
    f.Mul(f.Relu(x), 1e30)
    f.ReduceMax(x, [1], keepdims=0)
    f.MatMul(x, f.w(8, 8))
    (scaled, largest, _), keeps_them = run(bench, f, board)
    assert not keeps_them
    np.testing.assert_equal((scaled, largest), (TINY * np.float32(1e30), TINY.max(1)))


@pytest.mark.parametrize("board", BOARDS)
def test_a_product_before_a_logarithm_keeps_them(bench, board):
    f = Forms()
    f.Log(f.MatMul(f.x(8, 8), np.eye(8, dtype=np.float32)))
    (logarithms,), _ = run(bench, f, board)
    np.testing.assert_allclose(logarithms, np.log(TINY), 1e-6)


@pytest.mark.parametrize(
    ("after", "shows"),
    [
        (lambda f, y: f.Greater(f.Relu(y), 0.0), True),
        (lambda f, y: f.Div(f.w(8), y), True),
        (lambda f, y: f.Mul(f.Tanh(y), 1e30), True),
        (lambda f, y: f.Log(f.Add(f.Abs(y), 1e-10)), False),
        (lambda f, y: f.Log(f.Sigmoid(y)), False),
    ],
)
def test_what_could_show_them(bench, after, shows):
    f = Forms()
    after(f, f.MatMul(f.x(8, 8), f.w(8, 8)))
    assert run(bench, f, None)[1] == shows
