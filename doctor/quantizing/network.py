"""A prepared float model, with the places where it can be rounded.

A tensor becomes bytes only where the program would store it anyway. So a layer's activation
function and a sum with a shortcut, which join its kernel, add no rounding of their own.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property

import numpy as np
import onnx
from onnx import helper, numpy_helper

from doctor.quantizing.layers import Lookup, Product, axis_of_scales, filters_of
from doctor.rules.graph.operators import PERMUTATIONS
from doctor.rules.graph.protos import reads
from doctor.verification.reference.dataflow import Dataflow, attributes

Shapes = Mapping[str, tuple[int, ...]]
PRODUCTS = ("Conv", "ConvTranspose", "Gemm", "MatMul")
_ELEMENTWISE = """Add Sub Mul Div Sum Neg Abs Min Max Clip Relu LeakyRelu PRelu Elu Selu Celu Gelu
    Sigmoid HardSigmoid HardSwish Swish Tanh Softplus Mish Erf BatchNormalization""".split()
_KEEP_THE_GRID = (*PERMUTATIONS, "MaxPool", "Concat")
"""The program rounds before these, to the grid of their result."""
_WORK_ON_BYTES = (
    *(*_ELEMENTWISE, *_KEEP_THE_GRID, "AveragePool", "GlobalAveragePool"),
    *("Split", "Slice", "Pad", "Resize", "Shape"),
)
_KEEP_A_FACTOR = ("Relu", "LeakyRelu", "MaxPool")
_SMALL_SHARE = 8
"""In float, this share of the largest tensor takes half of its RAM, and so decides nothing."""
_SMALLEST_TABLE = 256


class Network:
    def __init__(self, model: onnx.ModelProto, shapes: Shapes) -> None:
        """`shapes` has each computed float32 tensor, as it was on one sample."""
        self.model, self.shapes = model, shapes
        graph = model.graph
        self.nodes = list(graph.node)
        self.outputs = [value.name for value in graph.output]
        self.constants = {tensor.name: tensor for tensor in graph.initializer}
        self.makers = {name: node for node in self.nodes for name in node.output}
        self.readers: dict[str, list[onnx.NodeProto]] = defaultdict(list)
        for node in self.nodes:
            for name in reads(node):
                self.readers[name].append(node)
        self.products: dict[str, Product] = {}
        self.tables: dict[str, Lookup] = {}
        """Both go by the name of the weights."""
        for name, tensor in self.constants.items():
            if tensor.data_type == onnx.TensorProto.FLOAT and len(tensor.dims) > 1:
                self._add_weights(name)

    def values(self, constant: str) -> np.ndarray:
        return numpy_helper.to_array(self.constants[constant])

    def _add_weights(self, name: str) -> None:
        values = self.values(name)
        uses = [node for node in self.readers[name] if name in node.input]
        axes = {axis_of_scales(node, [*node.input].index(name), values.ndim) for node in uses}
        if not uses or None in axes or not np.isfinite(values).all() or not values.size:
            return
        if len(self.readers[name]) == 1 and (product := self._product(uses[0], name, values)):
            self.products[name] = product
        elif uses[0].op_type in PRODUCTS or values.size >= _SMALLEST_TABLE:
            axis = axis_of_scales(uses[0], [*uses[0].input].index(name), values.ndim)
            self.tables[name] = Lookup(uses[0], name, values, axis or 0)

    def _product(self, node: onnx.NodeProto, name: str, values: np.ndarray) -> Product | None:
        if node.input[0] not in self.shapes or node.input[1] != name:
            return None
        if (filters := filters_of(node, values)) is None:
            return None
        count = math.prod(filters.shape[:2])
        if node.op_type == "Conv" and "kernel_shape" not in attributes(node):
            node.attribute.append(helper.make_attribute("kernel_shape", values.shape[2:]))
        if any(node.input[2:]):
            bias = self._as_bias(node.input[2], count)
            beta = np.float32(attributes(node).get("beta", 1))
            return None if bias is None else Product(node, filters, bias * beta)
        adder = self.only_reader(node.output[0])
        if node.op_type == "MatMul" and adder and adder.op_type == "Add":
            (other,) = {*adder.input} - {node.output[0]} or {""}
            is_alike = self.shapes[adder.output[0]] == self.shapes[node.output[0]]
            if is_alike and (bias := self._as_bias(other, count)) is not None:
                return Product(node, filters, bias, adder)
        return Product(node, filters, np.zeros(count, np.float32))

    def _as_bias(self, name: str, count: int) -> np.ndarray | None:
        if name not in self.constants or math.prod(self.constants[name].dims[:-1]) != 1:
            return None
        bias = np.broadcast_to(self.values(name).ravel(), count)
        return bias if np.isfinite(bias).all() else None

    def only_reader(self, tensor: str) -> onnx.NodeProto | None:
        readers = self.readers[tensor]
        return readers[0] if len(readers) == 1 and tensor not in self.outputs else None

    @cached_property
    def layers(self) -> dict[str, onnx.NodeProto]:
        """The first reader of each of the weights, in the order in which they run."""
        weights = self.products.keys() | self.tables.keys()
        found = {name: node for node in self.nodes[::-1] for name in node.input if name in weights}
        return dict(reversed(found.items()))

    def multiplies(self, node: onnx.NodeProto) -> bool:
        """Whether it has an integer kernel, given bytes."""
        return node.op_type in PRODUCTS and node.input[1] in self.layers

    def weight_count(self, weights: str) -> int:
        return math.prod(self.constants[weights].dims)

    def work(self, node: onnx.NodeProto) -> float:
        """The multiply-adds of a node that `multiplies`."""
        x, y = (self.shapes.get(name, (1, 1)) for name in (node.input[0], node.output[0]))
        pixels = x if node.op_type == "ConvTranspose" else y
        channels = pixels[1 if node.op_type.startswith("Conv") else -1]
        return math.prod(pixels) / max(channels, 1) * self.weight_count(node.input[1])

    @cached_property
    def heads(self) -> list[str]:
        """The results of the last layers with weights."""
        results = (self._result(node) for node in self.layers.values())
        return [name for name in results if name in self.shapes and name not in self._before_layers]

    def _result(self, node: onnx.NodeProto) -> str:
        product = self.products.get("".join(node.input[1:2]))
        return product.output if product else next(filter(None, node.output))

    @cached_property
    def _before_layers(self) -> set[str]:
        found: set[str] = set()
        for node in self.nodes[::-1]:
            if not self.layers.keys().isdisjoint(node.input) or not found.isdisjoint(node.output):
                found.update(reads(node))
        return found

    @cached_property
    def stored(self) -> list[str]:
        """The tensors that can be bytes, in the order in which they are made."""
        multiplied = {node.input[0] for node in self.nodes if self.multiplies(node)}
        multiplied &= self.shapes.keys()
        largest = max((math.prod(self.shapes[name]) for name in multiplied), default=0)
        after = Dataflow(self.model.graph, multiplied).downstream(multiplied)
        between = (after & self._before_layers) - self._joined - {*self.outputs}
        return [
            name
            for name, shape in self.shapes.items()
            if name in multiplied
            or (name in between and math.prod(shape) * _SMALL_SHARE > largest and self._rests(name))
        ]

    def _rests(self, tensor: str) -> bool:
        """Whether bytes would stay bytes here, and the next tensor does not decide their grid."""
        maker, reader = self.makers[tensor], self.only_reader(tensor)
        if maker.op_type not in (*PRODUCTS, *_WORK_ON_BYTES):
            return False
        if reader is not None and reader.op_type in _KEEP_THE_GRID:
            return False
        readers = self.readers[tensor]
        return all(node.op_type in _WORK_ON_BYTES or self.is_mean_of_maps(node) for node in readers)

    @cached_property
    def _joined(self) -> set[str]:
        """The tensors inside a kernel's formula, as the compiler groups them."""
        last_of: dict[str, str] = {}
        joined, headed = set(), set()
        for node in self.nodes[::-1]:
            name, is_elementwise = node.output[0], node.op_type in _ELEMENTWISE
            ends = {last_of.get(reader.output[0]) for reader in self.readers[name]}
            end = ends.pop() if len(ends) == 1 and name not in self.outputs else None
            joins = end is not None and self.shapes.get(end) == self.shapes.get(name)
            if joins and (is_elementwise or end not in headed):
                joined.add(name)
            if is_elementwise:
                last_of[name] = end if end and joins else name
            elif joins:
                headed.add(end)
        return joined

    def is_mean_of_maps(self, node: onnx.NodeProto) -> bool:
        if node.op_type != "ReduceMean":
            return node.op_type == "GlobalAveragePool"
        given = self.values(node.input[1]) if self.constants.keys() & node.input[1:] else ()
        axes, rank = attributes(node).get("axes", given), len(self.shapes.get(node.input[0], ()))
        return rank > 2 and sorted(axis % rank for axis in axes) == [*range(2, rank)]

    def products_of(self, tensor: str) -> list[Product]:
        return [layer for layer in self.products.values() if layer.input == tensor]

    def axis_to_equalise(self, tensor: str) -> int | None:
        """That of the channels, if each can have a factor which all readers take out again."""
        products, rank = self.products_of(tensor), len(self.shapes[tensor])
        axes = {layer.channel_axis % rank for layer in products}
        for node in self.readers[tensor]:
            if self.is_mean_of_maps(node):
                axes.add(1)
            elif node.op_type not in _ELEMENTWISE and all(node != p.node for p in products):
                return None
        maker, size = self.makers.get(tensor), math.prod(self.shapes[tensor])
        axis = min(axes, default=min(rank - 1, 1))
        is_moved = maker is not None and maker.op_type in _KEEP_THE_GRID
        if is_moved and size > self.shapes[tensor][axis] and not self.source_of(tensor, axis):
            return None  # the factor would come between the move and the rounding
        return axis if len(axes) <= 1 and self.shapes[tensor][axis] > 1 else None

    def source_of(self, tensor: str, axis: int) -> Product | None:
        """The layer whose filters can take a factor for each channel of the tensor."""
        if tensor in self.outputs:
            return None
        for layer in self.products.values():
            if layer.output == tensor:
                return layer if layer.channel_axis % len(self.shapes[tensor]) == axis else None
        maker = self.makers.get(tensor)
        if maker is None or maker.op_type not in _KEEP_A_FACTOR or maker.input[0] in self.stored:
            return None
        return self.source_of(maker.input[0], axis) if self.only_reader(maker.input[0]) else None

    def is_free_to_equalise(self, tensor: str, axis: int) -> bool:
        """Whether the factors go wholly into weights."""
        are_products = len(self.products_of(tensor)) == len(self.readers[tensor])
        return are_products and self.source_of(tensor, axis) is not None


def float_shapes(tensors: Iterable[tuple[str, object]]) -> Shapes:
    return {
        name: value.shape
        for name, value in tensors
        if isinstance(value, np.ndarray) and value.dtype == np.float32 and value.ndim
    }
