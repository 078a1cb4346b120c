"""Every tuned kernel against ONNX Runtime, for each instruction set and compiler."""

import math
import os
import platform

import numpy as np
import pytest

from doctor.exporter import build
from tests.exporter.kernels.forms import FAMILIES, Forms, model_of
from tests.tools import exhaustive, needs_clang, needs_cross_tools, on_board

IS_X86 = platform.machine() == "x86_64"
SANITIZERS = "-O0 -fsanitize=address,undefined -fno-sanitize-recover=all"
# Each takes instructions away, so it runs on any CPU. Sanitizers see no masked load, so they get
# the plain C++, which touches the same floats one by one.
VARIANTS = [
    pytest.param("host", "g++", "-mno-avx512f" * IS_X86, id="avx2", marks=exhaustive),
    pytest.param("host", "g++", f"{'-mno-avx' * IS_X86} {SANITIZERS}", id="plain-sanitized"),
    pytest.param("host", "clang++", "", id="clang", marks=[needs_clang, exhaustive]),
    on_board("rpi4b", "", ""),
    on_board("cortex-m4", "", ""),
    on_board("cortex-m55", "", ""),
    on_board("rpi-armhf", "", ""),
]


def built(export, board):
    """Unoptimised code needs more stack than a program is promised."""
    return build(export.folder, board, quick="-O0" in os.environ.get("CXXFLAGS", ""))


def check(bench, model, board="host"):
    export = bench.export_tuned(model)
    samples = bench.samples(export)
    bench.assert_same(built(export, board).run(samples), bench.expected(model, samples))
    return export


@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.__name__)
def test_awkward_sizes(bench, family):
    export = check(bench, model_of(family))
    assert FAMILIES[family] <= {layer.kind for layer in export.layers}


@pytest.mark.parametrize(
    ("board", "compiler", "flags"), [*VARIANTS, on_board("rpi5", "", "", marks=[exhaustive])]
)
def test_other_processors_and_compilers(bench, monkeypatch, board, compiler, flags):
    monkeypatch.setenv("CXX", compiler)
    monkeypatch.setenv("CXXFLAGS", f"{flags} -Werror")
    check(bench, model_of(*FAMILIES), board)


FUNCTIONS = {
    "Exp": np.exp,
    "Log": np.log,
    "Tanh": np.tanh,
    "Erf": np.vectorize(math.erf),
    "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "Sqrt": np.sqrt,
    "Round": np.round,
    "Floor": np.floor,
    "Ceil": np.ceil,
    "Relu": lambda x: np.maximum(x, 0),
}
POWERS = (2.0, 3.0, -1.0, 0.5, -0.5, 0.25, -0.75, 1.5, 2.3)


@pytest.mark.parametrize("board", ["host", pytest.param("rpi4b", marks=needs_cross_tools)])
def test_functions_are_right_over_all_floats(bench, board):
    every_kind = np.arange(0, 2**32, 21_481, dtype=np.uint32).view(np.float32)
    special = [0, -0.0, 1, np.inf, -np.inf, np.nan, 88.72, 88.73, -103.9, -104.1, 0.5, 2.5, -1.5]
    x = np.concatenate([every_kind, np.linspace(-12, 12, 50_001), special], dtype=np.float32)
    forms = Forms()
    given = forms.x(x.size)
    for op in FUNCTIONS:
        getattr(forms, op)(given)
    for power in POWERS:
        forms.Pow(given, power)
    (produced,) = build(bench.export_tuned(forms.model()).folder, board).run([[x]])
    with np.errstate(all="ignore"):
        exact = [function(x.astype(float)) for function in FUNCTIONS.values()]
        exact += [np.float_power(x.astype(float), [power] * x.size) for power in np.float32(POWERS)]
        for name, got, wanted in zip([*FUNCTIONS, *POWERS], produced, exact, strict=True):
            least = 2e-38 if name == "Sigmoid" else 3e-45
            np.testing.assert_allclose(
                got, wanted.astype(np.float32), 5e-7, least, err_msg=str(name)
            )


def test_a_masked_softmax_and_a_nan_in_a_maximum(bench):
    forms = Forms()
    given = forms.x(3, 21)
    forms.Softmax(given)
    forms.ReduceMax(given, [1])
    forms.Min(given, forms.ReduceMin(given, [0]))
    x = bench.noise((3, 21))
    x[0, 3:], x[1, 20] = -np.inf, np.nan
    ((softmax, largest, smallest),) = build(bench.export_tuned(forms.model()).folder).run([[x]])
    terms = np.exp(x - x.max(1, keepdims=True))
    np.testing.assert_allclose(softmax, terms / terms.sum(1, keepdims=True), 1e-5)
    np.testing.assert_array_equal(largest, x.max(1, keepdims=True))
    np.testing.assert_array_equal(smallest, np.minimum(x, x.min(0)))


@pytest.mark.parametrize("board", ["host", pytest.param("rpi4b", marks=needs_cross_tools)])
def test_a_large_instance_norm_drifts_as_onnx_runtimes_does(bench, board):
    """On a nearly flat frame, a truer mean puts the result several tolerances away."""
    forms = Forms()
    image = forms.x(1, 8, 401, 403)
    copy_with_channels_last = forms.Conv(image, np.eye(8, dtype=np.float32)[..., None, None])
    for x in (image, copy_with_channels_last):
        forms.InstanceNormalization(x, forms.w(8), forms.w(8))
    frame = np.broadcast_to(100 + forms.w(1, 8, 1, 1), (1, 8, 401, 403)).copy()
    frame[..., :9, :] += 1
    produced = build(bench.export_tuned(forms.model()).folder, board).run([[frame]])
    bench.assert_same(produced, bench.expected(forms.model(), [[frame]]))


@pytest.mark.parametrize("board", ["host", pytest.param("rpi4b", marks=needs_cross_tools)])
def test_a_variance_that_cancels_is_onnx_runtimes(bench, board):
    """Flax writes it as the mean square less the squared mean, which magnifies any other order."""
    forms = Forms()
    for shape, axes in [((1, 700, 35), [1]), ((1, 30, 40, 32), [1, 2])]:
        x = forms.x(*shape)
        mean = forms.ReduceMean(x, axes)
        forms.Sub(forms.ReduceMean(forms.Mul(x, x), axes), forms.Mul(mean, mean))
    sample = [30 + 0.1 * forms.w(1, 700, 35), 30 + 0.1 * forms.w(1, 30, 40, 32)]
    produced = build(bench.export_tuned(forms.model()).folder, board).run([sample])
    bench.assert_same(produced, bench.expected(forms.model(), [sample]))
