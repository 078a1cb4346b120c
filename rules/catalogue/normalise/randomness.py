"""Operators that draw random numbers."""

import zlib
from collections.abc import Sequence

import onnx_ir as ir

from doctor.rules import Builder, Declined, Node, Rule, Tensor
from doctor.rules.graph.primitives import DRAW_NORMAL, DRAW_UNIFORM
from doctor.rules.lengths.padded import Padded, trimmed

RANDOM_RESULT = Rule(
    "random-result",
    on="Multinomial Bernoulli RandomNormal RandomNormalLike RandomUniform RandomUniformLike",
    summary="The model draws random numbers",
    why="""Aidge has no generator. The program gets a seeded one, and for the check the original
        gets the same draws. A voice draws noise, and so does a policy that samples its action.""",
    example=[
        "float[1,4] x -> s = Tanh(x) y = Multinomial<sample_size=3>(s)",
        "float[3,8] x -> n = RandomNormalLike<mean=1.0, scale=0.5>(x) y = Mul(x, n)",
        "float[3,8] x -> u = RandomUniform<shape=[8], low=-2.0>() y = Add(x, u)",
        """float[3,8] x -> n = RandomNormal<shape=[8]>() u = RandomUniformLike(x) m = Mul(x, n)
            y = Add(m, u)""",
        "float[3,8] x -> p = Sigmoid(x) b = Bernoulli(p) y = Add(b, x)",
    ],
    symptom=r"\[(Multinomial|Bernoulli|Random(Normal|Uniform)(Like)?)\]",
    is_required=True,
    advice="draw the numbers in your own code, and give them to the model as an input",
)


class _Drawn(set[str]):
    """The tensors that have their draws."""

    def __init__(self, _: Builder) -> None:
        super().__init__()


@RANDOM_RESULT.treatment("seeded-generator", exact=False)
def draw_from_the_generator(n: Node, g: Builder) -> Tensor:
    """Adds a generator to the program. An unmodified Aidge cannot export the result."""
    name, drawn = n.y.value.name or "", g.analysis(_Drawn)
    if name in drawn:
        raise Declined("it draws on each trip of a loop")
    result = _multinomial(n) if n.op == "Multinomial" else _each_element(n)
    drawn.add(name)
    return result


def _draws(n: Node, op: str, shape: Sequence[int]) -> Tensor:
    name = n.y.value.name or ""
    stream, result = zlib.crc32(name.encode()), (ir.DataType.FLOAT, shape)
    return n.g.primitive(op, [list(shape)], [result], tensor=name, stream=stream)[0]


def _each_element(n: Node) -> Tensor:
    x = Padded.of(n.x) if n.inputs else None
    shape = x.data.shape if x else n.attr("shape")
    if n.op == "Bernoulli" and x:
        result = _draws(n, DRAW_UNIFORM, shape) < x.data.cast(ir.DataType.FLOAT)
    elif n.op.startswith("RandomNormal"):
        result = _draws(n, DRAW_NORMAL, shape) * n.attr("scale", 1.0) + n.attr("mean", 0.0)
    else:
        low, high = n.attr("low", 0.0), n.attr("high", 1.0)
        result = _draws(n, DRAW_UNIFORM, shape) * (high - low) + low
    kind = ir.DataType(n.attr("dtype", x.data.type if x else ir.DataType.FLOAT))
    result = result if kind == ir.DataType.FLOAT16 else result.cast(kind)
    return trimmed(result, x.sizes) if x else result


def _multinomial(n: Node) -> Tensor:
    """The class is the number of running sums that a draw has passed."""
    x, count = Padded.of(n.x), n.attr("sample_size", 1)
    x.require_fixed([1])
    batch, classes = x.data.shape
    sums = n.g.CumSum(n.g.Softmax(x.data.cast(ir.DataType.FLOAT), axis=1), n.g.constant(1))
    draws = _draws(n, DRAW_UNIFORM, (batch, count)) * sums.take([classes - 1], 1)
    passed = sums.reshape(batch, 1, classes) < draws.reshape(batch, count, 1)
    chosen = passed.reduce("Sum", [2], keepdims=False)
    return trimmed(
        chosen.cast(ir.DataType(n.attr("dtype", ir.DataType.INT32))), (x.sizes[0], count)
    )
