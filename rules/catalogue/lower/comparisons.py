"""Operators that other rules take for granted, for a target that has no kernel even for these."""

import math

import numpy as np
import onnx_ir as ir

from doctor.rules.catalogue.lower.activations import clip_by_hard_sigmoid, clip_by_max_and_min
from doctor.rules.catalogue.lower.arithmetic import negate_by_multiplying, select_by_arithmetic
from doctor.rules.catalogue.lower.norms import instance_norm
from doctor.rules.catalogue.lower.padding import pad_axis_by_axis
from doctor.rules.catalogue.lower.resizing import resize_axis_by_axis
from doctor.rules.catalogue.lower.transposed_convolutions import as_convolution
from doctor.rules.engine.rule import FAILS, WRONG, Phase, Rule
from doctor.rules.errors import Declined
from doctor.rules.graph.builder import Builder, check_table
from doctor.rules.graph.views import Node, Tensor
from doctor.rules.rewrites.formulas import HUGE

_MOST_SLICES = 8

MISSING_GATHER_KERNEL = Rule(
    "missing-gather-kernel",
    FAILS,
    Phase.LOWER,
    on="Gather",
    summary="Aidge has no kernel for Gather",
    why="Evenly spaced indices are a Slice. Any others are a product with a matrix of 0s and 1s.",
    example=[
        "float[1,6,5,7] x, int64[4] i = {4,5,0,2} -> y = Gather<axis=1>(x, i)",
        "float[3,4] x, int64[2,4] i = {0,0,1,1,2,2,3,3} -> y = Gather<axis=1>(x, i)",
        "float[2,12,3] x, int64[10] i = {9,8,7,6,5,4,3,2,1,0} -> y = Gather<axis=1>(x, i)",
        "int64[1,3] x, float[5,4] W -> y = Gather(W, x)",
    ],
    lacks_kernel=True,
)


def _around(x: Tensor, axis: int) -> Tensor:
    """The tensor with three axes: all before this one, this one, and all after it."""
    return x.reshape(math.prod(x.shape[:axis]), x.dim(axis), -1)


def _runs(indices: list[int]) -> list[range]:
    """The indices as rising, evenly spaced stretches."""
    runs: list[range] = []
    for index in indices:
        last = runs[-1] if runs else range(0)
        if last and index > last[-1] and (len(last) == 1 or index - last[-1] == last.step):
            runs[-1] = range(last.start, index + 1, index - last[-1])
        else:
            runs.append(range(index, index + 1))
    return runs


@MISSING_GATHER_KERNEL.treatment("slices")
def gather_by_slices(n: Node, g: Builder) -> Tensor:
    """Joins a few Slices, and repeats their cells if the indices do."""
    axis = n.axis(0)
    indices = n[1].array.ravel() % n.x.dim(axis)
    ends = np.flatnonzero(np.diff(indices, append=-1)) + 1
    repeats = int(np.gcd.reduce(ends))
    runs = _runs(indices[::repeats].tolist())
    if len(runs) > _MOST_SLICES:
        raise Declined("its indices are too irregular")
    x = _around(n.x, axis)
    taken = g.concat([g.Slice(x, [r.start], [r.stop], [1], [r.step]) for r in runs], 1)
    cells = taken.reshape(-1, 1, x.dim(2))
    return cells.expand([cells.dim(0), repeats, x.dim(2)]).reshape(*n.y.shape)


@MISSING_GATHER_KERNEL.treatment("selection-matrix")
def gather_by_product(n: Node, g: Builder) -> Tensor:
    """Multiplies by a matrix that has a 1 at each index, which needs finite values."""
    x = _around(n.x, n.axis(0))
    size = x.dim(1)
    check_table(size * n[1].size)
    indices = n[1].to_float().reshape(-1, 1)
    indices += g.Relu(-indices).clamp(None, 1) * size
    selection = g.Relu(1 - g.Abs(indices - np.arange(size, dtype=np.float32)[None]))
    rows = x.transpose(0, 2, 1).reshape(-1, size)
    taken = g.MatMul(rows, selection.transpose(1, 0)).reshape(x.dim(0), x.dim(2), -1)
    return taken.transpose(0, 2, 1).reshape(*n.y.shape)


MISSING_REPEAT_KERNEL = Rule(
    "missing-repeat-kernel",
    FAILS,
    Phase.LOWER,
    on="Expand Tile",
    summary="Aidge has no kernel for Expand or Tile",
    why="Its Add broadcasts, so adding zeros of the right shape repeats a tensor.",
    example=[
        "float[1,3,1,7] x, int64[4] s = {1,3,5,7} -> y = Expand(x, s)",
        "float[3,8] x, int64[2] r = {2,3} -> y = Tile(x, r)",
    ],
    lacks_kernel=True,
)


@MISSING_REPEAT_KERNEL.treatment("add-zeros")
def repeat_by_broadcasting(n: Node, g: Builder) -> Tensor:
    """Adds zeros that are long on the axes to repeat."""
    x = n.x.with_rank(n.y.rank)
    if n.op == "Expand":
        counts = [after // before for before, after in zip(x.shape, n.y.shape, strict=True)]
        return x + np.zeros(counts, np.float32)
    for axis, count in enumerate(n[1].ints):
        if count > 1:
            rows = x.reshape(math.prod(n.y.shape[:axis]), 1, -1)
            x = rows + np.zeros((1, count, 1), np.float32)
    return x.reshape(*n.y.shape)


MISSING_COMPARISON_KERNEL = Rule(
    "missing-comparison-kernel",
    FAILS,
    Phase.LOWER,
    on="Equal Greater GreaterOrEqual Less LessOrEqual Where ArgMax",
    summary="Aidge cannot compare values, or choose between them",
    why="""It has no bool tensors. A very steep HardSigmoid of the difference gives the same
        answers as floats.""",
    example=[
        """float[3,8] x -> r = Relu(x) a = Equal(x, r) b = Less(x, r) c = GreaterOrEqual(x, r)
            d = Greater(r, x) e = LessOrEqual(r, x) t = Tanh(x) p = Where(a, x, t)
            q = Where(b, x, t) s = Where(c, t, x) u = Where(d, r, t) v = Where(e, t, r)
            y = Concat<axis=0>(p, q, s, u, v)""",
        "float[3,8] x -> r = Relu(x) y = ArgMax<axis=0, keepdims=0>(r)",
    ],
    lacks_kernel=True,
)


def is_positive(x: Tensor) -> Tensor:
    """1.0 or 0.0, without a bool. It takes two ramps to lift the smallest float to 1."""
    return x.g.HardSigmoid(x.g.HardSigmoid(x, alpha=HUGE, beta=0.0), alpha=HUGE, beta=0.0)


@MISSING_COMPARISON_KERNEL.treatment(
    "steep-ramp", on="Equal Greater GreaterOrEqual Less LessOrEqual", exact=False
)
def compare_by_ramp(n: Node, g: Builder) -> Tensor:
    """Takes a HardSigmoid that rises from 0 to 1 within the smallest difference."""
    a, b = n.inputs if n.op in ("Greater", "LessOrEqual") else n.inputs[::-1]
    exceeds = is_positive(g.Abs(a - b) if n.op == "Equal" else a - b)
    return (1 - exceeds if "Equal" in n.op else exceeds).as_whole(ir.DataType.BOOL)


MISSING_COMPARISON_KERNEL.treatment("arithmetic", on="Where")(select_by_arithmetic)


@MISSING_COMPARISON_KERNEL.treatment("ranked-maxima", on="ArgMax")
def arg_max_by_ranking(n: Node, g: Builder) -> Tensor:
    """Gives each place that holds the maximum a rank, and takes the highest."""
    x = _around(n.x, n.axis(0))
    places = np.arange(x.dim(1), dtype=np.float32).reshape(1, -1, 1)
    is_top = 1 - is_positive(x.reduce("Max", [1]) - x)
    if n.attr("select_last_index"):
        found = (is_top * places).reduce("Max", [1])
    else:
        found = x.dim(1) - (is_top * (x.dim(1) - places)).reduce("Max", [1])
    return found.reshape(*n.y.shape).as_whole(n.y.type)


MISSING_UNARY_KERNEL = Rule(
    "missing-unary-kernel",
    FAILS,
    Phase.LOWER,
    on="Clip Neg Round",
    summary="Aidge has no kernel for Neg or Round, and its Clip does not compile",
    why="The Clip kernel has floats as template parameters, which takes C++20.",
    example=[
        """float[1,3,5,7] x, float[4,3,1,1] W, float[4] B, float low = {0}, float high = {0.6} ->
            c = Conv(x, W, B) y = Clip(c, low, high)""",
        "float[3,8] x, float low = {-0.2}, float high = {0.6} -> y = Clip(x, low, high)",
        "float[3,8] x -> y = Neg(x)",
        """float[2,6] x, float[6] h = {-2.5,-1.5,-0.5,0.5,1.5,2.5} ->
            r = Relu(x) a = Add(r, h) y = Round(a)""",
    ],
    lacks_kernel=True,
    symptom=r"error: .*clip_forward|clip\.hpp:\d+:\d+: error",
)

MISSING_UNARY_KERNEL.treatment("hard-sigmoid", on="Clip", exact=False)(clip_by_hard_sigmoid)
MISSING_UNARY_KERNEL.treatment("max-min", on="Clip")(clip_by_max_and_min)
MISSING_UNARY_KERNEL.treatment("multiply", on="Neg")(negate_by_multiplying)


@MISSING_UNARY_KERNEL.treatment("truncate", on="Round")
def round_by_truncating(n: Node, g: Builder) -> Tensor:
    """Casts to an integer, and steps away from zero if the rest is over a half, or an odd tie."""

    def truncated(x: Tensor) -> Tensor:
        return x.cast(ir.DataType.INT64).cast(ir.DataType.FLOAT)

    whole = truncated(n.x)
    is_odd = g.Abs(whole - truncated(whole * 0.5) * 2)
    limit = 0.5 - is_odd * 2.0**-25  # the float just below a half
    return whole + is_positive(n.x - whole - limit) - is_positive(whole - n.x - limit)


MISSING_IMAGE_KERNEL = Rule(
    "missing-image-kernel",
    FAILS,
    Phase.LOWER,
    on="ConvTranspose InstanceNormalization Resize",
    summary="Aidge has no usable kernel for this layer",
    why="Each can be written with convolutions, means and copies.",
    example=[
        "float[1,3,5,7] x, float[3,2,3,3] W -> y = ConvTranspose<strides=[2,2]>(x, W)",
        "float[1,3,5,7] x, float[3] S, float[3] B -> y = InstanceNormalization(x, S, B)",
        'float[1,3,5,7] x, float[4] s = {1,1,2,2} -> y = Resize<mode="linear">(x, , s)',
    ],
    lacks_kernel=True,
)

MISSING_IMAGE_KERNEL.treatment("spread-and-convolve", "ConvTranspose", exact=False)(as_convolution)
MISSING_IMAGE_KERNEL.treatment("decompose", "InstanceNormalization", exact=False)(instance_norm)
MISSING_IMAGE_KERNEL.treatment("axis-by-axis", "Resize", exact=False)(resize_axis_by_axis)

MISSING_PAD_KERNEL = Rule(
    "missing-pad-kernel",
    WRONG,
    Phase.LOWER,
    on="Pad",
    summary="A Pad would pad the wrong axes",
    why="Aidge's kernel is written for channels-first images, and is handed channels-last ones.",
    example="float[1,3,5,7] x, int64[8] p = {0,0,1,2,0,0,2,1} -> y = Pad(x, p)",
    lacks_kernel=True,
)

MISSING_PAD_KERNEL.treatment("gather-or-concat")(pad_axis_by_axis)
