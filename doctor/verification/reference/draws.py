"""Gives the original and fixed.onnx the random numbers that the program draws after a seed of 0.

So the check is about all that is made of the draws. The tests look at their distribution.
"""

import math
from collections.abc import Mapping

import numpy as np
import onnx
import onnx_ir as ir
from onnx import TensorProto, helper

from doctor.rules.graph.primitives import DRAW_NORMAL, DRAW_UNIFORM, is_primitive
from doctor.rules.graph.protos import NodeWriter, element_types
from doctor.verification.reference.dataflow import attributes
from doctor.verification.reference.substitution import with_restated, writer_for

Draws = Mapping[str, np.ndarray]
"""By the name of a random node's result in the original. There may be more than it needs."""


def draws_of(fixed: ir.Graph) -> Draws:
    found = {}
    for node in fixed:
        is_normal, shape = is_primitive(node, DRAW_NORMAL), node.outputs[0].shape
        if (is_normal or is_primitive(node, DRAW_UNIFORM)) and shape is not None:
            values = drawn(node.attributes["stream"].as_int(), math.prod(shape.numpy()), is_normal)
            found[node.attributes["tensor"].as_string()] = values.reshape(shape.numpy())
    return found


def drawn(stream: int, count: int, is_normal: bool) -> np.ndarray:
    """As exporter/kernels/draws/plain.hpp, in the first call."""
    key = _mixed(_mixed(_mixed(np.zeros(1, np.uint64))) + np.uint64(stream))
    bits = _mixed(key ^ _mixed(np.arange(count, dtype=np.uint64)))
    first, second = (
        ((each & np.uint64(0x7FFFFF)) + 0.5) / 2**23 for each in (bits, bits >> np.uint64(32))
    )
    values = np.sqrt(-2 * np.log(first)) * np.cos(2 * np.pi * second) if is_normal else first
    return values.astype(np.float32)


def _mixed(x: np.ndarray) -> np.ndarray:
    x = x + np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))


def fixed_with_draws(fixed: onnx.ModelProto, draws: Draws) -> onnx.ModelProto:
    def restated(node: onnx.NodeProto) -> list[onnx.NodeProto]:
        if not is_primitive(node, DRAW_NORMAL) and not is_primitive(node, DRAW_UNIFORM):
            return []
        writer = writer_for(node)
        values = writer.constant(draws[attributes(node)["tensor"].decode()])
        return [*writer.nodes, helper.make_node("Identity", [values], node.output)]

    return with_restated(fixed, restated)


def original_with_draws(model: onnx.ModelProto, draws: Draws) -> onnx.ModelProto:
    """Its nodes mean the same from opset 11 on."""
    types = element_types(model) if draws else {}

    def restated(node: onnx.NodeProto) -> list[onnx.NodeProto]:
        if node.output[0] not in draws:
            return []
        writer, given = writer_for(node), attributes(node)
        values = _fitted(writer, node, draws[node.output[0]])
        usual = TensorProto.INT32 if node.op_type == "Multinomial" else TensorProto.FLOAT
        kind = given.get("dtype") or types.get(node.output[0]) or usual
        result = _distributed(writer, node, values)
        return [*writer.nodes, helper.make_node("Cast", [result], node.output, to=kind)]

    return with_restated(model, restated) if draws else model


def _fitted(writer: NodeWriter, node: onnx.NodeProto, draws: np.ndarray) -> str:
    if not node.input or not draws.ndim:
        return writer.constant(draws)
    ends = writer.add("Shape", node.input[0])
    if node.op_type == "Multinomial":
        batch = writer.add("Gather", ends, np.array([0]))
        ends = writer.add("Concat", batch, np.array(draws.shape[1:]), axis=0)
    return writer.add("Slice", draws, np.zeros(draws.ndim, np.int64), ends)


def _distributed(writer: NodeWriter, node: onnx.NodeProto, draws: str) -> str:
    given = attributes(node)
    if node.op_type.startswith("Random"):
        low, high = given.get("low", 0), given.get("high", 1)
        scale, offset = given.get("scale", high - low), given.get("mean", low)
        scaled = writer.add("Mul", draws, np.array(scale, np.float32))
        return writer.add("Add", scaled, np.array(offset, np.float32))
    x = writer.add("Cast", node.input[0], to=TensorProto.FLOAT)
    if node.op_type == "Bernoulli":
        return writer.add("Less", draws, x)
    sums = writer.add("CumSum", writer.add("Softmax", x, axis=1), np.array(1))
    scaled = writer.add("Mul", draws, writer.add("Gather", sums, np.array([-1]), axis=1))
    rows, columns = (
        writer.add("Reshape", sums, np.array([0, 1, -1])),
        writer.add("Reshape", scaled, np.array([0, -1, 1])),
    )
    passed = writer.add("Cast", writer.add("Less", rows, columns), to=TensorProto.FLOAT)
    return writer.add("Gather", writer.add("CumSum", passed, np.array(2)), np.array(-1), axis=2)
