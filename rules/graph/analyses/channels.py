"""Follows the channels of a layer through the nodes that keep them apart, to the next layers."""

from dataclasses import dataclass, field

from doctor.rules.graph.geometry import reduced_axes
from doctor.rules.graph.operators import QUANTIZERS, RESHAPES
from doctor.rules.graph.views import Node, Tensor, is_static

# None of these makes a NaN of a number, which even a weight of zero would pass on.
_ELEMENTWISE = """Add Sub Mul Div Max Min Neg Abs Relu LeakyRelu PRelu Clip Elu Selu Sigmoid Tanh
    Erf Gelu HardSigmoid HardSwish Softplus Mish Round Cast""".split()
_BY_CHANNEL = """MaxPool AveragePool GlobalAveragePool GlobalMaxPool IntegerSumPool
    BatchNormalization""".split()
REDUCTIONS = ("ReduceMean", "ReduceSum", "ReduceMax")


@dataclass
class Channels:
    """Tensors that have the same channels, which nothing but these nodes touches."""

    count: int
    axes: dict[Tensor, int] = field(default_factory=dict)
    makers: list[Node] = field(default_factory=list)
    between: list[Node] = field(default_factory=list)
    readers: list[Node] = field(default_factory=list)


def axes_of_weights(layer: Node) -> tuple[int, int]:
    """That of the channels which the layer makes, and that of those which it reads."""
    return (0, 1) if layer.op == "Conv" or layer.attr("transB") else (1, 0)


def channels_made_by(layer: Node, seen: set[Node]) -> Channels | None:
    """None if anything else needs them. Adds the layers that make the same ones to `seen`."""
    if not _mixes_channels(layer):
        return None
    axis = _channel_axis(layer, layer.y)
    channels, waiting = Channels(layer.y.dim(axis)), [(layer.y, axis)]
    while waiting:
        tensor, axis = waiting.pop()
        if channels.axes.get(tensor) == axis:
            continue
        maker = tensor.producer
        if tensor in channels.axes or maker is None or tensor.is_output:
            return None
        if tensor.dim(axis) != channels.count:
            return None
        channels.axes[tensor] = axis
        ends = [(maker, channels.makers), *((n, channels.readers) for n in tensor.consumers)]
        for n, layers in ends:
            if _mixes_channels(n) and _channel_axis(n, tensor) == axis:
                layers.append(n)
                seen.update(channels.makers[-1:])
            elif n not in channels.between:
                if not (neighbours := _with_the_same_channels(n, axis, channels.count)):
                    return None
                channels.between.append(n)
                waiting += neighbours
    return channels if channels.readers and channels.count > 1 else None


def _has_own_weights(n: Node) -> bool:
    is_fixed = all(tensor.is_constant for tensor in n.inputs[1:]) and not n.x.is_constant
    return is_fixed and _is_plain(n) and n[1].is_float and n[1].has_one_use


def _is_plain(n: Node) -> bool:
    is_free = not n.is_pinned or n.op in (*QUANTIZERS, "IntegerSumPool")
    return is_free and len(n.outputs) == 1 and all(is_static(t.value) for t in (*n.inputs, n.y))


def _mixes_channels(n: Node) -> bool:
    if n.op not in ("Conv", "Gemm", "MatMul") or not _has_own_weights(n):
        return False
    if n.op == "Conv":
        return bool(n.attr("group", 1) == 1)
    return n[1].rank == 2 and not n.attr("transA")


def _channel_axis(layer: Node, tensor: Tensor) -> int:
    return 1 if layer.op == "Conv" else tensor.rank - 1


def _with_the_same_channels(n: Node, axis: int, count: int) -> list[tuple[Tensor, int]]:
    """The node's tensors with their axes. None at all unless it keeps the channels apart."""
    if not _is_plain(n):
        return []
    tensors = [tensor for tensor in (*n.inputs, n.y) if not tensor.is_constant]
    if n.op in _ELEMENTWISE:
        keeps_them = all(tensor.rank == n.y.rank for tensor in tensors)
        keeps_them &= n.op != "Div" or (n[1].is_constant and bool(n[1].array.all()))
    elif tensors != [n.x, n.y]:
        return []
    elif n.op in RESHAPES and n.x.size == count and count in n.x.shape and count in n.y.shape:
        return [(tensor, tensor.shape.index(count)) for tensor in tensors]
    elif n.op == "Conv":
        is_depthwise = n.attr("group", 1) == n.x.dim(1) == n.y.dim(1)
        keeps_them = axis == 1 and is_depthwise and _has_own_weights(n)
    elif n.op in REDUCTIONS:
        keeps_them = min(reduced_axes(n), default=0) > axis
    else:
        keeps_them = n.op in QUANTIZERS or (n.op in _BY_CHANNEL and axis == 1)
    return [(tensor, axis) for tensor in tensors] if keeps_them else []
