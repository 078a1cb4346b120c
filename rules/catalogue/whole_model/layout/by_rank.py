"""The layout analysis for an exporter that stores every tensor of rank 4 channels-last.

All other tensors keep ONNX's order, and a Reshape converts between the two. So an operator that
the target's `layout` does not list is right at any rank but 4, and is moved to another.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import onnx

from doctor.rules import Node, Rule, Tensor
from doctor.rules.catalogue.whole_model.layout.rule import LAYOUT_MISMATCH, mean_as_pool
from doctor.rules.engine.rule import FAILS, UNKNOWN, Match
from doctor.rules.engine.sweep import Sweeper
from doctor.rules.engine.workspace import Workspace
from doctor.rules.errors import NotStatic
from doctor.rules.graph.geometry import Window
from doctor.rules.records import Fix


@dataclass(frozen=True)
class Mismatch:
    match: Match
    treatment: str
    rewrite: Callable[[Node], Sequence[Tensor]]
    rule: Rule = LAYOUT_MISMATCH


Finder = Callable[[Node], Mismatch | None]


def survey(space: Workspace) -> None:
    report_all(space, find_mismatch)


def place_fences(sweeper: Sweeper) -> None:
    repair_all(sweeper.space, find_mismatch)


def report_all(space: Workspace, find: Finder) -> None:
    for n in space.nodes():
        if found := _find(space, find, n):
            space.report_if_given(found.rule, n.raw, found.match)


def repair_all(space: Workspace, find: Finder) -> None:
    waiting = space.nodes()[::-1]
    while waiting:
        n = waiting.pop()
        if n.raw.graph is not None and (found := _find(space, find, n)):
            fix = Fix(found.rule.name, found.treatment, found.match.detail, ())
            added = space.replace(n.raw, found.rewrite(n), fix, pinned=True)
            waiting += [Node(node, space.g) for node in reversed(added)]


def _find(space: Workspace, find: Finder, n: Node) -> Mismatch | None:
    with suppress(NotStatic):
        if n.has_kernel and (found := find(n)) and space.is_on(found.rule):
            return found
    return None


def find_mismatch(n: Node) -> Mismatch | None:
    effect = n.target.layout.get(n.op)
    if effect is None and 4 in (tensor.rank for tensor in (*n.inputs, n.y)):
        detail = f"{n.op} would work on the wrong axes of a channels-last tensor"
        return Mismatch(Match(detail), "other-rank", _at_other_rank)
    if effect == "broadcast" and _broadcasts_across_layouts(n):
        detail = f"{n.op} broadcasts another rank against a channels-last tensor"
        return Mismatch(Match(detail, FAILS), "adapt-operands", _at_full_rank)
    if is_padded(n) and (source := n.x.producer) and source.op == "Concat":
        detail = f"a padded {n.op} keeps Aidge from moving the axis of the Concat before it"
        return Mismatch(Match(detail), "barrier", lambda n: n.g.like(n, n.g.Identity(n.x)))
    return _input_mismatch(n)


def is_padded(n: Node) -> bool:
    return n.op in ("Conv", "MaxPool", "AveragePool") and any(Window.of(n).pads)


def _broadcasts_across_layouts(n: Node) -> bool:
    ranks = {n.y.rank, *(tensor.rank for tensor in n.inputs if tensor.size > 1)}
    return 4 in ranks and len(ranks) > 1


def _at_full_rank(n: Node) -> list[Tensor]:
    return n.g.like(n, *(tensor.with_rank(n.y.rank) for tensor in n.inputs))


def _input_mismatch(n: Node) -> Mismatch | None:
    """Aidge converts a model's input as the first operand of its one reader."""
    for index, tensor in enumerate(n.slots):
        if not tensor or tensor.producer or tensor.is_constant or not tensor.is_float:
            continue
        is_shared = len(tensor.value.uses()) > 1
        if tensor.rank == 3 and (is_shared or n.op != "Reshape"):
            match = Match("an input of rank 3 is stored with its first axis last", UNKNOWN)
        elif index > 0 and not is_shared:
            match = Match(f"an input that is not the first operand of {n.op} is not converted")
        else:
            continue
        return Mismatch(match, "fence", lambda n: _behind_a_reshape(n, tensor))  # noqa: B023
    return None


def _behind_a_reshape(n: Node, source: Tensor) -> list[Tensor]:
    """All readers of the input get one copy of it; `n` is the first of them."""
    uses = [use for use in source.value.uses() if use.node is not n.raw]
    copy = n.g.Reshape(source, source.shape) if source.rank == 3 else n.g.Identity(source)
    for user, index in uses:
        user.replace_input_with(index, copy.value)
    return n.g.like(n, *(copy if tensor == source else tensor for tensor in n.slots))


def _reshaped(tensor: Tensor, *shape: int) -> Tensor:
    """Between two operators that were both moved, nothing goes back to rank 4."""
    source = tensor.producer
    return (
        source.x if source and source.op == "Reshape" and source.x.producer else tensor
    ).reshape(*shape)


def _at_other_rank(n: Node) -> list[Tensor]:
    g = n.g
    if n.op == "MatMul":
        a, b = (_reshaped(tensor, -1, *tensor.shape[-2:]) for tensor in n.inputs)
        return [g.MatMul(a, b).reshape(*n.y.shape)]
    if n.op == "LayerNormalization":
        return [g.like(n, _reshaped(n.x, -1, n.x.dim(-1)), axis=1)[0].reshape(*n.y.shape)]
    if n.op == "ReduceMean" and n.x.rank == 4 and n.x.dim(0) == 1 and min(n[1].ints) >= 2:
        return [mean_as_pool(n, g)]
    x = _reshaped(n.x, 1, *n.x.shape)
    if n.op == "Transpose":
        result = x.transpose(0, *(axis + 1 for axis in n.attr("perm")))
    elif n.op == "Slice":
        result = g.like(n, x, n[1], n[2], n[3].array + 1)[0]
    elif n.op.startswith("Reduce"):
        result = g.like(n, x, n[1].array + 1, keepdims=1)[0]
    elif n.op in ("Squeeze", "Unsqueeze"):
        result = n.x
    elif "axis" in onnx.defs.get_schema(n.op).attributes:
        result = g.like(n, x, axis=n.axis(-1) + 1)[0]
    else:
        raise n.unhandled()
    return [result.reshape(*n.y.shape)]
