"""Brings a float model to the form in which its layers are quantized.

ONNX Runtime does the work: it inlines functions, folds constants, and folds each batch norm, scale
and bias into the layer before it. The nodes that are left keep the user's names.
"""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir
import onnxruntime as ort
from onnx_ir.passes import common as passes

from doctor.errors import DoctorError
from doctor.rules.engine.provenance import user_nodes
from doctor.rules.graph.maps import without_zip_types
from doctor.rules.graph.sessions import open_session
from doctor.verification.reference.runtime import cause_of
from doctor.verification.reference.tensors import Port

FIRST_OPSET = 13
"""The first whose DequantizeLinear has a scale for each channel."""
_HALF, _FLOAT = ir.DataType.FLOAT16, ir.DataType.FLOAT
# These would rename the user's nodes, or make operators that are not ONNX's.
_UNWANTED = ("MatMulAddFusion", "GemmSumFusion", "MatMul_BatchNormalization_Fusion")


def with_node_ids(model: onnx.ModelProto) -> None:
    """An id may count places, and those are about to change."""
    for node, user in zip(model.graph.node, user_nodes(model.graph), strict=True):
        node.name = user.id


def prepared(
    model: onnx.ModelProto, inputs: Sequence[Port], constants: Mapping[str, np.ndarray]
) -> onnx.ModelProto:
    """It takes these inputs. `constants` are the values of the others."""
    draft = ir.from_proto(without_zip_types(model))
    draft.ir_version = max(draft.ir_version, 7)
    passes.RemoveInitializersFromInputsPass()(draft)
    for value in [value for value in draft.graph.inputs if value.name in constants]:
        draft.graph.inputs.remove(value)
        value.const_value = ir.tensor(constants[value.name or ""], name=value.name)
        draft.graph.register_initializer(value)
    for value, port in zip(draft.graph.inputs, inputs, strict=True):
        value.shape = ir.Shape(port.shape)
    _forget_shapes(draft)
    _widen_halves(draft)
    with tempfile.TemporaryDirectory(prefix="doctor-quantize-") as scratch:
        return _folded(ir.to_proto(draft), Path(scratch, "folded.onnx"))


def _forget_shapes(model: ir.Model) -> None:
    """They may be those of another size of input."""
    for node in model.graph.all_nodes():
        for value in node.outputs:
            value.shape = None


def _widen_halves(model: ir.Model) -> None:
    for graph in model.graphs():
        results = (value for node in graph for value in node.outputs)
        for value in (*graph.inputs, *graph.initializers.values(), *results):
            if value.const_value is not None:
                value.const_value = _widened(value.const_value)
            if value.dtype == _HALF:
                value.dtype = _FLOAT
    for node in model.graph.all_nodes():
        if node.op_type == "Cast" and node.attributes.get_int("to") == _HALF:
            node.attributes["to"] = ir.AttrInt64("to", _FLOAT)
        if (held := node.attributes.get("value")) and held.type == ir.AttributeType.TENSOR:
            node.attributes["value"] = ir.AttrTensor("value", _widened(held.value))


def _widened(tensor: ir.TensorProtocol) -> ir.TensorProtocol:
    if tensor.dtype != _HALF:
        return tensor
    return ir.tensor(tensor.numpy().astype(np.float32), name=tensor.name)


def _folded(model: onnx.ModelProto, file: Path) -> onnx.ModelProto:
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(file)
    options.log_severity_level = 4
    options.add_session_config_entry("session.disable_quant_qdq", "1")
    options.add_session_config_entry(
        "optimization.disable_specified_optimizers", ";".join(_UNWANTED)
    )
    try:
        open_session(model.SerializeToString(), options)
    except MemoryError:
        raise
    except Exception as error:  # its exception classes share no other base
        message = f"--quantize needs ONNX Runtime to load the model: {cause_of(error)}"
        raise DoctorError(message) from error
    saved = onnx.load(file)
    folded = ir.from_proto(without_zip_types(saved))
    passes.RemoveUnusedOpsetsPass()(folded)
    passes.TopologicalSortPass()(folded)
    _restore_names(folded.graph, model.graph)
    result = ir.to_proto(folded)
    for output, typed in zip(result.graph.output, saved.graph.output, strict=True):
        output.CopyFrom(typed)
    return result


def _restore_names(folded: ir.Graph, given: onnx.GraphProto) -> None:
    """ONNX Runtime spells some operators out, as HardSwish, in nodes that have no name."""
    left = {node.name for node in folded}
    gone = {node.output[0]: node.name for node in given.node if node.name not in left}
    for node in folded:
        node.name = gone.get(node.outputs[0].name or "", node.name)
