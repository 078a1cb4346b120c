"""Steps that reshape, cut, join and index."""

import math

import numpy as np
from onnx import helper

from benchmarks.random_graphs.draft import Draft, Value


def reshape(g: Draft) -> None:
    x = g.pick()
    rest, shape = math.prod(x.shape), [1] * g.chance(0.5)
    for _ in range(g.rng.randint(0, 4 - len(shape))):
        shape.append(g.rng.choice([d for d in range(1, 9) if rest % d == 0]))
        rest //= shape[-1]
    shape.append(g.rng.choice((rest, -1)))
    g.add("Reshape", x, [0, *shape[1:]] if shape[0] == x.shape[0] and g.chance(0.3) else shape)


def change_rank(g: Draft) -> None:
    x = g.pick()
    ones = [axis for axis, size in enumerate(x.shape) if size == 1]
    if g.chance(0.3):
        g.add("Flatten", x, axis=g.maybe(g.rng.randint(0, x.rank)))
    elif ones and g.chance(0.5):
        g.add_with("Squeeze", 13, x, "axes", g.maybe([g.rng.choice(ones)]))
    else:
        g.add_with("Unsqueeze", 13, x, "axes", [g.rng.randint(0, x.rank)])


def reshape_by_shape(g: Draft) -> None:
    """As PyTorch writes it. The arithmetic is the same for every input, so it is added unrun."""
    x = g.pick(2, 3, 4, 5)
    sizes, first, shape = (f"{stem}{len(g.nodes)}" for stem in ("sizes", "first", "shape"))
    g.add("Reshape", x, [x.shape[0], -1])
    reshape_node = g.nodes.pop()
    reshape_node.input[1] = shape
    g.nodes += [
        helper.make_node("Shape", [x.name], [sizes]),
        helper.make_node("Gather", [sizes, g.name_of([0])], [first]),
        helper.make_node("Concat", [first, g.name_of([-1])], [shape], axis=0),
        reshape_node,
    ]


def transpose(g: Draft) -> None:
    x = g.pick(2, 3, 4, 5)
    usual = {3: [[0, 2, 1]], 4: [[0, 2, 3, 1], [0, 3, 1, 2]]}.get(x.rank, [])
    g.add("Transpose", x, perm=g.maybe(g.rng.sample(range(x.rank), x.rank), *usual))


def cut(g: Draft) -> None:
    x = g.pick()
    axes = g.rng.sample(range(x.rank), g.rng.randint(1, min(2, x.rank)))
    starts, ends = ([g.rng.randint(-x.shape[a], x.shape[a] + 1) for a in axes] for _ in range(2))
    if g.opset < 10:
        g.add("Slice", x, starts=starts, ends=ends, axes=axes)
    else:
        g.add(
            "Slice", x, starts, ends, axes, g.maybe([g.rng.choice((1, 1, 2, -1, -2)) for _ in axes])
        )


def split(g: Draft) -> None:
    x = g.pick()
    axis = g.axis(x)
    first = g.rng.randint(1, max(x.shape[axis] - 1, 1))
    sizes = [first, x.shape[axis] - first]
    if g.opset < 13:
        g.add_many("Split", 2, x, axis=axis, split=g.maybe(sizes))
    elif g.opset >= 18 and g.chance(0.4):
        g.add_many("Split", 2, x, axis=axis, num_outputs=2)
    else:
        g.add_many("Split", 2, x, sizes, axis=axis)


def concatenate(g: Draft) -> None:
    x = g.pick()
    axis = g.axis(x)

    def fits(other: Value) -> bool:
        same_kind = other.rank == x.rank and other.dtype == x.dtype
        return same_kind and np.array_equal(np.delete(other.shape, axis), np.delete(x.shape, axis))

    others = [*filter(fits, g.pool), g.floats(*x.shape)]
    parts = [x, *g.rng.choices(others, k=g.rng.randint(1, 2))]
    g.rng.shuffle(parts)
    g.add("Concat", *parts, axis=axis)


def pad(g: Draft) -> None:
    x = g.pick()
    first = 2 if x.rank > 2 and g.chance(0.7) else 0
    pads = [g.rng.choice((0, 0, 1, 2)) * (a >= first) for a in [*range(x.rank)] * 2]
    mode = g.maybe("constant", "reflect", "edge", "wrap" if g.opset > 18 else None)
    if g.chance(0.1) and not mode:
        pads[-1] = -1
    if g.opset < 11:
        g.add("Pad", x, pads=pads, mode=mode, value=g.maybe(1.5))
    else:
        g.add("Pad", x, pads, g.maybe(1.5), mode=mode)


def repeat(g: Draft) -> None:
    x = g.pick()
    if g.chance(0.5):
        g.add("Tile", x, [g.rng.choice((1, 1, 2, 3)) for _ in x.shape])
    else:
        g.add(
            "Expand",
            x,
            [2] * g.chance(0.3) + [g.rng.choice((1, 3 if n == 1 else n)) for n in x.shape],
        )


def gather(g: Draft) -> None:
    x = g.pick()
    axis = g.axis(x)
    size = x.shape[axis]
    match g.rng.randrange(6):
        case 0:
            g.add("GatherElements", x, g.noise.integers(-size, size, x.shape), axis=axis)
        case 1:
            g.add("GatherND", x, g.noise.integers(0, x.shape[0], (2, 1)))
        case 2:
            g.add("ScatterND", x, [[g.rng.randrange(x.shape[0])]], g.floats(1, *x.shape[1:]))
        case 3:
            g.add("Gather", g.floats(size, 3), g.add("ArgMax", x, axis=axis, keepdims=g.maybe(0)))
        case _:
            shape = g.rng.choice(((), (1,), (3,), (2, 2)))
            g.add("Gather", x, g.noise.integers(-size, size, shape), axis=axis)


def rearrange(g: Draft) -> None:
    match g.rng.randrange(3):
        case 0:
            g.add("DepthToSpace", g.pick(4), blocksize=2, mode=g.maybe("CRD"))
        case 1:
            g.add("SpaceToDepth", g.pick(4), blocksize=2)
        case _:
            g.add("Trilu", g.pick(2, 3, 4), g.maybe(1, -1), upper=g.maybe(0))


STEPS = [
    *[reshape, transpose, concatenate, cut] * 2,
    *[change_rank, reshape_by_shape, split, pad, repeat, gather, rearrange],
]
