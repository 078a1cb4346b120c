"""The ONNX standard defines many operators as functions of simpler ones."""

import copy
from typing import Any

import onnx
import onnx_ir as ir

from doctor.rules.errors import Declined
from doctor.rules.graph.builder import Builder
from doctor.rules.graph.views import Node, Tensor


def inline_definition(n: Node, g: Builder) -> list[Tensor | None]:
    """Uses the function by which the ONNX standard defines the operator."""
    if n.raw.domain or not onnx.defs.has(n.op, n.opset):
        raise Declined("it is not a standard operator")
    schema = onnx.defs.get_schema(n.op, n.opset)
    if n.loses_shape and schema.has_type_and_shape_inference_function and n.y.value.type:
        raise Declined("the size of its result depends on the data")
    definition = _definition(n, schema)
    if not definition.node:
        raise Declined("ONNX does not define it in simpler operators")
    names = list(definition.output)
    made = {name for node in definition.node for name in node.output}
    definition.output[:] = [name for name in names if name in made]
    body = ir.serde.deserialize_function(definition).graph
    _fill_in_attributes(body, n, schema)
    inlined = g.inline(body, [*n.slots, *[None] * len(body.inputs)])
    results = dict(zip(definition.output, inlined, strict=True))
    return [results.get(name) for name in names]


def _definition(n: Node, schema: Any) -> onnx.FunctionProto:
    if not schema.has_context_dependent_function:
        return copy.copy(schema.function_body) if schema.has_function else onnx.FunctionProto()
    call = onnx.helper.make_node(
        n.op,
        [f"x{index}" if tensor else "" for index, tensor in enumerate(n.slots)],
        [f"y{i}" if i == 0 or n.uses_output(i) else "" for i in range(len(n.outputs))],
    )
    call.attribute.extend(map(ir.serde.serialize_attribute, n.raw.attributes.values()))
    types = [
        onnx.helper.make_tensor_type_proto(t.type, t.shape) if t else onnx.TypeProto()
        for t in n.slots
    ]
    text = schema.get_context_dependent_function(
        call.SerializeToString(), [kind.SerializeToString() for kind in types]
    )
    return onnx.FunctionProto.FromString(text)


def _fill_in_attributes(body: ir.Graph, n: Node, schema: onnx.defs.OpSchema) -> None:
    defaults = (a.default_value for a in schema.attributes.values() if a.default_value.name)
    given = {a.name: ir.serde.deserialize_attribute(a) for a in defaults} | dict(n.raw.attributes)
    for node in body.all_nodes():
        node.version = body.opset_imports.get(node.domain, n.opset)
        for name, attribute in list(node.attributes.items()):
            if attribute.is_ref():
                del node.attributes[name]
                if source := given.get(attribute.ref_attr_name or ""):
                    node.attributes[name] = ir.Attr(name, source.type, source.value)
