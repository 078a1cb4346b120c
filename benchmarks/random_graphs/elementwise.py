"""Steps that add activations, arithmetic, comparisons, integers and reductions."""

import numpy as np
from onnx import TensorProto

from benchmarks.random_graphs.draft import Draft, Rejected, Value

_PLAIN = """Relu Relu Relu Sigmoid Tanh Abs Neg Erf Softplus Softsign Mish HardSwish Selu Identity
    Dropout Floor Ceil Round Sign Sin Cos Atan Asinh""".split()
_REDUCTIONS = "Sum Mean Mean Max Min L1 L2 SumSquare LogSumExp Prod".split()


def activation(g: Draft) -> None:
    g.add(g.rng.choice(_PLAIN), g.pick(0, 1, 2, 3, 4, 5))


def activation_with_parameter(g: Draft) -> None:
    op = g.rng.choice(
        ["LeakyRelu", "Elu", "Celu", "HardSigmoid", "ThresholdedRelu", "Gelu", "PRelu"]
    )
    if op == "Gelu":
        g.add(op, g.pick(), approximate=g.maybe("tanh"))
    elif op == "PRelu":
        g.add(op, x := g.pick(), _broadcastable(g, x))
    else:
        g.add(op, g.pick(), alpha=g.maybe(0.3, 1.7))


def function_with_domain(g: Draft) -> None:
    if g.chance(0.5):
        g.add(g.rng.choice(["Exp", "Sinh", "Cosh", "Tan"]), g.add("Tanh", g.pick()))
    else:
        positive = g.add("Add", g.add("Abs", g.pick()), 0.5)
        op = g.rng.choice(["Sqrt", "Log", "Reciprocal", "Pow", "Div"])
        g.add(op, *([_partner(g, positive)] * (op == "Div")), positive, *([1.5] * (op == "Pow")))


def clip(g: Draft) -> None:
    low, high = g.maybe(0.0, 0.0, -0.4), g.maybe(0.7, 6.0)
    if g.opset < 11:
        g.add("Clip", g.pick(), min=low, max=high)
    else:
        g.add("Clip", g.pick(), low, high)


def _broadcastable(g: Draft, x: Value) -> np.ndarray:
    shape = [size if g.chance(0.5) else 1 for size in x.shape]
    return g.floats(*shape[g.rng.randint(0, x.rank) if g.chance(0.6) else 0 :])


def _partner(g: Draft, x: Value) -> Value | np.ndarray:
    def fits(other: Value) -> bool:
        pairs = zip(x.shape[::-1], other.shape[::-1], strict=False)
        return other.dtype == x.dtype and all(a == b or 1 in (a, b) for a, b in pairs)

    return g.rng.choice(list(filter(fits, g.pool))) if g.chance(0.6) else _broadcastable(g, x)


def arithmetic(g: Draft) -> None:
    x, op = g.pick(), g.rng.choice("Add Add Sub Mul Mul Max Min Sum Mean".split())
    operands = [x, _partner(g, x)]
    if op in ("Max", "Min", "Sum", "Mean") and g.chance(0.4):
        operands.append(_partner(g, x))
    g.rng.shuffle(operands)
    g.add(op, *operands)


def comparison(g: Draft) -> None:
    x = g.pick()
    mask = g.add(
        g.rng.choice(["Greater", "Less", "GreaterOrEqual", "LessOrEqual"]), x, _broadcastable(g, x)
    )
    if g.chance(0.3):
        mask = g.add(g.rng.choice(["And", "Or", "Xor"]), mask, g.add("Not", g.add("Less", x, 0.3)))
    if g.chance(0.6):
        g.add("Where", mask, _partner(g, x), _partner(g, x))
    elif g.chance(0.7):
        g.add("Cast", mask, to=TensorProto.FLOAT)


def integers(g: Draft) -> None:
    kind = g.rng.choice([TensorProto.INT32, TensorProto.INT64])
    whole = g.add("Cast", g.add("Mul", g.add("Tanh", g.pick()), 7.5), to=kind)
    op = g.rng.choice(["Add", "Mul", "Div", "Mod", "Max", "Sub"])
    result = g.add(op, whole, np.asarray(g.rng.choice([2, 3, -3]), whole.dtype))
    if g.chance(0.7):
        g.add("Cast", result, to=TensorProto.FLOAT)


def use_of_integers(g: Draft) -> None:
    whole = [value for value in g.pool if value.dtype != np.float32]
    if not whole:
        raise Rejected
    x = g.rng.choice(whole)
    match g.rng.randrange(6):
        case 0:
            g.add("Transpose", x)
        case 1:
            g.add("Concat", x, x, axis=0)
        case 2:
            g.add("Equal", x, np.ones((), x.dtype))
        case _:
            g.add("Cast", x, to=TensorProto.FLOAT)


def quantization(g: Draft) -> None:
    x, kind = g.pick(), g.rng.choice([np.int8, np.uint8])
    axis = g.axis(x) if g.chance(0.3) else None
    shape = () if axis is None else (x.shape[axis],)
    grid = np.abs(g.floats(*shape)) / 20 + 0.03, g.noise.integers(0, 100, shape).astype(kind)
    g.add("DequantizeLinear", g.add("QuantizeLinear", x, *grid, axis=axis), *grid, axis=axis)


def reduction(g: Draft) -> None:
    x, kind = g.pick(), g.rng.choice(_REDUCTIONS)
    axes = [
        a - x.rank * g.chance(0.3)
        for a in g.rng.sample(range(x.rank), g.rng.randint(1, min(x.rank, 2)))
    ]
    since = 13 if kind == "Sum" else 18
    g.add_with(f"Reduce{kind}", since, x, "axes", g.maybe(axes, axes, axes), keepdims=g.maybe(0, 1))


def along_an_axis(g: Draft) -> None:
    x, op = (
        g.pick(),
        g.rng.choice("Softmax Softmax LogSoftmax ArgMax ArgMin CumSum TopK Hardmax".split()),
    )
    axis = g.axis(x)
    if op == "CumSum":
        g.add(op, x, axis, exclusive=g.maybe(1), reverse=g.maybe(1))
    elif op == "TopK":
        g.add_many(op, 2, x, [g.rng.randint(1, x.shape[axis])], axis=axis, largest=g.maybe(0))
    elif op.startswith("Arg"):
        g.add(op, x, axis=axis, keepdims=g.maybe(0))
    else:
        g.add(op, x, axis=g.maybe(axis, axis))


STEPS = [
    *[activation, arithmetic] * 4,
    *[activation_with_parameter, function_with_domain, clip, comparison, integers, quantization],
    *[reduction, reduction, along_an_axis, use_of_integers, use_of_integers],
]
