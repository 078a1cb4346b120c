"""The doubles that a model needs as such. All others become float32.

Every double is first written as a float32 that stands in for it, so that other rules meet only
floats. A node that reads such a stand-in is then put back in double.
"""

import numpy as np
import onnx_ir as ir

from doctor.rules import Builder, Declined, Node, Rule, Tensor
from doctor.rules.engine.rule import UNKNOWN
from doctor.rules.graph.folding import IN_FULL, stored_as_it_is
from doctor.rules.graph.readers import COMPARISONS, casts_to_whole, is_decided_on
from doctor.rules.targets.target import SMALL_INTEGERS

_DOUBLE = ir.DataType.DOUBLE
_OPERATORS = [
    *"Identity Reshape Flatten Squeeze Unsqueeze Transpose Slice Expand Tile Split Concat".split(),
    *"Neg Abs Sign Relu Floor Ceil Round Sqrt Log Exp Sin Cos Clip Where".split(),
    *"Add Sub Mul Div Mod Pow Max Min ReduceSum ReduceMean ReduceMax ReduceMin CumSum".split(),
    *["ArgMax", "ArgMin", "MatMul", "Gather", *COMPARISONS],
]

DOUBLE_NEEDED = Rule(
    "double-needed",
    UNKNOWN,
    on=" ".join(["Cast", *_OPERATORS]),
    summary="The model computes in double where float32 would give another answer",
    why="""A time stamp has more digits than float32 holds, and a rounding or a comparison can
        depend on the rest of them.""",
    example="""int64[3,8] x, double k = {86400} -> d = Cast<to=11>(x) q = Div(d, k) f = Floor(q)
        y = Cast<to=7>(f)""",
    silent=True,
)


def keep_double(n: Node, g: Builder) -> Tensor:
    """Keeps the double, in doctor's own kernels, if large integers or a decision depend on it."""
    if n.attr("to") != _DOUBLE or n.x.is_constant or n.x.value in g.doubles:
        raise Declined("it makes no new double")
    is_wide = n.x.type.is_integer() and not n.x.range.is_exact_in_float
    is_used = any(user.op in _OPERATORS or casts_to_whole(user) for user in n.y.consumers)
    if not is_used or not (is_wide or is_decided_on(n.y)):
        raise Declined("float32 gives the same answers")
    if g.target.takes_own_kernels:
        return _stand_in(_cast(n.x, _DOUBLE))
    if is_wide:
        g.assume(SMALL_INTEGERS)
    return n.x.to_float()


@DOUBLE_NEEDED.detects
def reads_a_stand_in(n: Node) -> bool:
    if n.op in ("Max", "Min") and len(n.inputs) != 2:
        return False
    if n.op == "Gather" and not n[1].is_constant:
        return False  # its indices have yet to be clamped
    return any(tensor.value in n.g.doubles for tensor in n.inputs)


@DOUBLE_NEEDED.treatment("own-kernel")
def compute_in_double(n: Node, g: Builder) -> list[Tensor]:
    """Uses doctor's own C++ kernel for double. An unmodified Aidge cannot export the result."""
    results = g.like(n, *(t and (_as_double(t) if t.is_float else t) for t in n.slots))
    g.run_in_own_kernel(g.pending[-1])
    return [_stand_in(y) if y.type == _DOUBLE else y for y in results]


def _as_double(x: Tensor) -> Tensor:
    if x.value in x.g.doubles:
        return Tensor(x.g.doubles[x.value], x.g)
    if not x.is_constant:
        return _cast(x, _DOUBLE)
    digits = x.value.meta[IN_FULL].numpy() if IN_FULL in x.value.meta else x.array
    return Tensor(stored_as_it_is(ir.Tensor(np.asarray(digits, np.float64))), x.g)


def _stand_in(double: Tensor) -> Tensor:
    result = _cast(double, ir.DataType.FLOAT)
    double.g.doubles[result.value] = double.value
    return result


def _cast(x: Tensor, kind: ir.DataType) -> Tensor:
    result = x.g.Cast(x, to=int(kind))
    x.g.run_in_own_kernel(x.g.pending[-1])
    return result
