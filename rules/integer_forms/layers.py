"""The layers without weights that lie between a DequantizeLinear and a QuantizeLinear.

Each function takes the QuantizeLinear, unless it says otherwise.
"""

import math
from dataclasses import replace

import numpy as np

from doctor.rules.graph.geometry import Window, reduced_axes
from doctor.rules.graph.views import Node, Tensor
from doctor.rules.integer_forms.moves import on_fixed_grid
from doctor.rules.rewrites import byte_arithmetic
from doctor.rules.rewrites.byte_arithmetic import Quantized
from doctor.rules.rewrites.grids import Grid

# A formula of these on vectors is faster than a table, and as exact.
_SIMPLE = "Add Sub Mul Div Neg Abs Relu LeakyRelu PRelu Clip Max Min".split()
_OTHER_FUNCTIONS = """Sigmoid Tanh HardSigmoid HardSwish Exp Log Erf Pow Sqrt Reciprocal Round Floor
    Ceil Sin Cos Tan Asin Acos Atan Sinh Cosh Asinh Acosh Atanh Sign Sum Where Cast Equal Less
    LessOrEqual Greater GreaterOrEqual""".split()
_LONGEST_FUNCTION = 64


def absorb_limits(n: Node) -> Tensor | None:
    """Rounding keeps the order of values, so a Relu or a Clip can narrow the bytes' own limits."""
    grid, clip = Grid.of(n), n.x.made_by("Relu Clip")
    if clip is None or not grid.is_fixed or not all(t.is_constant for t in clip.inputs[1:]):
        return None
    given = [t.array.item() if t else None for t in (clip.optional(1), clip.optional(2))]
    bounds = [0, None] if clip.op == "Relu" else given
    if any(bound != bound for bound in bounds):
        return None
    low, high = (
        limit if bound is None else grid.quantized(n.g.constant(np.float32(bound))).array.item()
        for bound, limit in zip(bounds, grid.limits, strict=True)
    )
    return replace(grid, narrowed=(min(low, high), high)).quantized(clip.x)


def as_the_runtime_rounds(n: Node) -> Tensor | None:
    """As the QLinear operator that ONNX Runtime would make of it."""
    grid, layer = Grid.of(n), n.x.made_by("Add Mul AveragePool GlobalAveragePool ReduceMean")
    if layer is None or not grid.is_fixed or not (first := on_fixed_grid(layer.x)):
        return None
    if first.grid.in_steps.is_same(first.grid) and grid.in_steps.is_same(grid):
        return None  # it is in steps already
    match layer.op:
        case "Add" | "Mul" if second := on_fixed_grid(layer[1]):
            combine = byte_arithmetic.add if layer.op == "Add" else byte_arithmetic.multiply
            return combine(first, second, grid)
        case "AveragePool":
            attributes = {name: layer.attr(name) for name in layer.raw.attributes}
            return byte_arithmetic.average(first, grid, Window.of(layer), **attributes)
        case "GlobalAveragePool":
            return byte_arithmetic.mean_of_maps(first, grid)
        case "ReduceMean" if layer.x.rank == 4 and reduced_axes(layer) in ([2, 3], [1, 2]):
            x = first.x if reduced_axes(layer) == [2, 3] else first.x.move_axis(3, 1)
            return byte_arithmetic.mean_of_maps(first._replace(x=x), grid).reshape(*n.y.shape)
    return None


def mean_in_floats(n: Node) -> Tensor | None:
    """A mean of whole maps that is not rounded next still sums the bytes. It takes the mean."""
    is_rounded = any(reader.op == "QuantizeLinear" for reader in n.y.consumers)
    if is_rounded or n.x.rank not in (3, 4) or not (source := on_fixed_grid(n.x)):
        return None
    if n.op == "ReduceMean" and reduced_axes(n) != [*range(2, n.x.rank)]:
        return None
    pixels = math.prod(n.x.shape[2:])
    return (byte_arithmetic.sums_of_maps(source) * (source.scale / pixels)).reshape(*n.y.shape)


def softmax_of_bytes(n: Node) -> Tensor | None:
    grid, softmax = Grid.of(n), n.x.made_by("Softmax")
    if softmax is None or not grid.is_fixed or not (source := on_fixed_grid(softmax.x)):
        return None
    scale, zero = grid.numbers
    if grid.limits[0] > zero or grid.limits[1] != grid.kind.max:
        return None
    inputs = [source.x, source.scale, np.float32(1) / scale, zero]
    return n.g.own("IntegerSoftmax", inputs, grid.kind, n.y.shape, axis=softmax.axis(-1))


def as_table(n: Node) -> Tensor | None:
    """Any function of one tensor of bytes. ONNX Runtime works out its 256 values."""
    grid, nodes = Grid.of(n), _function_ending_in(n.x)
    ends = [each for each in nodes if each.op == "DequantizeLinear"]
    sources = [source for end in ends if (source := on_fixed_grid(end.y))]
    if not grid.is_fixed or not sources or len(sources) < len(ends):
        return None
    x = sources[0].x
    is_simple = all(each.op in _SIMPLE for each in nodes if each not in ends)
    if is_simple or x.shape != n.y.shape or any(source.x != x for source in sources):
        return None
    every_byte = n.g.constant(np.arange(x.type.min, x.type.max + 1).astype(x.type.numpy()))
    known = {end.y: Quantized(every_byte, Grid.of(end)).real for end in ends}

    def computed(tensor: Tensor) -> Tensor:
        if tensor not in known and (node := tensor.producer):
            known[tensor] = n.g.like(node, *(t and computed(t) for t in node.slots))[0]
        return known.get(tensor) or tensor.reshape()

    with np.errstate(invalid="ignore"):
        table = grid.quantized(computed(n.x)).array
    return n.g.own("IntegerTable", [x, table], grid.kind, x.shape)


def _function_ending_in(y: Tensor) -> list[Node]:
    """Its nodes, back to those that dequantize. None at all if it has any other input."""
    nodes: dict[Node, None] = {}
    waiting = [y]
    while waiting and len(nodes) < _LONGEST_FUNCTION:
        tensor = waiting.pop()
        if (tensor.is_constant and tensor.size == 1) or (node := tensor.producer) in nodes:
            continue
        if node is None or node.op not in (*_SIMPLE, *_OTHER_FUNCTIONS, "DequantizeLinear"):
            return []
        nodes[node] = None
        waiting += [] if node.op == "DequantizeLinear" else node.inputs
    return [] if waiting else list(nodes)
