"""What some versions' kernels and templates assume without checking."""

from collections.abc import Callable
from functools import reduce

import numpy as np
import onnx_ir as ir

from doctor.rules.catalogue.lower.comparisons import is_positive
from doctor.rules.catalogue.lower.convolutions import convolve_in_2d
from doctor.rules.engine.rule import FAILS, WRONG, Match, Phase, Rule
from doctor.rules.errors import Declined
from doctor.rules.graph.builder import Builder
from doctor.rules.graph.geometry import Window
from doctor.rules.graph.views import Node, Tensor

PADDED_1D_CONVOLUTION = Rule(
    "padded-1d-convolution",
    FAILS,
    Phase.LOWER,
    on="Conv",
    summary="A 1D convolution has padding",
    why="Aidge splits the padding off as a Pad, and its Pad is for images only.",
    example="float[1,3,8] x, float[4,3,3] W, float[4] B -> y = Conv<pads=[1,1]>(x, W, B)",
    symptom=r"creating config file for \S+\[Pad\]",
    fault=True,
)


@PADDED_1D_CONVOLUTION.detects
def is_1d(n: Node) -> bool | Match:
    """One without padding is rewritten too, as Aidge would rearrange its weights on every run."""
    return n.x.rank == 3 and Match(is_reported=any(Window.of(n).pads))


PADDED_1D_CONVOLUTION.treatment("as-2d")(convolve_in_2d)

BATCH_IGNORED = Rule(
    "batch-ignored",
    WRONG,
    Phase.LOWER,
    on="Conv MaxPool AveragePool GlobalAveragePool",
    summary="A convolution or a pool would compute only the first image of its batch",
    why="Aidge's kernels for them have no loop over the batch.",
    example=[
        "float[2,3,5,7] x, float[4,3,3,3] W, float[4] B -> y = Conv(x, W, B)",
        "float[2,3,5,7] x -> y = MaxPool<kernel_shape=[2,2]>(x)",
    ],
    fault=True,
)


@BATCH_IGNORED.detects
def has_several_images(n: Node) -> bool:
    return n.x.dim(0) > 1


@BATCH_IGNORED.treatment("as-channels", on="MaxPool AveragePool GlobalAveragePool")
def pool_batch_as_channels(n: Node, g: Builder) -> Tensor:
    """Pools one image that has the channels of all."""
    return g.like(n, n.x.reshape(1, -1, *n.x.shape[2:]))[0].reshape(*n.y.shape)


@BATCH_IGNORED.treatment("one-by-one", on="Conv")
def convolve_each_image(n: Node, g: Builder) -> Tensor:
    """Convolves each image alone, and joins the results."""
    return g.concat([g.like(n, image)[0] for image in n.x.chunks(n.x.dim(0), 0)], 0)


INTEGER_SUMS = Rule(
    "integer-sums",
    WRONG,
    Phase.LOWER,
    on="Conv",
    summary="A convolution without a bias would add up its products as integers",
    why="""Aidge sums in the type of the bias. With none, a Conv that it has fused with padding or
        a Relu gets the type that is meant for quantized models.""",
    example="float[1,3,5,7] x, float[4,3,3,3] W -> y = Conv<pads=[1,1,1,1]>(x, W)",
    symptom=r"Wrong bias size",
    fault=True,
)


@INTEGER_SUMS.detects
def has_no_bias(n: Node) -> bool | Match:
    """The others get a bias too: a later rewrite may give them padding or a Relu."""
    if n.optional(2):
        return False
    users = [user.op for user in n.y.consumers]
    is_fused = any(Window.of(n).pads) or users == ["Relu"]
    return Match(is_reported=is_fused and users != ["BatchNormalization"])


@INTEGER_SUMS.treatment("zero-bias")
def add_zero_bias(n: Node, g: Builder) -> list[Tensor]:
    """Gives it a bias of zeros."""
    return g.like(n, n.x, n[1], np.zeros(n.y.dim(1), np.float32))


MAX_MIN_NAME_CLASH = Rule(
    "max-min-name-clash",
    FAILS,
    Phase.LOWER,
    on="Max Min Sum",
    summary="A model with more than one Max, Min or Sum does not compile",
    why="The header of each defines the same C++ type.",
    example="""float[3,8] x, float[3,8] A, float[8] B -> t = Tanh(x) a = Max(x, A, t) b = Min(a, B)
        c = Sum(a, b, t) y = Max(c, x)""",
    symptom=r"redefinition of .struct export_cpp::DimsT",
    fault=True,
)


@MAX_MIN_NAME_CLASH.detects
def is_one_of_several(n: Node) -> bool:
    ops = MAX_MIN_NAME_CLASH.ops
    return any(Node(other, n.g).op in ops and other is not n.raw for other in n.raw.graph or ())


@MAX_MIN_NAME_CLASH.treatment("arithmetic", exact=False)
def fold_by_arithmetic(n: Node, g: Builder) -> Tensor:
    """Adds the operands, or multiplies each by 1 or 0 first."""

    def combine(a: Tensor, b: Tensor) -> Tensor:
        if n.op == "Sum":
            return a + b
        if b.is_constant and b.size == 1 and b.rank <= a.rank and not b.array.any():
            return g.Relu(a) if n.op == "Max" else a - g.Relu(a)
        is_first = is_positive(a - b if n.op == "Max" else b - a)
        return is_first * a + (1 - is_first) * b

    return reduce(combine, n.inputs)


BOOL_TENSOR = Rule(
    "bool-tensor",
    FAILS,
    Phase.LOWER,
    on="Cast",
    summary="The model makes, takes or returns a tensor of bools",
    why="Aidge's C++ export has no such type.",
    example="float[3,8] x -> r = Relu(x) b = Cast<to=9>(r) y = Cast<to=1>(b)",
    symptom=r'registrar key: .*"boolean"',
    fault=True,
    advice="export the model with floats as its inputs and outputs",
)


@BOOL_TENSOR.detects
def needs_bools(n: Node) -> bool:
    return n.y.type == ir.DataType.BOOL or (n.x.type == ir.DataType.BOOL and not n.x.producer)


@BOOL_TENSOR.treatment("in-float", exact=False)
def nonzero_in_float(n: Node, g: Builder) -> Tensor:
    """Computes 1.0 or 0.0 in its place."""
    if n.y.is_output or n.x.type == ir.DataType.BOOL or n.y.value in g.whole_numbers:
        raise Declined("an input or an output of the model is bool")
    return is_positive(g.Abs(n.x.to_float())).as_whole(ir.DataType.BOOL)


def _with_inputs(n: Node, change: Callable[[Tensor], Tensor]) -> list[Tensor]:
    return n.g.like(n, *(t and (change(t) if _is_weight(t) else t) for t in n.slots))


def _is_weight(tensor: Tensor) -> bool:
    return tensor.is_constant and tensor.is_float


CONSTANT_RANK = Rule(
    "constant-rank",
    WRONG,
    Phase.GUARD,
    on="Add Sub Mul Div Pow Sum Max Min Concat MatMul",
    summary="A constant that has no axes, or more than four, would be all zeros",
    why="Aidge writes out the values only of constants with one to four axes.",
    example=[
        "float[3,8] x, float c = {2} -> y = Add(x, c)",
        """float[3,8] x, int64[5] s = {1,3,2,2,2}, float[1,3,1,2,2] C ->
            r = Reshape(x, s) y = Add(r, C)""",
    ],
    fault=True,
)


@CONSTANT_RANK.detects
def has_unwritten_constant(n: Node) -> bool:
    return any(_is_weight(tensor) and not 1 <= tensor.rank <= 4 for tensor in n.inputs)


@CONSTANT_RANK.treatment("one-axis")
def store_with_one_axis(n: Node, g: Builder) -> list[Tensor]:
    """Stores it as a vector, with a Reshape where it needs its axes."""

    def stored(constant: Tensor) -> Tensor:
        if constant.rank > 4:
            return g.unfolded("Reshape", constant.reshape(-1), constant.shape)
        return constant.with_rank(1)

    return _with_inputs(n, stored)


FACTOR_LEFT_OUT = Rule(
    "factor-left-out",
    FAILS,
    Phase.GUARD,
    on="Mul",
    summary="A Mul by a constant does not compile",
    why="Aidge takes each constant of a Mul for a quantization scale, and leaves it out.",
    example="float[3,8] x, float[3,8] S -> y = Mul(x, S)",
    symptom=r"_output_0. was not declared",
    fault=True,
)


@FACTOR_LEFT_OUT.detects
def has_constant_factor(n: Node) -> bool:
    return any(map(_is_weight, n.inputs))


@FACTOR_LEFT_OUT.treatment("barrier")
def hide_the_factor(n: Node, g: Builder) -> list[Tensor]:
    """Puts an Identity between the constant and the Mul."""
    return _with_inputs(n, lambda constant: g.unfolded("Identity", constant))
