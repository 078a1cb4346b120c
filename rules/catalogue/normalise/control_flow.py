"""If, Loop and Scan become straight-line code."""

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from doctor.rules import Builder, Declined, Node, Rule, Tensor, limits
from doctor.rules.catalogue.normalise.constants import hoist
from doctor.rules.graph.views import is_static
from doctor.rules.rewrites.all_trips import scan_all_at_once

_COUNTING = """Identity Cast Add Sub Mul Div Mod Not And Or Equal Less LessOrEqual Greater
    GreaterOrEqual""".split()

BRANCH = Rule(
    "branch",
    on="If",
    summary="The model has an If",
    why="Aidge exports no subgraphs, even when the condition is a constant.",
    example=[
        """float[3,8] x, bool c = {1} -> y = If(c) <
            then_branch = a () => (float[3,8] r) { r = Relu(x) },
            else_branch = b () => (float[3,8] t) { t = Tanh(x) }>""",
        """float[3,8] x, float z = {0} -> s = ReduceSum<keepdims=0>(x) c = Greater(s, z) y = If(c) <
            then_branch = a () => (float[3,8] r) { r = Relu(x) },
            else_branch = b () => (float[3,8] t) { t = Tanh(x) }>""",
    ],
    symptom=r"\[If\]",
    advice="fix the input that decides it with --const",
)


@BRANCH.treatment("inline")
def inline_taken_branch(n: Node, g: Builder) -> list[Tensor]:
    """Keeps only the branch that a constant condition takes."""
    if not n.x.is_constant:
        raise Declined("its condition depends on the data")
    return g.inline(n.attr("then_branch" if n.x.array.any() else "else_branch"), [])


@BRANCH.treatment("select")
def compute_both_branches(n: Node, g: Builder) -> list[Tensor]:
    """Computes both branches and picks one result."""
    first, second = n.attr("then_branch"), n.attr("else_branch")
    pairs = zip(first.outputs, second.outputs, strict=True)
    if not all(is_static(a) and is_static(b) and a.shape == b.shape for a, b in pairs):
        raise Declined("its branches do not declare the same fixed shapes")
    return [g.Where(n.x.reshape(), a, b) for a, b in _both_results(n)]


def _both_results(n: Node) -> list[tuple[Tensor, Tensor]]:
    if not n.g.computes_both_branches:
        raise Declined("one of its branches does not fit these inputs")
    first, second = (n.g.inline(n.attr(name), []) for name in ("then_branch", "else_branch"))
    return list(zip(first, second, strict=True))


@BRANCH.treatment("select-later")
def compute_both_whatever_their_shapes(n: Node, g: Builder) -> list[Tensor]:
    """Likewise for branches that declare no shapes, or whose results differ in length."""
    if g.has_open_dimensions:
        raise Declined("its shapes are not fixed")
    return [g.placeholder("Either", n.x, a, b) for a, b in _both_results(n)]


LOOP = Rule(
    "loop",
    on="Loop Scan",
    summary="The model has a Loop or a Scan",
    why=f"""Aidge exports no subgraphs. One with a fixed number of trips, up to
        {limits.LOOP_TRIPS:,}, is unrolled.""",
    example=[
        """float[3,8] x, int64 trips = {3}, bool go = {1} -> y1, y2 = Loop(trips, go, x) <
            body = b (int64 i, bool c, float[3,8] v) => (bool d, float[3,8] w, float[3,8] each) {
                d = Identity(c) t = Tanh(v) w = Add(t, x) each = Relu(w) }>""",
        """float[3,8] x, int64 most = {99}, bool go = {1}, int64 last = {2} ->
            y = Loop(most, go, x) <
            body = b (int64 i, bool c, float[3,8] v) => (bool d, float[3,8] w) {
                d = Less(i, last) t = Tanh(v) w = Add(t, x) }>""",
        """float[4,3] x, float[3] S -> y1, y2 = Scan(S, x) <num_scan_inputs=1,
            scan_input_directions=[1], scan_output_axes=[1],
            body = b (float[3] sum, float[3] item) => (float[3] total, float[3] each) {
                total = Add(sum, item) each = Tanh(total) }>""",
        """float[2,3] x, float[2000,3] W, int64[1] a = {1} -> same, y = Scan(x, W) <
            num_scan_inputs=1, body = b (float[2,3] v, float[3] row) => (float[2,3] w, float[2] d) {
                w = Identity(v) apart = Sub(v, row) d = ReduceSumSquare<keepdims=0>(apart, a) }>""",
    ],
    symptom=r"\[(Loop|Scan)\]",
)


@LOOP.treatment("unroll", on="Loop")
def unroll_loop(n: Node, g: Builder) -> list[Tensor]:
    """Repeats the body once for each trip."""
    body, state = n.attr("body"), n.inputs[sum(t is not None for t in n.slots[:2]) :]
    collected = []
    for trip in range(_trips(n, body, state)):
        _, *results = g.inline(body, [*_counters(g, trip), *state])
        state, items = results[: len(state)], results[len(state) :]
        collected.append(items)
    if not collected and len(n.outputs) > len(state):
        raise Declined("it never runs, so what it collects is empty")
    return [*state, *(_stack(g, items, 0) for items in zip(*collected, strict=True))]


LOOP.treatment("all-at-once", on="Scan", exact=False)(scan_all_at_once)


@LOOP.treatment("unroll", on="Scan")
def unroll_scan(n: Node, g: Builder) -> list[Tensor]:
    """Repeats the body once for each trip."""
    if n.opset < 9:
        return _unroll_for_each_item(n)
    return _unroll_scan(n, n.inputs, n.attr("scan_input_directions"))


def _unroll_for_each_item(n: Node) -> list[Tensor]:
    """In opset 8, every operand starts with an axis for the batch."""
    if n.optional(0):
        raise Declined("it has sequence lengths")
    items = ([n.g.Gather(x, np.int64(i)) for x in n.inputs] for i in range(n.inputs[0].dim(0)))
    results = [_unroll_scan(n, item, n.attr("directions")) for item in items]
    return [_stack(n.g, each, 0) for each in zip(*results, strict=True)]


def _unroll_scan(n: Node, operands: list[Tensor], directions: list[int] | None) -> list[Tensor]:
    g, count = n.g, n.attr("num_scan_inputs")
    state, scanned = operands[:-count], operands[-count:]
    axes, backwards = n.attr("scan_input_axes", [0] * count), directions or [0] * count
    trips, collected = _checked(scanned[0].dim(axes[0])), []
    for trip in range(trips):
        items = [
            g.Gather(x, np.int64(trips - 1 - trip if backward else trip), axis=axis)
            for x, axis, backward in zip(scanned, axes, backwards, strict=True)
        ]
        results = g.inline(n.attr("body"), [*state, *items])
        state = results[: len(state)]
        collected.append(results[len(state) :])
    zeros = [0] * (len(n.outputs) - len(state))
    axes, backwards = (n.attr(f"scan_output_{name}", zeros) for name in ("axes", "directions"))
    series = zip(zip(*collected, strict=True), axes, backwards, strict=True)
    return [*state, *(_stack(g, s[::-1] if backward else s, axis) for s, axis, backward in series)]


def _stack(g: Builder, items: Sequence[Tensor], axis: int) -> Tensor:
    return g.concat([g.Unsqueeze(item, [axis]) for item in items], axis)


def _counters(g: Builder, trip: int) -> list[Tensor]:
    return [g.constant(np.int64(trip)), g.constant(np.bool_(True))]


def _checked(trips: int) -> int:
    if trips > limits.LOOP_TRIPS:
        raise Declined(f"it runs more than {limits.LOOP_TRIPS:,} times")
    return trips


def _trips(n: Node, body: ir.Graph, state: Sequence[Tensor | None]) -> int:
    """Runs as much of the body as is constant, until the condition fails."""
    most, condition = n.optional(0), n.optional(1)
    if most is not None and not most.is_constant:
        raise Declined("its number of trips depends on the data")
    limit = most.ints[0] if most is not None else limits.LOOP_TRIPS + 1
    if condition is None:
        return _checked(limit)
    for trip in range(min(limit, limits.LOOP_TRIPS + 1)):
        if condition is None or not condition.is_constant:
            raise Declined("when it stops depends on the data")
        if not condition.array.any():
            return trip
        condition, *results = _constant_results(n.g, body, [*_counters(n.g, trip), *state])
        state = results[: len(state)]
    return _checked(limit)


def _constant_results(
    g: Builder, body: ir.Graph, arguments: Sequence[Tensor | None]
) -> list[Tensor | None]:
    known = {v: a for v, a in zip(body.inputs, arguments, strict=True) if a and a.is_constant}

    def lookup(value: ir.Value) -> Tensor | None:
        is_outer_constant = value.const_value is not None and value not in body.inputs
        return Tensor(value, g) if is_outer_constant else known.get(value)

    for node in body:
        inputs = [lookup(value) for value in node.inputs if value is not None]
        if (inner := Node(node, g)).op == "Constant":
            known[node.outputs[0]] = hoist(inner, g)
        elif inner.op in _COUNTING and all(inputs):
            known[node.outputs[0]] = g.op(inner.op, *inputs, **node.attributes)
    return [lookup(value) for value in body.outputs]
