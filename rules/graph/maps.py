"""Dictionaries at a model's ends, which neither onnx-ir nor C++ has a form for."""

from copy import deepcopy

import onnx
from onnx import TensorProto, helper

_FROM_A_MAP = ("DictVectorizer", "CastMap")
_CASTS = {b"TO_FLOAT": TensorProto.FLOAT, b"TO_INT64": TensorProto.INT64}


def without_zip_types(proto: onnx.ModelProto) -> onnx.ModelProto:
    if not any(node.op_type == "ZipMap" for node in proto.graph.node):
        return proto
    copy = deepcopy(proto)
    for value in (*copy.graph.output, *copy.graph.value_info):
        if value.type.sequence_type.elem_type.HasField("map_type"):
            value.ClearField("type")
    return copy


def with_dense_inputs(proto: onnx.ModelProto) -> tuple[onnx.ModelProto, dict[str, list[str]]]:
    """An input that is a dictionary becomes the row that it is first turned into.

    Also returns, for each such input, the keys in the order of that row, if the model lists them.
    """
    if not any(value.type.HasField("map_type") for value in proto.graph.input):
        return proto, {}
    copy, keys = deepcopy(proto), {}
    for value in (value for value in copy.graph.input if value.type.HasField("map_type")):
        readers = [node for node in copy.graph.node if value.name in node.input]
        if len(readers) == 1 and readers[0].op_type in _FROM_A_MAP:
            keys[value.name] = _make_dense(value, readers[0])
    return copy, keys


def _make_dense(value: onnx.ValueInfoProto, node: onnx.NodeProto) -> list[str]:
    given = {each.name: helper.get_attribute_value(each) for each in node.attribute}
    keys = given.get("string_vocabulary") or given.get("int64_vocabulary") or []
    kind = value.type.map_type.value_type.tensor_type.elem_type
    width = len(keys) or (given.get("max_map", 1) if given.get("map_form") == b"SPARSE" else None)
    to = kind if keys else _CASTS.get(given.get("cast_to", b"TO_FLOAT"), TensorProto.STRING)
    value.type.CopyFrom(helper.make_tensor_type_proto(kind, [1, width]))
    node.CopyFrom(helper.make_node("Cast", node.input, node.output, node.name, to=to))
    return [key.decode(errors="replace") if isinstance(key, bytes) else str(key) for key in keys]
