"""The program has the model's inputs and outputs, whatever Aidge does with them."""

import numpy as np
import pytest

from doctor.exporter import ExportFailed, build

INTEGERS = {"int8": 3, "uint8": 2, "int16": 5, "int32": 6, "int64": 7, "uint64": 13, "bool": 9}


@pytest.mark.parametrize("shape", [(), (3,), (3, 3, 3), (2, 3, 4, 5), (2, 3, 4, 2, 3)])
def test_any_rank(bench, shape):
    tensor = f"float{list(shape) or ''}"
    export, _ = bench.check(bench.model(f"({tensor} x) => ({tensor} y) {{ y = Tanh(x) }}"))
    assert export.is_stock == (1 <= len(shape) <= 4)


def test_an_output_in_onnx_order_is_not_transposed_though_its_sides_are_equal(bench):
    model = bench.model(
        "(float[1,3,3,3] x) => (float[1,3,3,3] y) { f = Reshape(x, flat) y = Reshape(f, cube) }",
        flat=np.array([1, -1]),
        cube=np.array([1, 3, 3, 3]),
    )
    bench.check(model)


def test_several_inputs_keep_their_order_when_unused_or_read_twice(bench):
    model = bench.model(
        """(float[2] unused, float[1,2,3,4] a, float[1,2,3,4] b, float[5] c, float scale)
            => (float[5] small, float[1,2,3,4] large) {
            r = Relu(b)
            s = Sub(r, a)
            large = Mul(s, b)
            small = Mul(c, scale)
        }"""
    )
    export, _ = bench.check(model)
    assert not export.is_stock


def test_integers_and_booleans_in_and_out(bench):
    inputs = ", ".join(f"{kind}[1,2,3,2] x_{kind}" for kind in INTEGERS)
    outputs = ", ".join(f"{kind}[1,2,3,2] y_{kind}" for kind in INTEGERS)
    lines = [
        f"i_{kind} = Identity(x_{kind}) f_{kind} = Cast<to=1>(i_{kind}) "
        f"y_{kind} = Cast<to={code}>(f_{kind})"
        for kind, code in INTEGERS.items()
    ]
    model = bench.model(f"({inputs}) => ({outputs}) {{ {' '.join(lines)} }}")
    sample = [np.arange(12).reshape(1, 2, 3, 2).astype(kind) for kind in INTEGERS]
    bench.check(model, [sample])


def test_an_input_in_an_optional_slot_is_not_frozen(bench):
    model = bench.model("(int64[3] at, float[9,2] x) => (float[3,2] y) { y = Gather(x, at) }")
    bench.check(model, [[np.array(at), bench.noise((9, 2))] for at in ([8, 0, 3], [1, 1, 7])])


def test_constant_outputs(bench):
    model = bench.model(
        """(float[3] x) => (bool[3] flags, float[3] y, int64[2] sizes, float[3] w) {
            flags = Identity(stored)
            sizes = Constant<value = int64[2] {4, -5}>()
            y = Mul(x, w)
        }""",
        stored=np.array([True, False, True]),
        w=(3,),
    )
    export, _ = bench.check(model)
    assert not export.is_stock
    assert {node for layer in export.layers for node in layer.nodes} == {"n2"}


def test_a_model_with_nothing_to_compute(bench):
    export, _ = bench.check(bench.model("(float[3] x) => (float[4] y) { y = Identity(w) }", w=(4,)))
    assert (export.layers, export.arena_bytes, export.weight_bytes) == ((), 0, 16)


def test_a_portable_model_keeps_the_faults_of_aidge(bench):
    """The report's `portable` is a claim about an unmodified Aidge, so nothing may be cured."""
    model = bench.model(
        "(int64[4] x) => (float[4] y) { same = Identity(x) y = Cast<to=1>(same) }",
    )
    export = bench.export(model)
    assert export.is_stock
    assert build(export.folder).run([[np.array([1, 2, 3, 4])]])[0][0].tolist() != [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("(float[N] x) => (float[N] y) { y = Relu(x) }", "'x' is not a tensor of fixed shape"),
        ("(float16[2] x) => (float16[2] y) { y = Relu(x) }", "'x' is float16"),
        (
            "(float[1,2,3,4] x) => (float[1,2,4,3] y) { y = Transpose<perm=[0,1,3,2]>(x) }",
            "Aidge declares output 'y' with dims",
        ),
    ],
)
def test_an_interface_that_cannot_be_kept_is_refused(bench, text, cause):
    with pytest.raises(ExportFailed, match=cause) as failure:
        bench.export(bench.model(text))
    assert failure.value.stage == "interface"


def test_figures_for_the_budgets(bench):
    export, program = bench.check(bench.convnet())
    assert export.is_stock
    assert export.weight_bytes == 4 * (8 * 27 + 8 + 4 * 8) + 2 * 32  # two end within a line
    assert export.arena_bytes == 4 * 30 * (8 + 4)
    assert export.buffer_bytes == 4 * 30 * 3
    assert [(t.name, t.bytes) for t in export.largest_tensors] == [("n1", 960), ("n2", 480)]
    assert (export.largest_weights[0].name, export.largest_weights[0].bytes) == ("n0", 864)
    assert 100 < program.code_bytes < 100_000


@pytest.mark.parametrize("unused", ["", ", float[1] unused"])
def test_the_indices_of_a_max_pool_take_no_memory(bench, unused):
    model = bench.model(
        f"""(float[1,2,4,4] x{unused}) => (float[1,2,2,2] y) {{
            y = MaxPool<kernel_shape=[2,2], strides=[2,2]>(x)
        }}"""
    )
    assert bench.export(model).arena_bytes == 4 * 8


def test_an_output_that_nothing_reads_overwrites_nothing(bench, monkeypatch):
    monkeypatch.setenv("CXXFLAGS", "-fsanitize=address,undefined -fno-sanitize-recover=all")
    model = bench.model(
        """(float[9] x) => (float[3] y) {
            t = Tanh(x)
            best, unread = TopK(t, k)
            first, rest = Split(t, sizes)
            y = Sub(best, first)
        }""",
        k=np.array([3]),
        sizes=np.array([3, 6]),
    )
    bench.check(model, own_kernels=["n1"])
