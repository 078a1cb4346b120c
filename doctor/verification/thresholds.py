"""The input values at which the model changes its mind: its own thresholds, traced back."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress

import numpy as np
import onnx
from onnx import numpy_helper

from doctor.rules.graph.protos import all_nodes
from doctor.verification.dataflow import attributes, operator

_LARGEST_CONSTANT = 1 << 16
_MOST_PER_INPUT = 256
_LONGEST_TRACE = 12
_DRAWS_FROM_A_FOREST = 24
_WHOLE_NUMBERS = (1, 2, 3, 7, 10, 24, 59, 100, 1000, -1, -2, -5, 0, 0.5, 2.5, -1.5)
_MULTIPLES = (1, 2, 7, -3, 13_759, 1_000_003)
_LIMITS = "Equal Greater GreaterOrEqual Less LessOrEqual Clip Max Min".split()
_ROUNDING = "Floor Ceil Round Cast".split()
_KEEPING_VALUES = """Identity Cast CastLike Reshape Flatten Squeeze Unsqueeze Transpose Slice Split
    Gather Expand Tile Concat Relu Clip Max Min Where Abs Floor Ceil Round MaxPool ReduceMax
    ReduceMin ArrayFeatureExtractor""".split()
_IN_ATTRIBUTES = {"min", "max", "threshold", "lambd", "cats_int64s"}


def input_thresholds(
    model: onnx.ModelProto, inputs: Collection[str]
) -> dict[str, list[np.ndarray]]:
    """Each is one number, or an array with a value for each feature."""
    tracer, found = _Tracer(model), defaultdict(list)
    with np.errstate(all="ignore"):
        for node in tracer.nodes:
            for tensor, values in tracer.thresholds_of(node):
                for name, traced in tracer.trace(tensor, values, inputs):
                    found[name].append(traced)
    random = np.random.default_rng(0)
    distinct = {
        name: list({(a.shape, a.tobytes()): a for a in arrays}.values())
        for name, arrays in found.items()
    }
    return {
        name: [arrays[i] for i in random.permutation(len(arrays))[:_MOST_PER_INPUT]]
        for name, arrays in distinct.items()
    }


class _Tracer:
    def __init__(self, model: onnx.ModelProto) -> None:
        self.nodes = list(all_nodes(model))
        self._producers = {name: node for node in self.nodes for name in node.output}
        self._stored = {tensor.name: tensor for tensor in model.graph.initializer}
        self._ways: dict[tuple[str, int], str] = {}

    def thresholds_of(self, node: onnx.NodeProto) -> Iterator[tuple[str, np.ndarray]]:
        op = operator(node)
        if not node.input:
            return
        if op.startswith("TreeEnsemble"):
            yield from ((node.input[0], draw) for draw in _splits(node))
        elif op in _ROUNDING:
            yield from ((node.input[0], np.asarray(whole)) for whole in _WHOLE_NUMBERS)
        elif op in ("Div", "Mod") and (divisor := self._constant(node.input[1])) is not None:
            if op == "Mod" or divisor.dtype.kind != "f":
                wide = divisor.astype(np.result_type(divisor, np.int64))
                yield from ((node.input[0], wide * k) for k in _MULTIPLES)
        elif op == "Gather" and (table := self._stored.get(node.input[0])) and table.dims:
            size = table.dims[attributes(node).get("axis", 0) % len(table.dims)]
            yield from ((node.input[1], np.asarray(index)) for index in (size - 2, 1 - size, 0))
        elif op in _LIMITS:
            limits = [limit for name in node.input if (limit := self._constant(name)) is not None]
            yield from ((name, limit) for name in node.input for limit in limits)
        for each in node.attribute:
            if each.name in _IN_ATTRIBUTES or (op, each.name) == ("ThresholdedRelu", "alpha"):
                listed = np.ravel(attributes(node)[each.name])
                yield from ((node.input[0], np.asarray(limit)) for limit in listed)

    def trace(
        self, tensor: str, values: np.ndarray, inputs: Collection[str], steps: int = _LONGEST_TRACE
    ) -> Iterator[tuple[str, np.ndarray]]:
        """The inputs and their values that would give this tensor these values."""
        if tensor in inputs:
            yield tensor, values
        elif source := self._way_to_an_input(tensor, inputs, steps):
            with suppress(ValueError):  # shapes that do not broadcast
                earlier = np.asarray(self._undone(self._producers[tensor], source, values))
                yield from self.trace(source, earlier, inputs, steps - 1)

    def _way_to_an_input(self, tensor: str, inputs: Collection[str], steps: int) -> str:
        """The operand to follow back from this tensor. Empty if none leads to an input."""
        if (tensor, steps) not in self._ways:
            node = self._producers.get(tensor) if steps else None
            sources = self._sources(node) if node else []
            ways = (
                s for s in sources if s in inputs or self._way_to_an_input(s, inputs, steps - 1)
            )
            self._ways[tensor, steps] = next(ways, "")
        return self._ways[tensor, steps]

    def _sources(self, node: onnx.NodeProto) -> list[str]:
        """The operands whose values can be worked out from the result."""
        op = operator(node)
        if op in ("Add", "Sub", "Mul", "Div"):
            pairs = zip(node.input, node.input[::-1], strict=True)
            return [operand for operand, other in pairs if self._constant(other) is not None]
        if op in ("Concat", "Max", "Min", "Where"):
            return list(node.input[op == "Where" :])
        return list(node.input[:1]) if op in (*_KEEPING_VALUES, "Neg", "Scaler") else []

    def _undone(self, node: onnx.NodeProto, source: str, y: np.ndarray) -> np.ndarray:
        op = operator(node)
        if op in _KEEPING_VALUES:
            return y
        y = y.astype(np.result_type(y, np.int64))
        if op == "Neg":
            return -y
        if op == "Scaler":
            given = attributes(node)
            return np.asarray(y / given.get("scale", 1) + given.get("offset", 0))
        is_first = node.input[0] == source
        c = self._constant(node.input[is_first])
        assert c is not None
        match op:
            case "Add":
                return np.asarray(y - c)
            case "Sub":
                return np.asarray(y + c if is_first else c - y)
            case "Mul":
                return np.asarray(y / c)
        return np.asarray(y * c if is_first else c / y)

    def _constant(self, name: str) -> np.ndarray | None:
        node = self._producers.get(name)
        while node and operator(node) in ("Identity", "Cast", "CastLike", "Unsqueeze", "Squeeze"):
            name = node.input[0]
            node = self._producers.get(name)
        stored = self._stored.get(name)
        if node and operator(node) == "Constant":
            stored = next(iter(attributes(node).values()), None)
        if isinstance(stored, onnx.TensorProto):
            is_small = np.prod(stored.dims) <= _LARGEST_CONSTANT
            is_at_hand = is_small and stored.data_location != stored.EXTERNAL
            stored = numpy_helper.to_array(stored) if is_at_hand else None
        values = np.asarray(stored)
        return values if values.dtype.kind in "fiu" and values.size else None


def _splits(node: onnx.NodeProto) -> Iterator[np.ndarray]:
    """Rows in which every feature is at one of its thresholds."""
    given = attributes(node)
    stored = given.get("nodes_values_as_tensor") or given.get("nodes_splits")
    limits = numpy_helper.to_array(stored) if stored else np.asarray(given.get("nodes_values", []))
    features = np.asarray(given.get("nodes_featureids", []))
    if not limits.size or limits.shape != features.shape:
        return
    modes = given["nodes_modes"]
    is_split = (
        [mode != b"LEAF" for mode in modes] if isinstance(modes, list) else [True] * limits.size
    )
    splits = np.flatnonzero(is_split)
    random = np.random.default_rng(0)
    for _ in range(_DRAWS_FROM_A_FOREST):
        row, order = np.zeros(features.max() + 1), random.permutation(splits)
        row[features[order]] = limits[order]
        yield row
