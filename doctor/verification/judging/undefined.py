"""Finds the nodes whose result ONNX leaves open for the values that they were given."""

from collections.abc import Collection
from typing import Any

import numpy as np
import onnx

from doctor.rules.target import FINITE_VALUES, SMALL_INTEGERS
from doctor.verification.reference.dataflow import Dataflow, operator
from doctor.verification.reference.node_by_node import Compute, Values

_ORDERING = """ArgMax ArgMin TopK Hardmax ReduceMax ReduceMin ReduceLogSumExp MaxPool
    GlobalMaxPool Unique""".split()
_SUMMED_IN_DOUBLE = "ReduceSum ReduceMean ReduceProd ReduceL1 ReduceL2 ReduceSumSquare".split()
_BLENDING = (
    *("Conv", "Gemm", "MatMul", "Einsum", "LSTM", "GRU", "RNN", "LRN", "Resize", "Upsample"),
    *("GridSample", "DFT", "STFT", "Linear", "Normaliz", "Attention", "Prod", "LpPool", "Quantize"),
    *("RoiAlign", "Det", "CDist"),
)
_LARGEST_SQUARED = 1e18
_EXACT_IN_DOUBLE = 2.0**53
_EXACT_IN_FLOAT = 2.0**24


class Watch:
    """Visits one run. `tensors` are those with no right answer, or none that was promised."""

    def __init__(self, flow: Dataflow, promised_under: Collection[str]) -> None:
        self._flow, self._conditions = flow, promised_under
        self.tensors: set[str] = set()

    def __call__(self, node: onnx.NodeProto, inputs: Values, compute: Compute) -> list[Any]:
        results = compute(inputs)
        given, made = _arrays(inputs), _arrays(results)
        with np.errstate(all="ignore"):
            is_open = bool(given and made) and self._is_open(node, given, made)
        is_inherited = not self.tensors.isdisjoint(node.input)
        if is_open or is_inherited or self._is_beyond_the_promise([*given[:1], *made]):
            self.tensors.update(node.output)
        return results

    def _is_open(
        self, node: onnx.NodeProto, given: list[np.ndarray], made: list[np.ndarray]
    ) -> bool:
        op, x, y = operator(node), given[0], made[0]
        is_widened = y.dtype == np.float16 and not op.startswith("Cast")
        overflows_early = is_widened or op == "ReduceLogSumExp"
        if overflows_early and np.isinf(y).any() and all(np.isfinite(each).all() for each in given):
            return True  # the program has the true value
        if op in ("Cast", "CastLike") and x.dtype.kind == "f" and y.dtype.kind in "iu":
            return bool((np.trunc(x) != y).any())
        if op == "NonMaxSuppression":
            return not all(_peak(each) < _LARGEST_SQUARED for each in given[:2])
        if op in _ORDERING and x.dtype.kind == "f":
            is_masked_pool = "Pool" in op and (y <= np.finfo(x.dtype).min).any()
            return bool(np.isnan(x).any() or (is_masked_pool and np.isinf(x).any()))
        if op == "Pow" and y.dtype.kind in "iu":
            return max(_peak(x), _peak(y)) >= min(_EXACT_IN_DOUBLE, np.iinfo(y.dtype).max)
        if op in _SUMMED_IN_DOUBLE and y.dtype.kind in "iu":
            return max(_peak(x) * (x.size // max(y.size, 1)), _peak(y)) >= _EXACT_IN_DOUBLE
        if op.startswith(("QuantizeLinear", "QLinear")):
            return bool(np.isnan(x).any() or not all(np.isfinite(each).all() for each in given[1:]))
        if op.startswith("DynamicQuantize") and not np.isfinite(x).all():
            return True
        if any(kind in op for kind in _BLENDING) and x.dtype.kind == "f":
            is_extreme = not all(_peak(each) < _LARGEST_SQUARED for each in (*given[:2], y))
            return is_extreme and not self._flow.is_tested_for_nan(node.output[0])
        return False

    def _is_beyond_the_promise(self, values: list[np.ndarray]) -> bool:
        limits = {"f": np.inf, "i": np.inf, "u": np.inf}
        if FINITE_VALUES in self._conditions:
            limits["f"] = _LARGEST_SQUARED
        if SMALL_INTEGERS in self._conditions:
            limits["i"] = limits["u"] = _EXACT_IN_FLOAT
        bounded = (x for x in values if limits.get(x.dtype.kind, np.inf) < np.inf)
        return not all(_peak(x) <= limits[x.dtype.kind] for x in bounded)


def _arrays(values: Values) -> list[np.ndarray]:
    return [x for x in values if isinstance(x, np.ndarray) and x.dtype.kind in "fiub"]


def _peak(x: np.ndarray) -> float:
    """NaN if it holds one."""
    return max(abs(float(x.max(initial=0))), abs(float(x.min(initial=0))))
