"""Restates the nodes that ONNX Runtime gets wrong or dies of, in forms that mean the same."""

from copy import deepcopy

import numpy as np
import onnx
import onnx.inliner
from onnx import TensorProto, helper, numpy_helper

from doctor.rules.graph.operators import PERMUTATIONS
from doctor.rules.graph.protos import NodeWriter, all_nodes, element_types
from doctor.verification.reference.dataflow import attributes, operator
from doctor.verification.reference.newer_operators import without_newer_operators
from doctor.verification.reference.small_integers import in_whole_bytes
from doctor.verification.reference.substitution import with_restated, writer_for

# Where each has its two operands, and their zero points.
_INTEGER_PRODUCTS = {
    **dict.fromkeys(["QLinearConv", "QLinearMatMul", "QGemm"], ((0, 2), (3, 5))),
    **dict.fromkeys(["MatMulInteger", "ConvInteger"], ((0, 2), (1, 3))),
    "MatMulIntegerToFloat": ((0, 4), (1, 5)),
    "DynamicQuantizeMatMul": ((0, None), (1, 3)),
}
_LSTM_WEIGHTS = ((1, 9), (2, 11))
_TRANSFORMS = ("DFT", "STFT")
_WIDENED = "/in_double"
_AT_RISK = (
    *_INTEGER_PRODUCTS,
    "DynamicQuantizeLSTM",
    "Div",
    "TopK",
    "QuantizeLinear",
    *_TRANSFORMS,
)
_FLOAT_PRODUCTS = ("Conv", "Gemm", "MatMul")

_SIGNED = (TensorProto.INT32, TensorProto.INT64)
_Types = dict[str, int]


def safe_for_the_runtime(model: onnx.ModelProto) -> onnx.ModelProto:
    """The model itself, or a changed copy.

    On AVX2 without VNNI, sums of uint8 x int8 saturate, and those of uint8 x uint8 do not. And
    dividing the lowest integer by -1 kills the process. An unsorted TopK is sorted, which compares
    its results as a set. Activations of under 8 bits become bytes, which Python can look at. A
    Fourier transform runs in double, as in float32 it loses 1e-3 where the length is no power of 2.
    """
    model = without_newer_operators(model)
    if not any(operator(node) in _AT_RISK for node in all_nodes(model)):
        return model
    if model.functions:
        model = onnx.inliner.inline_local_functions(model)
    types = element_types(model)
    return with_restated(in_whole_bytes(model, types), lambda node: _restated(node, types))


def safe_for_fusing(model: onnx.ModelProto) -> onnx.ModelProto:
    """Likewise for the Q/DQ products that the optimiser would turn into such sums."""
    types = element_types(model)
    makers = {name: node for node in all_nodes(model) for name in node.output}

    def dequantizer(name: str, kind: int) -> onnx.NodeProto | None:
        node = makers.get(name)
        if node is not None and operator(node) in PERMUTATIONS:
            return dequantizer(node.input[0], kind)
        if node is None or operator(node) != "DequantizeLinear":
            return None
        return node if _operand_type(node, types, 0, 2) == kind else None

    products = (node for node in all_nodes(model) if operator(node) in _FLOAT_PRODUCTS)
    mixed = (node for node in products if dequantizer(node.input[0], TensorProto.UINT8))
    signed = (dequantizer(node.input[1], TensorProto.INT8) for node in mixed)
    names = {node.output[0] for node in signed if node}
    return with_restated(model, lambda n: _unsigned_weights(n) if n.output[0] in names else [])


def stands_for_float32(node: onnx.NodeProto) -> bool:
    return node.output[0].endswith(_WIDENED)


def _in_double(node: onnx.NodeProto) -> list[onnx.NodeProto]:
    writer, wide = writer_for(node), deepcopy(node)
    for slot in (0, 2) if node.op_type == "STFT" else (0,):
        if any(node.input[slot : slot + 1]):
            wide.input[slot] = writer.add("Cast", node.input[slot], to=TensorProto.DOUBLE)
    wide.output[0] += _WIDENED
    narrow = helper.make_node("Cast", wide.output, node.output, to=TensorProto.FLOAT)
    return [*writer.nodes, wide, narrow]


def _restated(node: onnx.NodeProto, types: _Types) -> list[onnx.NodeProto]:
    op = operator(node)
    if op == "TopK" and not attributes(node).get("sorted", 1):
        others = {name: value for name, value in attributes(node).items() if name != "sorted"}
        return [helper.make_node(op, node.input, node.output, node.name, **others)]
    if op in _TRANSFORMS and types.get(node.input[0]) == TensorProto.FLOAT:
        return _in_double(node)
    if op == "Div" and types.get(node.input[1]) in _SIGNED:
        return _without_minus_one(node, types[node.input[1]])
    if op == "DynamicQuantizeLSTM" and types.get(node.input[1]) == TensorProto.INT8:
        return _with_unsigned(node, *_LSTM_WEIGHTS)
    if op not in _INTEGER_PRODUCTS:
        return []
    kinds = [_operand_type(node, types, *slots) for slots in _INTEGER_PRODUCTS[op]]
    if kinds.count(TensorProto.INT8) != 1 or 0 in kinds:
        return []
    signed = kinds.index(TensorProto.INT8)
    if signed == 0 and not op.endswith("Integer"):
        return []  # the result would change its type too, and the runtime has no such kernel
    return _with_unsigned(node, _INTEGER_PRODUCTS[op][signed])


def _operand_type(node: onnx.NodeProto, types: _Types, operand: int, zero: int | None) -> int:
    names = [node.input[slot] for slot in (operand, zero) if slot is not None and node.input[slot:]]
    return next(filter(None, map(types.get, names)), 0)


def _with_unsigned(node: onnx.NodeProto, *operands: tuple[int, int | None]) -> list[onnx.NodeProto]:
    """Each operand is given as its place and that of its zero point."""
    writer, changed = writer_for(node), deepcopy(node)
    inputs = changed.input
    for operand, zero in operands:
        assert zero is not None
        inputs.extend([""] * (zero + 1 - len(inputs)))
        inputs[operand] = _unsigned(writer, inputs[operand])
        if inputs[zero]:
            inputs[zero] = _unsigned(writer, inputs[zero])
        else:
            inputs[zero] = writer.constant(np.array(128, np.uint8))
    return [*writer.nodes, changed]


def _unsigned(writer: NodeWriter, signed: str) -> str:
    wide = writer.add("Cast", signed, to=TensorProto.INT32)
    shifted = writer.add("Add", wide, np.array(128, np.int32))
    return writer.add("Cast", shifted, to=TensorProto.UINT8)


def _unsigned_weights(dequantizer: onnx.NodeProto) -> list[onnx.NodeProto]:
    """Its zero point has the shape of its scale, so a missing one is made from that."""
    writer, node = writer_for(dequantizer, "zero"), deepcopy(dequantizer)
    if not any(node.input[2:]):
        zero = numpy_helper.from_array(np.zeros(1, np.int8))
        shape = writer.add("Shape", node.input[1])
        node.input[2:] = [writer.add("ConstantOfShape", shape, value=zero)]
    return [*writer.nodes, *_with_unsigned(node, (0, 2))]


def _without_minus_one(node: onnx.NodeProto, kind: int) -> list[onnx.NodeProto]:
    """Divides by 1 there, and negates the result."""
    writer, (a, b) = writer_for(node), node.input
    one = np.array(1, helper.tensor_dtype_to_np_dtype(kind))
    found = writer.add("Cast", writer.add("Equal", b, np.asarray(-one)), to=kind)
    sign = writer.add("Sub", one, writer.add("Add", found, found))
    quotient = writer.add("Div", a, writer.add("Mul", b, sign))
    return [*writer.nodes, helper.make_node("Mul", [quotient, sign], node.output, node.name)]
