"""doctor's kernels at every integer width, over the whole range, under the sanitizers."""

import numpy as np
import pytest

from doctor.exporter import build

TYPES = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
SHAPE = (4, 6)


def truncated_quotient(a, b):
    return abs(a) // abs(b) * np.sign(a) * np.sign(b)


# The right answers come from Python's integers: ONNX Runtime lacks most of these widths.
FORMS = {
    "Add(a, b)": lambda a, b: a + b,
    "Sub(a, b)": lambda a, b: a - b,
    "Mul(a, b)": lambda a, b: a * b,
    "Div(a, b)": truncated_quotient,
    "Mod(a, b)": lambda a, b: a % b,
    "Mod<fmod=1>(a, b)": lambda a, b: a - truncated_quotient(a, b) * b,
    "Max(a, b)": np.maximum,
    "Min(a, b)": np.minimum,
    "Abs(a)": lambda a, b: abs(a),
    "BitwiseAnd(a, b)": lambda a, b: a & b,
    "BitwiseOr(a, b)": lambda a, b: a | b,
    "BitwiseXor(a, b)": lambda a, b: a ^ b,
    "BitwiseNot(a)": lambda a, b: ~a,
    "Less(a, b)": lambda a, b: a < b,
    "GreaterOrEqual(a, b)": lambda a, b: a >= b,
    "Equal(a, b)": lambda a, b: a == b,
    "Transpose(a)": lambda a, b: a.T,
    "Concat<axis=1>(a, b)": lambda a, b: np.hstack([a, b]),
    "ArgMax<axis=1, keepdims=0>(a)": lambda a, b: a.argmax(1),
    "ArgMin<axis=0, keepdims=0>(a)": lambda a, b: a.argmin(0),
}


def values(random, dtype):
    limits = np.iinfo(dtype)
    drawn = random.integers(limits.min, limits.max, SHAPE, dtype, endpoint=True)
    drawn >>= random.integers(0, limits.bits - 1, SHAPE, dtype)
    return np.where(drawn == 0, 1, drawn)


def wrapped(exact, dtype):
    return (np.asarray(exact, object) % 2**64).astype(np.uint64).astype(dtype)


@pytest.mark.parametrize("dtype", TYPES)
def test_every_width_is_exact_and_no_value_traps(bench, dtype, monkeypatch):
    monkeypatch.setenv("CXX", "g++ -fsanitize=undefined -fno-sanitize-recover=all")
    body = "\n".join(f"y{number} = {form}" for number, form in enumerate(FORMS))
    model = bench.model(f"({dtype}[4,6] a, {dtype}[4,6] b) => () {{ {body} }}")
    model.graph.output.extend(v for v in model.graph.value_info if v.name.startswith("y"))
    export = bench.export(model, own_kernels=[node.name for node in model.graph.node])
    program = build(export.folder, quick=True)

    a, b, limits = values(bench.random, dtype), values(bench.random, dtype), np.iinfo(dtype)
    a[0, :4] = limits.min, limits.max, limits.max, limits.min
    b[0, :4] = -1 if limits.min else 1, limits.max, limits.max - 1, limits.max
    produced, _by_zero = program.run([[a, b], [a, np.zeros_like(b)]])
    for (form, exact), got in zip(FORMS.items(), produced, strict=True):
        wanted = wrapped(exact(a.astype(object), b.astype(object)), got.dtype)
        np.testing.assert_array_equal(got, wanted, form)
