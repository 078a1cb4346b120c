"""What is fused, what is copied, and what is stored. Nothing here needs a compiler."""

import numpy as np
from hypothesis import given, strategies

from doctor.exporter.compiler.emitter import SPARE_BYTES
from doctor.exporter.compiler.views import Buffer, View
from doctor.exporter.tuned import TunedBackend
from tests.exporter.kernels.forms import model_of


def kinds(export):
    return [layer.kind for layer in export.layers]


def test_bias_activation_and_residual_join_their_layer_and_work_in_place(bench):
    def block(f):
        x = f.Gemm(f.x(64, 16), f.w(16, 256))
        narrow = f.Relu(f.Add(f.MatMul(x, f.w(256, 16)), f.w(16)))
        f.HardSwish(f.Add(f.MatMul(narrow, f.w(16, 256)), x))

    export = bench.export_tuned(model_of(block))
    assert kinds(export) == ["Gemm", "MatMul", "MatMul"]
    assert [len(layer.nodes) for layer in export.layers] == [1, 3, 3]
    assert export.arena_bytes < 1.1 * 64 * 256 * 4


def test_a_result_that_is_read_later_is_not_overwritten(bench):
    def block(f):
        x = f.MatMul(f.x(64, 16), f.w(16, 64))
        view = f.Transpose(x)
        f.MatMul(f.Softmax(f.Relu(x)), view)

    assert bench.export_tuned(model_of(block)).arena_bytes >= 3 * 64 * 64 * 4


def test_split_and_concat_copy_nothing_between_convolutions(bench):
    def block(f):
        left, right = f.Split(f.Conv(f.x(1, 3, 8, 8), f.w(8, 3, 1, 1)), [3, 5], axis=1, outputs=2)
        joined = f.Concat(f.Conv(left, f.w(4, 3, 1, 1)), f.Conv(right, f.w(4, 5, 1, 1)), axis=1)
        f.GlobalAveragePool(joined)

    export = bench.export_tuned(model_of(block), channels_last=True)
    assert kinds(export) == ["Conv", "Conv", "Conv", "GlobalAveragePool"]
    assert export.buffer_bytes == 0


def test_equal_weights_are_stored_once(bench):
    def block(f):
        shared = f.w(32, 32)
        f.MatMul(f.Tanh(f.MatMul(f.x(2, 32), shared)), shared.copy())

    assert bench.export_tuned(model_of(block)).weight_bytes == 32 * 32 * 4 + SPARE_BYTES


def test_winograd_is_used_only_where_it_pays_and_is_allowed(bench):
    def convolution(channels, side):
        return model_of(
            lambda f: f.Conv(f.x(1, channels, side, side), f.w(64, channels, 3, 3), pads=[1] * 4)
        )

    assert "WinogradConv" in kinds(bench.export_tuned(convolution(64, 28)))
    assert "WinogradConv" not in kinds(bench.export_tuned(convolution(3, 56)))
    assert "WinogradConv" not in kinds(bench.export_tuned(convolution(256, 4)))
    direct = bench.export_tuned(convolution(64, 28), TunedBackend(winograd=False))
    assert direct.weight_bytes == 64 * 64 * 9 * 4 + SPARE_BYTES


def elements(view):
    """The place in its buffer of each element."""
    along = (
        np.multiply(range(size), step) if isinstance(step, int) else step
        for size, step in zip(view.shape, view.strides, strict=True)
    )
    return view.offset + sum(np.ix_(*along))


@given(strategies.data())
def test_a_view_finds_the_elements_that_numpy_does(data):
    shape = data.draw(strategies.lists(strategies.integers(1, 4), min_size=1, max_size=4))
    array = np.arange(np.prod(shape)).reshape(shape)
    view = View.whole(Buffer("float32", array.size), shape)
    for _ in range(3):
        order = data.draw(strategies.permutations(range(array.ndim)))
        array, view = array.transpose(order), view.transposed(*order)
        indices = data.draw(
            strategies.lists(strategies.integers(0, len(array) - 1), min_size=1, max_size=4)
        )
        array, view = array[indices], view.taken(0, indices)
        other = data.draw(
            strategies.permutations([*array.shape[2:], np.prod(array.shape[:2]).item(), 1])
        )
        if reshaped := view.reshaped(other):
            array, view = array.reshape(other), reshaped
        np.testing.assert_array_equal(elements(view), array)
