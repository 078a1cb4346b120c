"""LSTM, GRU and RNN."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import accumulate

import numpy as np

from doctor.rules import Builder, Declined, Node, Rule, Tensor, limits
from doctor.rules.engine.rule import Keep
from doctor.rules.rewrites.formulas import ACTIVATIONS_WITH_FACTORS, with_two_factors
from doctor.rules.rewrites.own_kernel import use_own_kernel

_FEW_STEPS = 4
_Activation = Callable[[Tensor], Tensor]
_DEFAULT_ACTIVATIONS = {
    "LSTM": ["Sigmoid", "Tanh", "Tanh"],
    "GRU": ["Sigmoid", "Tanh"],
    "RNN": ["Tanh"],
}
_PARAMETERS = {
    "LeakyRelu": 1,
    "ThresholdedRelu": 1,
    "Elu": 1,
    "HardSigmoid": 2,
    "Affine": 2,
    "ScaledTanh": 2,
}
_OPERATORS = {
    op.lower(): op for op in [*_PARAMETERS, "Relu", "Tanh", "Sigmoid", "Softsign", "Softplus"]
}

MISSING_RECURRENT_KERNEL = Rule(
    "missing-recurrent-kernel",
    on="LSTM GRU RNN",
    summary="Aidge cannot export an LSTM, GRU or RNN",
    why=f"""Its importer fails on them or leaves their states as extra inputs. Up to
        {limits.RECURRENT_STEPS} steps are unrolled, counting all layers and directions. A model
        with more gets doctor's own kernel, as Aidge takes many minutes over so large a graph.""",
    example=[
        """float[3,2,3] x, float[2,16,3] W, float[2,16,4] R, float[2,32] B, float[2,2,4] H,
            float[2,12] Q -> y1, y2, y3 = LSTM<hidden_size=4, direction="bidirectional">(
            x, W, R, B, , H, H, Q)""",
        """float[3,1,3] x, float[1,12,3] W, float[1,12,4] R, float[1,24] B ->
            a, y1 = GRU<hidden_size=4, linear_before_reset=1>(x, W, R, B)
            y2 = GRU<hidden_size=4, direction="reverse", clip=0.7>(x, W, R, B)""",
        """float[3,2,3] x, float[1,4,3] W, float[1,4,4] R, int32[2] lengths = {3,2} ->
            y1, y2 = RNN<hidden_size=4, activations=["Relu"]>(x, W, R, , lengths)""",
        "float[130,1,3] x, float[1,16,3] W, float[1,16,4] R -> y = LSTM<hidden_size=4>(x, W, R)",
    ],
    symptom=r"more than 1 mandatory input.*this one has (?!0)",
    lacks_kernel=True,
)


@dataclass
class _Cell:
    """One direction's weights. States are [batch, hidden]."""

    n: Node
    recurrence: Tensor
    bias: Tensor | None
    peepholes: list[Tensor] | None
    activations: list[_Activation]

    def step(self, x: Tensor, state: list[Tensor]) -> list[Tensor]:
        """`x` is the input's share of the gates."""
        match self.n.op:
            case "LSTM":
                return self._lstm(x, *state)
            case "GRU":
                return [self._gru(x, *state)]
            case "RNN":
                return [self._gate(0, x + self._dense(state[0], self.recurrence, self.bias))]
        raise self.n.unhandled()

    def _dense(self, h: Tensor, weights: Tensor, bias: Tensor | None) -> Tensor:
        return self.n.g.Gemm(h, weights, bias, transB=1)

    def _gate(self, activation: int, x: Tensor) -> Tensor:
        limit = self.n.attr("clip")
        return self.activations[activation](x.clamp(-limit, limit) if limit else x)

    def _lstm(self, x: Tensor, h: Tensor, c: Tensor) -> list[Tensor]:
        i, o, f, update = (x + self._dense(h, self.recurrence, self.bias)).chunks(4, 1)
        if peep := self.peepholes:
            i, f = i + c * peep[0], f + c * peep[2]
        i = self._gate(0, i)
        kept = (1 - i if self.n.attr("input_forget") else self._gate(0, f)) * c
        c = kept + i * self._gate(1, update)
        return [self._gate(0, o + c * peep[1] if peep else o) * self.activations[2](c), c]

    def _gru(self, x: Tensor, h: Tensor) -> Tensor:
        sizes = [2 * h.dim(1), h.dim(1)]
        x_gates, x_new = x.split(sizes, 1)
        if self.n.attr("linear_before_reset"):
            h_gates, h_new = self._dense(h, self.recurrence, self.bias).split(sizes, 1)
            keep, reset = self._gate(0, x_gates + h_gates).chunks(2, 1)
            h_new *= reset
        else:
            gates, new = self._gru_parts
            keep, reset = self._gate(0, x_gates + self._dense(h, *gates)).chunks(2, 1)
            h_new = self._dense(reset * h, *new)
        candidate = self._gate(1, x_new + h_new)
        return candidate + keep * (h - candidate)

    @cached_property
    def _gru_parts(self) -> list[tuple[Tensor, Tensor | None]]:
        """Split once, so that all steps share the weights."""
        hidden = self.recurrence.dim(1)
        sizes = [2 * hidden, hidden]
        biases = self.bias.split(sizes, 0) if self.bias else [None, None]
        return list(zip(self.recurrence.split(sizes, 0), biases, strict=True))


def _activations(n: Node, directions: int) -> Iterator[_Activation]:
    alphas, betas = (iter(n.attr(f"activation_{name}", [])) for name in ("alpha", "beta"))
    for name in n.attr("activations") or _DEFAULT_ACTIVATIONS[n.op] * directions:
        op = _OPERATORS[name.lower()]
        count = _PARAMETERS.get(op, 0)
        alpha, beta = (
            next(alphas, None) if count else None,
            next(betas, None) if count > 1 else None,
        )
        yield partial(_activate, op, alpha=alpha, beta=beta)


def _activate(op: str, x: Tensor, alpha: float | None, beta: float | None) -> Tensor:
    """Where the specification names no default, or another, these are ONNX Runtime's."""
    if op in ACTIVATIONS_WITH_FACTORS:
        return with_two_factors(op, x, alpha or 0.0, beta or 0.0)
    return x.g.op(op, x, alpha=(alpha or 0.0) if op == "ThresholdedRelu" else alpha, beta=beta)


def _steps(n: Node) -> int:
    return n.x.dim(n.attr("layout", 0)) * n[2].dim(0)


@MISSING_RECURRENT_KERNEL.detects
def is_not_taken(n: Node) -> bool:
    return not n.is_taken


@MISSING_RECURRENT_KERNEL.treatment("unroll", exact=False)
def unroll_if_short(n: Node, g: Builder) -> list[Tensor | None]:
    """Writes out every step with dense layers."""
    nodes = (Node(node, g) for node in n.raw.graph or ())
    layers = (node for node in nodes if node.op in _DEFAULT_ACTIVATIONS)
    if any(total > limits.RECURRENT_STEPS for total in accumulate(map(_steps, layers))):
        raise Declined(f"the model has more than {limits.RECURRENT_STEPS} recurrent steps")
    if g.effects.not_portable and _steps(n) > _FEW_STEPS:
        raise Declined("the model is not portable anyway, and a kernel exports far sooner")
    return _unroll(n, g)


def _unroll(n: Node, g: Builder) -> list[Tensor | None]:
    is_batch_first = n.attr("layout", 0)
    x = n.x.move_axis(0, 1) if is_batch_first else n.x
    steps, batch, _ = x.shape
    directions, _, hidden = n[2].shape
    activations, per_cell = list(_activations(n, directions)), len(_DEFAULT_ACTIVATIONS[n.op])
    zeros = g.constant(np.zeros((directions, batch, hidden), np.float32))
    initial = [n.optional(slot) for slot in ((5, 6) if n.op == "LSTM" else (5,))]
    starts = [zeros if t is None else t.move_axis(0, 1) if is_batch_first else t for t in initial]
    series, finals = [], []
    for d in range(directions):
        biases = _part(n[3], d).chunks(2, 0) if n.optional(3) else [None, None]
        peepholes = _part(n[7], d).chunks(3, 0) if n.optional(7) else None
        cell = _Cell(n, _part(n[2], d), biases[1], peepholes, activations[d * per_cell :])
        shares = g.Gemm(x.reshape(steps * batch, -1), _part(n[1], d), biases[0], transB=1)
        is_reversed = d == 1 or n.attr("direction") == "reverse"
        outputs, state = _run(
            cell, shares.chunks(steps, 0), [_part(t, d) for t in starts], is_reversed
        )
        series.append(outputs)
        finals.append(state)
    results: list[Tensor | None] = [None] * len(n.outputs)
    if n.uses_output(0):
        flat = g.concat([h for step in zip(*series, strict=True) for h in step], 0)
        y = flat.reshape(steps, directions, batch, hidden)
        results[0] = y.move_axis(2, 0) if is_batch_first else y
    for index, states in enumerate(zip(*finals, strict=True), 1):
        if n.uses_output(index):
            last = g.concat(states, 0).reshape(directions, batch, hidden)
            results[index] = last.move_axis(1, 0) if is_batch_first else last
    return results


def _part(tensor: Tensor, direction: int) -> Tensor:
    return tensor.take([direction], 0).reshape(*tensor.shape[1:])


def _run(
    cell: _Cell, shares: list[Tensor], state: list[Tensor], is_reversed: bool
) -> tuple[list[Tensor], list[Tensor]]:
    """The output of each step in time order, and the last state."""
    lengths, outputs = cell.n.optional(4), {}
    if lengths is not None and lengths.is_constant and min(lengths.ints) >= len(shares):
        lengths = None
    for time in sorted(range(len(shares)), reverse=is_reversed):
        stepped = cell.step(shares[time], state)
        outputs[time] = stepped[0]
        if lengths is not None:
            alive = _is_longer(lengths, time)
            outputs[time] = stepped[0].where(alive, 0)
            stepped = [new.where(alive, old) for new, old in zip(stepped, state, strict=True)]
        state = stepped
    if lengths is not None:  # an empty sequence ends in zeros, not in its initial state
        state = [last.where(_is_longer(lengths, 0), 0) for last in state]
    return [outputs[time] for time in range(len(shares))], state


def _is_longer(lengths: Tensor, time: int) -> Tensor:
    return lengths.to_float().reshape(-1, 1).compare("Greater", time)


@MISSING_RECURRENT_KERNEL.treatment("own-kernel")
def loop_in_own_kernel(n: Node, g: Builder) -> Keep | list[Tensor]:
    """Adds doctor's own C++ kernel to the export. An unmodified Aidge cannot export the result."""
    usual = [name.lower() for name in _DEFAULT_ACTIVATIONS[n.op] * n[2].dim(0)]
    given = [name.lower() for name in n.attr("activations", usual)]
    if given[: len(usual)] != usual or n.attr("layout"):
        raise Declined("doctor's kernel has only the default activations and layout")
    lengths = n.optional(4)
    if lengths and lengths.is_constant and min(lengths.ints) >= n.x.dim(0):
        return g.like(n, *n.slots[:4], None)
    return use_own_kernel(n, g)


@MISSING_RECURRENT_KERNEL.treatment("unroll-long", exact=False)
def unroll_if_possible(n: Node, g: Builder) -> list[Tensor | None]:
    """Writes out even a long sequence, which takes Aidge minutes to export."""
    if _steps(n) > limits.LOOP_TRIPS:
        raise Declined(f"it has more than {limits.LOOP_TRIPS:,} steps")
    return _unroll(n, g)
