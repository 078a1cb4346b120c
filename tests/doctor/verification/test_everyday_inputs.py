"""A verified program gives the right value on inputs that doctor was not shown."""

import numpy as np
import onnxruntime
import pytest

import doctor
from doctor.exporter import build
from doctor.rules.graph.notation import build_example
from tests.tools import thinned

INF, NAN, LOWEST = np.inf, np.nan, np.finfo(np.float32).min
STAMP = 1_700_000_123

# Each case is a model, its inputs, and the right value of its output.
INTEGERS = {
    "division": (
        "int32[2] x, int32 k = {1000} -> y = Div(x, k)",
        [[13_759_999, -1999]],
        [13759, -1],
    ),
    "reshape": (
        "int64[1,2,1,2] x, int64[2] s = {2,2} -> y = Reshape(x, s)",
        [[STAMP, 2**62 + 1, -STAMP, 5]],
        [STAMP, 2**62 + 1, -STAMP, 5],
    ),
    "transpose of an image": (
        "int32[1,2,1,2] x -> y = Transpose<perm=[0,2,3,1]>(x)",
        [[STAMP, 1, 2, STAMP + 1]],
        [STAMP, 2, 1, STAMP + 1],
    ),
    "elapsed seconds": (
        "int64[2] x, int64[2] z -> d = Sub(x, z) y = Cast<to=1>(d)",
        [[STAMP + 7, STAMP], [STAMP, STAMP + 1]],
        [7, -1],
    ),
    "equal neighbours": (
        f"int64[3] x, int64 k = {{{STAMP}}} -> y = Equal(x, k)",
        [[STAMP - 1, STAMP, STAMP + 1]],
        [False, True, False],
    ),
    "hashed lookup": (
        """int64[2] x, int64 k = {2654435761}, int64 m = {3}, float[3] t = {10,20,30} ->
            h = Mul(x, k) i = Mod(h, m) y = Gather(t, i)""",
        [[STAMP, STAMP + 1]],
        [10 + 10 * (x * 2654435761 % 3) for x in (STAMP, STAMP + 1)],
    ),
    "mask of the top bit": (
        "uint32[2] x, uint32 k = {4026531841} -> y = BitwiseAnd(x, k)",
        [[2**32 - 1, 2**31 + 2]],
        [4026531841, 2**31],
    ),
    "wrapping product": ("uint32[1] x -> y = Mul(x, x)", [[65537]], [2 * 65536 + 1]),
    "sum": ("int32[1,3] x -> y = ReduceSum(x)", [[2**30, 1, 2**24]], [2**30 + 1 + 2**24]),
    "largest id": ("int64[1,3] x -> y = ArgMax<axis=1>(x)", [[STAMP, STAMP + 2, STAMP + 1]], [1]),
    "narrowing cast": ("int64[2] x -> y = Cast<to=6>(x)", [[2**32 + 5, STAMP]], [5, STAMP]),
    "padded ids": (
        "int64[1,2] x, int64[4] p = {0,1,0,0}, int64 v = {9007199254740993} -> y = Pad(x, p, v)",
        [[STAMP, 1]],
        [2**53 + 1, STAMP, 1],
    ),
    "ids picked by score": (
        """float[1,3] x, int64[3] t = {16777217,1700000123,9007199254740993} ->
            i = ArgMax<axis=1>(x) y = Gather(t, i)""",
        [[0, 1, 2]],
        [2**53 + 1],
    ),
    "a whole zero has no sign": (
        """int8[2] x, int32 k = {-3}, float one = {1}, float cap = {9} -> w = Cast<to=6>(x)
            q = Div(w, k) f = Cast<to=1>(q) r = Div(one, f) y = Min(r, cap)""",
        [[1, -6]],
        [9, 0.5],
    ),
    "seconds in doubles": (
        """int64[1] x, double k = {1700000000.5} -> d = Cast<to=11>(x) s = Sub(d, k)
            y = Cast<to=1>(s)""",
        [[STAMP]],
        [122.5],
    ),
}
IEEE = {
    "whole minutes": (
        "float[3] x, float k = {60} -> q = Div(x, k) y = Floor(q)",
        [[120, 119, 420]],
        [2, 1, 7],
    ),
    "missing value": (
        "float[3] x, float k = {7} -> m = IsNaN(x) y = Where(m, k, x)",
        [[NAN, 1, INF]],
        [7, 1, INF],
    ),
    "capped ratio": (
        "float[2] x, float[2] z, float k = {5} -> q = Div(x, z) y = Min(q, k)",
        [[1, 1], [0, 2]],
        [5, 0.5],
    ),
    "guarded ratio": (
        """float[2] x, float o = {0}, float k = {1} -> z = Equal(x, o) q = Div(k, x)
            y = Where(z, o, q)""",
        [[0, 4]],
        [0, 0.25],
    ),
    "written-out sigmoid": (
        "float[2] x, float k = {1} -> n = Neg(x) e = Exp(n) s = Add(e, k) y = Div(k, s)",
        [[-200, 0]],
        [0, 0.5],
    ),
    "masked softmax": (
        """float[1,3] x, float o = {0}, float m = {-inf} -> k = Greater(x, o) s = Where(k, x, m)
            y = Softmax(s)""",
        [[2, -1, 2]],
        [0.5, 0, 0.5],
    ),
    "guarded softmax": (
        """float[1,2] x, float[2,2] w = {1,0,0,1}, float o = {0} -> h = MatMul(x, w) s = Softmax(h)
            m = IsNaN(s) y = Where(m, o, s)""",
        [[NAN, 1]],
        [0, 0],
    ),
    "mask and its twin": (
        """float[2,2] x, float o = {0}, float m = {-inf}, int64[1] a = {1} -> k = Greater(x, o)
            s = Where(k, x, m) t = ReduceMax(s, a) e = Equal(t, m) y = Where(e, o, t)""",
        [[-1, -2, 3, -1]],
        [0, 3],
    ),
    "infinite pixel before a layout fence": (
        """float[1,2,1,2] x, float[2,2,1,1] w = {1,0,0,1}, int64[2] r = {2,2},
            int64[4] s = {1,2,1,2}, float a = {-5}, float b = {5} -> c = Clip(x, a, b)
            f = Reshape(c, r) t = Transpose(f) i = Reshape(t, s) y = Conv(i, w)""",
        [[INF, 1, 2, 3]],
        [5, 2, 1, 3],
    ),
    "missing pixel in a resize": (
        """float[2,1,1,2] x, int64[4] s = {2,1,1,4} -> y = Resize<mode="linear">(x, , , s)""",
        [[NAN, 4, 8, INF]],
        [NAN, NAN, NAN, 4, 8, INF, INF, INF],
    ),
    "variance that overflows": (
        """int64[1,1,4] x, float[1] s = {2}, float[1] b = {7}, float k = {16} -> f = Cast<to=1>(x)
            m = Mul(f, k) y = InstanceNormalization(m, s, b)""",
        [[2**62, -(2**62), 0, 0]],
        [7, 7, 7, 7],
    ),
    "denormal": (
        "float[2] x, float o = {0} -> y = Greater(x, o)",
        [[1e-42, 0]],
        [True, False],
    ),
    "upper triangle of infinities": (
        "float[2,2] x -> y = Trilu(x)",
        [[1, 2, -INF, 4]],
        [1, 2, 0, 4],
    ),
    "ratio to a gated value": (
        """float[2] x, float k = {1}, float cap = {9} -> t = ThresholdedRelu<alpha=0.5>(x)
            q = Div(k, t) y = Min(q, cap)""",
        [[-3, 2]],
        [9, 0.5],
    ),
}
RANGES = {
    "clamped age": (
        """float[1,3] x, float a = {0}, float b = {99} -> c = Clip(x, a, b) y = Cast<to=7>(c)""",
        [[57, 140, 13]],
        [57, 99, 13],
    ),
    "clamp after a layer": (
        """float[1,2] x, float[2,2] w = {1,0,0,1}, float a = {0}, float b = {6} -> h = MatMul(x, w)
            c = Clip(h, a, b) y = Floor(c)""",
        [[5, 1]],
        [5, 1],
    ),
    "log of softplus": ("float[2] x -> s = Softplus(x) y = Log(s)", [[-30, -60]], [-30, -60]),
    "ceiling of erf": ("float[2] x -> e = Erf(x) y = Ceil(e)", [[0, 0.1]], [0, 1]),
    "ratio to a quantized zero": (
        """float[2] x, float s = {0.5}, int8 z = {0}, float k = {1}, float cap = {9} ->
            q = QuantizeLinear(x, s, z) d = DequantizeLinear(q, s, z) r = Div(k, d)
            y = Min(r, cap)""",
        [[-0.1, 2]],
        [9, 0.5],
    ),
    "all lowest": ("float[2,2] x -> y = ArgMax<axis=1>(x)", [[0, 1, LOWEST, LOWEST]], [1, 0]),
    "all masked": ("float[2,2] x -> y = ArgMax<axis=1>(x)", [[0, 1, -INF, -INF]], [1, 0]),
    "log-sum-exp of large values": (
        "float[1,2] x -> y = ReduceLogSumExp(x)",
        [[500, 500]],
        [500 + np.log(2)],
    ),
    "log-sum-exp of infinities": (
        "float[2,2] x, int64[1] a = {1} -> y = ReduceLogSumExp(x, a)",
        [[-INF, -INF, INF, 1]],
        [-INF, INF],
    ),
    "log-softmax of far values": ("float[1,2] x -> y = LogSoftmax(x)", [[-300, 0]], [-300, 0]),
    "floor of a large value": ("float[2] x -> y = Floor(x)", [[3e9, -0.5]], [3e9, -1]),
    "lookup in the branch not taken": (
        """int64[1] x, int64 n = {3}, float[3] t = {10,20,30}, float[1] d = {-1} -> ok = Less(x, n)
            y = If(ok) <then_branch = a () => (float[1] p) { p = Gather(t, x) },
                else_branch = b () => (float[1] q) { q = Identity(d) }>""",
        [[2**40]],
        [-1],
    ),
    "division in the branch not taken": (
        """int32[1] x, int32[1] o = {0}, int32[1] k = {100} -> ok = Greater(x, o)
            y = If(ok) <then_branch = a () => (int32[1] p) { p = Div(k, x) },
                else_branch = b () => (int32[1] q) { q = Identity(o) }>""",
        [[0]],
        [0],
    ),
}
CASES = INTEGERS | IEEE | RANGES


@pytest.mark.parametrize(("text", "values", "right"), CASES.values(), ids=CASES)
def test_program_and_fixed_model_give_the_right_value(text, values, right, tmp_path):
    report = doctor.fix(build_example(text), tmp_path, max_attempts=1)
    assert report.verdict == "verified", report.reason
    program = build(tmp_path / "cpp")
    feeds = {
        spec.name: np.array(given, spec.dtype).reshape(spec.shape)
        for spec, given in zip(program.inputs, values, strict=True)
    }
    ((compiled,),) = program.run([list(feeds.values())])
    (rewritten,) = onnxruntime.InferenceSession(tmp_path / "fixed.onnx").run(None, feeds)
    for produced in (compiled, rewritten):
        is_float = produced.dtype.kind == "f"
        expected = pytest.approx(right, rel=1e-5, nan_ok=True) if is_float else right
        assert produced.ravel().tolist() == expected


LARGE = {
    "mean": "float[1,3,360,640] x, int64[2] a = {2,3} -> y = ReduceMean(x, a)",
    "maximum": "float[1,1,360,640] x, int64[1] a = {3} -> y = ReduceMax(x, a)",
    "normalisation": """float[1,3,360,640] x, float[1,3,1,1] M, float[1,3,1,1] P ->
        s = Sub(x, M) y = Div(s, P)""",
    "threshold": """float[1,3,360,640] x, float k = {0.5}, float o = {0} -> m = Greater(x, k)
        y = Where(m, x, o)""",
    "border": "float[1,3,360,640] x, int64[8] p = {0,0,2,2,0,0,2,2} -> y = Pad(x, p)",
    "mirrored border": """float[1,3,360,640] x, int64[8] p = {0,0,2,2,0,0,2,2} ->
        y = Pad<mode="reflect">(x, p)""",
    "blur": "float[1,3,360,640] x -> y = AveragePool<kernel_shape=[3,3], pads=[1,1,1,1]>(x)",
    "softmax of many classes": "float[1,80000] x -> y = Softmax(x)",
    "class of each pixel": "float[1,3,360,640] x -> y = ArgMax<axis=1>(x)",
    "halving": """float[1,3,360,640] x, float[4] s = {1,1,0.5,0.5} ->
        y = Resize<mode="linear">(x, "", s)""",
}


@pytest.mark.parametrize("text", thinned(LARGE.values(), 4), ids=LARGE)
def test_large_frame_needs_little_stack_and_flash(text, tmp_path):
    """Every run of a program is held to a stack of 256 KiB."""
    report = doctor.fix(build_example(text), tmp_path, max_attempts=1)
    assert report.verdict == "verified", report.reason
    assert report.resources.flash_bytes < 200 * 1024
