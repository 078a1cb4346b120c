"""Tries each node's forms in turn, and those of the nodes that replace it."""

from collections.abc import Callable, Sequence

import onnx_ir as ir

from doctor.rules.engine.workspace import Workspace
from doctor.rules.graph.operators import REARRANGING
from doctor.rules.graph.views import Node, Tensor
from doctor.rules.integer_forms import layers, moves, products
from doctor.rules.records import TUNING, Fix
from doctor.rules.rewrites.grids import Grid

Form = Callable[[Node], Tensor | Sequence[Tensor] | None]
"""Gives what replaces the node, or None."""
_FORMS: dict[str, list[Form]] = {
    **{op: [moves.move_bytes] for op in (*REARRANGING, "MaxPool")},
    "Concat": [moves.join_bytes],
    "Pad": [moves.pad_bytes],
    "Cast": [moves.cast_as_quantizer],
    "Conv": [products.convolve_bytes],
    "ConvTranspose": [products.convolve_bytes],
    "MatMul": [products.multiply_bytes],
    "Gemm": [products.multiply_bytes],
    "GlobalAveragePool": [layers.mean_in_floats],
    "ReduceMean": [layers.mean_in_floats],
    "Add": [products.join_bias],
    "QuantizeLinear": [
        moves.cancel,
        layers.absorb_limits,
        moves.quantize_first,
        products.scale_once,
        layers.as_the_runtime_rounds,
        layers.softmax_of_bytes,
        layers.as_table,
    ],
}
_FIX = Fix(TUNING, "integer-kernels", "These nodes compute on bytes", ())


def use_integer_kernels(space: Workspace) -> None:
    waiting = list(space.graph)[::-1]
    while waiting:
        if (node := waiting.pop()).graph is not None:
            waiting += _rewritten(space, Node(node, space.g))[::-1]
    for n in space.nodes():
        if n.op == "DequantizeLinear":
            _give_each_reader_its_own(space, n)


def _rewritten(space: Workspace, n: Node) -> list[ir.Node]:
    for form in _FORMS.get(n.op, ()):
        if (result := form(n)) is not None:
            return space.replace(n.raw, [result] if isinstance(result, Tensor) else result, _FIX)
        space.g.discard()
    return []


def _give_each_reader_its_own(space: Workspace, n: Node) -> None:
    """Then it joins each reader's formula, and its floats never reach memory."""
    for reader, slot in list(n.y.value.uses())[0 if n.y.is_output else 1 :]:
        reader.replace_input_with(slot, Grid.of(n).real(n.x).value)
        space.insert(reader, space.origins(n.raw), _FIX)
