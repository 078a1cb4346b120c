"""The one analysis of memory layout: where Aidge's tags go wrong, and the fences that cure it.

Aidge stores an input of rank 3 or 4 channels-last and hands that tag on from each operator's
first input. The target says what each operator then needs:

    spatial     a tagged input, which it keeps
    unary       nothing; it keeps the state
    broadcast   all inputs channels-last and of one rank, the first variable; or none so
    comparison  as broadcast, but a constant must be a single number, as it is not rearranged
    axis        all inputs channels-last, or none
    transpose   as axis, if its permutation survives the change of layout
    reshape     a change of rank, if its input is channels-last; that drops the tag
    otherwise   no channels-last input
"""

from collections.abc import Callable, Iterable
from enum import Enum, auto

import numpy as np
import onnx_ir as ir

from doctor.rules import Node, Tensor
from doctor.rules.catalogue.whole_model.layout.rule import LAYOUT_MISMATCH
from doctor.rules.engine.rule import FAILS, Match
from doctor.rules.engine.sweep import Sweeper
from doctor.rules.engine.workspace import Workspace
from doctor.rules.errors import NotStatic
from doctor.rules.records import Fix

_COMMUTATIVE = ("Add", "Mul", "Max", "Min", "Sum", "Equal")
_SURVIVING_PERMUTATIONS = ([0, 2, 1], [0, 2, 3, 1], [0, 3, 1, 2])
_KEEPS_LAST = ("unary", "broadcast", "comparison", "axis", "transpose")


class State(Enum):
    LAST = auto()
    """Stored channels-last. Convolutions run without Transposes."""
    FIRST = auto()
    """Tagged channels-first. Aidge wraps each convolution in two Transposes."""
    PLAIN = auto()
    """In ONNX's order, and not known to be tagged."""


def survey(space: Workspace) -> None:
    if not space.is_on(LAYOUT_MISMATCH):
        return
    states = _States(space)
    for n in space.nodes():
        try:
            if n.has_kernel and (match := states.mismatch(n)):
                space.report_if_given(LAYOUT_MISMATCH, n.raw, match)
            states.follow(n)
        except NotStatic:
            continue


def place_fences(sweeper: Sweeper) -> None:
    if sweeper.space.is_on(LAYOUT_MISMATCH):
        _Fencer(sweeper).run()


class _States:
    def __init__(self, space: Workspace) -> None:
        self._space = space
        self._states = {v: State.LAST for v in space.graph.inputs if len(v.shape or ()) in (3, 4)}

    def of(self, tensor: Tensor) -> State:
        return self._states.get(tensor.value, State.PLAIN)

    def is_last(self, tensor: Tensor) -> bool:
        return self.of(tensor) is State.LAST

    def effect(self, n: Node) -> str:
        effect = self._space.target.layout.get(n.op, "")
        if n.raw in self._space.g.own_kernels or not effect:
            return ""
        if effect == "spatial" and n.x.rank not in (3, 4):
            return ""
        if effect == "transpose" and n.attr("perm") not in _SURVIVING_PERMUTATIONS:
            return ""
        if effect == "axis" and n.op != "Concat":
            has_operand = any(not t.is_constant for t in n.inputs[1:])
            return "" if has_operand or n.y.rank != n.x.rank else effect
        return effect

    def adapts(self, n: Node, operand: Tensor) -> bool:
        """Whether Aidge itself brings this constant operand into the layout of the first."""
        effect = self.effect(n)
        is_adapted = effect == "broadcast" or (effect == "comparison" and operand.size == 1)
        return operand.is_constant and is_adapted

    def mismatch(self, n: Node) -> Match | None:
        effect, last = self.effect(n), [t for t in n.inputs if self.is_last(t)]
        if effect == "spatial":
            untagged = self.of(n.x) is State.PLAIN
            return Match(f"{n.op} gets a tensor that has lost its layout") if untagged else None
        if not last or effect in ("unary", "transpose"):
            return None
        if effect == "reshape" and n.y.rank != n.x.rank:
            return None
        if effect == "axis":
            mixed = n.op == "Concat" and len(last) < len(n.inputs)
            return Match("Concat mixes two layouts", FAILS) if mixed else None
        if effect in ("broadcast", "comparison"):
            return self._broadcast_mismatch(n)
        return Match(f"{n.op} would work on the wrong axes of a channels-last tensor")

    def _broadcast_mismatch(self, n: Node) -> Match | None:
        if any(tensor.rank != n.y.rank for tensor in n.inputs):
            return Match(f"{n.op} broadcasts a lower rank against a channels-last tensor", FAILS)
        enters = n.op == "Mul" and n.y.rank == 4
        if self.is_last(n.x) and (
            enters or all(self.is_last(t) or self.adapts(n, t) for t in n.inputs)
        ):
            return None
        return Match(f"{n.op} mixes two layouts")

    def follow(self, n: Node) -> None:
        """After a mismatch, the state is the one that a repair would most likely give."""
        effect = self.effect(n)
        if not n.inputs:
            return
        state = State.PLAIN
        if not n.has_kernel and not n.is_pinned:
            state = self.of(n.x) if n.y.rank == n.x.rank else state
        elif effect == "spatial":
            state = State.FIRST if self.of(n.x) is State.FIRST else State.LAST
        elif effect == "unary":
            state = self.of(n.x)
        elif effect in _KEEPS_LAST and any(map(self.is_last, n.inputs)):
            state = State.LAST
        elif n.op == "Mul" and n.x.is_constant and n.x.rank == n[1].rank in (3, 4):
            state = State.FIRST
        self._states.update(dict.fromkeys(n.raw.outputs, state))


class _Fencer:
    """Fences each tensor at most once in each direction, as late as possible."""

    def __init__(self, sweeper: Sweeper) -> None:
        self._sweeper, self._space, self._g = sweeper, sweeper.space, sweeper.space.g
        self._states = _States(self._space)
        self._fenced: dict[tuple[Tensor, State], Tensor] = {}
        inputs = (Tensor(value, self._g) for value in self._space.graph.inputs if value.uses())
        self._image = next((tensor for tensor in inputs if tensor.rank == 4), None)
        self._seed: Tensor | None = None
        self._heads_for_spatial: set[ir.Node] = set()

    def run(self) -> None:
        nodes = self._space.nodes()
        for n in reversed(nodes):
            effect = self._states.effect(n)
            onward = not self._heads_for_spatial.isdisjoint(n.raw.successors())
            if effect == "spatial" or (effect in _KEEPS_LAST and onward):
                self._heads_for_spatial.add(n.raw)
        for n in nodes:
            if n.raw.graph is not None:
                self._place(n)

    def _place(self, n: Node) -> None:
        if match := self._states.mismatch(n):
            can_stay = n.raw not in self._g.own_kernels and self._states.is_last(n.x)
            added = self._sweeper.treat(LAYOUT_MISMATCH, n, match) if can_stay else None
            if added is not None:
                self._follow(added)
                return
            self._rewire(n, self._fenced_inputs(n), match)
        self._states.follow(n)

    def _follow(self, nodes: Iterable[ir.Node]) -> None:
        for node in nodes:
            self._states.follow(Node(node, self._g))

    def _rewire(self, n: Node, inputs: list[Tensor | None], match: Match) -> None:
        origins, before = self._space.origins(n.raw), n.raw.predecessors()
        treatment = "fence" if self._g.pending else "adapt-operands"
        fix = Fix(LAYOUT_MISMATCH.name, treatment, match.detail, origins)
        self._follow(self._space.insert(n.raw, origins, fix))
        for index, tensor in enumerate(inputs):
            n.raw.replace_input_with(index, tensor.value if tensor else None)
        self._space.remove_if_dead(before, {})

    def _fenced_inputs(self, n: Node) -> list[Tensor | None]:
        effect, slots = self._states.effect(n), n.slots
        if effect == "spatial":
            state = State.LAST if self._can_enter(n.x) else State.FIRST
            return [self._fence(n.x, state), *slots[1:]]
        if effect == "reshape":
            return [_through_float(n.x, _flat), *slots[1:]]
        if effect in ("broadcast", "comparison", "axis") and (staying := self._staying_last(n)):
            return list(staying)
        return [self._fence(t, State.PLAIN) if t and self._states.is_last(t) else t for t in slots]

    def _staying_last(self, n: Node) -> list[Tensor]:
        """Operands that let the node work channels-last, if that is the cheaper way."""
        is_last, operands, rank = self._states.is_last, n.inputs, n.y.rank
        if any(is_last(tensor) and tensor.rank != rank for tensor in operands):
            return []
        if n.op in _COMMUTATIVE:
            operands.sort(key=lambda tensor: not is_last(tensor))
        entering = [
            not is_last(tensor) and (index == 0 or not self._states.adapts(n, tensor))
            for index, tensor in enumerate(operands)
        ]
        worth_it = n.raw in self._heads_for_spatial and self._can_enter(n.y)
        if any(entering) and not worth_it:
            return []
        return [
            self._fence(tensor, State.LAST) if enters else tensor.with_rank(rank)
            for tensor, enters in zip(operands, entering, strict=True)
        ]

    def _can_enter(self, tensor: Tensor) -> bool:
        return self._image is not None and tensor.rank == 4

    def _fence(self, tensor: Tensor, state: State) -> Tensor:
        def cross(x: Tensor) -> Tensor:
            if state is State.PLAIN:
                return _flat(x).reshape(*x.shape)
            if state is State.FIRST:
                return self._g.Mul(np.ones([1] * x.rank, np.float32), x)
            return self._g.Mul(self._channels_last_one(), x.with_rank(4))

        if (tensor, state) not in self._fenced:
            self._fenced[tensor, state] = _through_float(tensor, cross)
        return self._fenced[tensor, state]

    def _channels_last_one(self) -> Tensor:
        """The number 1 with the channels-last tag, which only an input can pass on."""
        if self._seed is None and self._image is not None:
            image = self._image.to_float().take([0], axis=0)
            _, channels, *size = image.shape
            weights, bias = np.zeros((1, channels, 1, 1), np.float32), np.ones(1, np.float32)
            pixel = self._g.Conv(image, weights, bias, kernel_shape=[1, 1], strides=size)
            # An infinite pixel makes NaN of that. A bool would hide it too, but misalign the arena.
            finite = pixel.cast(ir.DataType.INT32).cast(ir.DataType.FLOAT)
            self._seed = finite * np.zeros([1] * 4) + np.ones([1] * 4)
        assert self._seed is not None
        return self._seed


def _flat(tensor: Tensor) -> Tensor:
    return tensor.reshape(1, -1)


def _through_float(tensor: Tensor, fence: Callable[[Tensor], Tensor]) -> Tensor:
    """Only Cast may make a tensor that is not float, unless the model has doctor's kernels."""
    if tensor.g.own_kernels and tensor.type.is_integer() and not tensor.range.is_exact_in_float:
        return fence(tensor)
    return fence(tensor.to_float()).cast(tensor.type)
