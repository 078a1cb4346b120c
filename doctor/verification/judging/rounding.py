"""Runs the original with other rounding errors, to see which results those can decide.

Only the operators whose results two correct programs may round differently are disturbed. IEEE
fixes 120 / 60, so nothing excuses a Floor of it. The disturbance is a function of the values, so
equal values stay equal, as they do all over a flat frame.
"""

import math
from typing import Any

import numpy as np
import onnx

from doctor.verification.judging.magnifiers import NOTHING_BUT_NOISE
from doctor.verification.judging.runtime_drift import drift_of_the_runtime
from doctor.verification.reference.dataflow import attributes, operator
from doctor.verification.reference.node_by_node import Compute, Values
from doctor.verification.reference.restating import stands_for_float32

_ULP = 2.0**-23
_HALF_ULP = 2.0**-10
_DOUBLE_ULP = 2.0**-52
_NEAR_UNDERFLOW = 1e-37
_LONGEST_DRIFT = 2048
_ROUNDS_PER_DOUBLING = 12
_LEAK = 8

_COPIES = """Identity Reshape Flatten Squeeze Unsqueeze Transpose Concat Split Slice Expand Tile Pad
    Gather GatherElements GatherND Where Trilu DepthToSpace SpaceToDepth ReverseSequence Compress
    CenterCropPad OneHot Dropout Max Min ReduceMax ReduceMin MaxPool GlobalMaxPool MaxUnpool TopK
    ArgMax ArgMin Hardmax Relu Clip ThresholdedRelu Abs Neg Sign Floor Ceil Round Equal Greater
    GreaterOrEqual Less LessOrEqual IsNaN IsInf Shape Size Scatter ScatterElements ScatterND ZipMap
    Binarizer ArrayFeatureExtractor FeatureVectorizer OneHotEncoder SplitToSequence SequenceAt
    SequenceConstruct SequenceInsert ConcatFromSequence Unique BitCast TensorScatter""".split()
_CORRECTLY_ROUNDED = """Add Sub Mul Div Reciprocal Sqrt Mod Cast CastLike LeakyRelu PRelu Shrink
    Softsign Scaler QuantizeLinear DequantizeLinear NonZero NonMaxSuppression""".split()
_FUNCTIONS = """Exp Log Pow Sin Cos Tan Asin Acos Atan Sinh Cosh Tanh Asinh Acosh Atanh Erf Sigmoid
    Softplus Mish Elu Selu Celu Gelu FastGelu QuickGelu Swish HardSigmoid HardSwish Softmax
    LogSoftmax""".split()
_ACCURATE_ONLY_BESIDE_ONE = "Sigmoid Erf Elu Selu Celu LogSoftmax Acos Sin Cos".split()
_GATES = "Gelu FastGelu QuickGelu Swish".split()
_SUMS = """Conv ConvTranspose Gemm MatMul Einsum Sum Mean CumSum ReduceSum ReduceMean ReduceL1
    ReduceSumSquare AveragePool GlobalAveragePool""".split()
"""Of small whole numbers, these are exact in any order."""
_WITH_A_SIGMOID = ("LSTM", "GRU", "RNN", "Linear", "TreeEnsemble", "SVM")


class Disturbance:
    """One run. The first moves every result up, the second down, and the rest at random."""

    def __init__(self, number: int) -> None:
        self._number = number
        self._random = np.random.default_rng(number)
        self._unit, self._underflow = _ULP, _NEAR_UNDERFLOW
        """Of the node that is being computed."""
        self._foldable: set[str] = set()

    def __call__(self, node: onnx.NodeProto, inputs: Values, compute: Compute) -> list[Any]:
        op, is_double = (
            operator(node),
            _computes_in_double(node, inputs) and not stands_for_float32(node),
        )
        growth = 2 ** (self._number // _ROUNDS_PER_DOUBLING)
        self._unit = (_DOUBLE_ULP if is_double else _ULP) * growth
        self._underflow = 0 if is_double else _NEAR_UNDERFLOW
        with np.errstate(all="ignore"):
            if op in _COPIES or _only_copies(node):
                return [self._either_zero(y) for y in compute(inputs)]
            if op in _CORRECTLY_ROUNDED:
                return [self._arithmetic(node, y) for y in compute(inputs)]
            if op in _FUNCTIONS:
                return [self._function(op, inputs, compute)]
            return self._sum(node, inputs, compute)

    def _either_zero(self, y: Any) -> Any:
        """The sign of a zero is not kept."""
        return np.asarray(y + y.dtype.type(0)) if _is_float(y) and self._number % 2 else y

    def _arithmetic(self, node: onnx.NodeProto, y: np.ndarray) -> np.ndarray:
        """Exact, unless the program does it in float32 or within the layer before."""
        follows_a_sum = not self._foldable.isdisjoint(node.input)
        is_folded = follows_a_sum and node.op_type in ("Add", "Sub", "Mul")
        if is_folded:
            self._foldable.update(node.output)
        is_widened = y.dtype == np.float16 and not node.op_type.startswith("Cast")
        if not is_folded and not is_widened:
            return self._either_zero(y)
        return self._moved(y, 2, self._underflow * (y != 0))

    def _function(self, op: str, inputs: Values, compute: Compute) -> np.ndarray:
        x = inputs[0]
        is_piecewise, is_joint = op.startswith("Hard"), op.endswith("Softmax")
        (y,) = compute(inputs if is_joint else [self._moved(x, 2), *inputs[1:]])
        if not _is_float(y) or not _is_float(x):
            return y
        slack: Any = self._underflow
        if op in _ACCURATE_ONLY_BESIDE_ONE or op in _GATES:
            slack = 2 * self._unit * (np.abs(x) if op in _GATES else 1)
        key = np.broadcast_to(x, y.shape)
        moved = y + self._noise(key) * (4 * self._unit_for(y) * np.abs(y) + slack)
        is_exact = (y == 0) | (y == 1) if is_piecewise else (key == 0) & (not is_joint)
        stays = is_exact | ~np.isfinite(y) | ~np.isfinite(key)
        return np.asarray(np.where(stays, y, moved), y.dtype)

    def _sum(self, node: onnx.NodeProto, inputs: Values, compute: Compute) -> list[Any]:
        op, results = operator(node), compute(inputs)
        if op in _SUMS and all(map(_is_small_and_whole, [*inputs, *results])):
            return results
        self._foldable.update(node.output)
        terms = _terms(node, inputs, results[0])
        ulps = 2 + math.sqrt(terms) / 2
        drift = ulps if _has_weights(op) else 2 + min(terms / 8, _LONGEST_DRIFT)
        if "Normalization" in op and op != "BatchNormalization":  # it magnifies its mean's error
            exact = results[0]
            results = compute([self._moved(inputs[0], drift, at_random=True), *inputs[1:]])
            results[0] = np.where(
                np.abs(results[0] - exact) > NOTHING_BUT_NOISE, np.nan, results[0]
            )
        elif not op.startswith("TreeEnsemble") and self._number > 1:
            results = compute(
                [self._moved(x, ulps) if _holds_data(op, i) else x for i, x in enumerate(inputs)]
            )
        slack = 2 * self._unit * _gated_size(op, inputs) + drift_of_the_runtime(
            node, inputs, compute
        )
        if op in ("DFT", "STFT"):  # the rounded table of sines leaks each tone into every bin
            slack = _LEAK * self._unit * np.abs(results[0]).max(initial=0)
        return [self._moved(y, drift, slack) for y in results]

    def _moved(self, x: Any, ulps: float, slack: Any = 0.0, at_random: bool = False) -> Any:
        if not _is_float(x):
            return x
        noise = self._random.uniform(-1, 1, x.shape) if at_random else self._noise(x)
        reach = ulps * self._unit + (self._unit_for(x) - self._unit)
        # One array is worked on in place, as this may be a model's largest matrix.
        moved = np.array(x, np.promote_types(x.dtype, np.float32))
        np.abs(moved, out=moved)
        moved *= reach
        moved += slack
        moved *= noise
        moved += x
        np.copyto(moved, x, where=~np.isfinite(x))
        return np.asarray(moved, x.dtype)

    def _unit_for(self, x: np.ndarray) -> float:
        return _HALF_ULP if x.dtype == np.float16 else self._unit

    def _noise(self, key: np.ndarray) -> Any:
        """Between -1 and 1, and the same for equal values."""
        if self._number < 2:
            return np.float32(1 - 2 * self._number)
        bits = _bits_of(key)
        bits ^= self._random.integers(2**32, dtype=np.uint32)
        for _ in range(2):
            bits *= np.uint32(0x9E3779B1)
            bits ^= bits >> 15
        noise = bits.view(np.int32).astype(np.float32)
        noise *= np.float32(2.0**-31)
        return noise.reshape(key.shape)


def _bits_of(values: np.ndarray) -> np.ndarray:
    if values.dtype != np.float64:
        return np.array(values, np.float32, ndmin=1).view(np.uint32)
    bits = np.array(values, ndmin=1).view(np.uint64)
    return np.asarray(bits ^ (bits >> 32), np.uint32)


def _computes_in_double(node: onnx.NodeProto, inputs: Values) -> bool:
    """Classical models' operators and GroupNormalization take doubles, and compute in float32."""
    has_doubles = any(_is_float(x) and x.dtype == np.float64 for x in inputs)
    return has_doubles and node.domain != "ai.onnx.ml" and node.op_type != "GroupNormalization"


def _is_float(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind == "f"


def _only_copies(node: onnx.NodeProto) -> bool:
    is_resize = operator(node) in ("Resize", "Upsample")
    return is_resize and attributes(node).get("mode", b"nearest") == b"nearest"


def _holds_data(op: str, slot: int) -> bool:
    """As opposed to scales and limits that decide a size."""
    return slot == 0 or op not in ("Resize", "Upsample", "Range")


def _has_weights(op: str) -> bool:
    return not (op.startswith(("Reduce", "Cum", "Global")) or "Pool" in op or "Normalization" in op)


def _is_small_and_whole(value: Any) -> bool:
    if not _is_float(value):
        return True
    qualifies = (value == np.rint(value)) & (np.abs(value) < 2**16)
    return bool(value.dtype == np.float32 and qualifies.all())


def _terms(node: onnx.NodeProto, inputs: Values, result: Any) -> float:
    """About how many numbers each result adds up."""
    op, x = operator(node), inputs[0] if inputs else None
    if not isinstance(x, np.ndarray) or not isinstance(result, np.ndarray) or not x.ndim:
        return 1
    if op in ("Conv", "ConvTranspose", "FusedConv"):
        return math.prod(inputs[1].shape[1:])
    if op == "InstanceNormalization":
        return math.prod(x.shape[2:])
    if op in ("GroupNormalization", "MeanVarianceNormalization"):
        return math.prod(x.shape[1:])
    if "Pool" in op and "kernel_shape" in (given := attributes(node)):
        return math.prod(given["kernel_shape"])
    if op.startswith(("Reduce", "Global")):
        return x.size / max(result.size, 1)
    if op == "BatchNormalization":
        return 1
    return int(max(x.shape) if op.startswith("Cum") else x.shape[-1])


def _gated_size(op: str, inputs: Values) -> float:
    """A sigmoid is accurate only beside 1, and a recurrent layer multiplies its state by one."""
    if not op.startswith(_WITH_A_SIGMOID):
        return 0
    states = [state for state in inputs[5:7] if state is not None and np.isfinite(state).all()]
    return max([1, *(float(np.abs(state).max(initial=0)) for state in states)])
