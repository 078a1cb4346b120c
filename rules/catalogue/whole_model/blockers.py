"""What is left that no treatment repairs, and where the model could be cut to avoid it."""

import shlex
from dataclasses import replace

import onnx
import onnx_ir as ir

from doctor.rules import Node, Rule
from doctor.rules.catalogue.normalise import lengths
from doctor.rules.engine.rule import Match
from doctor.rules.engine.sweep import Refusal, Sweeper
from doctor.rules.engine.workspace import Workspace
from doctor.rules.graph.primitives import TRIM, is_primitive, is_trimmed
from doctor.rules.graph.views import subgraphs, values_read
from doctor.rules.lengths.operators import EITHER

_DEPENDS_ON_DATA = "the size of its result depends on the data"

UNBOUNDED_SHAPE = Rule(
    "unbounded-shape",
    summary="The size of a result depends on the data",
    why="""A loop that the data ends, or a list, gives a result that no fixed buffer fits. So does
        an operator that doctor cannot run on a tensor of varying length. Cut the model before it
        with --outputs and do that step yourself.""",
    example="""float[8] x, float z = {0}, float[2] s = {1,2} -> k = Greater(x, z) c = Compress(x, k)
        y = Einsum<equation="i,j">(c, s)""",
    is_required=True,
)


def report(sweeper: Sweeper, is_static: bool) -> bool:
    """Names root causes only: a node that follows a blocker is not one. True if there are any."""
    space = sweeper.space
    cut_off: set[ir.Node] = set()
    causes = []
    for n in space.nodes():
        if not cut_off.isdisjoint(n.raw.predecessors()):
            cut_off.add(n.raw)
        elif cause := _cause(n, sweeper.refusals.get(n.raw), is_static):
            causes.append((n, cause))
            cut_off.add(n.raw)
    names = _last_tensors(space, cut_off) if causes else []
    cut = "--outputs " + " ".join(map(shlex.quote, names))
    advice = f"add {cut} to cut the model before it, and do the rest in your own code"
    for n, cause in causes:
        steps = filter(None, [cause.advice, advice if names else ""])
        op = "If" if n.op == EITHER else n.op
        detail = f"{op}: {cause.reason}" if cause.reason else op
        space.block(cause.rule, space.origins(n.raw), detail, "; or ".join(steps))
    return bool(causes)


def _cause(n: Node, refusal: Refusal | None, is_static: bool) -> Refusal | None:
    if is_primitive(n.raw, TRIM):
        return None
    if refusal and refusal.rule is lengths.DATA_DEPENDENT_LENGTH:
        return replace(refusal, rule=UNBOUNDED_SHAPE)
    unbounded = Refusal(UNBOUNDED_SHAPE, Match(), _DEPENDS_ON_DATA)
    if n.op == "SequenceConstruct" and is_static:
        return replace(unbounded, reason="C++ cannot return a list")
    if subgraphs(n.raw) or (is_static and _is_unbounded(n, refusal is not None)):
        is_explained = refusal is not None and refusal.rule.on != "*"
        return replace(refusal, rule=UNBOUNDED_SHAPE) if refusal and is_explained else unbounded
    if any(is_trimmed(tensor.value) for tensor in n.inputs):
        return replace(unbounded, reason="doctor cannot run it on a tensor whose length varies")
    if refusal is None or not is_static:
        return None
    reason = refusal.reason or refusal.match.detail
    return replace(refusal, reason=reason, advice=refusal.advice or refusal.rule.advice)


def _is_unbounded(n: Node, was_refused: bool) -> bool:
    if not n.loses_shape or not was_refused:
        return n.loses_shape
    return onnx.defs.has(n.op) and n.raw.domain == "" and n.y.value.type is not None


def _last_tensors(space: Workspace, cut_off: set[ir.Node]) -> list[str]:
    """The user's names for the tensors that cross into the part that cannot be exported."""
    crossing = [v for node in space.graph if node in cut_off for v in values_read(node)]
    stack, seen, names = [*space.graph.outputs, *crossing][::-1], set(), []
    while stack:
        value = stack.pop()
        producer = value.producer()
        if value in seen or producer is None or producer in cut_off or producer not in space.traces:
            continue
        seen.add(value)
        if value in space.originals:
            names.append(space.originals[value])
        elif producer.graph is space.graph:
            stack += values_read(producer)
    return names
