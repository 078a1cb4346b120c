"""How far apart two values of an output are, and how far they may be."""

import math
from dataclasses import dataclass

import numpy as np
import onnx

from doctor.verification.dataflow import all_nodes
from doctor.verification.tensors import is_float

FLOAT32_TOLERANCE = 1e-3
FLOAT16_TOLERANCE = 1e-2
QUANTIZED_TOLERANCE = 2e-2
SMALLEST_SCALE = 1e-3
"""Below this, ONNX Runtime's own Sigmoid is not accurate to the tolerance."""

_HALF_TYPES = (onnx.TensorProto.FLOAT16, onnx.TensorProto.BFLOAT16)


@dataclass(frozen=True)
class Yardstick:
    """The measure of one output: its largest difference over its largest expected value."""

    name: str
    floor: float = SMALLEST_SCALE
    """The least that the largest expected value counts as."""

    def error(self, expected: np.ndarray, actual: np.ndarray) -> float:
        if expected.shape != actual.shape:
            return math.inf
        if np.array_equal(expected, actual):
            return 0.0
        if expected.dtype.kind in "OUS" or actual.dtype.kind in "OUS":
            return math.inf
        with np.errstate(all="ignore"):
            difference = np.abs(np.subtract(expected, actual, dtype=np.float64)).max()
            error = float(difference / max(magnitude(expected), self.floor))
        if not math.isfinite(error):
            return math.inf
        # Class 1000 for class 1001 is not a small error.
        return max(error, 1.0) if is_exact(expected.dtype) else error


def is_exact(dtype: np.dtype) -> bool:
    """Bools, labels and counts. Narrow integers are quantized measurements, and have rounding."""
    return dtype.kind == "b" or (not is_float(dtype) and dtype.itemsize > 2)


def magnitude(value: np.ndarray) -> float:
    if not value.size or value.dtype.kind in "OUS":
        return 0.0
    return max(abs(float(value.max())), abs(float(value.min())))


def default_tolerance(model: onnx.ModelProto, quantized: bool) -> tuple[float, str]:
    """The tolerance that the model's arithmetic calls for, and a note if it is not float32's."""
    if quantized and any(map(_rounds_activations, all_nodes(model))):
        why = "the model is quantized, and rounding can move a value by a step, rarely by more"
        return QUANTIZED_TOLERANCE, f"The tolerance is {QUANTIZED_TOLERANCE:g}: {why}."
    if _has_half_precision(model):
        why = "the original computes in 16-bit floats"
        return FLOAT16_TOLERANCE, f"The tolerance is {FLOAT16_TOLERANCE:g}: {why}."
    return FLOAT32_TOLERANCE, ""


def _rounds_activations(node: onnx.NodeProto) -> bool:
    """Weights that are merely stored as integers lose nothing at run time."""
    return node.op_type.startswith(("Quantize", "DynamicQuantize", "QLinear", "QGemm"))


def _has_half_precision(model: onnx.ModelProto) -> bool:
    graph = model.graph
    if any(i.type.tensor_type.elem_type in _HALF_TYPES for i in (*graph.input, *graph.output)):
        return True
    casts = (node for node in all_nodes(model) if node.op_type == "Cast")
    return any(a.name == "to" and a.i in _HALF_TYPES for node in casts for a in node.attribute)
