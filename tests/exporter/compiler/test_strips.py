"""Layers that run in strips, in place or in another order give the same bits in less memory."""

import numpy as np
import pytest

from doctor.exporter import build
from doctor.exporter.tuned import TunedBackend
from tests.exporter.kernels.byte_forms import INT8, UINT8, ByteForms
from tests.exporter.kernels.forms import Forms
from tests.exporter.kernels.test_byte_kernels import samples_for
from tests.tools import thinned

SAME = {"pads": [1, 1, 1, 1]}


def inverted_residuals(f):
    x = f.Conv(f.x(1, 3, 45, 23), f.w(4, 3, 3, 3), f.w(4), strides=[2, 2], **SAME)
    for _ in range(2):
        wide = f.Relu(f.Conv(x, f.w(40, 4, 1, 1)))
        wide = f.Relu(f.Conv(wide, f.w(40, 1, 3, 3), f.w(40), group=40, **SAME))
        x = f.Add(f.Conv(wide, f.w(4, 40, 1, 1)), x)


def pools_and_a_concat(f):
    x = f.Conv(f.x(2, 2, 41, 9), f.w(24, 2, 1, 1))
    pooled = f.AveragePool(x, kernel_shape=[3, 3], count_include_pad=1, **SAME)
    dilated = f.Conv(x, f.w(5, 24, 3, 1), dilations=[3, 1], pads=[4, 0, 2, 0])
    both = f.Concat(pooled, dilated, x, axis=1)
    both = f.MaxPool(both, kernel_shape=[2, 2], strides=[2, 2], ceil_mode=1)
    f.AveragePool(both, kernel_shape=[4, 1], strides=[3, 4], auto_pad="SAME_UPPER")


def a_signal_that_skips_steps(f):
    x = f.Tanh(f.Conv(f.x(1, 1, 300), f.w(32, 1, 7), pads=[6, 0]))
    f.Conv(f.Add(f.Conv(x, f.w(32, 1, 5), group=32, pads=[2, 2]), x), f.w(2, 32, 1), strides=[3])


def pixels_with_channels_last(f):
    image = f.Transpose(f.Sigmoid(f.Sub(f.x(1, 60, 20, 8), f.w(8))), perm=[0, 3, 1, 2])
    f.Conv(image, f.w(2, 8, 5, 5), strides=[4, 4], pads=[2, 2, 2, 2])


def in_bytes(f):
    def layer(x, *filters, **attributes):
        weights = f.stored(INT8, *filters)
        y = f.Relu(f.Conv(f.DequantizeLinear(x, *grid), weights, **attributes))
        return f.QuantizeLinear(y, *grid)

    grid = f.grid(UINT8, 1 / 8)
    wide = layer(f.bytes(UINT8, 1, 3, 50, 17), 37, 3, 3, 3, **SAME)
    layer(layer(wide, 37, 1, 3, 3, group=37, strides=[2, 2], **SAME), 3, 37, 1, 1)


NETWORKS = [
    inverted_residuals,
    pools_and_a_concat,
    a_signal_that_skips_steps,
    pixels_with_channels_last,
    in_bytes,
]


def exports_of(bench, network, *shares):
    """The first has no budget, and the others a share of its arena."""
    forms = ByteForms() if network is in_bytes else Forms()
    network(forms)
    whole = bench.export_tuned(model := forms.model())
    budgets = (int(share * whole.arena_bytes) for share in shares)
    return model, [
        whole,
        *(bench.export_tuned(model, TunedBackend(most_arena_bytes=b)) for b in budgets),
    ]


@pytest.mark.parametrize("network", NETWORKS, ids=lambda network: network.__name__)
def test_strips_fit_half_the_memory_and_change_no_bit(bench, network):
    model, (whole, fitted) = exports_of(bench, network, 0.5)
    assert fitted.arena_bytes <= whole.arena_bytes / 2
    assert sum(x.multiply_adds for x in fitted.layers) <= sum(x.multiply_adds for x in whole.layers)
    samples = samples_for(bench, whole)[:2]
    produced = build(fitted.folder).run(samples)
    bench.assert_same(produced, bench.expected(model, samples))
    np.testing.assert_equal(produced, build(whole.folder).run(samples))


@pytest.mark.parametrize("network", thinned(NETWORKS, 3), ids=lambda network: network.__name__)
def test_a_budget_out_of_reach_still_gives_a_small_program(bench, network):
    model, (whole, least) = exports_of(bench, network, 0)
    assert least.arena_bytes <= whole.arena_bytes / 2
    samples = samples_for(bench, whole)[:2]
    bench.assert_same(build(least.folder).run(samples), bench.expected(model, samples))


@pytest.mark.parametrize("threads", [1, 2])
def test_an_expanded_tensor_stays_in_the_cache_of_one_thread(bench, threads):
    f = Forms()
    wide = f.Conv(f.x(1, 8, 80, 80), f.w(96, 8, 1, 1))
    f.Conv(f.Conv(wide, f.w(96, 1, 3, 3), group=96, **SAME), f.w(8, 96, 1, 1))
    export = bench.export_tuned(f.model(), TunedBackend(threads))
    assert (export.arena_bytes < 4 * 96 * 80 * 80 / 2) == (threads == 1)


@pytest.mark.parametrize("threads", [1, 2])
def test_a_depthwise_layer_overwrites_its_input_on_one_thread(bench, threads):
    f = Forms()
    x = f.Conv(f.x(2, 1, 30, 30), f.w(19, 1, 1, 1))
    x = f.Conv(x, f.w(19, 1, 5, 3), group=19, pads=[3, 1, 1, 1])
    f.GlobalMaxPool(f.AveragePool(x, kernel_shape=[3, 3], **SAME))
    export = bench.export_tuned(model := f.model(), TunedBackend(threads))
    assert (export.arena_bytes < 1.2 * 4 * 2 * 19 * 30 * 30) == (threads == 1)
    samples = bench.samples(export)
    bench.assert_same(build(export.folder).run(samples), bench.expected(model, samples))


def test_branches_run_one_after_the_other(bench):
    f = Forms()
    x = f.x(50, 4)
    wide = [f.MatMul(x, f.w(4, 200)) for _ in range(3)]
    f.Sum(*(f.MatMul(each, f.w(200, 4)) for each in wide))
    export = bench.export_tuned(model := f.model())
    assert export.arena_bytes < 1.1 * 4 * 50 * 200
    samples = bench.samples(export)
    bench.assert_same(build(export.folder).run(samples), bench.expected(model, samples))
