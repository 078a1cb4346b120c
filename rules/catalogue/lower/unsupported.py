"""For the operators that no other rule knows."""

from functools import cache

from doctor.rules.engine.rule import FAILS, Phase, Rule
from doctor.rules.graph.views import Node
from doctor.rules.registry import all_rules
from doctor.rules.rewrites.definitions import inline_definition
from doctor.rules.rewrites.own_kernel import use_own_kernel

_UNBOUNDED = ("NonZero", "NonMaxSuppression", "Unique", "If", "Loop", "Scan")
"""These are reported as `unbounded-shape` alone."""

UNSUPPORTED_OPERATOR = Rule(
    "unsupported-operator",
    FAILS,
    Phase.LOWER,
    on="*",
    summary="Aidge has no kernel for this operator",
    why="""doctor uses a kernel of its own, or ONNX's definition of the operator in simpler ones,
        where either exists. Otherwise the model is blocked.""",
    example=[
        "float[3,8] x, int64[1] k = {2} -> y1, y2 = TopK(x, k)",
        "float[1,3,5,7] x, float[1,4,6,2] G -> y = GridSample(x, G)",
        """opset 23: float[1,2,3,8] x, float[1,3,4] C, float[1,3,4] S ->
            y = RotaryEmbedding(x, C, S)""",
    ],
)


@cache
def _has_its_own_rule(op: str) -> bool:
    return any(op in r.ops and r.phase is Phase.LOWER and r.lacks_kernel for r in all_rules())


@UNSUPPORTED_OPERATOR.detects
def has_no_kernel(n: Node) -> bool:
    if n.raw.domain:
        return True
    if n.loses_shape and n.op in _UNBOUNDED:
        return False
    if (
        n.op in n.target.kernels
        or _has_its_own_rule(n.op)
        or n.op.startswith(("Sequence", "Optional"))
    ):
        return False
    return n.op not in ("And", "Or", "Xor", "Not", "Clip")  # other rules report and repair these


UNSUPPORTED_OPERATOR.treatment("own-kernel")(use_own_kernel)
UNSUPPORTED_OPERATOR.treatment("definition", exact=False)(inline_definition)
