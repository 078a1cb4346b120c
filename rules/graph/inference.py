"""Gives one node's outputs their types and shapes, from its inputs alone.

Static shapes go through ONNX's own inference. Symbolic ones go through onnx-shape-inference, which
also follows the values of shape tensors as sympy expressions, and is imported only then.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir

from doctor.rules.graph.evaluation import trial_run
from doctor.rules.graph.primitives import is_trimmed
from doctor.rules.graph.views import Array, is_static, subgraphs

_PARAMETER_ELEMENTS = 64
_Result = tuple[tuple[int, tuple[int, ...]] | None, ...]


class ShapeConflict(Exception):
    """The node's inputs do not fit together."""


class Inference:
    def __init__(self, opsets: Mapping[str, int]) -> None:
        self._opsets = opsets
        self._known: dict[Any, _Result] = {}

    def infer(self, node: ir.Node) -> None:
        inputs = [value for value in node.inputs if value is not None]
        if subgraphs(node) or any(not isinstance(value.type, ir.TensorType) for value in inputs):
            return
        if any(map(is_trimmed, inputs)):  # the node is yet to be moved before the Trim
            return
        carries_sizes = any(v.const_value is None and self.symbolic_value(v) for v in inputs)
        if not all(map(is_static, inputs)) or not self._infer_static(node) or carries_sizes:
            self._infer_symbolic(node)
        if node.op_type == "Reshape" and not node.domain:
            _check_number_of_elements(inputs[0], node.outputs[0])
        is_pool = node.domain == "" and node.op_type.endswith("Pool")
        if is_pool and node.attributes.get_int("ceil_mode"):
            _drop_window_in_padding(node)

    def symbolic_value(self, value: ir.Value) -> list[Any] | None:
        """The entries of a shape tensor, as integers or sympy dimensions."""
        return self._context.get_symbolic_value(value) if "_context" in vars(self) else None

    def _version(self, node: ir.Node) -> int:
        return node.version or self._opsets.get(node.domain, 1)

    def _infer_static(self, node: ir.Node) -> bool:
        """False when ONNX has no schema for the node, or its shape depends on run-time values."""
        operator = node.op_type, self._version(node), node.domain
        if not onnx.defs.has(*operator) or onnx.defs.get_schema(*operator).deprecated:
            return False
        attributes = tuple((a.name, repr(a.value)) for a in node.attributes.values())
        key: tuple[Any, ...] = (
            node.op_identifier(),
            self._version(node),
            attributes,
            len(node.outputs),
        )
        key += tuple(_signature(node, index) for index in range(len(node.inputs)))
        if key not in self._known or any(
            a.type == ir.AttributeType.TENSOR for a in node.attributes.values()
        ):
            self._known[key] = self._ask_onnx(node)
        for value, result in zip(node.outputs, self._known[key], strict=True):
            if result is not None:
                value.type, value.shape = ir.TensorType(ir.DataType(result[0])), ir.Shape(result[1])
        return any(self._known[key])

    def _ask_onnx(self, node: ir.Node) -> _Result:
        names = [f"x{i}" if value is not None else "" for i, value in enumerate(node.inputs)]
        outputs = [f"y{i}" for i in range(len(node.outputs))]
        proto = onnx.helper.make_node(node.op_type, names, outputs, domain=node.domain)
        proto.attribute.extend(ir.serde.serialize_attribute(a) for a in node.attributes.values())
        types, data = {}, {}
        for index, (name, value) in enumerate(zip(names, node.inputs, strict=True)):
            if value is not None and value.dtype is not None and value.shape is not None:
                types[name] = onnx.helper.make_tensor_type_proto(value.dtype, value.shape.numpy())
                if (parameter := _parameter(node, index)) is not None:
                    array = _as_onnx_reads_it(node, index, parameter.numpy())
                    data[name] = onnx.numpy_helper.from_array(array, name)
                    types[name] = onnx.helper.make_tensor_type_proto(
                        data[name].data_type, array.shape
                    )
        schema = onnx.defs.get_schema(node.op_type, self._version(node), node.domain)
        imports = [onnx.helper.make_opsetid(node.domain, self._version(node))]
        try:
            found = onnx.shape_inference.infer_node_outputs(
                schema, proto, types, data, None, imports
            )
        except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError) as e:
            return self._ask_the_runtime(node, str(e).split("] ")[-1].splitlines()[0].strip())
        if node.op_type == "Range" and len(data) == len(names):
            return (_range_type(*map(onnx.numpy_helper.to_array, data.values())),)
        return tuple(_static_type(found.get(name)) for name in outputs)

    def _ask_the_runtime(self, node: ir.Node, objection: str) -> _Result:
        """It takes some forms that ONNX's own inference does not."""
        results = trial_run(node, self._version(node))
        if not isinstance(results, list) or not all(isinstance(r, np.ndarray) for r in results):
            raise ShapeConflict(objection) from None
        return tuple((ir.DataType.from_numpy(result.dtype), result.shape) for result in results)

    @cached_property
    def _context(self) -> Any:
        from onnx_shape_inference import ShapeInferenceContext

        return ShapeInferenceContext(self._opsets, policy="override")

    def _infer_symbolic(self, node: ir.Node) -> None:
        from onnx_shape_inference import registry

        registry.collect()
        function = registry.get(node.domain, node.op_type, version=self._version(node))
        if function is None:
            return
        try:
            for value in node.inputs:
                if value is not None:
                    self._context.name_anonymous_dims(value)
            function(self._context, node)
        except Exception:  # a shape that stays unknown is reported where it matters
            return
        finally:
            for value in node.outputs:
                value.const_value = None
                value.metadata_props.clear()
        if node.op_type == "Slice":
            self._distrust_symbolic_slice(node)

    def _distrust_symbolic_slice(self, node: ir.Node) -> None:
        """The library takes `x[0:5]` to have 5 entries even if `x` may be shorter."""
        source, result = node.inputs[0], node.outputs[0]
        if source is not None and source.shape is not None and result.shape is not None:
            result.shape = ir.Shape(
                self._context.new_symbolic_dim()
                if isinstance(after, int) and not isinstance(before, int)
                else after
                for before, after in zip(source.shape, result.shape, strict=True)
            )


def _parameter(node: ir.Node, index: int) -> ir.TensorProtocol | None:
    """A constant input that may decide a shape. Weights never do, and are not read."""
    value = node.inputs[index]
    tensor = None if value is None else value.const_value
    if tensor is None or len(tensor.shape) > 1:
        return None
    if node.op_type in ("Resize", "Upsample", "Range", "OneHot"):
        return tensor if tensor.size <= _PARAMETER_ELEMENTS else None
    sizes = node.op_type == "Split" and index == 1
    integers = tensor.dtype in (ir.DataType.INT64, ir.DataType.INT32)
    return tensor if integers and (sizes or tensor.size <= _PARAMETER_ELEMENTS) else None


def _as_onnx_reads_it(node: ir.Node, index: int, parameter: Array) -> Array:
    """ONNX's inference refuses two forms that its runtime takes."""
    if node.op_type == "Range" and parameter.size == 1:
        return parameter.reshape(())
    return parameter.astype("int64") if (node.op_type, index) == ("Pad", 3) else parameter


def _range_type(start: Array, stop: Array, step: Array) -> tuple[int, tuple[int, ...]]:
    """ONNX Runtime divides in double, which can give one more element than ONNX infers."""
    span = stop.item() - start.item()
    if not step or not math.isfinite(span / step.item()):
        raise ShapeConflict("it never reaches its limit")
    count = -(-span // step.item()) if isinstance(span, int) else math.ceil(span / step.item())
    return ir.DataType.from_numpy(start.dtype), (max(count, 0),)


def _signature(node: ir.Node, index: int) -> Any:
    value, parameter = node.inputs[index], _parameter(node, index)
    if value is None or value.shape is None:
        return None
    return value.dtype, value.shape.numpy(), None if parameter is None else parameter.tobytes()


def _static_type(proto: onnx.TypeProto | None) -> tuple[int, tuple[int, ...]] | None:
    if proto is None or not proto.tensor_type.HasField("shape"):
        return None
    dims = proto.tensor_type.shape.dim
    if not all(dim.HasField("dim_value") for dim in dims):
        return None
    if any(dim.dim_value < 0 for dim in dims):
        raise ShapeConflict("its input is too small")
    return proto.tensor_type.elem_type, tuple(dim.dim_value for dim in dims)


def _check_number_of_elements(source: ir.Value, result: ir.Value) -> None:
    if source.shape is None or result.shape is None or not all(map(is_static, (source, result))):
        return
    if math.prod(source.shape.numpy()) != math.prod(result.shape.numpy()):
        raise ShapeConflict(f"its result, {result.shape}, has another number of elements")


def _drop_window_in_padding(node: ir.Node) -> None:
    """With ceil_mode, ONNX Runtime has no window that starts past the input; older opsets do."""
    source, result = node.inputs[0], node.outputs[0]
    if source is None or source.shape is None or result.shape is None or not is_static(result):
        return
    dims, axes = list(result.shape.numpy()), len(result.shape) - 2
    strides = node.attributes.get_ints("strides") or [1] * axes
    pads = node.attributes.get_ints("pads") or [0] * axes
    if node.attributes.get_string("auto_pad", "NOTSET") in ("NOTSET", "VALID"):
        for axis, size in enumerate(source.shape.numpy()[2:]):
            dims[axis + 2] -= (dims[axis + 2] - 1) * strides[axis] >= size + pads[axis]
    for value in node.outputs:
        value.shape = ir.Shape(dims)
