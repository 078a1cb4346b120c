"""Elementwise mathematics."""

import numpy as np

from doctor.rules.engine.rule import FAILS, UNKNOWN, WRONG, Match, Phase, Rule
from doctor.rules.errors import Declined
from doctor.rules.graph.builder import Builder
from doctor.rules.graph.readers import is_rounded_or_compared
from doctor.rules.graph.views import Node, Tensor
from doctor.rules.rewrites.formulas import exp, floor, sign
from doctor.rules.rewrites.own_kernel import use_own_kernel

NEG_IN_PLACE = Rule(
    "neg-in-place",
    WRONG,
    Phase.LOWER,
    on="Neg",
    summary="A Neg after another operator would do nothing",
    why="""Aidge runs it in place, and its kernel returns at once when input and output are one
        buffer.""",
    example="float[3,8] x -> t = Tanh(x) y = Neg(t)",
    fault=True,
)


@NEG_IN_PLACE.detects
def may_run_in_place(n: Node) -> Match:
    return Match(is_reported=n.x.producer is not None)


@NEG_IN_PLACE.treatment("multiply")
def negate_by_multiplying(n: Node, g: Builder) -> Tensor:
    """Multiplies by -1."""
    return -n.x


MISSING_MATH_KERNEL = Rule(
    "missing-math-kernel",
    FAILS,
    Phase.LOWER,
    on="Exp Floor Ceil Sign Sinh Cosh Acos Sin Cos Tan Atan Asinh Acosh Atanh Mod",
    summary="Aidge has no kernel for this function",
    why="Some follow from functions that it has. The others get a kernel of doctor's own.",
    example=[
        """float[3,8] x -> a = Floor(x) b = Ceil(x) c = Sign(x) t = Tanh(x) d = Exp(t) e = Sinh(t)
            f = Cosh(t) y = Concat<axis=0>(a, b, c, d, e, f)""",
        "float[3,8] x -> a = Sin(x) b = Cos(x) c = Atan(x) y = Sum(a, b, c)",
    ],
    lacks_kernel=True,
)


@MISSING_MATH_KERNEL.treatment("formula", on="Exp Floor Ceil Sign Sinh Cosh Acos", exact=False)
def by_formula(n: Node, g: Builder) -> Tensor:
    """Computes it from the functions that Aidge has."""
    x = n.x
    match n.op:
        case "Exp":
            return exp(x)
        case "Floor":
            return floor(x)
        case "Ceil":
            return -floor(-x)
        case "Sign":
            return sign(x)
        case "Acos":
            return np.pi / 2 - g.Asin(x)
    root = exp(g.Abs(x) * 0.5)  # exp(x) itself overflows before the result does
    cosh = root * 0.5 * root + exp(-g.Abs(x)) * 0.5
    return cosh if n.op == "Cosh" else cosh * g.Tanh(x)


MISSING_MATH_KERNEL.treatment("own-kernel")(use_own_kernel)

ERF_AT_ZERO = Rule(
    "erf-at-zero",
    UNKNOWN,
    Phase.LOWER,
    on="Erf",
    summary="An Erf would not give 0 for 0, and a comparison depends on that",
    why="Aidge's approximation gives 1e-9 there.",
    example="float[3,8] x -> r = Relu(x) e = Erf(r) y = Sign(e)",
)


@ERF_AT_ZERO.detects
def is_compared_with_zero(n: Node) -> bool:
    if all(user.op == "Mul" for user in n.y.consumers):  # as it is once treated
        return False
    has_sign_taken = any(user.op == "Sign" for user in n.y.consumers)
    return 0 in n.x.range and (has_sign_taken or is_rounded_or_compared(n.y))


@ERF_AT_ZERO.treatment("mask")
def mask_the_zeros(n: Node, g: Builder) -> Tensor:
    """Multiplies the result by 0 where the input is 0."""
    return g.Erf(n.x) * (g.Abs(n.x) > 0)


LOWER_RANK_OPERAND = Rule(
    "lower-rank-operand",
    WRONG,
    Phase.LOWER,
    on="Max Min Sum Equal",
    summary="An operand of Max, Min, Sum or Equal has fewer axes than the result",
    why="Aidge's kernel for these reads as many sizes from each operand as the result has axes.",
    example="float[3,8] x, float[8] C -> y = Min(x, C)",
    fault=True,
)


@LOWER_RANK_OPERAND.detects
def has_lower_rank_operand(n: Node) -> bool:
    return any(tensor.rank < n.y.rank for tensor in n.inputs)


@LOWER_RANK_OPERAND.treatment("full-rank")
def with_full_rank(n: Node, g: Builder) -> list[Tensor]:
    """Adds the leading axes of size 1."""
    return g.like(n, *(tensor.with_rank(n.y.rank) for tensor in n.inputs))


COMPARISON_IN_PLACE = Rule(
    "comparison-in-place",
    WRONG,
    Phase.LOWER,
    on="Equal Greater GreaterOrEqual Less LessOrEqual",
    summary="A comparison would overwrite an operand that it has yet to read",
    why="""Aidge runs it in place if an operand takes as many bytes as the result. Four bools take
        as many as one float, so that happens when the operand is broadcast four times.""",
    example="""float[5,3] x, int64[3] s = {5,1,3}, float[1,4,1] C ->
        t = Tanh(x) r = Reshape(t, s) g = Greater(r, C) y = Cast<to=1>(g)""",
    fault=True,
)


def _could_hold_the_result(n: Node, operand: Tensor) -> bool:
    return not operand.is_constant and operand.size * 4 == n.y.size


@COMPARISON_IN_PLACE.detects
def has_operand_of_equal_bytes(n: Node) -> bool:
    return any(_could_hold_the_result(n, operand) for operand in n.inputs)


@COMPARISON_IN_PLACE.treatment("expand")
def expand_that_operand(n: Node, g: Builder) -> list[Tensor]:
    """Expands the operand to the shape of the result."""
    return g.like(
        n, *(t.expand(n.y.shape) if _could_hold_the_result(n, t) else t for t in n.inputs)
    )


WHERE_BROADCAST = Rule(
    "where-broadcast",
    FAILS,
    Phase.LOWER,
    on="Where",
    summary="The operands of a Where have different shapes",
    why="Aidge's kernel does not broadcast, and asserts that they are the same.",
    symptom=r"should have the same shape",
    example="float[3,8] x, float z = {0}, float[8] V -> c = Greater(x, z) y = Where(c, x, V)",
)


@WHERE_BROADCAST.detects
def broadcasts(n: Node) -> bool:
    return n.op not in n.target.kernels or any(t.shape != n.y.shape for t in n.inputs)


@WHERE_BROADCAST.treatment("expand")
def expand_operands(n: Node, g: Builder) -> Tensor:
    """Expands each to the shape of the result."""
    if n.op not in n.target.kernels:
        raise Declined("the target has no Where")
    return g.Where(*(tensor.expand(n.y.shape) for tensor in n.inputs))


@WHERE_BROADCAST.treatment("arithmetic")
def select_by_arithmetic(n: Node, g: Builder) -> Tensor:
    """Multiplies each operand by 1 or 0 and adds them, which needs both to be finite."""
    if any(t.is_constant and not np.isfinite(t.array).all() for t in n.inputs[1:]):
        raise Declined("an operand is infinite")
    if n.target.has_non_finite_values and not n.y.range.is_finite:
        raise Declined("an operand may be infinite or NaN")
    chosen = n.x.to_float()
    return chosen * n[1] + (1 - chosen) * n[2]
