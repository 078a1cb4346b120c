"""Checks each standard node against ONNX's definition, so that rules can rely on its form.

Narrower than onnx.checker, which also refuses models that ONNX Runtime runs.
"""

from collections.abc import Iterable
from functools import cache
from typing import Any

import onnx

from doctor.errors import DoctorError
from doctor.reports.wording import count

_Attribute = onnx.AttributeProto
# ONNX Runtime ran these before the standard had them, and old models use them.
_AHEAD_OF_THE_STANDARD = ("LayerNormalization", "MeanVarianceNormalization", "ThresholdedRelu")


def check_nodes(nodes: Iterable[onnx.NodeProto], opsets: Iterable[onnx.OperatorSetIdProto]) -> None:
    versions = {_domain(opset.domain): opset.version for opset in opsets}
    for node in nodes:
        domain = _domain(node.domain)
        if problem := _problem(node, domain, versions.get(domain)):
            label = node.name or next(iter(node.output), "")
            raise DoctorError(f"the model is not valid: node {label!r} ({node.op_type}) {problem}")


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name


def _problem(node: onnx.NodeProto, domain: str, opset: int | None) -> str | None:
    for attribute in node.attribute:
        if attribute.type == _Attribute.UNDEFINED or not isinstance(attribute.name, str):
            return f"has a damaged attribute, {attribute.name!r}"
    if opset is None or not 1 <= opset <= onnx.defs.onnx_opset_version():
        return None  # the engine says which opsets it reads
    if schema := _schema(node.op_type, domain, opset):
        return _attribute_problem(node, schema) or _operand_problem(node, schema)
    if node.op_type not in _AHEAD_OF_THE_STANDARD and onnx.defs.has(node.op_type, domain):
        return f"is newer than the model's opset, {opset}; export it with a later one"
    return None


@cache
def _schema(op: str, domain: str, opset: int) -> onnx.defs.OpSchema | None:
    return onnx.defs.get_schema(op, opset, domain) if onnx.defs.has(op, opset, domain) else None


@cache
def _attributes(schema: onnx.defs.OpSchema) -> dict[str, tuple[int, bool]]:
    defined: dict[str, Any] = schema.attributes  # onnx's stubs hide that the types are numbers
    return {name: (int(each.type), each.required) for name, each in defined.items()}


def _attribute_problem(node: onnx.NodeProto, schema: onnx.defs.OpSchema) -> str | None:
    defined, given = _attributes(schema), {each.name: each for each in node.attribute}
    for name, (kind, is_required) in defined.items():
        if name not in given:
            if is_required:
                return f"lacks its attribute {name!r}"
        elif given[name].type != kind:
            found, wanted = map(_Attribute.AttributeType.Name, (given[name].type, kind))
            return f"has {name!r} of type {found.lower()}, which must be {wanted.lower()}"
        elif given[name].s.decode(errors="ignore").encode() != given[name].s:
            return f"has {name!r} set to {given[name].s!r}, which is not UTF-8 text"
    return None


def _operand_problem(node: onnx.NodeProto, schema: onnx.defs.OpSchema) -> str | None:
    if not schema.min_input <= len(node.input) <= schema.max_input:
        return f"has {count(len(node.input), 'input')}"
    if not schema.min_output <= len(node.output) <= schema.max_output:
        return f"has {count(len(node.output), 'output')}"
    if "" in node.input:
        for name, operand in zip(node.input, schema.inputs, strict=False):
            if not name and operand.option == onnx.defs.OpSchema.FormalParameterOption.Single:
                return f"lacks its input {operand.name}"
    return None
