"""A graph under construction. ONNX Runtime runs each node as it is added, so all are valid."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from random import Random
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

_LARGEST_TENSOR = 3000
_LARGEST_VALUE = 1e4
_SAMPLES = 3


class Rejected(Exception):
    """This step does not fit the tensors that it drew."""


@dataclass(frozen=True, eq=False)
class Value:
    name: str
    samples: list[np.ndarray]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.samples[0].shape

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def dtype(self) -> np.dtype:
        return self.samples[0].dtype


class Draft:
    def __init__(self, rng: Random, opset: int) -> None:
        self.rng, self.opset = rng, opset
        self.noise = np.random.default_rng(rng.getrandbits(32))
        self.inputs: list[Value] = []
        self.pool: list[Value] = []
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []
        self._takes_any_values = False

    def add_input(self) -> None:
        rank = self.rng.choice((1, 2, 2, 3, 3, 4, 4, 4, 4, 4, 4, 5))
        shape = [
            self.rng.choice((1, 2, 3, 4, 4, 5, 6, 7, 8)[: 6 if rank > 4 else 9])
            for _ in range(rank)
        ]
        shape[0] = self.rng.choice((1, 1, 1, 2)) if rank > 2 else shape[0] + 1
        if self.inputs and self.chance(0.5):
            shape = list(self.inputs[0].shape)
        samples = [self.noise.standard_normal(shape).astype(np.float32) for _ in range(_SAMPLES)]
        if self.chance(0.2):
            kind = self.rng.choice((np.uint8, np.int8, np.int32, np.int64, np.int64, np.uint32))
            samples = [np.abs(4 * sample).astype(kind) for sample in samples]
        self.inputs.append(Value(f"x{len(self.inputs)}", samples))
        self.pool.append(self.inputs[-1])

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def maybe(self, *choices: Any) -> Any:
        """One of the choices, or None to leave an attribute at its default."""
        return self.rng.choice((None, *choices))

    def axis(self, x: Value) -> int:
        return self.rng.randrange(-x.rank, x.rank)

    def floats(self, *shape: int) -> np.ndarray:
        return np.asarray(0.6 * self.noise.standard_normal(shape), np.float32)

    def pick(self, *ranks: int, where: Callable[[Value], bool] = lambda _: True) -> Value:
        """A float tensor: mostly the newest, so that graphs are deep and also branch."""
        fitting = [v for v in self.pool if v.dtype == np.float32 and _is_telling(v) and where(v)]
        fitting = [v for v in fitting if (v.rank in ranks if ranks else v.rank > 0)]
        if not fitting:
            raise Rejected
        return fitting[-1] if self.chance(0.65) else self.rng.choice(fitting)

    @contextmanager
    def attempt(self) -> Iterator[None]:
        sizes = len(self.pool), len(self.nodes), len(self.weights)
        try:
            yield
        except Rejected:
            del self.pool[sizes[0] :], self.nodes[sizes[1] :], self.weights[sizes[2] :]
            raise

    @contextmanager
    def any_values(self) -> Iterator[None]:
        """For a tensor that may be huge or infinite, and that the same step tames again."""
        self._takes_any_values = True
        try:
            yield
        finally:
            self._takes_any_values = False

    def add(self, op: str, *inputs: Any, **attributes: Any) -> Value:
        return self.add_many(op, 1, *inputs, **attributes)[0]

    def add_with(self, op: str, since: int, x: Value, name: str, value: Any, **rest: Any) -> Value:
        """For a parameter that was an attribute before opset `since`, and is an input from then."""
        if self.opset < since:
            return self.add(op, x, **{name: value}, **rest)
        return self.add(op, x, value, **rest)

    def add_many(self, op: str, count: int, *inputs: Any, **attributes: Any) -> list[Value]:
        known = len(self.weights)
        names = [self.name_of(item) for item in inputs]
        while names and not names[-1]:
            names.pop()
        outputs = [f"t{len(self.nodes)}_{index}" for index in range(count)]
        node = helper.make_node(op, names, outputs, f"{op.lower()}{len(self.nodes)}", **attributes)
        variables = list(dict.fromkeys(item for item in inputs if isinstance(item, Value)))
        results = self._run(node, variables, self.weights[known:])
        values = [Value(name, list(s)) for name, s in zip(outputs, results, strict=True)]
        if not self._takes_any_values and not all(map(_is_telling, values)):
            raise Rejected
        self.nodes.append(node)
        self.pool += values
        return values

    def model(self) -> onnx.ModelProto:
        used = {name for node in self.nodes for name in node.input}
        computed = self.pool[len(self.inputs) :]
        outputs = [v for v in computed if v.name not in used or self.chance(0.04)]
        inputs = [value for value in self.inputs if value.name in used]
        return self._model(self.nodes, inputs, list(map(_info, outputs)), self.weights)

    def name_of(self, item: Any) -> str:
        if item is None or isinstance(item, Value):
            return item.name if item else ""
        array = np.asarray(item)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        self.weights.append(numpy_helper.from_array(array, f"w{len(self.weights)}"))
        return self.weights[-1].name

    def _model(
        self,
        nodes: Sequence[onnx.NodeProto],
        inputs: Sequence[Value],
        outputs: Sequence[onnx.ValueInfoProto],
        weights: Sequence[onnx.TensorProto],
    ) -> onnx.ModelProto:
        graph = helper.make_graph(nodes, "random", list(map(_info, inputs)), outputs, weights)
        return helper.make_model(
            graph, ir_version=10, opset_imports=[helper.make_opsetid("", self.opset)]
        )

    def _run(
        self, node: onnx.NodeProto, inputs: list[Value], weights: list[onnx.TensorProto]
    ) -> list[tuple[np.ndarray, ...]]:
        model = self._model(
            [node], inputs, [onnx.ValueInfoProto(name=n) for n in node.output], weights
        )
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.log_severity_level, options.intra_op_num_threads = 4, 1
        try:
            inferred = onnx.shape_inference.infer_shapes(model, True, True).graph.output[0]
            session = onnxruntime.InferenceSession(model.SerializeToString(), options)
            runs = [
                session.run(None, {v.name: v.samples[i] for v in inputs}) for i in range(_SAMPLES)
            ]
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            raise Rejected from error
        declared = [dim.dim_value for dim in inferred.type.tensor_type.shape.dim]
        if declared and all(declared) and tuple(declared) != runs[0][0].shape:
            raise Rejected  # ONNX and its runtime disagree, so there is no right answer
        return list(zip(*runs, strict=True))


def _is_telling(value: Value) -> bool:
    """Small if it is float, finite, and different for each input, so that a comparison can fail."""
    samples = np.asarray(value.samples, np.float64)
    if not 0 < samples[0].size <= _LARGEST_TENSOR or value.rank > 5:
        return False
    largest = np.abs(samples).max()
    limit = _LARGEST_VALUE if value.dtype.kind == "f" else np.inf
    return bool(0.02 < largest < limit and np.ptp(samples, axis=0).max() > 0.05 * largest)


def _info(value: Value) -> onnx.ValueInfoProto:
    kind = helper.np_dtype_to_tensor_dtype(value.dtype)
    return helper.make_tensor_value_info(value.name, kind, value.shape)
