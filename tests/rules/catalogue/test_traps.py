"""The forms that break simplifiers, and what particular rewrites must achieve."""

import numpy as np
import onnx
import pytest

from doctor.rules.graph.notation import build_example
from tests.rules.harness import check_rewrite, operators, repaired, rules_found

CONV = "float[1,3,5,7] x, float[4,3,3,3] W, float[4] B"
ROWS = "float[3,8] x, float[4,8] W"

TRAPS = {
    "constant first in a Sub": f"{CONV}, float[1,4,1,1] C -> c = Conv(x, W, B) y = Sub(C, c)",
    "constant first in a Mul": f"{CONV}, float[4,1,1] C -> c = Conv(x, W, B) y = Mul(C, c)",
    "scale along the width": """float[1,4,4,4] x, float[4,4,1,1] W, float[4] C ->
        c = Conv(x, W) y = Mul(c, C)""",
    "constant that adds axes": f"{ROWS}, float[1,1,4] C -> g = Gemm<transB=1>(x, W) y = Add(g, C)",
    "second reader of a layer": f"""{CONV}, float c = {{2}} ->
        a = Conv(x, W) m = Mul(a, c) y = Sub(m, a)""",
    "shared weights": """float[1,3,5,7] x, float[3,3,1,1] W, float[3] B, float c = {2} ->
        a = Conv(x, W, B) m = Mul(a, c) y = Conv(m, W, B)""",
    "Gemm with beta": f"""{ROWS}, float[4] B, float[4] C ->
        g = Gemm<transB=1, alpha=0.5, beta=3.0>(x, W, B) m = Mul(g, C) y = Add(m, C)""",
    "Gemm with a bias for each row": f"""{ROWS}, float[3,1] B, float[4] C ->
        g = Gemm<transB=1>(x, W, B) y = Mul(g, C)""",
    "Shape with start": """float[2,3,4] x, int64[1] rest = {-1} ->
        s = Shape<start=-1>(x) c = Concat<axis=0>(rest, s) y = Reshape(x, c)""",
    "Clip with no bounds": "float[3,8] x -> c = Clip(x) y = Tanh(c)",
    "Clip with computed bounds": """float[3,8] x -> m = ReduceMean<keepdims=0>(x) y = Clip(x, m)""",
    "Clip of integers": "int32[3,8] x, int32 a = {0}, int32 b = {49} -> y = Clip(x, a, b)",
    "instance norm of a large map": """float[1,2,130,130] x, float[2] S ->
        y = InstanceNormalization(x, S, S)""",
    "Cast to integers after a Transpose": """float[1,3,5,7] x ->
        t = Transpose<perm=[0,2,3,1]>(x) y = Cast<to=6>(t)""",
    "second output of a norm": """float[2,4] x, float[4] G ->
        n, s = SimplifiedLayerNormalization(x, G) y = Mul(n, s)""",
    "scalar input": "float x, float c = {2} -> m = Mul(x, c) y = Elu(m)",
    "Pad of ones before a Conv": f"""{CONV}, int64[8] p = {{0,0,1,1,0,0,1,1}}, float v = {{1}} ->
        a = Pad(x, p, v) y = Conv(a, W)""",
    "Pad before automatic padding": f"""{CONV}, int64[8] p = {{0,0,1,0,0,0,0,1}} ->
        a = Pad(x, p) y = Conv<auto_pad="SAME_UPPER", strides=[2,2]>(a, W)""",
    "Pad before a MaxPool": """float[1,3,5,7] x, int64[8] p = {0,0,1,1,0,0,1,1} ->
        a = Pad(x, p) y = MaxPool<kernel_shape=[2,2]>(a)""",
    "float pads through arithmetic": """float[1,3,5,7] x, float[4] k = {0,0,0.2,0} -> s = Shape(x)
        f = Cast<to=1>(s) m = Mul(f, k) r = Round(m) p = Concat<axis=0>(r, r) y = Pad(x, p)""",
    "output that is the input": "float[3,8] x -> y1 = Identity(x) y2 = Identity(x)",
    "reversal that keeps the shape": """float[4,4] x, int64[1] s = {-1}, int64[1] e = {-9} ->
        y = Slice(x, s, e, s, s)""",
    "Transpose of equal axes": "float[1,4,4,4] x -> t = Transpose<perm=[0,1,3,2]>(x) y = Relu(t)",
}


@pytest.mark.parametrize("text", TRAPS.values(), ids=TRAPS.keys())
def test_trap(text):
    check_rewrite(text)


def test_float16_becomes_float32():
    result = check_rewrite(
        f"{CONV} -> c = Conv(x, W, B) y = Relu(c)".replace("float", "float16"), 0.01
    )
    assert result.model.graph.outputs[0].dtype.numpy() == np.float32


@pytest.mark.parametrize("op", "Elu Selu Softplus Mish Gelu LogSoftmax Softsign Celu".split())
def test_activation_is_safe_for_large_inputs(op):
    check_rewrite(f"opset 20: float[3,8] x -> y = {op}(x)", scale=1e4)


def test_layers_absorb_what_is_constant():
    result = check_rewrite(f"""{CONV}, float[4] P, float[4,1,1] C,
        int64[8] p = {{0,0,1,1,0,0,1,1}} -> a = Pad(x, p) c = Conv(a, W)
        n = BatchNormalization(c, B, B, B, P) m = Mul(n, C) y = Add(C, m)""")
    assert operators(result) == ["Conv"]


def test_relu6_costs_one_node_between_convolutions():
    result = check_rewrite(
        """float[1,3,5,7] x, float[3,3,1,1] W, float a = {0}, float b = {6} ->
        c = Conv(x, W) r = Clip(c, a, b) y = Conv(r, W)""",
        scale=9,
    )
    assert operators(result) == ["Conv", "HardSigmoid", "Conv"]


def test_transposes_of_a_keras_residual_block_cancel():
    result = check_rewrite("""float[1,5,7,3] x, float[3,3,1,1] W, float[3] B ->
        a = Transpose<perm=[0,3,1,2]>(x) b = Conv(a, W) c = Transpose<perm=[0,2,3,1]>(b) d = Relu(c)
        e = Transpose<perm=[0,3,1,2]>(d) f = Conv(e, W) g = Transpose<perm=[0,2,3,1]>(f)
        h = Add(g, B) i = Add(h, d) j = Transpose<perm=[0,3,1,2]>(i) y = Conv(j, W)""")
    assert operators(result).count("Transpose") == 1
    assert "layout-mismatch" not in {fix.rule for fix in result.fixes}


def test_a_tensor_is_fenced_once_for_all_its_readers():
    result = check_rewrite("""float[1,3,5,7] x, int64[1] a = {1} ->
        m = ReduceMax(x, a) s = ReduceSum(x, a) y = Add(m, s)""")
    assert operators(result).count("Reshape") == 2


def test_quantization_rounds_exactly_as_the_original():
    result = check_rewrite(
        """float[1,3,5,7] x, float s = {0.01}, int8 z = {3} ->
        y = QuantizeLinear(x, s, z)""",
        tolerance=0,
    )
    assert any("computes it in float32" in note for note in result.notes)


def test_zipmap_becomes_its_scores():
    model = build_example("""float[2,3] x -> p = Softmax(x)
        y = ai.onnx.ml.ZipMap<classlabels_int64s=[1,2,3]>(p)""")
    assert operators(check_rewrite(model)) == ["Softmax"]


def test_a_clean_model_is_left_alone():
    result = repaired(f"{CONV} -> c = Conv<kernel_shape=[3,3]>(x, W, B) y = Relu(c)")
    assert (result.findings, result.fixes) == ([], [])


def test_old_clip_is_no_finding_as_aidge_reads_its_attributes():
    assert not rules_found(check_rewrite("opset 7: float[3,8] x -> y = Clip<min=0.0, max=0.6>(x)"))


def test_stale_shapes_and_unsorted_nodes_do_no_harm():
    model = build_example("float[3,8] x -> t = Transpose(x) y = Softplus(t)")
    model.graph.node.reverse()
    model.graph.value_info.append(onnx.helper.make_tensor_value_info("t", 1, [9, 9]))
    assert repaired(model).model.graph.outputs[0].shape == [8, 3]
