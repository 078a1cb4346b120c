"""Writes a network in Q/DQ form, with one scale for each tensor and one for each filter."""

from collections.abc import Callable, Collection, Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from doctor.quantizing.layers import Lookup, Product
from doctor.quantizing.network import Network
from doctor.quantizing.ranges import Range
from doctor.quantizing.rounding import RoundedFilters, filters_for, nearest_codes, scales_for
from doctor.rules.graph.protos import reads

MARK = "/int8/"
"""In the name of each node and tensor that quantizing adds."""
Rounder = Callable[[Product, Range | None], RoundedFilters]


@dataclass(frozen=True)
class Scheme:
    """What is bytes. All else stays float."""

    ranges: Mapping[str, Range]
    weights: Collection[str]
    rounder: Rounder

    def only(self, names: Collection[str]) -> "Scheme":
        ranges = {name: each for name, each in self.ranges.items() if name in names}
        return Scheme(ranges, [name for name in self.weights if name in names], self.rounder)

    @property
    def names(self) -> list[str]:
        return [*self.ranges, *self.weights]

    def without(self, names: Collection[str]) -> "Scheme":
        return self.only({*self.names}.difference(names))


def written(network: Network, scheme: Scheme) -> onnx.ModelProto:
    writer = _Writer(network, scheme)
    for value in network.model.graph.input:
        writer.store(value.name)
    for name, table in network.tables.items():
        if name in scheme.weights:
            writer.add_table(table)
    for node in network.nodes:
        writer.add_node(node)
    return writer.model()


@dataclass
class _Writer:
    network: Network
    scheme: Scheme
    nodes: list[onnx.NodeProto] = field(default_factory=list)
    constants: list[onnx.TensorProto] = field(default_factory=list)
    renamed: dict[str, str] = field(default_factory=dict)
    """What the readers of a tensor read in its place."""

    def __post_init__(self) -> None:
        self._axes: dict[str, int] = {}
        self._factors_of_layers: dict[Product, np.ndarray] = {}
        self._unfolded: set[str] = set()
        for name, each in self.scheme.ranges.items():
            if (
                each.factors is not None
                and (axis := self.network.axis_to_equalise(name)) is not None
            ):
                self._axes[name] = axis
                if layer := self.network.source_of(name, axis):
                    self._factors_of_layers[layer] = each.factors
                else:
                    self._unfolded.add(name)
        self._adders = {layer.output for layer in self.network.products.values() if layer.adder}

    def model(self) -> onnx.ModelProto:
        original = self.network.model
        read = {name for node in self.nodes for name in reads(node)} | {*self.network.outputs}
        constants = [*(t for t in original.graph.initializer if t.name in read), *self.constants]
        graph = original.graph
        model = helper.make_model(
            helper.make_graph(self.nodes, graph.name, graph.input, graph.output),
            ir_version=original.ir_version,
            opset_imports=original.opset_import,
            functions=original.functions,
            producer_name="doctor",
        )
        model.graph.initializer.extend(constants)
        model.metadata_props.extend(original.metadata_props)
        return model

    def _constant(self, name: str, values: np.ndarray) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(values), name))
        return name

    def _add(self, op: str, name: str, *inputs: str, **attributes: Any) -> str:
        self.nodes.append(helper.make_node(op, inputs, [name], name, **attributes))
        return name

    def _dequantized(self, name: str, codes: np.ndarray, scales: np.ndarray, axis: int) -> str:
        parts = {"codes": codes, "scale": scales, "zero": np.zeros(scales.shape, codes.dtype)}
        inputs = [self._constant(f"{name}_{part}", values) for part, values in parts.items()]
        return self._add("DequantizeLinear", name, *inputs, axis=axis)

    def _scaled(self, name: str, x: str, factors: np.ndarray, trailing_axes: int) -> str:
        shaped = factors.reshape(-1, *[1] * trailing_axes).astype(np.float32)
        return self._add("Mul", name, x, self._constant(f"{name}_factors", shaped))

    def _trailing_axes(self, tensor: str) -> int:
        return len(self.network.shapes[tensor]) - 1 - self._axes[tensor]

    def store(self, tensor: str) -> None:
        if (each := self.scheme.ranges.get(tensor)) is None:
            return
        x, name = tensor, tensor + MARK
        if tensor in self._unfolded and each.factors is not None:
            x = self._scaled(f"{name}equalised", x, each.factors, self._trailing_axes(tensor))
        scale = self._constant(f"{name}scale", np.array(each.scale))
        zero = self._constant(f"{name}zero", np.array(each.zero, np.int8))
        x = self._add("QuantizeLinear", f"{name}bytes", x, scale, zero)
        self.renamed[tensor] = self._add("DequantizeLinear", f"{name}rounded", x, scale, zero)

    def add_table(self, table: Lookup) -> None:
        others = tuple(axis for axis in range(table.values.ndim) if axis != table.axis)
        scales = scales_for(np.abs(table.values).max(others, keepdims=True))
        codes, name = nearest_codes(table.values, scales), f"{table.weights}{MARK}weights"
        self.renamed[table.weights] = self._dequantized(name, codes, scales.ravel(), table.axis)

    def add_node(self, given: onnx.NodeProto) -> None:
        if given.output[0] in self._adders:
            return
        node, outputs = deepcopy(given), given.output
        layer = self.network.products.get("".join(given.input[1:2]))
        if layer is not None:
            self._add_product(layer, node)
            outputs = [layer.output]
        elif self.network.is_mean_of_maps(given) and given.input[0] in self._axes:
            self._add_mean(node)
        else:
            node.input[:] = [
                self._read(name, f"{node.output[0]}{MARK}input{slot}")
                for slot, name in enumerate(given.input)
            ]
            self.nodes.append(node)
        for name in outputs:
            self.store(name)

    def _read(self, tensor: str, name: str) -> str:
        """Each reader takes the factors out for itself, so that no floats are stored."""
        x, each = self.renamed.get(tensor, tensor), self.scheme.ranges.get(tensor)
        if each is None or each.factors is None:
            return x
        return self._scaled(name, x, 1 / each.factors, self._trailing_axes(tensor))

    def _add_mean(self, node: onnx.NodeProto) -> None:
        """It takes the factors out of its result, which is far smaller."""
        x, y = node.input[0], node.output[0]
        factors = self.scheme.ranges[x].factors
        assert factors is not None
        node.input[0], node.output[0] = self.renamed[x], f"{y}{MARK}mean"
        self.nodes.append(node)
        self._scaled(
            f"{y}{MARK}restored", node.output[0], 1 / factors, len(self.network.shapes[y]) - 2
        )
        self.nodes[-1].output[0] = y

    def _add_product(self, layer: Product, node: onnx.NodeProto) -> None:
        weights, bias = self._operands(layer)
        node.input[:] = [self.renamed.get(layer.input, layer.input), weights]
        self.nodes.append(node)
        if node.op_type == "Gemm":
            node.ClearField("attribute")
            node.attribute.append(helper.make_attribute("transB", 1))
        if node.op_type != "MatMul":
            node.input.append(bias)
            return
        node.output[0] = f"{layer.output}{MARK}product"
        name = layer.adder.name if layer.adder else f"{layer.output}{MARK}biased"
        self.nodes.append(helper.make_node("Add", [node.output[0], bias], [layer.output], name))

    def _operands(self, layer: Product) -> tuple[str, str]:
        source = self.scheme.ranges.get(layer.input)
        factors = self._factors_of_layers.get(layer, np.ones_like(layer.bias))
        weights_name, bias_name = (layer.weights + MARK + part for part in ("weights", "bias"))
        if layer.weights not in self.scheme.weights:
            filters = filters_for(layer, source) * factors.reshape(*layer.filters.shape[:2], 1, 1)
            weights = self._constant(weights_name, self._as_stored(layer, filters))
            return weights, self._constant(bias_name, layer.bias * factors)
        rounded = self.scheme.rounder(layer, source)
        scales, axis = rounded.scales * factors, int(layer.node.op_type == "MatMul")
        weights = self._dequantized(
            weights_name, self._as_stored(layer, rounded.codes), scales, axis
        )
        if source is None:
            return weights, self._constant(bias_name, rounded.bias * factors)
        steps = np.rint(rounded.bias / (rounded.scales * np.float64(source.scale)))
        codes = steps.clip(-(2**30), 2**30).astype(np.int32)
        return weights, self._dequantized(bias_name, codes, scales * source.scale, 0)

    def _as_stored(self, layer: Product, filters: np.ndarray) -> np.ndarray:
        if layer.node.op_type == "Conv":
            return filters.reshape(self.network.constants[layer.weights].dims)
        rows = filters[0, :, :, 0]
        return rows.T if layer.node.op_type == "MatMul" else rows
