"""LSTM, GRU and RNN."""

import math

from doctor.exporter.compiler.node import Describe, KernelNode, call

_DEFAULT_ACTIVATIONS = {
    **dict.fromkeys(["LSTM", "RoundedLSTM"], "sigmoid tanh tanh"),
    "GRU": "sigmoid tanh",
    "RNN": "tanh",
}
_SCRATCH_STATES = 4  # as in plain.hpp, beside two sets of gates


def has_default_activations(node: KernelNode) -> bool:
    default = _DEFAULT_ACTIVATIONS[node.op_type].split() * node.input(2).shape[0]
    given = [name.lower() for name in node.attributes.get("activations", default)]
    return given[: len(default)] == default


def _recurrent(node: KernelNode) -> str:
    node.require_float()
    _, rows, hidden = node.input(2).shape
    if not has_default_activations(node):
        node.refuse("its activations are not the default ones")
    if node.number("layout"):
        node.refuse("it has layout 1")
    direction = node.choice("direction", ("forward", "reverse", "bidirectional"))
    clip = float(node.attributes.get("clip", 0))
    bound = f"{clip if math.isfinite(clip) else 0.0!r}f"
    scratch = node.reserve(2 * rows + _SCRATCH_STATES * hidden, "float32")
    lengths = "$in4" if node.has_input(4) else "nullptr"
    function = f"{node.op_type.lower()}<{hidden}>"
    sequence = (*node.input(0).shape, f"own::Direction::{direction}", bound, scratch, lengths)
    if node.op_type == "RoundedLSTM":
        return call(f"rounded_lstm<{hidden}>", sequence, *node.tensors([0, 1, 2, 3, 5, 6, 7], 3))
    if node.op_type == "LSTM":
        tensors = node.tensors([0, 1, 2, 3, 5, 6, 7], 3)
        return call(function, sequence, node.number("input_forget"), *tensors)
    options = [node.number("linear_before_reset")] if node.op_type == "GRU" else []
    return call(function, sequence, *options, *node.tensors([0, 1, 2, 3, 5], 2))


KERNELS: dict[str, Describe] = dict.fromkeys(_DEFAULT_ACTIVATIONS, _recurrent)
