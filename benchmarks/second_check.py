"""Judges a verified program again, on edge inputs and with a measure that are not doctor's.

Every single value must be close to ONNX Runtime's, unless rounding alone can move it that far.
"""

import copy
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from benchmarks.other_inputs import EDGES, other_inputs
from doctor.exporter import RunFailed, build

Feeds = dict[str, np.ndarray]

_RELATIVE, _ABSOLUTE = 1e-3, 1e-4
_SHAKES = 24
_SHAKE_SIZE = 2e-6
_UNDERFLOW = 1e-37  # below it, ONNX Runtime's exponential gives 0
_SUMS = """Conv ConvTranspose Gemm MatMul Einsum Sum Mean CumSum AveragePool GlobalAveragePool
    LpPool Resize Upsample BatchNormalization InstanceNormalization GroupNormalization
    LayerNormalization RMSNormalization LpNormalization LRN LSTM GRU RNN ReduceSum ReduceMean
    ReduceL1 ReduceL2 ReduceSumSquare ReduceLogSumExp LogSoftmax Sigmoid Erf Elu Selu Celu Gelu
    Sin Cos HardSigmoid HardSwish""".split()
"""Their error follows the size of their input, even where the result is near zero."""
_FUNCTIONS = "Tanh Exp Log Pow Sinh Cosh Tan Atan Asinh Softplus Mish Softmax ReduceProd".split()


def second_check(model: onnx.ModelProto, result: Path, seed: int) -> str:
    """What is wrong with the program in this result folder. Empty if nothing is."""
    program = build(result / "cpp")
    samples = list(other_inputs(program.inputs, EDGES * 2, seed))
    try:
        produced = program.run(samples)
    except RunFailed as error:
        return str(error)
    runtime = traced_session(model)
    for number, (sample, outputs) in enumerate(zip(samples, produced, strict=True)):
        feeds = {spec.name: x for spec, x in zip(program.inputs, sample, strict=True)}
        if tensors := _answer(model, runtime, feeds):
            for fault in _faults(model, feeds, tensors, outputs):
                return f"on sample {number}, {fault}"
    return ""


def traced_session(model: onnx.ModelProto) -> onnxruntime.InferenceSession:
    """Every tensor is an output."""
    traced = copy.deepcopy(model)
    del traced.graph.output[:]
    names = (name for node in model.graph.node for name in node.output)
    traced.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    return _session(traced)


def _answer(model: onnx.ModelProto, runtime: onnxruntime.InferenceSession, feeds: Feeds) -> Feeds:
    """Every tensor's value. Empty where ONNX defines no result: a NaN, or a Cast out of range."""
    try:
        values = runtime.run(None, feeds)
    except Exception:  # ONNX Runtime's errors share no narrower base
        return {}
    tensors = feeds | {o.name: x for o, x in zip(runtime.get_outputs(), values, strict=True)}
    casts = (
        (tensors[node.input[0]], tensors[node.output[0]])
        for node in model.graph.node
        if node.op_type == "Cast"
    )
    overflows = any(
        x.dtype.kind == "f" and y.dtype.kind in "iu" and (np.trunc(x) != y).any() for x, y in casts
    )
    return {} if overflows or any((x != x).any() for x in values) else tensors


def _faults(
    model: onnx.ModelProto, feeds: Feeds, tensors: Feeds, produced: list[np.ndarray]
) -> Iterator[str]:
    for index, (output, actual) in enumerate(zip(model.graph.output, produced, strict=True)):
        expected = tensors[output.name]
        wrong = ~_is_close(actual, expected)
        for shake in range(_SHAKES):
            if not wrong.any():
                break
            shaken = _session(_shaken(model, tensors, shake)).run(None, feeds)[index]
            wrong &= ~(_distance(actual, expected) <= 3 * _distance(shaken, expected))
        if wrong.any():
            yield f"{output.name} holds {actual[wrong][0]} for {expected[wrong][0]}"


def _is_close(actual: np.ndarray, expected: np.ndarray) -> np.ndarray:
    if expected.dtype.kind != "f":
        return np.asarray(actual == expected)
    return np.asarray(np.isclose(actual, expected, _RELATIVE, _ABSOLUTE))


def _distance(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        apart = np.nan_to_num(np.abs(a.astype(float) - b.astype(float)), nan=np.inf, posinf=np.inf)
    return np.where(a == b, 0, np.maximum(apart, a.dtype.kind != "f"))


def _shaken(model: onnx.ModelProto, tensors: Feeds, seed: int) -> onnx.ModelProto:
    """The model with a rounding error added after each operator that IEEE does not fix."""
    rng, shaken = np.random.default_rng(seed), copy.deepcopy(model)
    for node in list(shaken.graph.node):
        for slot, name in enumerate(node.output):
            if node.op_type not in (*_SUMS, *_FUNCTIONS) or tensors[name].dtype != np.float32:
                continue
            size = np.nan_to_num(np.abs(tensors[name]), posinf=0) + _input_size(node, tensors)
            error = np.asarray(_SHAKE_SIZE * size * rng.uniform(-1, 1, size.shape), np.float32)
            node.output[slot] = f"{name}/exact"
            shaken.graph.initializer.append(numpy_helper.from_array(error, f"{name}/error"))
            adding = helper.make_node("Add", [f"{name}/exact", f"{name}/error"], [name])
            shaken.graph.node.append(adding)
    return shaken


def _input_size(node: onnx.NodeProto, tensors: Feeds) -> float:
    if node.op_type not in _SUMS:
        return _UNDERFLOW / _SHAKE_SIZE
    given = (np.abs(tensors[name]) for name in node.input if name in tensors)
    return max(1, *(x[np.isfinite(x)].max(initial=0) for x in given))


def _session(model: onnx.ModelProto) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options)
