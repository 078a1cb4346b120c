"""What is left that no treatment repairs, and where the model could be cut to avoid it."""

import shlex
from dataclasses import replace

import onnx
import onnx_ir as ir

from doctor.rules import Node, Rule, Tensor
from doctor.rules.catalogue.normalise import lengths
from doctor.rules.engine.cuts import last_tensors
from doctor.rules.engine.rule import Match
from doctor.rules.engine.sweep import Refusal, Sweeper
from doctor.rules.graph.primitives import TRIM, is_primitive, is_trimmed
from doctor.rules.graph.views import is_static, subgraphs, values_read
from doctor.rules.lengths.operators import EITHER

_DEPENDS_ON_DATA = "the size of its result depends on the data"
_LAST_RESORT = "export the model again without this step, and do that step in your own code"
_LARGEST_SETTING = 8

UNSUPPORTED_MODEL = Rule(
    "unsupported-model",
    summary="The model as a whole is beyond what doctor can export",
    why="""Its inputs must be tensors of real numbers with a known rank, and it must stay within
        doctor's limits on size.""",
    example="seq(float[2]) x -> y = ConcatFromSequence<axis=0>(x)",
    is_required=True,
)

UNBOUNDED_SHAPE = Rule(
    "unbounded-shape",
    summary="The size of a result depends on the data",
    why="""A loop that nothing bounds, or a list, gives a result that no fixed buffer fits. So
        does an operator that doctor cannot run on a tensor of varying length. Cut the model before
        it with --outputs and do that step yourself.""",
    example="""float x, bool go = {1}, float top = {9} ->
        y = Loop(, go, x) <body = b (int64 i, bool c, float v) => (bool d, float w) {
            w = Add(v, v) d = Less(w, top) }>""",
    is_required=True,
)


def report(sweeper: Sweeper, has_sizes: bool) -> bool:
    """Names root causes only: a node that follows a blocker is not one. True if there are any."""
    space = sweeper.space
    cut_off: set[ir.Node] = set()
    causes = []
    for n in space.nodes():
        if not cut_off.isdisjoint(n.raw.predecessors()):
            cut_off.add(n.raw)
        elif cause := _cause(n, sweeper.refusals.get(n.raw), has_sizes):
            causes.append((n, cause))
            cut_off.add(n.raw)
    names = last_tensors(space, cut_off) if causes else []
    for n, cause in causes:
        op = "If or Loop" if n.op == EITHER else n.op
        detail = f"{op}: {cause.reason}" if cause.reason else op
        space.block(cause.rule, space.origins(n.raw), detail, _advice(n, cause, names))
    return bool(causes)


def _advice(n: Node, cause: Refusal, cut: list[str]) -> str:
    steps = [cause.advice]
    needs_values = cause.rule is UNBOUNDED_SHAPE or "at run time" in cause.reason
    if needs_values and (settings := _deciding_inputs(n)):
        flags = " ".join(f"--const {shlex.quote(name)}=VALUE" for name in settings)
        steps.append(f"add {flags} if that never changes")
    if cut:
        flag = shlex.join(["--outputs", *cut])
        steps.append(f"add {flag} to cut the model before it, and do the rest in your own code")
    return "; or ".join(filter(None, steps)) or _LAST_RESORT


def _cause(n: Node, refusal: Refusal | None, has_sizes: bool) -> Refusal | None:
    if is_primitive(n.raw, TRIM) or (n.op == "Loop" and n.is_pinned):
        return None
    if refusal and refusal.is_a_fault:
        return refusal
    if refusal and refusal.rule is lengths.DATA_DEPENDENT_LENGTH:
        return replace(refusal, rule=UNBOUNDED_SHAPE)
    unbounded = Refusal(UNBOUNDED_SHAPE, Match(), _DEPENDS_ON_DATA)
    if n.op == "SequenceConstruct" and has_sizes:
        return replace(unbounded, reason="C++ cannot return a list")
    if subgraphs(n.raw) or (has_sizes and _is_unbounded(n, refusal is not None)):
        is_explained = refusal is not None and refusal.rule.on != "*"
        return replace(refusal, rule=UNBOUNDED_SHAPE) if refusal and is_explained else unbounded
    if any(is_trimmed(tensor.value) for tensor in n.inputs):
        return replace(unbounded, reason="doctor cannot run it on a tensor whose length varies")
    if refusal is None or not has_sizes:
        return None
    reason = refusal.reason or refusal.match.detail
    return replace(refusal, reason=reason, advice=refusal.advice or refusal.rule.advice)


def _is_unbounded(n: Node, was_refused: bool) -> bool:
    if not n.loses_shape or not was_refused:
        return n.loses_shape
    return onnx.defs.has(n.op) and n.raw.domain == "" and n.y.value.type is not None


def _deciding_inputs(n: Node) -> list[str]:
    """The model's small inputs of whole numbers from which alone some operand is computed."""
    found: dict[ir.Value, None] = {}
    for operand in n.inputs:
        sources = _inputs_behind(operand.value)
        if all(_is_a_setting(Tensor(value, n.g)) for value in sources):
            found |= sources
    return [value.name or "" for value in found]


def _inputs_behind(value: ir.Value) -> dict[ir.Value, None]:
    seen, waiting = {value: None}, [value]
    while waiting:
        if producer := waiting.pop().producer():
            new = [source for source in values_read(producer) if source not in seen]
            seen |= dict.fromkeys(new)
            waiting += new
    return {source: None for source in seen if source.is_graph_input()}


def _is_a_setting(x: Tensor) -> bool:
    return is_static(x.value) and x.type.numpy().kind in "iub" and x.size <= _LARGEST_SETTING
