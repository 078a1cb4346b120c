"""Whether it could show if products and windows dropped denormals, as 32-bit NEON and Helium do.

A sum is then off by about 1e-38. That is lost in any bias, and harmless anywhere else until a later
node magnifies it, as a logarithm or a comparison with zero does.
"""

from collections.abc import Collection, Iterable

import numpy as np

from doctor.exporter.compiler.node import KernelNode
from doctor.rules.graph.operators import COMPARISONS, WEIGHTED_LAYERS

_TINY, _HUGE = 1e-25, 1e12
_MAGNIFYING = (*COMPARISONS, *"Log Reciprocal Sign Floor Ceil NonZero ArgMax ArgMin TopK".split())
_FLAT_AT_ZERO = ("Sigmoid", "HardSigmoid", "Exp", "Softmax", "QuantizeLinear")
_SLOTS_OF_A_BIAS = {"Add": (0, 1), "Sub": (0, 1), "Conv": (2,), "ConvTranspose": (2,), "Gemm": (2,)}


def could_show(nodes: Iterable[KernelNode]) -> bool:
    flushed: set[str] = set()
    for node in nodes:
        if node.op_type == "Loop":  # its trips can magnify anything
            return True
        slots = [slot for slot, spec in enumerate(node.inputs) if spec and spec.name in flushed]
        if not slots and node.op_type not in WEIGHTED_LAYERS:
            continue
        if _magnifies(node, slots):
            return True
        if not _absorbs(node):
            flushed.update(spec.name for spec in node.outputs if spec)
    return False


def _magnifies(node: KernelNode, slots: Collection[int]) -> bool:
    if node.op_type == "Div":
        return 1 in slots or bool((_sizes(node, 1) < 1 / _HUGE).any())
    if node.op_type == "Pow":
        return not node.is_constant(1) or bool((node.constants[1].numpy() < 0.5).any())
    if node.op_type == "Cast":
        return node.output.dtype == "bool"
    if node.op_type in ("Mul", *WEIGHTED_LAYERS):
        return any(_sizes(node, slot).max(initial=0) > _HUGE for slot in node.constants)
    return node.op_type in _MAGNIFYING


def _absorbs(node: KernelNode) -> bool:
    biases = filter(node.is_constant, _SLOTS_OF_A_BIAS.get(node.op_type, ()))
    has_bias = any((_sizes(node, slot) > _TINY).all() for slot in biases)
    return has_bias or node.op_type in _FLAT_AT_ZERO


def _sizes(node: KernelNode, slot: int) -> np.ndarray:
    return np.abs(node.constants[slot].numpy()) if node.is_constant(slot) else np.zeros(0)
