"""How far a model's outputs may be from the reference, which depends on its arithmetic."""

import onnx

from doctor.rules.graph.protos import all_nodes

FLOAT32_TOLERANCE = 1e-3
FLOAT16_TOLERANCE = 1e-2
QUANTIZED_TOLERANCE = 2e-2

_HALF_TYPES = (onnx.TensorProto.FLOAT16, onnx.TensorProto.BFLOAT16)


def default_tolerance(model: onnx.ModelProto, quantized: bool) -> tuple[float, str]:
    """The tolerance that the model's arithmetic calls for, and a note if it is not float32's."""
    if quantized and rounds_activations(model):
        why = "the model is quantized, and rounding can move an output by a step"
        return QUANTIZED_TOLERANCE, f"The tolerance is {QUANTIZED_TOLERANCE:g}: {why}."
    if _has_half_precision(model):
        why = "the original computes in 16-bit floats"
        return FLOAT16_TOLERANCE, f"The tolerance is {FLOAT16_TOLERANCE:g}: {why}."
    return FLOAT32_TOLERANCE, ""


def rounds_activations(model: onnx.ModelProto) -> bool:
    """Weights that are merely stored as integers lose nothing at run time."""
    kinds = ("Quantize", "DynamicQuantize", "QLinear", "QGemm")
    return any(node.op_type.startswith(kinds) for node in all_nodes(model))


def _has_half_precision(model: onnx.ModelProto) -> bool:
    graph = model.graph
    if any(i.type.tensor_type.elem_type in _HALF_TYPES for i in (*graph.input, *graph.output)):
        return True
    casts = (node for node in all_nodes(model) if node.op_type == "Cast")
    return any(a.name == "to" and a.i in _HALF_TYPES for node in casts for a in node.attribute)
