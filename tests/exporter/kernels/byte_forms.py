"""Awkward forms of the kernels for bytes, and of small weights.

ONNX Runtime's result is the only right one in each. Where it would compute in float, the scales
are powers of two, so that no sum is rounded.
"""

import ml_dtypes
import numpy as np
import onnx

from tests.exporter.kernels.forms import Forms

MS = "com.microsoft"
INT8, UINT8 = np.int8, np.uint8


class ByteForms(Forms):
    def bytes(self, kind, *shape):
        return self.x(*shape, dtype=onnx.helper.np_dtype_to_tensor_dtype(np.dtype(kind)))

    def whole(self, kind, *shape):
        """Over the type's whole range, with its ends often."""
        limits = ml_dtypes.iinfo(kind)
        values = self.random.integers(limits.min - 9, limits.max + 10, shape)
        return np.asarray(values.clip(limits.min, limits.max)).astype(kind)

    def scales(self, *shape):
        return np.asarray(self.random.uniform(0.5, 1.5, shape) / 64, np.float32)

    def powers(self, *shape):
        return np.asarray(2.0 ** self.random.integers(-8, -5, shape), np.float32)

    def grid(self, kind, scale=None):
        zero = (np.iinfo(kind).min + self.random.integers(90, 170)).astype(kind)
        return self.scales() if scale is None else np.float32(scale), np.asarray(zero)

    def real(self, kind, *shape):
        return self.DequantizeLinear(self.bytes(kind, *shape), *self.grid(kind, 1 / 16))

    def stored(self, kind, *shape, axis=0):
        zeros = self.whole(kind, shape[axis]) if kind is UINT8 else np.zeros(shape[axis], kind)
        scales = self.powers(shape[axis])
        return self.DequantizeLinear(self.whole(kind, *shape), scales, zeros, axis=axis)

    def conv(self, kind, weight_kind, image, filters, bias=9000, **attributes):
        count, spread = filters[0], np.sqrt(np.prod(filters[1:]))
        zero = self.whole(UINT8) if weight_kind is UINT8 else INT8(0)
        return self.QLinearConv(
            self.bytes(kind, *image),
            *self.grid(kind),
            *(self.whole(weight_kind, *filters), self.scales(count), zero),
            *self.grid(kind, spread / 40 + bias / 4e5),
            self.random.integers(-bias, bias, count).astype(np.int32),
            **attributes,
        )

    def model(self):
        read = {name for node in self.nodes for name in node.input}
        ends = [name for node in self.nodes for name in node.output if name not in read]
        outputs = [onnx.ValueInfoProto(name=name) for name in ends]
        graph = onnx.helper.make_graph(self.nodes, "forms", self.inputs, outputs, self.constants)
        opsets = [onnx.helper.make_opsetid("", 21), onnx.helper.make_opsetid(MS, 1)]
        return onnx.helper.make_model(graph, ir_version=10, opset_imports=opsets)


def convolutions(f):
    f.conv(INT8, INT8, (2, 19, 5, 7), (70, 19, 1, 1))
    f.conv(UINT8, INT8, (1, 3, 11, 13), (17, 3, 3, 3), strides=[2, 2], pads=[1, 0, 1, 2])
    f.conv(UINT8, UINT8, (2, 17, 6, 9), (5, 17, 3, 2), dilations=[2, 3], pads=[2, 1, 3, 3])
    f.conv(INT8, INT8, (1, 3, 6, 8), (4, 3, 3, 3), pads=[1] * 4, bias=2**30)
    f.conv(UINT8, UINT8, (1, 12, 9), (9, 4, 4), group=3)
    f.conv(INT8, INT8, (1, 21, 5, 19), (21, 1, 3, 3), group=21, pads=[1] * 4)
    f.conv(UINT8, UINT8, (2, 3, 9, 9), (6, 1, 2, 5), group=3, strides=[2, 4], pads=[0, 2, 1, 2])
    up = f.ConvTranspose(
        f.real(UINT8, 1, 6, 4, 5), f.stored(UINT8, 6, 5, 3, 2, axis=1), strides=[2, 3]
    )
    f.QuantizeLinear(f.Clip(up, -1.5, 6.0), *f.grid(INT8, 1 / 8))


def tiles_and_windows(f):
    """Each count of quads that a loop can be entered with, and each width of a last panel."""
    for depth, filters in ((4, 1), (6, 6), (12, 11), (13, 16), (20, 18), (24, 3), (28, 9), (32, 2)):
        f.conv(INT8, INT8, (1, depth, 1, 7), (filters, depth, 1, 1))
    f.conv(UINT8, INT8, (1, 1290, 1, 4), (5, 1290, 1, 1))
    f.conv(UINT8, INT8, (2, 11, 6, 7), (11, 1, 3, 2), group=11, dilations=[2, 1], pads=[5, 2, 1, 3])
    # No weight is -128, all share one scale, and a Clip narrows the result.
    for filters, groups in (((21, 19, 1, 1), 1), ((19, 1, 3, 3), 19)):
        weights = f.DequantizeLinear(f.whole(INT8, *filters).clip(-127), np.float32(1 / 128))
        y = f.Conv(f.real(INT8, 1, 19, 5, 4), weights, group=groups)
        f.QuantizeLinear(f.Clip(y, -3.0, 6.0), *f.grid(UINT8, 1 / 8))


def products(f):
    weights = f.whole(UINT8, 301, 37), f.scales(37), f.whole(UINT8, 37)
    f.QLinearMatMul(f.bytes(UINT8, 2, 7, 301), *f.grid(UINT8), *weights, *f.grid(UINT8, 0.7))
    a, b = f.bytes(INT8, 2, 1, 5, 9), f.bytes(INT8, 3, 9, 18)
    f.QLinearMatMul(a, *f.grid(INT8), b, *f.grid(INT8), *f.grid(INT8, 0.1))
    f.MatMulInteger(f.bytes(INT8, 1, 130), np.full((130, 150), -128, INT8))
    dense = f.Gemm(f.real(INT8, 10, 3), f.stored(INT8, 6, 10), f.powers(6), transA=1, transB=1)
    f.QuantizeLinear(f.Relu(dense), *f.grid(UINT8, 1 / 4))
    f.MatMul(f.stored(INT8, 4, 6), f.real(UINT8, 2, 6, 5))
    x, scale, zero = f.DynamicQuantizeLinear(f.x(1, 4, 5, 6), outputs=3)
    for filters, groups in (((3, 4, 3, 3), 1), ((4, 1, 3, 3), 4)):
        sums = f.ConvInteger(
            x, f.whole(UINT8, *filters), zero, UINT8(7), pads=[1] * 4, group=groups
        )
        f.Mul(f.Cast(sums, to=onnx.TensorProto.FLOAT), scale)


def without_weights(f):
    image, grid = f.bytes(UINT8, 1, 19, 6, 7), (np.float32(0.0313), UINT8(101))
    other = f.bytes(UINT8, 19, 1, 1), *f.grid(UINT8)
    f.QLinearMul(image, *grid, *other, *f.grid(UINT8, 0.04), domain=MS)
    f.QLinearConcat(*grid, image, *grid, image, *f.grid(UINT8), axis=1, domain=MS)
    f.MaxPool(f.bytes(INT8, 1, 21, 7, 9), kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    f.QLinearAveragePool(image, *grid, *grid, kernel_shape=[2, 2], pads=[1, 0, 0, 1], domain=MS)
    f.QLinearGlobalAveragePool(image, *grid, *f.grid(UINT8, 0.01), channels_last=1, domain=MS)
    f.QLinearSigmoid(image, *grid, np.float32(1 / 256), UINT8(0), domain=MS)
    f.QLinearSoftmax(image, *grid, np.float32(1 / 255), UINT8(0), axis=1, opset=13, domain=MS)
    for kind, scale in ((UINT8, 2), (INT8, 2.5)):
        f.Resize(f.bytes(kind, 1, 3, 5, 4), "", np.float32([1, 1, scale, scale]), mode="linear")
    x = f.real(INT8, 1, 5, 3, 4)
    f.QuantizeLinear(f.Mul(x, f.HardSigmoid(x)), *f.grid(INT8, 0.0371))
    larger = f.Pad(f.Resize(x, "", np.float32([1, 1, 2, 2.5])), [0, 0, 1, 0, 0, 0, 0, 2])
    f.QuantizeLinear(f.Transpose(larger, perm=[0, 2, 3, 1]), *f.grid(UINT8, 1 / 8))
    a, b = (f.bytes(INT8, *shape) for shape in ((300, 200), (300, 200)))
    f.QLinearAdd(a, *f.grid(INT8), b, *f.grid(INT8), *f.grid(INT8, 0.03), domain=MS)


def small_weights(f):
    def half(*shape):
        return f.Cast((f.w(*shape) / 3).astype(np.float16), to=onnx.TensorProto.FLOAT)

    image = f.x(1, 67, 6, 7)
    f.Conv(image, f.stored(UINT8, 35, 67, 3, 3), pads=[1] * 4)
    f.Conv(image, half(67, 1, 3, 3), group=67)
    blocks = f.whole(ml_dtypes.int4, 45, 20), f.scales(3, 20), f.whole(ml_dtypes.int4, 3, 20)
    f.MatMul(f.x(1, 45), f.DequantizeLinear(*blocks, axis=0, block_size=16))
    packed = f.whole(UINT8, 33, 3, 8), f.scales(99), f.whole(UINT8, 66)
    f.MatMulNBits(f.x(14, 40), *packed, K=40, N=33, bits=4, block_size=16, domain=MS)
    f.GRU(f.x(3, 1, 4), half(1, 57, 4), half(1, 57, 19), hidden_size=19)
    f.Gather(f.stored(INT8, 50, 12), f.ArgMax(f.x(2, 3, 50), axis=2))
    f.Add(f.Add(f.x(50, 50), half(50, 50)), f.DequantizeLinear(f.whole(INT8, 50, 50), 0.01))


FAMILIES = {
    convolutions: {"IntegerConv", "IntegerDepthwiseConv"},
    tiles_and_windows: {"IntegerConv", "IntegerDepthwiseConv"},
    products: {"IntegerMatMul", "Pack"},
    without_weights: {"IntegerAveragePool", "IntegerSumPool", "IntegerTable", "IntegerSoftmax"},
}
"""With the kinds of layer that each must reach."""


def model_of(*families):
    forms = ByteForms()
    for family in families:
        forms.random = np.random.default_rng(0)  # so that it is the same alone and among others
        family(forms)
    return forms.model()
