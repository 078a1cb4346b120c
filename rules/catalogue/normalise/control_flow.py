"""An If becomes straight-line code, and so does a short Loop or Scan."""

import math
from collections.abc import Sequence
from functools import reduce

import numpy as np
import onnx_ir as ir

from doctor.rules import Builder, Declined, Node, Rule, Tensor, limits
from doctor.rules.catalogue.normalise.constants import hoist
from doctor.rules.graph.analyses.guards import Guard
from doctor.rules.graph.analyses.intervals import Interval
from doctor.rules.graph.views import is_static
from doctor.rules.lengths.counts import counts_of, is_fixed
from doctor.rules.lengths.entries import sizes_in
from doctor.rules.lengths.loops import kept_loop, kept_scan
from doctor.rules.lengths.padded import Padded, trimmed
from doctor.rules.rewrites.all_trips import scan_all_at_once

_COUNTING = """Identity Cast Add Sub Mul Div Mod Not And Or Equal Less LessOrEqual Greater
    GreaterOrEqual""".split()
_FEW_TRIPS = 8
_ENDLESS = 2**31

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
    return [g.Where(*choice) for choice in _both_results(n)]


def _both_results(n: Node) -> list[tuple[Tensor, Tensor, Tensor]]:
    """For each output, the condition and the result of each branch."""
    if not n.g.context.computes_both_branches:
        raise Declined("one of its branches does not fit these inputs")
    condition = n.x.reshape()
    first = n.g.inline(n.attr("then_branch"), [], Guard(condition.value))
    second = n.g.inline(n.attr("else_branch"), [], Guard(condition.value, holds=False))
    return [(condition, a, b) for a, b in zip(first, second, strict=True)]


@BRANCH.treatment("select-later")
def compute_both_whatever_their_shapes(n: Node, g: Builder) -> list[Tensor]:
    """Likewise for branches that declare no shapes, or whose results differ in length."""
    if g.context.has_open_dimensions:
        raise Declined("its shapes are not fixed")
    return [g.placeholder("Either", *choice) for choice in _both_results(n)]


LOOP = Rule(
    "loop",
    on="Loop Scan",
    summary="The model has a Loop or a Scan",
    why=f"""Aidge exports no subgraphs, so for fixed.onnx one of at most {limits.LOOP_TRIPS:,} trips
        is unrolled. If the data can end it sooner, every trip is computed, and the later ones are
        not used. In the tuned program, all but the shortest stay loops.""",
    example=[
        """float[3,8] x, int64 trips = {3}, bool go = {1} -> y1, y2 = Loop(trips, go, x) <
            body = b (int64 i, bool c, float[3,8] v) => (bool d, float[3,8] w, float[3,8] each) {
                d = Identity(c) t = Tanh(v) w = Add(t, x) each = Relu(w) }>""",
        """float[3,8] x, int64 most = {99}, bool go = {1}, int64 last = {2} ->
            y = Loop(most, go, x) <
            body = b (int64 i, bool c, float[3,8] v) => (bool d, float[3,8] w) {
                d = Less(i, last) t = Tanh(v) w = Add(t, x) }>""",
        """float[1] x, int64 most = {4}, float[1] top = {2} -> y1, y2 = Loop(most, , x) <
            body = b (int64 i, bool c, float[1] v) => (bool[1] d, float[1] w, float[1] each) {
                a = Abs(v) w = Add(a, a) d = Less(w, top) each = Tanh(w) }>""",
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


@LOOP.treatment("keep", on="Loop")
def keep_loop(n: Node, g: Builder) -> list[Tensor]:
    """Runs the body in a C++ loop. An unmodified Aidge cannot export the result."""
    body, state = n.attr("body"), n.inputs[sum(t is not None for t in n.slots[:2]) :]
    try:
        longest = _trips(n, body, state)[1]
    except Declined:
        longest = _ENDLESS
    _require_many(g, longest)
    goes_on, *_ = _constant_results(g, body, [None, g.constant(True), *[None] * len(state)])
    conditions = goes_on, n.optional(1) or g.constant(True)
    can_stop = not all(each and each.is_constant and each.array.all() for each in conditions)
    counts = counts_of(g)
    given = sizes_in(n[0].reshape())[0] if n.optional(0) else _ENDLESS
    wanted = counts.least(counts.greatest(given, 0), longest)
    most, bound = int(counts.bounds(wanted).high), g.context.max_rows
    is_capped = bound is not None and most > bound and (can_stop or not counts.is_given(wanted))
    if bound is not None and is_capped:
        most = bound + 1  # one more shows that the bound is too low
    elif most >= _ENDLESS:
        raise Declined(
            "nothing bounds its trips", "add --max-rows N, with the most that you expect"
        )
    trips = counts.least(wanted, most)
    results, made = kept_loop(n, counts.tensor(trips).reshape(), most, can_stop)
    made = trips if made is None else made
    if bound is not None and is_capped:
        made = counts.within(made, 0, bound, f"no loop makes more than {bound:,} trips")
        g.effects.capped_loops[n.y.value.name or ""] = bound
    series = (trimmed(rows, [made, *rows.shape[1:]]) for rows in results[len(state) :])
    return [*results[: len(state)], *series]


def _require_many(g: Builder, trips: int) -> None:
    most = limits.LOOP_TRIPS if g.target.prefers_standard_operators else _FEW_TRIPS
    if trips <= most or g.context.has_open_dimensions or not g.target.takes_own_kernels:
        raise Declined("")


@LOOP.treatment("unroll", on="Loop")
def unroll_loop(n: Node, g: Builder) -> list[Tensor]:
    """Repeats the body once for each trip."""
    body, state = n.attr("body"), n.inputs[sum(t is not None for t in n.slots[:2]) :]
    certain, most = _trips(n, body, state)
    if certain < most and g.context.has_open_dimensions:
        raise Declined("when it stops depends on the data")
    goes_on, ran, collected = n.optional(1) or g.constant(True), list[Tensor](), []
    for trip in range(most):
        arguments = [*_counters(g, trip), *state]
        if trip < certain:
            goes_on, *results = g.inline(body, arguments)
            state = results[: len(state)]
        else:
            ran.append(runs := _runs(n, trip, [goes_on, *ran[-1:]]))
            goes_on, *results = g.inline(body, arguments, Guard(runs.value))
            pairs = zip(results, state, strict=False)
            state = [g.placeholder("Either", runs, new, old) for new, old in pairs]
        collected.append(results[len(state) :])
    if not collected and len(n.outputs) > len(state):
        raise Declined("it never runs, so what it collects is empty")
    series = [_stack(g, items, 0) for items in zip(*collected, strict=True)]
    if ran and series:
        extra = g.ReduceSum(g.Cast(_stack(g, ran, 0), to=int(ir.DataType.INT64)))
        series = [g.Slice(each, [0], g.Add(extra, [certain]), [0]) for each in series]
    return [*state, *series]


def _runs(n: Node, trip: int, conditions: list[Tensor]) -> Tensor:
    """Whether the original makes this trip, as a bool with no axes."""
    if (most := n.optional(0)) and not most.is_constant:
        conditions.append(most.compare("Greater", trip))
    return reduce(n.g.And, [n.g.Reshape(each, []) for each in conditions])


LOOP.treatment("all-at-once", on="Scan", exact=False)(scan_all_at_once)


@LOOP.treatment("keep", on="Scan")
def keep_scan(n: Node, g: Builder) -> list[Tensor]:
    """Runs the body in a C++ loop. An unmodified Aidge cannot export the result."""
    if n.opset < 9:
        raise Declined("")
    scanned = Padded.of(n.inputs[-n.attr("num_scan_inputs")])
    length = scanned.sizes[n.attr("scan_input_axes", [0])[0]]
    _require_many(g, length if is_fixed(length) else _ENDLESS)
    return kept_scan(n, n.inputs)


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


def _trips(n: Node, body: ir.Graph, state: Sequence[Tensor | None]) -> tuple[int, int]:
    """How many it surely makes, and how many at most. Runs as much of the body as is constant.

    With no condition among its inputs, ONNX Runtime still stops where the body says so.
    """
    counts = n[0].range if n.optional(0) else Interval(math.inf, math.inf)
    fewest, most = (int(min(max(x, 0), limits.LOOP_TRIPS + 1)) for x in (counts.low, counts.high))
    condition: Tensor | None = n.optional(1) or n.g.constant(True)
    for trip in range(most):
        is_known = condition is not None and condition.is_constant
        if condition and is_known and not condition.array.any():
            return trip, trip
        if not is_known or trip >= fewest:
            if most > limits.LOOP_TRIPS:
                what = "its number of trips" if is_known else "when it stops"
                raise Declined(f"{what} depends on the data")
            return trip, most
        condition, *results = _constant_results(n.g, body, [*_counters(n.g, trip), *state])
        state = results[: len(state)]
    return _checked(most), most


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
