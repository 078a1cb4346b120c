"""Which function rewrites which operator."""

from collections.abc import Callable, Sequence

from doctor.rules.graph.views import Node, Tensor
from doctor.rules.lengths import (
    indexing,
    norms,
    rearranging,
    recurrent,
    resizing,
    rowwise,
    selections,
    signals,
    windows,
)

EITHER = "doctor.Either"
"""Stands for a choice between two tensors until their shapes are known."""
_BROADCASTING = """Add Sub Mul Div Pow Mod Max Min Sum Mean PRelu Where And Or Xor Equal Greater
    GreaterOrEqual Less LessOrEqual BitShift BitwiseAnd BitwiseOr BitwiseXor"""
_UNARY = """Abs Acos Acosh Asin Asinh Atan Atanh BitwiseNot Cast Ceil Celu Clip Cos Cosh
    DequantizeLinear Dropout Elu Erf Exp Floor Gelu HardSigmoid HardSwish Identity IsInf IsNaN
    LeakyRelu Log Mish Neg Not QuantizeLinear Reciprocal Relu Round Selu Shrink Sigmoid Sign Sin
    Sinh Softplus Softsign Sqrt Swish Tan Tanh ThresholdedRelu Trilu"""
_SLIDING = "Conv ConvTranspose QLinearConv ConvInteger MaxPool AveragePool LpPool"
_REDUCTIONS = """ReduceSum ReduceMean ReduceMax ReduceMin ReduceProd ReduceL1 ReduceL2 ReduceLogSum
    ReduceLogSumExp ReduceSumSquare ArgMax ArgMin"""

_FAMILIES: dict[str, Callable[[Node], Tensor | Sequence[Tensor]]] = {
    "NonZero": selections.non_zero,
    "Compress": selections.compress,
    "NonMaxSuppression": selections.non_max_suppression,
    "Unique": selections.unique,
    "TopK": selections.top_k,
    "ConstantOfShape": selections.constant_of_shape,
    "Range": selections.arithmetic_range,
    "Shape Size": rearranging.shape,
    "Transpose": rearranging.transpose,
    "Squeeze": rearranging.squeeze,
    "Unsqueeze": rearranging.unsqueeze,
    "Flatten": rearranging.flatten,
    "Reshape": rearranging.reshape,
    "Expand": rearranging.expand,
    "Tile": rearranging.tile,
    "Concat": rearranging.concat,
    "Pad": rearranging.pad,
    "Slice": indexing.slice_axes,
    "Split": indexing.split,
    "Gather": indexing.gather,
    "GatherElements": indexing.gather_elements,
    "GatherND": indexing.gather_nd,
    "ScatterElements ScatterND": indexing.scatter,
    _BROADCASTING: rowwise.elementwise,
    _UNARY: rowwise.each_element,
    "GlobalLpPool": rowwise.each_item,
    "BatchNormalization LRN": rowwise.each_place,
    _SLIDING: windows.slide,
    "GlobalAveragePool GlobalMaxPool": windows.whole_map,
    "Resize": resizing.resize,
    "DepthToSpace SpaceToDepth": resizing.move_blocks,
    "STFT": signals.short_time_spectra,
    "DFT": signals.spectrum,
    "Col2Im": signals.overlap_add,
    "LSTM GRU RNN": recurrent.recur,
    _REDUCTIONS: rowwise.reduce,
    "InstanceNormalization": norms.instance_norm,
    "GroupNormalization": norms.group_norm,
    "LayerNormalization RMSNormalization": norms.layer_norm,
    "LpNormalization": norms.lp_norm,
    "Softmax LogSoftmax Hardmax CumSum CumProd": rowwise.along_an_axis,
    "MatMul": rowwise.matmul,
    "MatMulInteger QLinearMatMul": rowwise.each_row,
    "Einsum": rowwise.einsum,
    "Gemm": rowwise.gemm,
    "OneHot": rowwise.one_hot,
    "GridSample": rowwise.grid_sample,
    "RoiAlign": rowwise.roi_align,
    EITHER: rowwise.either,
}
ON_BUFFERS = {op: rewrite for ops, rewrite in _FAMILIES.items() for op in ops.split()}

SIZED_BY = {
    **dict.fromkeys(("NonZero", "NonMaxSuppression", "Unique", "ConstantOfShape"), slice(0, None)),
    **dict.fromkeys(("Compress", "TopK", "Reshape", "Expand", "Tile", "Pad", "Split"), slice(1, 2)),
    "Col2Im": slice(1, 2),
    "Resize": slice(3, 4),
    "Range": slice(0, 3),
    "Slice": slice(1, 3),
}
"""The inputs whose values decide the size of the result."""
