"""Steps that everyday inputs find out: wide integers, masks of infinity, buckets and lookups."""

import numpy as np
from onnx import TensorProto

from benchmarks.random_graphs.draft import Draft, Rejected, Value

_MODULI = (7, 60, 1000, 65521, 1_000_003, 2**31 - 1)


def _integers(g: Draft) -> Value:
    whole = [value for value in g.pool if value.dtype.kind in "iu" and value.rank]
    if not whole:
        raise Rejected
    return whole[-1] if g.chance(0.7) else g.rng.choice(whole)


def _constant(g: Draft, x: Value, *choices: int) -> np.ndarray:
    return np.asarray(min(g.rng.choice(choices), np.iinfo(x.dtype).max), x.dtype)


def integer_arithmetic(g: Draft) -> None:
    x = _integers(g)
    op = g.rng.choice("Add Sub Mul Div Mod Max Min BitwiseAnd BitwiseOr BitwiseXor".split())
    alike = [v for v in g.pool if (v.dtype, v.shape) == (x.dtype, x.shape)]
    g.add(op, x, g.rng.choice(alike) if g.chance(0.3) else _constant(g, x, 2, 3, 5, 31, 255))


def hashing(g: Draft) -> None:
    x = _integers(g)
    mixed = g.add("Mul", x, _constant(g, x, 31, 16_777_619, 2_654_435_761))
    bucket = g.add("Mod", mixed, size := _constant(g, x, *_MODULI))
    if size <= 1000 and g.chance(0.6):
        g.add("Gather", g.floats(int(size)), g.add("Cast", bucket, to=TensorProto.INT64))


def integer_move(g: Draft) -> None:
    x = _integers(g)
    axis = g.axis(x)
    match g.rng.randrange(8):
        case 0:
            g.add("Reshape", x, [1, -1])
        case 1:
            g.add("Slice", x, [-1], [-99], [axis], [-g.rng.randint(1, 2)])
        case 2:
            g.add("Pad", x, [g.rng.randint(0, 1) for _ in x.shape * 2], mode=g.maybe("edge"))
        case 3:
            g.add("Gather", x, g.noise.integers(0, x.shape[axis], 3), axis=axis)
        case 4:
            g.add("Tile", x, [g.rng.choice((1, 2)) for _ in x.shape])
        case 5:
            g.add_many("Split", 2, x, [1, x.shape[axis] - 1], axis=axis)
        case 6:
            g.add("Where", g.add("Greater", x, _constant(g, x, 1, 3)), x, _constant(g, x, 0, 2**40))
        case _:
            kinds = (TensorProto.INT64, TensorProto.INT32, TensorProto.INT16, TensorProto.UINT8)
            g.add("Cast", x, to=g.rng.choice((*kinds, TensorProto.UINT32, TensorProto.UINT64)))


def integer_reduction(g: Draft) -> None:
    x = _integers(g)
    match op := g.rng.choice("ReduceMax ReduceMin ArgMax ArgMin CumSum MatMul TopK".split()):
        case "ReduceMax" | "ReduceMin":
            g.add_with(op, 18, x, "axes", [g.axis(x)], keepdims=g.maybe(0))
        case "ArgMax" | "ArgMin":
            g.add(op, x, axis=g.axis(x), keepdims=g.maybe(0))
        case "CumSum":
            g.add(op, x, g.axis(x))
        case "MatMul":
            g.add(op, x, g.noise.integers(0, 9, (x.shape[-1], 2)).astype(x.dtype))
        case _:
            g.add_many(op, 2, x, [1], axis=g.axis(x))


def bucket(g: Draft) -> None:
    quotient = g.add("Div", g.pick(), g.rng.choice((0.1, 0.3, 0.7, 3.0)))
    g.add(g.rng.choice(("Floor", "Ceil", "Round")), quotient)


def clamped_lookup(g: Draft) -> None:
    last = g.rng.choice((2.0, 3.0, 6.0, 7.0))
    index = g.add("Cast", g.add("Clip", g.pick(1, 2, 3), 0.0, last), to=TensorProto.INT64)
    g.add("Gather", g.floats(int(last) + 1), index)


def masked(g: Draft) -> None:
    x = g.pick()
    hidden = g.rng.choice((-np.inf, -np.inf, -1e9, float(np.finfo(np.float32).min)))
    is_kept = g.add("Greater", x, -1.5) if g.chance(0.5) else g.noise.random(x.shape[-1]) < 0.7
    with g.any_values():
        scores = g.add("Where", is_kept, x, hidden)
    match g.rng.choice("Softmax Exp Sigmoid Relu Tanh ReduceMax ArgMax".split()):
        case "ReduceMax":
            g.add_with("ReduceMax", 18, scores, "axes", [-1])
        case "Softmax" | "ArgMax" as op:
            g.add(op, scores, axis=-1)
        case op:
            g.add(op, scores)


def guarded_ratio(g: Draft) -> None:
    x = g.pick()
    divisor = g.add("Relu", x)
    with g.any_values():
        ratio = g.add("Div", 1.5, divisor)
    if g.chance(0.5):
        g.add("Min", ratio, 10.0)
    else:
        g.add("Where", g.add("IsInf", ratio), 0.0, g.add("Min", ratio, 50.0))


STEPS = [
    *[integer_arithmetic, integer_move] * 3,
    *[hashing, integer_reduction, integer_reduction],
    *[bucket, clamped_lookup, masked, guarded_ratio],
]
