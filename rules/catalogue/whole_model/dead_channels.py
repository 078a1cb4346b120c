"""Channels that are constant, or that nothing reads. Pruning and weight decay leave many."""

from collections.abc import Collection

import numpy as np
import onnx_ir as ir

from doctor.rules import Rule
from doctor.rules.engine.rule import WASTE, Match
from doctor.rules.engine.sweep import Sweeper
from doctor.rules.engine.workspace import Workspace
from doctor.rules.graph.analyses.channels import (
    REDUCTIONS,
    Channels,
    axes_of_weights,
    channels_made_by,
)
from doctor.rules.graph.analyses.readers import is_decided_on
from doctor.rules.graph.geometry import Window
from doctor.rules.graph.stored_forms import scales_of
from doctor.rules.graph.views import Array, Node, Tensor
from doctor.rules.records import Fix, KeptChannels
from doctor.rules.rewrites.grids import Grid

DEAD_CHANNELS = Rule(
    "dead-channels",
    WASTE,
    summary="Some channels of a layer are constant, or are never read",
    why="""A filter of zeros gives the same value for every input, and a channel that the next
        layer weighs with zeros has no effect. Both still cost time, flash and RAM.""",
    example=[
        """float[1,2,5,7] x, float[3,2,1,1] w = {1,2, 0,0, 3,-1}, float[3] B, float[4,3,1,1] V ->
            c = Conv(x, w, B) s = Sigmoid(c) y = Conv(s, V)""",
        """float[3,8] x, float[8,3] W, float[3,2] v = {1,2, 0,0, 3,-1} ->
            m = MatMul(x, W) r = Relu(m) y = MatMul(r, v)""",
    ],
    engine_treatments={
        "remove": "Removes them from every layer. What a constant one added joins the next bias."
    },
)


def remove(sweeper: Sweeper) -> None:
    """Removing some can leave others dead, before or after them."""
    has_changed = sweeper.space.is_on(DEAD_CHANNELS)
    while has_changed:
        has_changed = False
        seen: set[Node] = set()
        for layer in sweeper.space.nodes():
            if layer not in seen and (channels := channels_made_by(layer, seen)):
                has_changed |= _remove_from(sweeper, channels)


def _remove_from(sweeper: Sweeper, channels: Channels) -> bool:
    space = sweeper.space
    nodes = [*channels.makers, *channels.between, *channels.readers]
    origins = tuple(dict.fromkeys(name for n in nodes for name in space.origins(n.raw)))
    if any((name, DEAD_CHANNELS.name) in sweeper.chosen for name in origins):
        return False
    is_unread = np.all([_are_zeros(n, axes_of_weights(n)[1]) for n in channels.readers], axis=0)
    is_constant = np.all([_are_zeros(n, axes_of_weights(n)[0]) for n in channels.makers], axis=0)
    is_constant &= ~is_unread
    values = _constant_values(space, channels) if is_constant.any() else {}
    for reader in channels.readers:
        is_constant &= _can_join_the_bias(reader, values.get(reader))
    is_dead = is_unread | is_constant
    is_dead[0] &= not is_dead.all()
    maker = space.origins(channels.makers[0].raw)
    detail = f"{is_dead.sum()} of {len(is_dead)} channels"
    if not is_dead.any():
        return False
    if any(map(_emulates_integers, channels.readers)):
        if (DEAD_CHANNELS.name, maker) not in space.findings:
            space.report(DEAD_CHANNELS, maker, Match(detail))
            reason = f"{detail} do no work. The tuned program leaves them out, and fixed.onnx not"
            space.record(DEAD_CHANNELS, "remove", reason, origins)
        return False
    for reader, by_channel in values.items():
        _add_to_result(space, reader, np.where(is_constant & is_dead, by_channel, 0))
    if values:  # a new Add may be among the nodes between
        channels = channels_made_by(channels.makers[0], set()) or channels
    space.report(DEAD_CHANNELS, maker, Match(detail))
    space.record(DEAD_CHANNELS, "remove", f"{detail} did no work", origins)
    _keep_only(space, channels, np.flatnonzero(~is_dead))
    return True


def _emulates_integers(reader: Node) -> bool:
    """With fewer terms, its float sums would round otherwise, and some bytes would change."""
    is_quantized = scales_of(reader[1].value) is not None
    return is_quantized and not reader.target.keeps_small_types and is_decided_on(reader.y)


def _are_zeros(layer: Node, axis: int) -> Array:
    others = tuple(each for each in range(layer[1].rank) if each != axis)
    return np.asarray(~layer[1].array.any(others))


def _constant_values(space: Workspace, channels: Channels) -> dict[Node, Array]:
    """What each reader gets in a channel whose filters are zeros, or NaN where that varies."""
    g, known = space.g, dict[Tensor, Tensor]()
    for maker in channels.makers:
        known[maker.y] = g.like(maker, np.zeros(maker.x.shape, np.float32))[0]

    def computed(tensor: Tensor) -> Tensor:
        if tensor not in known and (n := tensor.producer):
            inputs = [each and computed(each) for each in n.slots]
            if n.op == "QuantizeLinear":
                known[tensor] = Grid.of(n).quantized(computed(n.x))
            elif n.op == "DequantizeLinear":
                known[tensor] = Grid.of(n).real(computed(n.x))
            elif n.op == "IntegerSumPool":  # of a whole map
                steps = computed(n.x).to_float() - n[1].to_float()
                known[tensor] = steps.reduce("Sum", range(2, n.x.rank))
            else:
                known[tensor] = g.like(n, *inputs)[0]
        return known.get(tensor, tensor)

    results = {reader: computed(reader.x) for reader in channels.readers}
    g.discard()
    return {
        reader: _in_doubles(reader.x, _uniform(result.array, channels.axes[reader.x]))
        for reader, result in results.items()
        if result.is_constant
    }


def _uniform(values: Array, axis: int) -> Array:
    rows = np.moveaxis(values, axis, 0).reshape(values.shape[axis], -1)
    return np.where((rows == rows[:, :1]).all(1), rows[:, 0], np.nan)


def _in_doubles(x: Tensor, values: Array) -> Array:
    """Bytes stand for whole steps, so that a sum of them stays one when it joins the bias."""
    source = x.producer
    if source is None or source.op != "DequantizeLinear" or not Grid.of(source).is_fixed:
        return values.astype(np.float64)
    step = float(Grid.of(source).numbers[0])
    return np.rint(values.astype(np.float64) / step) * step


def _can_join_the_bias(reader: Node, values: Array | None) -> Array:
    """At the edge of a padded image only some of the taps meet the constant."""
    if values is None:
        return np.array(False)
    is_padded = reader.op == "Conv" and any(Window.of(reader).pads)
    return values == 0 if is_padded else np.isfinite(values)


def _add_to_result(space: Workspace, reader: Node, values: Array) -> None:
    weights = reader[1].array.astype(np.float64)
    if read_scales := scales_of(reader[1].value):
        with np.errstate(all="ignore"):
            whole = np.rint(weights / read_scales()) * read_scales()
        weights = np.where(whole.astype(np.float32) == weights, whole, weights)
    by_result = np.moveaxis(weights, axes_of_weights(reader), (0, 1))
    sums = by_result.reshape(*by_result.shape[:2], -1).sum(2) @ values * reader.attr("alpha", 1.0)
    if not sums.any():
        return
    added = space.g.constant(sums).along(1 if reader.op == "Conv" else -1, reader.y.rank)
    fix = Fix(DEAD_CHANNELS.name, "remove", "Constant channels add this much", (), exact=False)
    space.append_to(reader.raw, reader.y + added, fix)


def _keep_only(space: Workspace, channels: Channels, kept: Array) -> None:
    """Each node stays the same node, so that the ledger still knows it."""
    for maker in channels.makers:
        _take(maker, [1], axes_of_weights(maker)[0], kept)
        _take_broadcast(maker, [2], -1, kept)
    for reader in channels.readers:
        _take(reader, [1], axes_of_weights(reader)[1], kept)
    for tensor, axis in channels.axes.items():
        shape = list(tensor.shape)
        if (name := space.originals.get(tensor.value)) is not None:
            earlier = space.kept_channels.get(name) or KeptChannels.all_of(tuple(shape), axis)
            space.kept_channels[name] = earlier.narrowed(kept.tolist())
        shape[axis] = len(kept)
        tensor.value.shape = ir.Shape(shape)
    for n in channels.between:
        slots = range(len(n.slots))
        if n.op in ("Conv", "BatchNormalization"):
            _take(n, slots[1:], 0, kept)
        elif n.op == "Reshape":
            n.raw.replace_input_with(1, space.g.constant(list(n.y.shape)).value)
        elif n.op not in (*REDUCTIONS, "Squeeze", "Unsqueeze"):
            _take_broadcast(n, slots, channels.axes[n.y] - n.y.rank, kept)
        if n.op == "Conv":
            n.raw.attributes["group"] = ir.AttrInt64("group", len(kept))


def _take(n: Node, slots: Collection[int], axis: int, kept: Array) -> None:
    for slot in slots:
        if constant := n.optional(slot):
            n.raw.replace_input_with(slot, constant.take(kept, axis).value)


def _take_broadcast(n: Node, slots: Collection[int], axis: int, kept: Array) -> None:
    """`axis` counts from the end."""
    for slot in slots:
        given = n.optional(slot)
        if given and given.is_constant and given.rank >= -axis and given.dim(axis) > 1:
            _take(n, [slot], axis, kept)
