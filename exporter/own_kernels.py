"""The operators for which doctor has C++ kernels, and the call that runs a node with one."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn

from doctor.exporter.c_text import C_TYPES
from doctor.exporter.errors import ExportFailed
from doctor.exporter.records import TensorSpec

MAX_RANK = 8  # as in kernels/common.hpp
MAX_STACK_ELEMENTS = 1 << 18  # TopK and the recurrent kernels keep their scratch on the stack
UNARY = "Sin Cos Tan Acos Atan Asinh Acosh Atanh Sinh Cosh Exp Floor Ceil Neg"
REDUCTIONS = ("none", "add", "mul", "max", "min")
DEFAULT_ACTIVATIONS = {"LSTM": "sigmoid tanh tanh", "GRU": "sigmoid tanh", "RNN": "tanh"}


@dataclass(frozen=True)
class Node:
    """An ONNX node at opset 18 or later. None stands for an input or output that is left out."""

    name: str
    op_type: str
    attributes: dict[str, Any]
    inputs: list[TensorSpec | None]
    outputs: list[TensorSpec | None]

    def refuse(self, what: str) -> NoReturn:
        message = f"doctor's {self.op_type} kernel cannot run node {self.name!r}: {what}"
        raise ExportFailed("import", message)

    def input(self, index: int) -> TensorSpec:
        return _at(self.inputs, index) or self.refuse(f"it lacks input {index}")

    @property
    def output(self) -> TensorSpec:
        return _at(self.outputs, 0) or self.refuse("it has no output")

    def number(self, name: str, default: int = 0) -> int:
        return int(self.attributes.get(name, default))

    def choice(self, name: str, known: tuple[str, ...]) -> str:
        """A text attribute. The first known value is its default."""
        value = self.attributes.get(name, known[0])
        return value if value in known else self.refuse(f"{name} is {value!r}")

    def axis(self, default: int) -> int:
        return self.number("axis", default) % max(len(self.input(0).shape), 1)

    def require_float(self) -> None:
        if self.input(0).dtype != "float32":
            self.refuse(f"its input is {self.input(0).dtype}, not float32")

    def tensors(self, inputs: list[int], outputs: int = 1) -> list[str]:
        """The pointer arguments, as placeholders that the Aidge child fills in."""
        ctype = C_TYPES[self.input(0).dtype]
        return [
            *(f"$in{i}" if _at(self.inputs, i) else f"(const {ctype} *)nullptr" for i in inputs),
            *(f"$out{i}" if _at(self.outputs, i) else "nullptr" for i in range(outputs)),
        ]


@dataclass(frozen=True)
class KernelCall:
    label: str
    header: str
    call: str
    inputs: list[TensorSpec | None]
    outputs: list[TensorSpec]


def kernel_call(node: Node) -> KernelCall:
    """Raises ExportFailed for a form of the operator that the kernel does not cover."""
    if node.op_type not in _KERNELS:
        node.refuse("there is no such kernel")
    for spec in filter(None, [*node.inputs, *node.outputs]):
        if len(spec.shape) > MAX_RANK or spec.size == 0 or spec.dtype not in C_TYPES:
            node.refuse(f"{spec.name!r} is {spec.dtype} {list(spec.shape)}")
    header, describe = _KERNELS[node.op_type]
    function, *arguments = describe(node)
    call = f"own::{function}({', '.join(map(_argument, arguments))});"
    outputs = [spec or TensorSpec("", (1,), "float32") for spec in node.outputs]
    return KernelCall(f"{node.op_type} node {node.name!r}", header, call, node.inputs, outputs)


def _at(specs: list[TensorSpec | None], index: int) -> TensorSpec | None:
    return specs[index] if index < len(specs) else None


def _argument(value: object) -> str:
    return f"{{{', '.join(map(_argument, value))}}}" if isinstance(value, tuple) else str(value)


def _shape(spec: TensorSpec, rank: int = 0) -> tuple[int, tuple[int, ...]]:
    dims = (1,) * (rank - len(spec.shape)) + spec.shape
    return len(dims), dims


def _around(shape: tuple[int, ...], axis: int) -> tuple[int, int, int]:
    return math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])


def _unary(node: Node) -> list[object]:
    result = "-x" if node.op_type == "Neg" else f"std::{node.op_type.lower()}(x)"
    return ["map", node.output.size, f"[](auto x) {{ return {result}; }}", *node.tensors([0])]


def _clip(node: Node) -> list[object]:
    if node.attributes:
        node.refuse("its bounds are attributes")
    return ["clip", node.output.size, *node.tensors([0, 1, 2])]


def _mod(node: Node) -> list[object]:
    shapes = [
        _shape(s, len(node.output.shape)) for s in (node.input(0), node.input(1), node.output)
    ]
    return ["mod", *shapes, node.number("fmod"), *node.tensors([0, 1])]


def _softmax(node: Node) -> list[object]:
    node.require_float()
    return ["softmax", _around(node.output.shape, node.axis(-1)), *node.tensors([0])]


def _top_k(node: Node) -> list[object]:
    axis = node.axis(-1)
    k, line = node.output.shape[axis], _around(node.input(0).shape, axis)
    if k > min(MAX_STACK_ELEMENTS, line[1]) or not _at(node.outputs, 1):
        node.refuse(f"k is {k}, or it has no indices output")
    return [f"top_k<{k}>", line, node.number("largest", 1), *node.tensors([0], outputs=2)]


def _reduction(node: Node) -> str:
    return f"own::Reduction::{node.choice('reduction', REDUCTIONS)}"


def _gather_elements(node: Node) -> list[object]:
    shapes = _shape(node.input(0)), _shape(node.input(1))
    return ["gather_elements", *shapes, node.axis(0), *node.tensors([0, 1])]


def _scatter_elements(node: Node) -> list[object]:
    shapes = _shape(node.input(0)), _shape(node.input(1))
    return ["scatter_elements", *shapes, node.axis(0), _reduction(node), *node.tensors([0, 1, 2])]


def _gather_nd(node: Node) -> list[object]:
    batch_dims, indices = node.number("batch_dims"), node.input(1).shape
    tuples = math.prod(indices[:batch_dims]), math.prod(indices[batch_dims:-1]), indices[-1]
    return ["gather_nd", _shape(node.input(0)), batch_dims, tuples, *node.tensors([0, 1])]


def _scatter_nd(node: Node) -> list[object]:
    *outer, depth = node.input(1).shape
    layout = _shape(node.input(0)), math.prod(outer), depth
    return ["scatter_nd", *layout, _reduction(node), *node.tensors([0, 1, 2])]


def _grid_sample(node: Node) -> list[object]:
    node.require_float()
    if len(node.output.shape) != 4 or node.input(1).dtype != "float32":
        node.refuse("it is not 2D with a float32 grid")
    mode = node.choice("mode", ("linear", "bilinear", "nearest", "cubic", "bicubic"))
    return [
        "grid_sample",
        _shape(node.input(0)),
        math.prod(node.output.shape[2:]),
        f"own::Sampling::{mode.removeprefix('bi')}",
        f"own::Outside::{node.choice('padding_mode', ('zeros', 'border', 'reflection'))}",
        node.number("align_corners"),
        *node.tensors([0, 1]),
    ]


def _windows(node: Node, kernel: tuple[int, ...]) -> list[tuple[int, ...]]:
    """One window for the rows and one for the columns. A 1D operator has a single row."""
    node.require_float()
    sizes, results, rank = node.input(0).shape[2:], node.output.shape[2:], len(kernel)
    if rank not in (1, 2):
        node.refuse(f"it has {rank} spatial axes")
    strides = node.attributes.get("strides", [1] * rank)
    dilations = node.attributes.get("dilations", [1] * rank)
    pads = node.attributes.get("pads", [0] * 2 * rank)
    auto_pad = node.choice("auto_pad", ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"))
    windows: list[tuple[int, ...]] = [(1, 1, 1, 1, 1, 0, 0)] * (2 - rank)
    for i in range(rank):
        before, after = pads[i], pads[rank + i]
        if auto_pad.startswith("SAME"):
            reach = (results[i] - 1) * strides[i] + (kernel[i] - 1) * dilations[i] + 1
            total = max(reach - sizes[i], 0)
            before = (total + (auto_pad == "SAME_LOWER")) // 2
            after = total - before
        windows.append((sizes[i], results[i], kernel[i], strides[i], dilations[i], before, after))
    return windows


def _conv(node: Node) -> list[object]:
    filters, _, *kernel = node.input(1).shape
    sizes = *node.input(0).shape[:2], filters, node.number("group", 1)
    return ["conv", *sizes, *_windows(node, tuple(kernel)), *node.tensors([0, 1, 2])]


def _pool(node: Node) -> list[object]:
    if _at(node.outputs, 1):
        node.refuse("it has an indices output")
    layout = math.prod(node.output.shape[:2]), *_windows(node, node.attributes["kernel_shape"])
    if node.op_type == "MaxPool":
        return ["max_pool", *layout, *node.tensors([0])]
    return ["average_pool", *layout, node.number("count_include_pad"), *node.tensors([0])]


def _global_average_pool(node: Node) -> list[object]:
    node.require_float()
    plane = math.prod(node.input(0).shape[2:])
    return ["global_average_pool", node.output.size, plane, *node.tensors([0])]


def _recurrent(node: Node) -> list[object]:
    node.require_float()
    directions, rows, hidden = node.input(2).shape
    default = DEFAULT_ACTIVATIONS[node.op_type].split() * directions
    given = [name.lower() for name in node.attributes.get("activations", default)]
    if given[: len(default)] != default:
        node.refuse("its activations are not the default ones")
    if node.number("layout") or _at(node.inputs, 4):
        node.refuse("it has layout 1 or sequence_lens")
    if rows > MAX_STACK_ELEMENTS:
        node.refuse(f"its hidden size is {hidden}")
    direction = node.choice("direction", ("forward", "reverse", "bidirectional"))
    clip = float(node.attributes.get("clip", 0))
    bound = f"{clip if math.isfinite(clip) else 0.0!r}f"
    start = [
        f"{node.op_type.lower()}<{hidden}>",
        (*node.input(0).shape, f"own::Direction::{direction}", bound),
    ]
    if node.op_type == "LSTM":
        return [*start, node.number("input_forget"), *node.tensors([0, 1, 2, 3, 5, 6, 7], 3)]
    options = [node.number("linear_before_reset")] if node.op_type == "GRU" else []
    return [*start, *options, *node.tensors([0, 1, 2, 3, 5], 2)]


# Each function gives the C++ function's name, then its arguments.
_KERNELS: dict[str, tuple[str, Callable[[Node], list[object]]]] = {
    **dict.fromkeys(UNARY.split(), ("elementwise.hpp", _unary)),
    "Clip": ("elementwise.hpp", _clip),
    "Mod": ("elementwise.hpp", _mod),
    "Softmax": ("elementwise.hpp", _softmax),
    "TopK": ("indexing.hpp", _top_k),
    "GatherElements": ("indexing.hpp", _gather_elements),
    "ScatterElements": ("indexing.hpp", _scatter_elements),
    "GatherND": ("indexing.hpp", _gather_nd),
    "ScatterND": ("indexing.hpp", _scatter_nd),
    "GridSample": ("grid_sample.hpp", _grid_sample),
    "Conv": ("windows.hpp", _conv),
    "MaxPool": ("windows.hpp", _pool),
    "AveragePool": ("windows.hpp", _pool),
    "GlobalAveragePool": ("windows.hpp", _global_average_pool),
    **dict.fromkeys(DEFAULT_ACTIVATIONS, ("recurrent.hpp", _recurrent)),
}
OWN_KERNELS = frozenset(_KERNELS)
