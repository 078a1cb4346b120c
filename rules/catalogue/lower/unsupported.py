"""For the operators that no other rule knows."""

from doctor.rules import Node, Rule
from doctor.rules.catalogue.lower.integers import INTEGER_TENSOR
from doctor.rules.engine.rule import Match, Phase
from doctor.rules.engine.sweep import Sweeper
from doctor.rules.graph.legality import illegal_type
from doctor.rules.rewrites.definitions import inline_definition
from doctor.rules.rewrites.own_kernel import use_own_kernel

_ONLY_FOR_THE_TUNED = ("Loop", "PadRows", "Length")
"""fixed.onnx may keep these, though not even doctor's own export with Aidge takes them."""

_UNBOUNDED = ("NonZero", "NonMaxSuppression", "Unique", "If", "Loop", "Scan")
"""These are reported as `unbounded-shape` alone."""

_DOMAINS_OF_QONNX = ("qonnx.", "finn.", "onnx.brevitas")
_TO_QCDQ = (
    "convert the model from QONNX to QCDQ, which is standard ONNX: with Brevitas's "
    "export_onnx_qcdq, or with qonnx's converter"
)

UNSUPPORTED_OPERATOR = Rule(
    "unsupported-operator",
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


@UNSUPPORTED_OPERATOR.detects
def has_no_kernel(n: Node) -> bool | Match:
    if n.raw.domain.startswith(_DOMAINS_OF_QONNX):
        return Match(advice=_TO_QCDQ)
    if n.raw.domain:
        return n.op not in n.g.context.lowered_elsewhere
    if n.has_kernel or n.op in (*n.g.context.lowered_elsewhere, "And", "Or", "Xor", "Not"):
        return False
    is_unbounded = n.op in _UNBOUNDED and n.loses_shape
    return not is_unbounded and not n.op.startswith(("Sequence", "Optional"))


UNSUPPORTED_OPERATOR.treatment("own-kernel")(use_own_kernel)
UNSUPPORTED_OPERATOR.treatment("definition", exact=False)(inline_definition)


def lower_late_nodes(sweeper: Sweeper) -> None:
    """The steps after lowering may have used an operator that the target lacks."""
    for n in sweeper.space.nodes():
        if n.is_pinned and not n.has_kernel:
            sweeper.settle(n.raw, [Phase.LOWER])


def block_what_is_illegal(sweeper: Sweeper) -> bool:
    """The last look at the finished graph, by the target's declaration alone. True if it blocks."""
    space = sweeper.space
    faults = [
        (n, problem)
        for n in space.nodes()
        if not sweeper.is_left_alone(n)
        if (problem := _what_is_illegal(n, space.is_on(INTEGER_TENSOR)))
    ]
    for n, problem in faults:
        space.block(UNSUPPORTED_OPERATOR, space.origins(n.raw), f"{problem} is left in the end", "")
    return bool(faults)


def _what_is_illegal(n: Node, types_matter: bool) -> str | None:
    if n.raw in n.g.own_kernels and n.target.own_kernel_types(n.raw.op_type):
        return None
    if n.target.takes(n.raw) or (n.raw in n.g.own_kernels and n.kind in _ONLY_FOR_THE_TUNED):
        return None
    if not n.has_kernel:
        return n.op
    if n.is_pinned and n.op in ("Reshape", "Identity") and n.g.effects.not_portable:
        return None  # doctor's own export declares each tensor's type, and these only copy bytes
    kind = illegal_type(n) if types_matter else None
    return kind and f"{n.op} of {kind}"
