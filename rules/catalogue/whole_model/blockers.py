"""What is left that no treatment repairs, and where the model could be cut to avoid it."""

import shlex

import onnx
import onnx_ir as ir

from doctor.rules import Node, Rule
from doctor.rules.engine.sweep import Sweeper
from doctor.rules.engine.workspace import Workspace
from doctor.rules.graph.views import subgraphs, values_read

_DEPENDS_ON_DATA = "the size of its result depends on the data"

UNBOUNDED_SHAPE = Rule(
    "unbounded-shape",
    summary="The size of a result depends on the data",
    why="""NonZero, NonMaxSuppression, Unique, or a loop that the data ends, give results that no
        fixed buffer fits. Cut the model before them with --outputs and do that step yourself.""",
    example="float[3,8] x -> r = Relu(x) y = NonZero(r)",
    is_required=True,
)


def report(sweeper: Sweeper, is_static: bool) -> bool:
    """Names root causes only: a node that follows a blocker is not one. True if there are any."""
    space = sweeper.space
    cut_off: set[ir.Node] = set()
    causes = []
    for n in space.nodes():
        refusal = sweeper.refusals.get(n.raw)
        if not cut_off.isdisjoint(n.raw.predecessors()):
            cut_off.add(n.raw)
        elif subgraphs(n.raw) or (is_static and _is_unbounded(n, refusal is not None)):
            is_explained = refusal is not None and refusal.rule.on != "*"
            reason = refusal.reason if refusal and is_explained else _DEPENDS_ON_DATA
            reason = "C++ cannot return a list" if n.op == "SequenceConstruct" else reason
            causes.append((UNBOUNDED_SHAPE, n, reason))
            cut_off.add(n.raw)
        elif refusal and is_static:
            causes.append((refusal.rule, n, refusal.reason or refusal.match.detail))
            cut_off.add(n.raw)
    names = _last_tensors(space, cut_off) if causes else []
    cut = "--outputs " + " ".join(map(shlex.quote, names))
    advice = f"add {cut} to cut the model before it, and do the rest in your own code"
    for rule, n, reason in causes:
        steps = filter(None, [rule.advice, advice if names else ""])
        detail = f"{n.op}: {reason}" if reason else n.op
        space.block(rule, space.origins(n.raw), detail, "; or ".join(steps))
    return bool(causes)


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
