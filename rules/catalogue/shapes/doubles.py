"""The doubles that become float32: those for which that gives the same bits, or all on request.

Such a node computes in float32, and its result is widened again. Its readers then see a widened
float, and the casts between them cancel.
"""

import numpy as np
import onnx_ir as ir

from doctor.rules.engine.rule import UNKNOWN, Rule
from doctor.rules.errors import Declined
from doctor.rules.graph.analyses.readers import SELECTIONS
from doctor.rules.graph.builder import Builder
from doctor.rules.graph.operators import COMPARISONS
from doctor.rules.graph.views import Node, Tensor
from doctor.rules.target import FLOAT32_SUFFICES, SMALL_INTEGERS

_FLOAT, _DOUBLE = ir.DataType.FLOAT, ir.DataType.DOUBLE
_NEVER_ROUNDING = {
    *SELECTIONS,
    *COMPARISONS,
    *"Cast Neg Abs Sign Floor Ceil Round ArgMax ArgMin TopK IsNaN IsInf".split(),
}
_ROUNDING_ONCE = ("Add", "Sub", "Mul", "Div", "Sqrt")
"""A double has over twice the digits, so rounding its result to float32 is as rounding once."""

NARROWED_DOUBLE = Rule(
    "narrowed-double",
    UNKNOWN,
    on="*",
    summary="A node computes in double, and is to compute in float32",
    why="""Aidge's kernels are not registered for double. doctor narrows a node if that provably
        gives the same bits, and otherwise only for `--precision float32` or for a target that
        takes none of its kernels.""",
    example="float[3,8] x -> d = Cast<to=11>(x) r = Relu(d) s = Mul(r, d) y = Cast<to=1>(s)",
    silent=True,
)


@NARROWED_DOUBLE.detects
def can_be_narrowed(n: Node) -> bool:
    if n.raw.domain or not any(tensor.is_double for tensor in n.inputs):
        return False
    if n.is_pinned and n.x.is_constant:  # it makes a constant output, and would be folded away
        return False
    if n.op == "Cast":  # that of a true double ends a computation that stays in double
        return _is_a_widened_float(n.x) or (
            n.g.context.narrows_doubles and bool(n.x.made_by("Cast", True))
        )
    return n.op != "BitCast" and (n.g.context.narrows_doubles or _gives_the_same_bits(n))


def _is_a_widened_float(x: Tensor) -> bool:
    if x.is_constant:
        return np.array_equal(_rounded(x), x.array, equal_nan=True)
    cast = x.made_by("Cast", shared=True)
    if not cast or cast.x.is_double:
        return False
    return cast.x.is_float or cast.x.range.is_exact_in_float


def _rounded(constant: Tensor) -> np.ndarray:
    with np.errstate(over="ignore"):
        return constant.array.astype(np.float32)


def _gives_the_same_bits(n: Node) -> bool:
    if n.op in _ROUNDING_ONCE:
        is_cast = all(user.op == "Cast" and user.attr("to") == _FLOAT for user in n.y.consumers)
        is_exact = is_cast and not n.y.is_output
    elif n.op == "Clip":  # a bound that is left out is the largest number of the type
        is_exact = len(n.inputs) == 3
    else:
        is_exact = n.op in _NEVER_ROUNDING and n.attr("reduction", "none") == "none"
    return is_exact and all(_is_a_widened_float(x) for x in n.inputs if x.is_double)


@NARROWED_DOUBLE.treatment("same-bits")
def narrow_exactly(n: Node, g: Builder) -> list[Tensor]:
    """Computes in float32, where that gives the same bits."""
    if not _gives_the_same_bits(n):
        raise Declined("float32 has too few digits")
    return _in_float32(n)


@NARROWED_DOUBLE.treatment("float32", exact=False)
def narrow(n: Node, g: Builder) -> list[Tensor]:
    """Computes in float32, with 7 digits in place of 16."""
    g.assume(FLOAT32_SUFFICES)
    return _in_float32(n)


def _in_float32(n: Node) -> list[Tensor]:
    inputs = [_as_float32(x) if x and x.is_double else x for x in n.slots]
    if n.op == "Cast":
        return [x.cast(n.y.type) for x in inputs if x]
    results = zip(n.g.restate(n, *inputs), n.outputs, strict=True)
    return [new.cast(_DOUBLE) if old.is_double else new for new, old in results]


def _as_float32(x: Tensor) -> Tensor:
    if x.is_constant:
        return x.g.constant(_rounded(x))
    if not (cast := x.made_by("Cast", shared=True)):
        return x.cast(_FLOAT)
    is_wide = cast.x.type.is_integer() and not cast.x.range.is_exact_in_float
    if is_wide and not x.g.target.takes_own_kernels:
        x.g.assume(SMALL_INTEGERS)
    return cast.x.cast(_FLOAT)
