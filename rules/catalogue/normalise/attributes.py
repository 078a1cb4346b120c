"""Stops a node that has a setting which no rule would read."""

from functools import cache

import onnx

from doctor.rules import Node, Rule
from doctor.rules.engine.rule import Match

_NEWEST_READ = {"": 29, "ai.onnx.ml": 5}
"""The rules were written against these opsets. A later one may add attributes."""
_WINDOW = "auto_pad kernel_shape pads strides"
_CONV = f"{_WINDOW} dilations group"
_PRODUCT = "alpha transA transB"
_OF_THE_RUNTIME = {
    "Attention": """do_rotary mask_filter_value num_heads past_present_share_buffer qkv_hidden_sizes
        rotary_embedding_dim scale unidirectional""",
    "MultiHeadAttention": "mask_filter_value num_heads scale unidirectional",
    "EmbedLayerNormalization": "epsilon mask_index_type",
    "SkipLayerNormalization SkipSimplifiedLayerNormalization": "epsilon",
    "FusedConv": f"{_CONV} activation activation_params",
    "FusedGemm": f"{_PRODUCT} beta activation activation_alpha activation_beta activation_gamma",
    "FusedMatMul": f"{_PRODUCT} transBatchA transBatchB",
    "TransposeMatMul QGemm": _PRODUCT,
    "QuickGelu QLinearLeakyRelu": "alpha",
    "GridSample": "align_corners mode padding_mode",
    "Trilu": "upper",
    "CDist": "metric",
    "QuantizeLinear DequantizeLinear QLinearConcat": "axis",
    "QLinearConv": f"{_CONV} channels_last",
    "QLinearAveragePool": f"{_WINDOW} ceil_mode channels_last count_include_pad",
    "QLinearGlobalAveragePool": "channels_last",
    "QLinearSoftmax": "axis opset",
    "NhwcMaxPool": f"{_WINDOW} ceil_mode dilations",
    "DynamicQuantizeLSTM": """activation_alpha activation_beta activations clip direction
        hidden_size input_forget""",
    "GatherBlockQuantized": "bits block_size gather_axis quantize_axis",
    "MatMulNBits": "K N accuracy_level bits block_size weight_prepacked",
    """Gelu BiasGelu FastGelu GatherND QLinearAdd QLinearMul QLinearSigmoid QLinearWhere
    DynamicQuantizeMatMul MatMulIntegerToFloat Inverse""": "",
}
_OUTSIDE_THE_STANDARD = {
    "Affine ScaledTanh ParametricSoftplus": "alpha beta",
    "Crop": "border scale",
    "DynamicSlice": "",
    "ImageScaler": "bias scale",
    "Scale": "scale",
    "ThresholdedRelu": "alpha",
    "MeanVarianceNormalization": "across_channels normalize_variance",
    "LayerNormalization SimplifiedLayerNormalization": "axis epsilon stash_type",
}
_LISTED = {
    (domain, op): frozenset(names.split())
    for domain, table in (("com.microsoft", _OF_THE_RUNTIME), ("", _OUTSIDE_THE_STANDARD))
    for ops, names in table.items()
    for op in ops.split()
}

_NEWER_OPSET = (
    "export the model with a newer opset, {} or later, and then quantize it again if you did"
)

UNKNOWN_ATTRIBUTE = Rule(
    "unknown-attribute",
    on="*",
    summary="A node has an attribute that doctor does not know",
    why="""It may change what the node computes, so the node is neither rewritten nor exported.
        Such an attribute comes from a newer opset, or from a faulty converter.""",
    example="float[3,8] x -> y = com.microsoft.QuickGelu<beta=2.0>(x)",
    advice="""export the model with an older opset, or add --ignore unknown-attribute if the
        attribute changes nothing""",
)


@cache
def known_attributes(domain: str, op: str, opset: int) -> frozenset[str] | None:
    """None for an operator that doctor does not know at all."""
    read = min(opset, _NEWEST_READ.get(domain, 0))
    if read and onnx.defs.has(op, read, domain):
        return frozenset(onnx.defs.get_schema(op, read, domain).attributes)
    return _LISTED.get((domain, op))


@UNKNOWN_ATTRIBUTE.detects
def has_unknown_attribute(n: Node) -> bool | Match:
    known = known_attributes(n.raw.domain, n.kind, n.opset) if n.raw.attributes else None
    if known is None or n.raw in n.g.made:
        return False
    unknown = [name for name in n.raw.attributes if name not in known and name[:2] != "__"]
    if not unknown:
        return False
    for opset in range(n.opset + 1, _NEWEST_READ.get(n.raw.domain, 0) + 1):
        if unknown[0] in (known_attributes(n.raw.domain, n.kind, opset) or ()):
            detail = f"its attribute {unknown[0]!r} is newer than the model's opset, {n.opset}"
            return Match(detail, advice=_NEWER_OPSET.format(opset))
    return Match(f"its attribute {unknown[0]!r} is unknown")
