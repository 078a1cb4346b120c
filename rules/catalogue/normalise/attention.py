"""Attention as a single operator."""

import numpy as np

from doctor.rules import Builder, Declined, Node, Rule, Tensor
from doctor.rules.graph.intervals import LARGEST_FLOAT
from doctor.rules.rewrites.formulas import HUGE

MISSING_ATTENTION_KERNEL = Rule(
    "missing-attention-kernel",
    on="Attention com.microsoft.Attention com.microsoft.MultiHeadAttention",
    summary="Aidge has no kernel for Attention",
    why="Opset 23 and ONNX Runtime have one operator for two matrix products and a Softmax.",
    example=[
        """opset 23: float[1,4,5,6] x, float[1,2,5,6] K, float[1,2,5,3] V ->
            y = Attention<is_causal=1>(x, K, V)""",
        """float[1,5,6] x, float[6,18] W, float[18] B ->
            y = com.microsoft.Attention<num_heads=2>(x, W, B)""",
    ],
    lacks_kernel=True,
)


@MISSING_ATTENTION_KERNEL.detects
def is_in_a_simple_form(n: Node) -> bool:
    """The standard operator's other forms are left to its definition in ONNX."""
    return bool(n.raw.domain) or not (any(n.slots[4:]) or len(n.outputs) > 1 or _is_rare(n))


def _is_rare(n: Node) -> bool:
    known = {"is_causal", "scale", "q_num_heads", "kv_num_heads", "softcap", "softmax_precision"}
    mask = n.optional(3)
    return not known.issuperset(n.raw.attributes) or bool(mask and mask.dim(-1) != n[1].dim(-2))


@MISSING_ATTENTION_KERNEL.treatment("decompose", exact=False)
def decompose(n: Node, g: Builder) -> Tensor:
    """Uses MatMul and Softmax."""
    *operands, mask = _runtime_operands(n) if n.raw.domain else (n[0], n[1], n[2], n.optional(3))
    heads = [n.attr(f"{kind}_num_heads") or n.attr("num_heads") for kind in ("q", "kv", "kv")]
    q, k, v = (_by_head(x, count) for x, count in zip(operands, heads, strict=True) if x)
    k, v = (x.take(np.arange(q.dim(1)) // (q.dim(1) // x.dim(1)), 1) for x in (k, v))
    scores = g.MatMul(q * (n.attr("scale") or q.dim(3) ** -0.5), k.move_axis(3, 2))
    if cap := n.attr("softcap"):
        scores = g.Tanh(scores / cap) * cap
    # A float mask may hold anything, so only the lowest float is sure to be below it.
    lowest = -LARGEST_FLOAT if mask is not None and mask.is_float else -HUGE
    if mask is not None:
        scores += mask if mask.is_float else (mask.to_float() - 1) * HUGE
    if n.attr("is_causal") or n.attr("unidirectional"):
        scores += np.triu(np.full(scores.shape[2:], lowest), 1)
    result = g.MatMul(g.Softmax(scores, axis=3), v)
    if mask is not None:  # a row that is wholly masked gives zeros
        limit = lowest if mask.is_float else lowest / 2
        result = result.where(scores.reduce("Max", [3]).compare("Greater", limit), 0)
    return result if n.x.rank == 4 else result.move_axis(1, 2).reshape(*n.x.shape[:2], -1)


def _by_head(x: Tensor, heads: int) -> Tensor:
    return x if x.rank == 4 else x.reshape(*x.shape[:2], heads, -1).move_axis(2, 1)


def _runtime_operands(n: Node) -> tuple[Tensor, Tensor, Tensor, None]:
    is_packed = n.kind == "Attention"
    if (
        any(n.slots[3 if is_packed else 4 :])
        or any(map(n.uses_output, (1, 2)))
        or n.attr("do_rotary")
    ):
        raise Declined("it has a mask, a cache or rotary embeddings")
    if is_packed:
        packed = n.g.MatMul(n.x, n[1]) + (n.optional(2) or 0)
        q, k, v = packed.split(n.attr("qkv_hidden_sizes") or [packed.dim(2) // 3] * 3, 2)
        return q, k, v, None
    q, k, v = n[0], n[1], n[2]
    if bias := n.optional(3):
        a, b, c = bias.split([x.dim(2) for x in (q, k, v)], 0)
        return q + a, k + b, v + c, None
    return q, k, v, None
