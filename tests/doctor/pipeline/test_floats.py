"""A double stays a double, and a Cast to a 16-bit float rounds."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import doctor
from doctor.rules.graph.notation import build_example
from doctor.verification.reference.draws import draws_of, fixed_with_draws, original_with_draws
from tests.rules import harness
from tests.rules.catalogue.cases import DEFAULT_CASES
from tests.tools import exhaustive, needs_tools_for

NOW = 1_735_689_600
AGES = "double[1,8] t, double[1,1] now, double k = {60} -> d = Sub(now, t) y = Div(d, k)"
STAMPS = [NOW - np.float64([[1, 5, 10, 20, 30, 45, 60, 100.25]]), np.full((1, 1), NOW, float)]
LAYER = "double[3,8] x, double[4,8] W, double[4] B -> g = Gemm<transB=1>(x, W, B) y = Tanh(g)"


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"kernels": "aidge"},
        pytest.param({"board": "cortex-m4"}, marks=[needs_tools_for("cortex-m4"), exhaustive]),
    ],
    ids=["tuned", "aidge", "cortex-m4"],
)
def test_inputs_and_outputs_keep_their_digits(verified, options):
    fixed = verified(AGES, **options)
    fixed.assert_right_on(*STAMPS, rtol=0, atol=0)
    assert "const double *in_t" in (fixed.folder / "cpp/include/model.h").read_text()
    assert not fixed.report.portable
    assert any("--precision float32" in note for note in fixed.report.notes)


def test_inner_doubles_and_folded_constants_keep_theirs(verified):
    fixed = verified("""float[1,64] x, int64[1,8] t, int64[4] p = {0,1,0,-1}, int64[1] a = {1},
        double[1] day = {86400}, double[1] days = {20088.000428240741} ->
        d = Cast<to=11>(x) q = Mul(d, d) s = ReduceMean(q, a) m = ReduceMean(d, a) n = Mul(m, m)
        v = Sub(s, n) y1 = Cast<to=1>(v)
        e = Cast<to=11>(t) f = Pad(e, p) g = Sub(e, f) y2 = Cast<to=1>(g)
        epoch = Mul(days, day) h = Sub(e, epoch) y3 = Cast<to=1>(h)""")
    pressures = 101_325 + 5 * np.random.default_rng(0).standard_normal((1, 64), np.float32)
    fixed.assert_right_on(pressures, NOW + 7 * np.arange(8)[None])


def test_a_state_of_doubles_does_not_stall(verified):
    clock = "float[1] x, double[1] t, double dt = {0.01} -> y1 = Add(t, dt) c = Cast<to=11>(x)"
    program = verified(f"{clock} y2 = Mul(y1, c)", state={"t": "y1"}).program
    assert program.stream([[np.ones(1)]] * 5000)[-1][0] == pytest.approx(50, 1e-12)


@pytest.mark.parametrize("kernels", ["tuned", "aidge"])
def test_trees_compare_doubles(verified, kernels):
    model = build_example("""double[3,1] x -> y = ai.onnx.ml.TreeEnsembleRegressor<n_targets=1,
        nodes_treeids=[0,0,0], nodes_nodeids=[0,1,2], nodes_featureids=[0,0,0],
        nodes_modes=["BRANCH_LEQ","LEAF","LEAF"], nodes_truenodeids=[1,0,0],
        nodes_falsenodeids=[2,0,0], target_treeids=[0,0], target_nodeids=[1,2], target_ids=[0,0],
        target_weights=[1.0,2.0]>(x)""")
    limits = numpy_helper.from_array(np.array([0.1, 0, 0]))
    model.graph.node[0].attribute.append(helper.make_attribute("nodes_values_as_tensor", limits))
    rows = np.array([[np.nextafter(0.1, 0)], [0.1], [np.nextafter(0.1, 1)]])
    (result,) = verified(model, kernels=kernels).program.run([[rows]])
    assert result[0].ravel().tolist() == [1, 1, 2]


def in_double(model):
    graph = model.graph
    for value in (*graph.input, *graph.output):
        if value.type.tensor_type.elem_type == TensorProto.FLOAT:
            value.type.tensor_type.elem_type = TensorProto.DOUBLE
    for tensor in (t for t in graph.initializer if t.data_type == TensorProto.FLOAT):
        values = numpy_helper.to_array(tensor).astype(np.float64)
        tensor.CopyFrom(numpy_helper.from_array(values * (1 + 1e-9), tensor.name))
    return model


def test_no_rewrite_drops_a_doubles_digits():
    """ONNX Runtime computes parts of a few operators in float32, and lacks others for double."""
    partly_in_float32 = {"Attention", "GroupNormalization", "Shrink", "DFT", "Gelu", "HardSwish"}
    errors = {}
    for case in DEFAULT_CASES:
        model = in_double(case.model())
        try:
            onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True)
            original = harness.session(model)
            expected = original.run(None, feeds := harness.random_inputs(original))
        except Exception:
            continue
        result = harness.repaired(model)
        if result.labels or result.constants or partly_in_float32 & {*operators_of(model)}:
            continue
        if draws := draws_of(result.model.graph):
            expected = harness.session(original_with_draws(model, draws)).run(None, feeds)
        produced = harness.session(fixed_with_draws(harness.proto(result), draws)).run(None, feeds)
        pairs = zip(expected, produced, strict=True)
        errors[str(case)] = max(harness.error(a, b) for a, b in pairs)
    assert len(errors) > 80
    assert {name: error for name, error in errors.items() if error > 1e-12} == {}


def operators_of(model):
    return [node.op_type for node in model.graph.node]


def test_a_double_that_gives_the_same_bits_is_narrowed():
    result = harness.check_rewrite(
        """float[3,8] x, double k = {0.5} -> d = Cast<to=11>(x) m = Max(d, k) t = Transpose(m)
        q = Sqrt(t) y = Cast<to=1>(q)""",
        tolerance=0,
    )
    assert not result.not_portable and not result.conditions


def test_narrowing_on_request_is_portable_and_recorded(verified):
    fixed = verified(LAYER, precision="float32")
    assert fixed.report.portable and "7 digits of a float32" in fixed.report.reason
    assert {spec.dtype for spec in (*fixed.program.inputs, *fixed.program.outputs)} == {"float32"}
    assert ("narrowed-double", "float32") in {(f.rule, f.treatment) for f in fixed.report.fixes}


@pytest.mark.parametrize("inputs", [None, dict(zip(("t", "now"), STAMPS, strict=True))])
def test_narrowing_is_checked_on_the_true_inputs(tmp_path, inputs):
    options = {"precision": "float32", "inputs": inputs, "until": "rewrite", "max_attempts": 1}
    assert doctor.fix(build_example(AGES), tmp_path, **options).verdict == "mismatch"


def test_narrowing_is_not_excused_as_rounding(tmp_path):
    model = build_example("""float[1,8] x, double k = {1e9} ->
        d = Cast<to=11>(x) a = Add(d, k) s = Sum(a, a) b = Sub(s, k) c = Sub(b, k)
        y = Cast<to=1>(c)""")
    options = {"precision": "float32", "until": "rewrite", "max_attempts": 1}
    assert doctor.fix(model, tmp_path, **options).verdict == "mismatch"


def test_a_target_without_doctors_kernels_narrows_and_says_so(verified, python_09):
    assert "7 digits of a float32" in verified(LAYER, aidge_python=python_09).report.reason


@pytest.mark.parametrize("text", [LAYER, "int64[8] x -> d = Cast<to=11>(x) y = Sin(d)"])
def test_lint_names_the_option(text):
    findings = doctor.lint(build_example(text)).findings
    assert sum("--precision float32" in f.summary + f.detail for f in findings) == 1


@pytest.mark.parametrize(
    ("kind", "dtype"), [(10, np.float16), (16, ml_dtypes.bfloat16)], ids=["float16", "bfloat16"]
)
def test_a_cast_to_16_bits_rounds_every_float(verified, kind, dtype):
    every = np.arange(2**16, dtype=np.uint16).view(dtype).astype(np.float32)
    with np.errstate(all="ignore"):
        ties = every[:-1] / 2 + every[1:] / 2
        values = np.concatenate(
            [every, ties, *(np.nextafter(ties, side) for side in (-1e39, 1e39))]
        )
        values = np.append(values, np.float32([65519.9, 65520, 3.4e38])).reshape(-1, 1024)
        expected = values.astype(dtype).astype(np.float32)
    program = verified(f"float[1024] x -> h = Cast<to={kind}>(x) y = Cast<to=1>(h)").program
    np.testing.assert_array_equal([y for (y,) in program.run([[x] for x in values])], expected)


def test_each_way_to_a_half_rounds(verified):
    fixed = verified("""float[4] x, int32[4] n, float16[1] like = {0}, float[1] c = {1000.3} ->
        a = CastLike(x, like) y1 = Cast<to=7>(a) b = Cast<to=10>(n) y2 = Cast<to=1>(b)
        d = Cast<to=10>(c) e = Cast<to=1>(d) y3 = Sub(x, e)""")
    inputs = np.float32([600.9, 1000.8, 2049, 0.99999]), np.int32([2049, 2051, 60001, 70000])
    fixed.assert_right_on(*inputs, rtol=0, atol=0)


def test_a_cast_like_an_input_that_is_made_constant_still_rounds(verified):
    fixed = verified("float[2] x, float16[1] like -> y = CastLike(x, like)", constants={"like": 0})
    ((y,),) = fixed.program.run([[np.float32([2049, 70000])]])
    assert y.tolist() == [2048, np.inf]


@pytest.mark.parametrize("precision", [None, "float32"])
def test_a_constant_output_of_doubles_that_floats_could_hold(verified, precision):
    fixed = verified("float[2,2] x -> y1 = Relu(x) y2 = EyeLike<dtype=11>(x)", precision=precision)
    ((_, eye),) = fixed.program.run([[np.zeros((2, 2), np.float32)]])
    np.testing.assert_array_equal(eye, np.eye(2, dtype=precision), strict=True)
