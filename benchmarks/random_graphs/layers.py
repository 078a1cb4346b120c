"""Steps that add convolutions, pools, norms, matrix products and recurrent layers."""

from typing import Any

import numpy as np

from benchmarks.random_graphs.draft import Draft, Rejected, Value


def _window(g: Draft, x: Value, dilated: bool = True) -> dict[str, Any]:
    axes = range(x.rank - 2)
    kernel = [g.rng.randint(1, min(3, size)) for size in x.shape[2:]]
    window: dict[str, Any] = {"kernel_shape": kernel}
    if g.chance(0.4):
        window["strides"] = [g.rng.randint(1, 3) for _ in axes]
    if g.chance(0.15):
        window["auto_pad"] = g.rng.choice(["SAME_UPPER", "SAME_LOWER", "VALID"])
        return window
    if g.chance(0.5):
        window["pads"] = [g.rng.randrange(size) for size in kernel * 2]
    if dilated and g.chance(0.2):
        window["dilations"] = [g.rng.randint(1, 2) for _ in axes]
    return window


def _groups(g: Draft, channels: int) -> int:
    return g.rng.choice([1, 1, 1, channels, *(d for d in (2, 3) if channels % d == 0)])


def convolution(g: Draft) -> None:
    x = g.pick(3, 4, 5) if g.chance(0.4) else g.pick(4)
    window, groups = _window(g, x), _groups(g, x.shape[1])
    filters = groups * g.rng.choice((1, 1, 2) if groups > 1 else (2, 3, 4, 6))
    weights = g.floats(filters, x.shape[1] // groups, *window["kernel_shape"])
    g.add("Conv", x, weights, g.maybe(g.floats(filters)), group=groups, **window)


def transposed_convolution(g: Draft) -> None:
    x = g.pick(3, 4, 5) if g.chance(0.3) else g.pick(4)
    window, groups, each = _window(g, x), _groups(g, x.shape[1]), g.rng.randint(1, 3)
    if "strides" in window and "auto_pad" not in window and g.chance(0.4):
        window["output_padding"] = [g.rng.randrange(stride) for stride in window["strides"]]
    weights = g.floats(x.shape[1], each, *window["kernel_shape"])
    g.add("ConvTranspose", x, weights, g.maybe(g.floats(each * groups)), group=groups, **window)


def pool(g: Draft) -> None:
    x, op = (
        g.pick(3, 4, 5),
        g.rng.choice(["MaxPool", "MaxPool", "AveragePool", "AveragePool", "LpPool"]),
    )
    window = _window(g, x)
    if "auto_pad" not in window:
        window["ceil_mode"] = g.maybe(None, 1)
    g.add(op, x, count_include_pad=g.maybe(1) if op == "AveragePool" else None, **window)


def global_pool(g: Draft) -> None:
    g.add(
        g.rng.choice(["GlobalAveragePool", "GlobalAveragePool", "GlobalMaxPool"]), g.pick(3, 4, 5)
    )


def resize(g: Draft) -> None:
    x = g.pick(3, 4, 4, 5)
    scales = [1.0, 1.0, *(g.rng.choice((0.5, 1.0, 1.5, 2.0, 2.0, 3.0)) for _ in x.shape[2:])]
    mode = g.rng.choice(["nearest", "nearest", "linear", "cubic"])
    if g.opset < 10:
        g.add("Upsample", x, scales, mode=mode)
        return
    sizes = [max(int(size * scale), 1) for size, scale in zip(x.shape, scales, strict=True)]
    empty = g.floats(0) if g.opset < 13 else None
    g.add(
        "Resize",
        x,
        empty,
        *([scales] if g.chance(0.5) else [empty, sizes]),
        mode=mode,
        nearest_mode=g.maybe("floor", "ceil", "round_prefer_ceil"),
        coordinate_transformation_mode=g.maybe("asymmetric", "align_corners", "pytorch_half_pixel"),
    )


def channel_norm(g: Draft) -> None:
    x = g.pick(2, 3, 4, 5)
    scale, bias, mean = (g.floats(x.shape[1]) for _ in range(3))
    match g.rng.randrange(5):
        case 0 | 1:
            g.add(
                "BatchNormalization",
                x,
                scale,
                bias,
                mean,
                np.abs(mean) + 0.4,
                epsilon=g.maybe(0.01),
            )
        case 2 if np.prod(x.shape[2:]) > 2:
            g.add("InstanceNormalization", x, scale, bias, epsilon=0.01)
        case 3 if np.prod(x.shape[2:]) > 2:
            g.add(
                "GroupNormalization",
                x,
                scale,
                bias,
                num_groups=_groups(g, x.shape[1]),
                epsilon=0.01,
            )
        case _:
            g.add(
                "LRN",
                x,
                size=g.rng.choice((1, 3, 5)),
                alpha=0.4,
                beta=g.maybe(0.5),
                bias=g.maybe(2.0),
            )


def layer_norm(g: Draft) -> None:
    x = g.pick(where=lambda value: value.shape[-1:] > (2,))
    axis = g.rng.choice((-1, -1, g.axis(x)))
    scale, bias = g.floats(*x.shape[axis:]), g.floats(*x.shape[axis:])
    match g.rng.randrange(4):
        case 0:
            g.add("RMSNormalization", x, scale, axis=axis, epsilon=0.01)
        case 1:
            g.add("LpNormalization", g.add("Add", g.add("Abs", x), 0.1), axis=axis, p=g.maybe(1))
        case _:
            g.add("LayerNormalization", x, scale, g.maybe(bias, bias), axis=axis, epsilon=0.01)


def dense(g: Draft) -> None:
    x, size, trans_a, trans_b = g.pick(2), g.rng.randint(1, 6), g.maybe(None, 1), g.maybe(1)
    rows, inner = x.shape[::-1] if trans_a else x.shape
    weights = g.floats(size, inner) if trans_b else g.floats(inner, size)
    bias = g.maybe(
        g.floats(size), g.floats(size), g.floats(rows, size), g.floats(rows, 1), g.floats()
    )
    g.add(
        "Gemm",
        x,
        weights,
        bias,
        transA=trans_a,
        transB=trans_b,
        alpha=g.maybe(0.5),
        beta=g.maybe(2.0),
    )


def matrix_product(g: Draft) -> None:
    x, size = g.pick(), g.rng.randint(1, 6)
    match g.rng.randrange(5):
        case 0 if x.rank > 1:
            g.add(
                "MatMul",
                x,
                g.add("Transpose", x, perm=[*range(x.rank - 2), x.rank - 1, x.rank - 2]),
            )
        case 1:
            g.add("MatMul", g.floats(size, x.shape[-min(x.rank, 2)]), x)
        case 2:
            batch = [g.rng.choice((1, length)) for length in x.shape[:-2]]
            g.add("MatMul", x, g.floats(*batch, x.shape[-1], size))
        case 3:
            given = "abcde"[: x.rank]
            kept = g.rng.sample(given[:-1] + "z", g.rng.randint(1, x.rank))
            g.add(
                "Einsum",
                x,
                g.floats(size, x.shape[-1]),
                equation=f"{given},z{given[-1]}->{''.join(kept)}",
            )
        case _:
            g.add("Add", g.add("MatMul", x, g.floats(x.shape[-1], size)), g.floats(size))


def recurrent(g: Draft) -> None:
    x = g.pick(3)
    if x.shape[0] > 3:
        raise Rejected
    op, gates = g.rng.choice([("LSTM", 4), ("GRU", 3), ("RNN", 1)])
    hidden, direction = g.rng.randint(1, 4), g.maybe("reverse", "bidirectional")
    ways = 2 if direction == "bidirectional" else 1
    weights = [g.floats(ways, gates * hidden, inner) for inner in (x.shape[2], hidden)]
    bias, start = (
        g.maybe(g.floats(ways, 2 * gates * hidden)),
        g.maybe(g.floats(ways, x.shape[1], hidden)),
    )
    extra = {"linear_before_reset": g.maybe(1)} if op == "GRU" else {}
    count = g.rng.randint(1, 2)
    g.add_many(
        op, count, x, *weights, bias, None, start, hidden_size=hidden, direction=direction, **extra
    )


STEPS = [
    *[convolution] * 6,
    *[pool, matrix_product, channel_norm, dense] * 2,
    *[transposed_convolution, global_pool, resize, layer_norm, recurrent],
]
