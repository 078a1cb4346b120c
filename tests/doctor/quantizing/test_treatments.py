"""Each treatment on the kind of layer that it is for."""

import numpy as np
import pytest

from doctor.quantizing.calibration import calibrate, observed_tensors
from doctor.quantizing.layers import patches_of
from doctor.quantizing.preparing import prepared
from doctor.quantizing.quantizer import network_of
from doctor.quantizing.running import Runner
from doctor.quantizing.treatments import Treatments
from doctor.quantizing.writing import written
from doctor.verification.reference.tensors import input_ports


class Bench:
    def __init__(self, model, x):
        self.samples = [{"x": each[None].astype(np.float32)} for each in x]
        self.network = network_of(prepared(model, input_ports(model.graph), {}), self.samples[0])
        runs = Runner().run(self.network.model, self.samples, observed_tensors(self.network))
        self.treatments = Treatments(self.network, calibrate(self.network, runs, len(x)))

    def outputs(self, model):
        return np.stack([each["y"] for each in Runner().run(model, self.samples, ["y"])])

    def error(self, scheme):
        wanted = self.outputs(self.network.model)
        return (
            np.sqrt(np.mean((self.outputs(written(self.network, scheme)) - wanted) ** 2))
            / wanted.std()
        )


def noise(*shape):
    return np.random.default_rng(1).standard_normal(shape, np.float32)


@pytest.mark.parametrize(
    ("attributes", "x", "w"),
    [
        ("pads=[1,0,2,1], strides=[2,1]", (2, 4, 7, 6), (6, 4, 3, 2)),
        ("group=2, dilations=[2,1]", (1, 4, 7, 6), (6, 2, 2, 3)),
        ('auto_pad="SAME_LOWER", strides=[2], group=4', (1, 4, 9), (4, 1, 4)),
        ('auto_pad="SAME_UPPER"', (1, 2, 3, 4, 5), (3, 2, 2, 2, 2)),
    ],
)
def test_patches_times_filters_are_the_layers_results(make_model, attributes, x, w):
    text = f"(float{list(x)} x) => (float[] y) {{ y = Conv<{attributes}>(x, w) }}"
    model, sample = make_model(text, w=w), {"x": noise(*x)}
    (layer,) = network_of(model, sample).products.values()
    (results,) = Runner().run(model, [sample], ["y"])
    patches = patches_of(layer, sample["x"], 10_000, np.random.default_rng(0))
    made = np.einsum("ngct,gfct->ngf", patches, layer.filters).reshape(-1, w[0])
    wanted = np.moveaxis(results["y"], 1, -1).reshape(-1, w[0])
    np.testing.assert_allclose(np.sort(made, 0), np.sort(wanted, 0), atol=1e-4)


BETWEEN = {
    "relu": ("b = Relu(a)", True),
    "max pool": ("r = Relu(a) b = MaxPool<kernel_shape=[2,2]>(r)", True),
    "leaky": ("b = LeakyRelu(a)", True),
    "absolute": ("b = Abs(a)", False),
    "gate": ("r = Relu(a) m = GlobalAveragePool(r) s = Sign(m) b = Mul(r, s)", False),
    "shortcut": ("r = Relu(a) d = Conv<group=8>(r, ones) b = Add(d, r)", False),
}


@pytest.mark.parametrize("form", BETWEEN)
def test_channels_of_unequal_ranges_are_equalised(make_model, form):
    between, is_free = BETWEEN[form]
    text = f"(float[1,4,6,6] x) => (float[] y) {{ a = Conv(x, w) {between} y = Conv(b, v) }}"
    gains = np.geomspace(1, 100, 8, dtype=np.float32)
    w, v = noise(8, 4, 1, 1) * gains[:, None, None, None], noise(5, 8, 1, 1) / gains[:, None, None]
    bench = Bench(
        make_model(text, w=w, v=v, ones=np.ones((8, 1, 1, 1), np.float32)), noise(40, 4, 6, 6)
    )
    dearer = bench.treatments.with_channel_scales()
    assert (dearer is None) == is_free
    assert (
        bench.error(dearer or bench.treatments.at_no_cost())
        < 0.03
        < 0.1
        < bench.error(bench.treatments.plain())
    )


@pytest.mark.parametrize(
    "layer",
    [
        "y = MatMul(x, w)",
        "m = MatMul(x, w) y = Add(b, m)",
        "y = Gemm<alpha=2.0, beta=0.5>(x, w, b)",
    ],
)
def test_weights_make_up_for_each_other_where_their_inputs_move_together(make_model, layer):
    model = make_model(f"(float[1,32] x) => (float[1,9] y) {{ {layer} }}", w=(32, 9), b=(9,))
    bench = Bench(model, 5 + noise(400, 3) @ noise(3, 32))
    plain, corrected = (
        s.only(["w"]) for s in (bench.treatments.plain(), bench.treatments.at_no_cost())
    )
    assert bench.error(corrected) < bench.error(plain) / 4


def test_a_range_gives_up_an_extreme_that_is_rare_enough(make_model):
    model = make_model("(float[1,1,200,200] x) => (float[] y) { y = Conv(x, w) }", w=(2, 1, 1, 1))
    x = noise(60, 1, 200, 200)
    x[0, 0, 0, 0] = 30
    treatments = Bench(model, x).treatments
    assert treatments.at_no_cost().ranges["x"].scale < 0.9 * treatments.plain().ranges["x"].scale


def test_a_dead_filters_bias_survives(make_model):
    w = noise(4, 3) * np.float32([1, 1e-12, 0])
    model = make_model(
        "(float[1,4] x) => (float[1,3] y) { y = Gemm(x, w, b) }", w=w, b=np.float32([1, 2, 3])
    )
    bench = Bench(model, noise(30, 4))
    y = bench.outputs(written(bench.network, bench.treatments.at_no_cost()))
    np.testing.assert_allclose(y[:, 0, 1:], [[2, 3]] * 30, atol=0.02)


def test_shared_weights_are_stored_once(make_model):
    text = "(float[1,20] x) => (float[1,20] y) { a = MatMul(x, w) t = Tanh(a) y = MatMul(t, w) }"
    bench = Bench(make_model(text, w=noise(20, 20) / 5), noise(30, 20))
    scheme = bench.treatments.at_no_cost()
    stored = written(bench.network, scheme).graph.initializer
    assert [t.data_type for t in stored if t.dims == [20, 20]] == [stored[0].INT8]
    assert bench.error(scheme) < 0.03
