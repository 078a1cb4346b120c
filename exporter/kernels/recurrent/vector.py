"""LSTM, GRU and RNN with constant weights and ONNX's defaults."""

import math
from dataclasses import dataclass

import numpy as np

from doctor.exporter.compiler import passes
from doctor.exporter.compiler.emitter import statement, template
from doctor.exporter.compiler.fusion import Epilogue, FusedGroup
from doctor.exporter.compiler.node import KernelNode
from doctor.exporter.compiler.views import View
from doctor.exporter.compiler.wanted import marked
from doctor.exporter.kernels.products import vector as products
from doctor.exporter.kernels.products.packing import PANEL, padded_columns, round_up
from doctor.exporter.kernels.products.small_weights import packed_weights
from doctor.exporter.kernels.recurrent.plain import has_default_activations

# For each operator: its cell in vector.hpp, and the states' worth of memory that this needs.
CELLS = {
    "RNN": ("Rnn", 2),
    "LSTM": ("Lstm", 6),
    "RoundedLSTM": ("RoundedLstm", 6),
    "GRU": ("Gru", 5),
}
_WEIGHTS, _LENGTHS, _INITIAL_STATES, _PEEPHOLES = (1, 2, 3), 4, (5, 6), 7
# The inputs' share of the gates is made for some steps at a time, to save memory.
_LEAST_STEPS, _MOST_PARTS = 32, 16


def is_usual(node: KernelNode) -> bool:
    has_options = any(node.attributes.get(name) for name in ("clip", "input_forget", "layout"))
    has_lengths = node.has_input(_LENGTHS) and node.input(0).shape[1] > 1
    if has_options or has_lengths or node.has_input(_PEEPHOLES):
        return False
    are_constant = all(node.is_constant(slot) for slot in _WEIGHTS if node.has_input(slot))
    return node.input(0).dtype == "float32" and are_constant and has_default_activations(node)


@dataclass(frozen=True)
class _Weights:
    """Of one direction, with each gate's columns padded to whole panels."""

    of_input: np.ndarray
    bias: np.ndarray
    of_state: list[np.ndarray]
    """The matrices that the cell takes, and for a GRU the candidate's bias."""


def recur(fused: FusedGroup) -> None:
    node, places = fused.node, fused.places
    x = places.even(node.input(0))
    (steps, batch, _), (directions, _, hidden) = x.shape, node.input(2).shape
    # The directions lie side by side, as the next layer nearly always wants them.
    shape, order = (steps, directions, batch, hidden), (0, 2, 1, 3)
    y = places.new(node.output, order) if node.has_output(0) else View.fresh(shape, order)
    for direction in range(directions):
        memory = View.fresh([CELLS[node.op_type][1], batch, round_up(hidden, PANEL)])
        states = memory.part(2, 0, hidden)
        passes.fill(fused.emitter, memory.part(0, 0, 2))
        for number, slot in enumerate(_INITIAL_STATES):
            if initial := fused.optional(slot):
                passes.copy(fused.emitter, initial.part(0, direction, 1), states.part(0, number, 1))
        _run(fused, direction, x, memory, y.part(1, direction, 1))
        if node.has_input(_LENGTHS):  # an empty sequence ends in zeros
            clear = f"std::fill_n({fused.emitter.pointer(memory)}, {memory.size}, 0.0f);"
            fused.emitter.extend_last_call(f"if ({_length(fused)} <= 0)\n    {clear}")
        for number, last in enumerate(node.outputs[1:]):
            if last:
                place = places.new(last).part(0, direction, 1)
                passes.copy(fused.emitter, states.part(0, number, 1), place)


def _length(fused: FusedGroup) -> str:
    if (lengths := fused.optional(_LENGTHS)) is None:
        return str(fused.node.input(0).shape[0])
    return f"std::max<Size>(*({fused.emitter.pointer(fused.emitter.stored(lengths))}), 0)"


def _run(fused: FusedGroup, direction: int, x: View, memory: View, y: View) -> None:
    node, emitter, weights = fused.node, fused.emitter, _weights(fused, direction)
    (steps, batch, inputs), hidden, columns = x.shape, y.shape[-1], len(weights.bias)
    rows = node.input(2).shape[1]
    is_reversed = direction == 1 or node.attributes.get("direction") == "reverse"
    each = max(_LEAST_STEPS, math.ceil(steps / _MOST_PARTS))
    for first in sorted(range(0, steps, each), reverse=is_reversed):
        count = min(each, steps - first)
        gates, used = View.fresh([count * batch, columns]), f"{_length(fused)} - {first}"
        gates = marked(gates, {0: used} if node.has_input(_LENGTHS) else {})
        code = products.multiply(
            (1, count * batch, columns),
            products.patches(emitter, x.part(0, first, count)),
            packed_weights(emitter, weights.of_input),
            Epilogue.into(gates, "{0} + {1}", View.of(weights.bias)).text(
                emitter, lambda view: view
            ),
        )
        emitter.add(node.op_type, products.HEADER, code, count * batch * rows * inputs)
        code = statement(
            template("recur", _cell(node, batch, hidden), count, is_reversed),
            used,
            emitter.pointer(gates),
            emitter.pointer(memory),
            emitter.matrix(y.part(0, first, count), is_written=True),
            *(
                packed_weights(emitter, w) if w.ndim == 2 else emitter.weight(w)
                for w in weights.of_state
            ),
        )
        emitter.add(node.op_type, "recurrent/vector.hpp", code, count * batch * rows * hidden)


def _cell(node: KernelNode, batch: int, hidden: int) -> str:
    options = [bool(node.number("linear_before_reset"))] if node.op_type == "GRU" else []
    return template(CELLS[node.op_type][0], batch, hidden, *options)


def _weights(fused: FusedGroup, direction: int) -> _Weights:
    of_input, of_state = (fused.weights(slot)[direction].T for slot in (1, 2))
    hidden, rows = of_state.shape
    biases = (
        fused.constant(3)[direction] if fused.node.has_input(3) else np.zeros(2 * rows, np.float32)
    )

    def by_gate(matrix: np.ndarray) -> np.ndarray:
        return padded_columns(matrix.reshape(len(matrix), -1, hidden), PANEL).reshape(
            len(matrix), -1
        )

    input_bias, state_bias = by_gate(biases.reshape(2, -1))
    if fused.node.op_type != "GRU":
        return _Weights(by_gate(of_input), input_bias + state_bias, [by_gate(of_state)])
    # The candidate's share of the past is a product of its own, since the reset gate scales it.
    candidate = 2 * round_up(hidden, PANEL)
    parts = np.split(by_gate(of_state), [candidate], axis=1)
    bias = input_bias + np.pad(state_bias[:candidate], (0, candidate // 2))
    return _Weights(by_gate(of_input), bias, [*parts, state_bias[candidate:]])
