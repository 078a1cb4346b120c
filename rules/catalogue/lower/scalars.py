"""Tensors that have no axes."""

from doctor.rules import Builder, Declined, Node, Rule, Tensor
from doctor.rules.engine.rule import UNKNOWN, Match

SCALAR_TENSOR = Rule(
    "scalar-tensor",
    UNKNOWN,
    on="*",
    summary="A computed tensor has no axes",
    why="Many of Aidge's kernels assume at least one axis.",
    example="float[8] x, float[8] V -> m = MatMul(x, V) y = Tanh(m)",
)


@SCALAR_TENSOR.detects
def has_scalar(n: Node) -> bool | Match:
    if n.op in ("Reshape", "Cast") or not n.has_kernel or n.is_pinned:
        return False
    return n.y.rank == 0 or any(not t.is_constant and t.rank == 0 for t in n.inputs)


@SCALAR_TENSOR.treatment("one-axis")
def compute_with_one_axis(n: Node, g: Builder) -> Tensor:
    """Computes with an axis of size 1."""
    if n.op == "MatMul":
        return g.MatMul(n.x.reshape(1, -1), n[1].reshape(-1, 1)).reshape()
    if n.op == "Gather":
        return g.like(n, n.x, n[1].with_rank(1))[0].reshape(*n.y.shape)
    if n.op.startswith(("Reduce", "Arg")):
        return g.like(n, n.x.with_rank(1), keepdims=1)[0].reshape()
    if n.op in ("Squeeze", "Unsqueeze", "Transpose", "Tile"):
        return n.x.reshape(*n.y.shape)
    if n.op in ("Clip", "Pad"):
        raise Declined("its parameters must be scalars")
    inputs = [t and (t.with_rank(1) if not t.is_constant or n.y.rank == 0 else t) for t in n.slots]
    return g.like(n, *inputs)[0].reshape(*n.y.shape)
