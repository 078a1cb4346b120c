"""Reductions that Aidge has no kernel for."""

import numpy as np

from doctor.rules.builder import Builder, check_table
from doctor.rules.catalogue.formulas import exp
from doctor.rules.rule import FAILS, UNKNOWN, Match, Phase, Rule
from doctor.rules.views import Node, Tensor

_ROW = "float[3,7] x, int64[1] a = {1}"

MISSING_REDUCTION_KERNEL = Rule(
    "missing-reduction-kernel",
    FAILS,
    Phase.LOWER,
    on="""ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceSumSquare ReduceProd ArgMin CumSum
        CumProd Mean""",
    summary="Aidge has no kernel for this reduction",
    why="Each follows from a sum, a maximum or a matrix product.",
    example=[
        f"{_ROW} -> y = ReduceProd(x, a)",
        f"{_ROW} -> y = ReduceLogSumExp<keepdims=0>(x, a)",
        f"""{_ROW} -> p = ReduceL1(x, a) q = ReduceL2(x, a) r = ReduceSumSquare(x, a)
            b = Abs(x) s = ReduceLogSum(b, a) y = Mean(p, q, r, s)""",
        f"{_ROW} -> y = ArgMin<axis=1>(x)",
        "float[3,7] x, int64 a = {0} -> y = CumSum<exclusive=1, reverse=1>(x, a)",
    ],
    lacks_kernel=True,
)


def reduced_axes(n: Node) -> list[int]:
    listed = sorted({axis % n.x.rank for axis in n[1].ints}) if n.optional(1) else []
    return listed if listed or n.attr("noop_with_empty_axes") else list(range(n.x.rank))


@MISSING_REDUCTION_KERNEL.detects
def may_be_expanded_by_aidge(n: Node) -> Match:
    return Match(consequence=UNKNOWN if n.op in ("ReduceL1", "ReduceL2") else FAILS)


@MISSING_REDUCTION_KERNEL.treatment("decompose", exact=False)
def decompose(n: Node, g: Builder) -> Tensor:
    """Uses the operators that Aidge has."""
    if n.op == "ArgMin":
        return g.ArgMax(-n.x, **n.raw.attributes)
    if n.op == "Mean":
        return sum(n.inputs[1:], n.x) / len(n.inputs)
    if n.op == "CumSum":
        return _running_sum(n)
    if n.op == "CumProd":
        return _running_product(n)
    return _reduce(n.op.removeprefix("Reduce"), n.x, reduced_axes(n)).reshape(*n.y.shape)


def _reduce(kind: str, x: Tensor, axes: list[int]) -> Tensor:
    g = x.g
    match kind:
        case "L1":
            return g.Abs(x).reduce("Sum", axes)
        case "L2":
            return g.Sqrt((x * x).reduce("Sum", axes))
        case "SumSquare":
            return (x * x).reduce("Sum", axes)
        case "LogSum":
            return g.Log(x.reduce("Sum", axes))
        case "LogSumExp":
            top = x.reduce("Max", axes)
            return g.Log(exp(x - top).reduce("Sum", axes)) + top
    for axis in axes:
        while (size := x.dim(axis)) > 1:
            first, second, *odd = x.split([size // 2] * 2 + [1] * (size % 2), axis)
            x = g.concat([first * second, *odd], axis)
    return x


def _running_sum(n: Node) -> Tensor:
    axis = n[1].ints[0]
    size = n.x.dim(axis)
    check_table(size * size)
    earlier = np.triu(np.ones((size, size), np.float32), n.attr("exclusive", 0))
    return n.g.MatMul(
        n.x.move_axis(axis, -1), earlier.T if n.attr("reverse") else earlier
    ).move_axis(-1, axis)


def _running_product(n: Node) -> Tensor:
    """Each round multiplies by a copy that is shifted twice as far as the last."""
    axis = n[1].ints[0] % n.x.rank
    places = np.arange(n.x.dim(axis))

    def shifted(x: Tensor, distance: int) -> Tensor:
        sources = places + (distance if n.attr("reverse") else -distance)
        inside = n.g.constant(np.isin(sources, places).astype(np.float32)).along(axis, x.rank)
        return x.take(sources % len(places), axis) * inside + (1 - inside)

    x = shifted(n.x, 1) if n.attr("exclusive") else n.x
    for power in range((len(places) - 1).bit_length()):
        x *= shifted(x, 2**power)
    return x
