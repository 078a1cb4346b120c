"""Each layer that works along an axis in a range, at every size."""

import itertools

import numpy as np
import pytest

from tests.doctor.pipeline.test_ranges import assert_right_at, noise

SAME = 'auto_pad="SAME_UPPER"'
LOWER = 'auto_pad="SAME_LOWER"'
LAYERS = {
    "reflecting pad": 'float[1,2,n] x, int64[6] p = {0,0,2,0,0,3} -> y = Pad<mode="reflect">(x, p)',
    "cropping pad": "float[1,2,n] x, int64[6] p = {0,0,-2,0,0,3} -> y = Pad(x, p)",
    "einsum": 'float[2,n] x, float[n,3] w -> y = Einsum<equation="ij,jk->ik">(x, w)',
    "stft": "float[1,n,1] x, int64 step = {2}, float[4] W -> y = STFT(x, step, W)",
    "dynamic quantizing": """float[1,n,8] x, uint8[8,4] W -> q, s, z = DynamicQuantizeLinear(x)
        m = MatMulInteger(q, W, z) f = Cast<to=1>(m) y = Mul(f, s)""",
    "image": "float[1,8,n,n] x, float[8,8,3,3] W -> c = Conv<pads=[1,1,1,1]>(x, W) y = Relu(c)",
    "lstm": """float[n,2,3] x, float[1,16,3] W, float[1,16,4] R ->
        y1, y2 = LSTM<hidden_size=4, direction="reverse">(x, W, R)""",
    "same convolutions": f"""float[1,4,n] x, float[4,4,3] W, float[4,4,1] V, float[4,4,6] U ->
        a = Conv<{SAME}, strides=[2]>(x, W) b = Conv<{SAME}, strides=[2]>(x, V) y1 = Add(a, b)
        y2 = Conv<{LOWER}, strides=[4]>(x, U) y3 = Conv<{LOWER}, strides=[4]>(x, V)
        y4 = ConvTranspose<{SAME}, strides=[2]>(x, W)""",
    "same pools": f"""float[1,2,n,n] x ->
        y1 = MaxPool<{SAME}, kernel_shape=[2,3], strides=[2,2]>(x)
        y2 = AveragePool<{LOWER}, kernel_shape=[3,4], strides=[1,3]>(x)
        y3 = AveragePool<{SAME}, kernel_shape=[3,2], strides=[2,2], count_include_pad=1>(x)""",
    "same on bytes": f"""float[1,2,5,n] x, uint8[3,2,3,3] W -> q, s, z = DynamicQuantizeLinear(x)
        c = ConvInteger<{SAME}, strides=[2,2]>(q, W, z) f = Cast<to=1>(c) y = Mul(f, s)""",
    "norms": """opset 23: float[1,6,n] x, float[6] S, float[6] B, float[6,1] T ->
        y1 = GroupNormalization<num_groups=2>(x, S, B) y2 = LayerNormalization<axis=1>(x, T, T)
        y3 = RMSNormalization<axis=1>(x, T) y4 = LpNormalization(x)""",
    "blocks": """float[1,8,3,n] x -> y1 = DepthToSpace<blocksize=2, mode="CRD">(x)
        y2 = SpaceToDepth<blocksize=2>(y1)""",
    "fractional scales": """float[1,2,n] x, float[3] a = {1,1,0.3}, float[3] b = {1,1,1.2},
        float[3] c = {1,1,2} -> y1 = Resize<nearest_mode="round_prefer_ceil">(x, , a)
        y2 = Resize<mode="linear">(x, , b) y3 = Resize(x, , b)
        y4 = Resize<mode="linear", coordinate_transformation_mode="align_corners">(x, , c)""",
    "doubled sizes": """float[1,2,3,n] x, int64[4] k = {1,1,2,2} ->
        s = Shape(x) d = Mul(s, k) y = Resize<mode="cubic">(x, , , d)""",
    "fixed size": """float[1,2,n,n] x, int64[4] s = {1,2,5,7} ->
        y1 = Resize<mode="linear">(x, , , s)
        own = Shape(x) y2 = Resize<mode="linear">(y1, , , own)""",
    "overlap-add": """float[1,8,n] x, int64[2] block = {1,4}, int64[2] k = {0,3},
        int64[2] more = {1,-1} -> s = Shape<start=2>(x) m = Mul(s, k) image = Add(m, more)
        y = Col2Im<strides=[1,3], pads=[0,1,0,1]>(x, image, block)""",
}


@pytest.mark.parametrize("name", LAYERS)
def test_layers_work_along_the_axis(verified, name):
    fixed = verified(LAYERS[name], dims={"n": (4, 30)})
    shapes = [
        [d.dim_value for d in x.type.tensor_type.shape.dim] for x in fixed.original.graph.input
    ]
    sizes = range(30, 3, -1)
    assert_right_at(fixed, [[noise(*(size or n for size in s)) for s in shapes] for n in sizes])


@pytest.mark.parametrize(
    "mapping", ["half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners"]
)
def test_a_resize_picks_the_runtimes_rows_between_any_two_sizes(verified, mapping):
    forms = [f'nearest_mode="{way}"' for way in ("floor", "ceil", "round_prefer_ceil")]
    forms += ['mode="nearest"', 'mode="linear"']
    nodes = " ".join(
        f'y{number} = Resize<{form}, coordinate_transformation_mode="{mapping}">(x, , , s)'
        for number, form in enumerate(forms)
    )
    model = f"float[1,1,n] x, float[1,1,m] other -> s = Shape(other) {nodes}"
    fixed = verified(model, dims={"n": (1, 40), "m": (1, 40)})
    pairs = itertools.product(range(1, 41), repeat=2)
    assert_right_at(
        fixed, [[np.float32([[range(n)]]), np.zeros((1, 1, m), np.float32)] for n, m in pairs]
    )
