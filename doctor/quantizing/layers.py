"""The weights of a float model that can be stored as bytes, and the layers that read them."""

import math
from dataclasses import dataclass

import numpy as np
import onnx

from doctor.verification.reference.dataflow import attributes


@dataclass(frozen=True, eq=False)
class Product:
    """A Conv, Gemm or MatMul with weights of its own. Each result is a patch times a filter."""

    node: onnx.NodeProto
    filters: np.ndarray
    """[groups, filters of a group, channels of a group, taps]"""
    bias: np.ndarray
    adder: onnx.NodeProto | None = None
    """The Add that has a MatMul's bias."""

    @property
    def input(self) -> str:
        return str(self.node.input[0])

    @property
    def weights(self) -> str:
        return str(self.node.input[1])

    @property
    def output(self) -> str:
        return str((self.adder or self.node).output[0])

    @property
    def channel_axis(self) -> int:
        """Of its input and of its output."""
        return 1 if self.node.op_type == "Conv" else -1

    def by_group(self, values: np.ndarray) -> np.ndarray:
        """One value for each channel of the input, shaped to go with the filters."""
        return values.reshape(len(self.filters), 1, -1, 1)


@dataclass(frozen=True, eq=False)
class Lookup:
    """Any other weights: those that layers share, an embedding, or a recurrent layer's."""

    node: onnx.NodeProto
    """The first that reads it."""
    weights: str
    values: np.ndarray
    axis: int
    """Each place along it has a scale."""


def filters_of(node: onnx.NodeProto, weights: np.ndarray) -> np.ndarray | None:
    given = attributes(node)
    if node.op_type == "Conv":
        groups = given.get("group", 1)
        return weights.reshape(groups, len(weights) // groups, weights.shape[1], -1)
    if weights.ndim != 2 or given.get("transA") or node.op_type not in ("Gemm", "MatMul"):
        return None
    rows = weights if given.get("transB") else weights.T
    return (rows * np.float32(given.get("alpha", 1)))[None, :, :, None]


def axis_of_scales(node: onnx.NodeProto, slot: int, rank: int) -> int | None:
    """None if this input of the node is not a layer's weights."""
    match node.op_type, slot:
        case ("Conv", 1) | ("Gather", 0):
            return 0
        case ("ConvTranspose", 1) | ("LSTM" | "GRU" | "RNN", 1 | 2):
            return 1
        case "MatMul", _:
            return rank - 2 + slot
        case "Gemm", 0 | 1:
            is_transposed = attributes(node).get(("transA", "transB")[slot], 0)
            return 1 - slot if is_transposed else slot
    return None


def patches_of(
    layer: Product, x: np.ndarray, count: int, random: np.random.Generator
) -> np.ndarray:
    """Up to `count` of them, from random places, as [count, groups, channels of a group, taps]."""
    groups, _, channels, taps = layer.filters.shape
    if layer.node.op_type != "Conv":
        rows = x.reshape(-1, channels)
        return rows[random.permutation(len(rows))[:count]].reshape(-1, 1, channels, 1)
    windows = _windows(layer.node, x.shape[2:])
    results = (len(x), *(len(places) for places in windows))
    chosen = random.permutation(math.prod(results))[:count]
    item, *pixel = np.unravel_index(chosen, results)
    index, is_inside = [item.reshape(-1, *[1] * len(windows))], np.ones((), bool)
    for axis, (places, size) in enumerate(zip(windows, x.shape[2:], strict=True)):
        shape = [len(chosen), *(-1 if each == axis else 1 for each in range(len(windows)))]
        along = places[pixel[axis]].reshape(shape)
        is_inside = is_inside & (along >= 0) & (along < size)
        index.append(along.clip(0, size - 1))
    values = np.moveaxis(x, 1, -1)[tuple(index)] * is_inside[..., None]
    return np.moveaxis(values, -1, 1).reshape(-1, groups, channels, taps)


def _windows(conv: onnx.NodeProto, sizes: tuple[int, ...]) -> list[np.ndarray]:
    """For each axis, the place of each tap as [results, taps]. Some are in the padding."""
    given, rank, windows = attributes(conv), len(sizes), []
    for axis, size in enumerate(sizes):
        stride, dilation = (given.get(name, [1] * rank)[axis] for name in ("strides", "dilations"))
        offsets = np.arange(given["kernel_shape"][axis]) * dilation
        before, after = given.get("pads", [0] * 2 * rank)[axis::rank]
        if (padding := given.get("auto_pad", b"")).startswith(b"SAME"):
            total = max((math.ceil(size / stride) - 1) * stride + offsets[-1] + 1 - size, 0)
            before = (total + (padding == b"SAME_LOWER")) // 2
            after = total - before
        windows.append(np.arange(-before, size + after - offsets[-1], stride)[:, None] + offsets)
    return windows
