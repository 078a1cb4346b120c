"""Cancels the Transposes that TensorFlow and Keras exports put around each convolution."""

import numpy as np

from doctor.rules import Builder, Node, Rule, Tensor
from doctor.rules.engine.rule import WASTE

_TO_CHANNELS_LAST = ([0, 2, 3, 1], [0, 2, 1])
_ELEMENTWISE = """Relu LeakyRelu PRelu Sigmoid Tanh HardSigmoid HardSwish Elu Selu Softplus Gelu Erf
    Abs Neg Sqrt Reciprocal Exp Log Round Cast Add Sub Mul Div Pow Max Min Sum""".split()
_WITH_PARAMETERS = ["Clip", "Pad", "ReduceMean", "QuantizeLinear", "DequantizeLinear"]
_PASSABLE = [*_ELEMENTWISE, *_WITH_PARAMETERS, "Concat"]

CANCELLING_TRANSPOSES = Rule(
    "cancelling-transposes",
    WASTE,
    on=" ".join(["Transpose", *_PASSABLE]),
    summary="A Transpose is undone by a later one",
    why="""Models from TensorFlow change to channels-first for each convolution and back again.
        Moved past the operators in between, the pairs cancel.""",
    example="""float[1,6,5,7] x, float[4,6,1,1] W, float[3,4,1,1] V, float[4] B -> c = Conv(x, W)
        t = Transpose<perm=[0,2,3,1]>(c) a = Add(t, B) r = Relu(a)
        u = Transpose<perm=[0,3,1,2]>(r) y = Conv(u, V)""",
)


def _permutation(n: Node) -> list[int]:
    return list(n.attr("perm", range(n.x.rank)[::-1]))


def _data(n: Node) -> list[Tensor]:
    return [n.x] if n.op in _WITH_PARAMETERS else n.inputs


@CANCELLING_TRANSPOSES.detects
def follows_a_transpose(n: Node) -> Node | None:
    """The Transpose before it."""
    if n.op == "Transpose":
        return n.x.made_by("Transpose", shared=True)
    variables = [tensor for tensor in _data(n) if not tensor.is_constant]
    sources = [tensor.made_by("Transpose", shared=True) for tensor in variables]
    if not sources or not sources[0] or (perm := _permutation(sources[0])) not in _TO_CHANNELS_LAST:
        return None
    if not all(source and _permutation(source) == perm for source in sources):
        return None
    users = (user for tensor in variables for user in tensor.consumers)
    if not all(user.op in (*_PASSABLE, "Transpose") and not user.is_pinned for user in users):
        return None
    return sources[0] if _lets_pass(n, len(perm)) else None


def _lets_pass(n: Node, rank: int) -> bool:
    if not n.y.is_float:  # a Transpose of integers would be made to compute in float again
        return False
    if n.op == "Pad":
        return n[1].is_constant and n.optional(3) is None
    if n.op == "ReduceMean":
        return n[1].is_constant and n[1].size > 0
    if n.op.endswith("Linear"):
        return n[1].size == 1
    return n.y.rank == rank and not (n.op == "PRelu" and n.x.is_constant)


@CANCELLING_TRANSPOSES.treatment("merge", on="Transpose")
def merge_transposes(n: Node, g: Builder, earlier: Node) -> Tensor:
    """Makes one Transpose of two, or none."""
    first = _permutation(earlier)
    return earlier.x.transpose(*(first[axis] for axis in _permutation(n)))


@CANCELLING_TRANSPOSES.treatment("sink", on=" ".join(_PASSABLE))
def sink_transpose(n: Node, g: Builder, earlier: Node) -> Tensor:
    """Moves the Transpose after the node, where it may meet its inverse."""
    perm = _permutation(earlier)
    rank, inverse = len(perm), np.argsort(perm).tolist()

    def untransposed(tensor: Tensor) -> Tensor:
        if tensor.producer:
            return tensor.producer.x
        is_scalar = tensor.size == 1 and n.op != "Concat"
        return tensor if is_scalar else tensor.with_rank(rank).transpose(*inverse)

    inputs = list(map(untransposed, _data(n)))
    if n.op == "Concat":
        return g.concat(inputs, perm[n.attr("axis")]).transpose(*perm)
    if n.op == "Pad":
        inputs.append(g.constant(n[1].array.reshape(2, rank)[:, inverse].ravel()))
    if n.op == "ReduceMean":
        mean = inputs[0].reduce("Mean", [perm[axis] for axis in n[1].ints])
        if sum(size > 1 for size in mean.shape[1:]) > 1:
            mean = mean.transpose(*perm)
        return mean.reshape(*n.y.shape)
    return g.like(n, *inputs)[0].transpose(*perm)
