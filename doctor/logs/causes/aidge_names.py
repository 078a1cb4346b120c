"""Aidge's names for operators and nodes, and their way back to ONNX's."""

import re

from doctor.rules.catalogue.whole_model.names import renamed_by_aidge

_ONNX_TYPES = {
    "AvgPool": "AveragePool",
    "AvgPooling": "AveragePool",
    "BatchNorm": "BatchNormalization",
    "ConvDepthWise": "Conv",
    "ConvDw": "Conv",
    "Dequantizer": "DequantizeLinear",
    "FC": "Gemm",
    "GeLU": "Gelu",
    "GlobalAveragePooling": "GlobalAveragePool",
    "GlobalAvgPool": "GlobalAveragePool",
    "InstanceNorm": "InstanceNormalization",
    "LayerNorm": "LayerNormalization",
    "LeakyReLU": "LeakyRelu",
    "Ln": "Log",
    "MaxPooling": "MaxPool",
    "Quantizer": "QuantizeLinear",
    "ReLU": "Relu",
    "Scatter": "ScatterElements",
}
_DECORATED = re.compile(r"(?:Pad(?:ded)?(?=[A-Z]))?(.+?)(?:[123]D)?(?:Act)?")
_GENERATED = re.compile(r"_(?:\d+_)?([A-Za-z][A-Za-z0-9]*)_\d+(?:_.*)?")


def onnx_type(aidge_type: str) -> str:
    """Conv for PadConvDwAct: the operator that a fused or specialised type is built round."""
    match = _DECORATED.fullmatch(aidge_type)
    core = match[1] if match else aidge_type
    return _ONNX_TYPES.get(core, core)


def is_fused(aidge_type: str) -> bool:
    """True of types that only the exporter makes, so that a listing with one is not the model's."""
    return bool(re.match(r"Pad[A-Z]", aidge_type)) or aidge_type.endswith("Act")


def type_in_generated_name(name: str) -> str | None:
    """Conv for `_3_PadConv_1`, which the exporter made up; None for a name from the model."""
    match = _GENERATED.fullmatch(name)
    return onnx_type(match[1]) if match else None


def imported_names(node_name: str, first_output: str) -> set[str]:
    """What Aidge's importer may call an ONNX node. An unnamed one takes its output's name."""
    given = node_name or first_output
    name = renamed_by_aidge(given).removeprefix("_")
    if name[:1].isdigit():
        name = f"data_{name}"
    return {f"layer_{name}" if node_name[:1].isdigit() else name, given}
