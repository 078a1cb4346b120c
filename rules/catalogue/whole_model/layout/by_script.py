"""The layout analysis for a script that picks one layout for the whole model.

If the model has any operator that moves data about, the script keeps it channels-first, and Aidge
puts Transposes round each convolution and pool. That breaks those that it has fused with their
padding or their Relu. Otherwise the script goes channels-last, and fills in every input that was
left open, which breaks all padding. So a repaired model has nothing to fuse, and if it needs the
first of the two ways it has an operator that selects it.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from doctor.rules import Node, Tensor
from doctor.rules.catalogue.normalise.opsets import FLOAT_PADS
from doctor.rules.catalogue.whole_model.layout import by_rank
from doctor.rules.catalogue.whole_model.layout.by_rank import (
    Mismatch,
    is_padded,
    repair_all,
    report_all,
)
from doctor.rules.catalogue.whole_model.layout.rule import LAYOUT_MISMATCH
from doctor.rules.engine.rule import FAILS, Match
from doctor.rules.engine.sweep import Sweeper
from doctor.rules.engine.workspace import Workspace
from doctor.rules.graph.geometry import Window
from doctor.rules.rewrites.formulas import HUGE

_KEEP_CHANNELS_FIRST = {"Concat", "Flatten", "Gather", "Reshape", "Shape", "Split", "Transpose"}


def survey(space: Workspace) -> None:
    folded = (node.op for fix in space.fixes for node in fix.removed)
    is_first = _stays_channels_first(space, folded)
    report_all(space, _when_channels_first if is_first else _when_channels_last)


def place_fences(sweeper: Sweeper) -> None:
    space = sweeper.space

    def select_channels_first(n: Node) -> Mismatch | None:
        found = _when_channels_last(n)
        if not found or _stays_channels_first(space):
            return None
        return found if is_padded(n) else replace(found, treatment="fence", rewrite=_with_reshape)

    if not _stays_channels_first(space):
        repair_all(space, select_channels_first)
    if _stays_channels_first(space):
        repair_all(space, _when_channels_first)


def _stays_channels_first(space: Workspace, more_operators: Iterable[str] = ()) -> bool:
    operators = {n.op for n in space.nodes() if not _is_removed_by_aidge(n)}
    return not _KEEP_CHANNELS_FIRST.isdisjoint({*operators, *more_operators})


def _is_removed_by_aidge(n: Node) -> bool:
    return n.op == "Flatten" and [user.op for user in n.y.consumers] == ["Gemm"]


def _when_channels_last(n: Node) -> Mismatch | None:
    if not is_padded(n):
        return by_rank.find_mismatch(n)
    detail = f"the model is not at fault: the script gives floats to the padding of a {n.op}"
    return Mismatch(Match(detail), "pad-by-concat", _padded_by_concat, FLOAT_PADS)


def _when_channels_first(n: Node) -> Mismatch | None:
    if is_padded(n):
        detail = f"the script keeps channels first, so a {n.op} is padded on the wrong axes"
        return Mismatch(Match(detail, FAILS), "pad-by-concat", _padded_by_concat, LAYOUT_MISMATCH)
    if n.op == "Relu" and _follows_a_convolution(n.x):
        detail = "the script keeps channels first, so a Conv fused with a Relu gets the wrong sizes"
        return Mismatch(Match(detail, FAILS), "barrier", lambda n: n.g.like(n, n.g.Identity(n.x)))
    return None


def _follows_a_convolution(x: Tensor) -> bool:
    """As Aidge sees it: it folds a BatchNormalization, and does not fuse a depthwise Conv."""
    source = x.producer
    if source is None or len(x.consumers) > 1:
        return False
    if source.op == "BatchNormalization":
        return _follows_a_convolution(source.x)
    return source.op == "Conv" and source.attr("group", 1) == 1


def _with_reshape(n: Node) -> list[Tensor]:
    return [n.g.Reshape(n.g.like(n)[0], n.y.shape)]


def _padded_by_concat(n: Node) -> list[Tensor]:
    x, window = n.x, Window.of(n)
    filling = -HUGE if n.op == "MaxPool" else 0
    for axis, amounts in enumerate(np.reshape(window.needed_pads, (2, -1)).T, 2):
        before, after = (
            n.g.constant(np.full([*x.shape[:axis], size, *x.shape[axis + 1 :]], filling, "f"))
            for size in amounts
        )
        x = n.g.concat([part for part in (before, x, after) if part.size], axis)
    return n.g.like(n, x, pads=None, auto_pad=None, ceil_mode=None)
