"""Nodes that follow a selection. `r` has the rows of `x` whose score in `s` is above zero."""

import re

START = """float[6,4] x, float[6] s, float z = {0}, int64[1] zero = {0}, int64[1] one = {1},
    int64[1] two = {2}, int64[1] three = {3}, int64[1] minus = {-1}, int64[1] end = {999},
    int64[1] start = {-999}, int64 first = {0}, int64 unit = {1}, float[4,3] W, float[3] B,
    int64[1] four = {4}, float[2] hot = {0,1}, float half = {0.5} ->
    k = Greater(s, z) r = Compress<axis=0>(x, k) c = Compress(s, k) size = Shape(c)
    l = Less(s, half) other = Compress<axis=0>(x, l) """

FORMS = {
    "elementwise": "t = Tanh(r) m = Mul(t, r) y = Max(m, z)",
    "clip and cast": "h = Clip(r, z, half) m = Div(r, half) y1 = Cast<to=6>(m) y2 = Neg(h)",
    "outer product": "u = Unsqueeze(c, one) y = Sub(u, c)",
    "two selections broadcast": "j = Greater(s, z) d = Compress<axis=0>(x, j) y = Add(r, d)",
    "one row is stretched": "h = Slice(other, zero, one, zero) y = Add(r, h)",
    "non-zero of a matrix": "g = Greater(r, z) y = NonZero(g)",
    "non-zero, unused rows ignored": "e = Exp(c) y = NonZero(e)",
    "compress twice": "g = Greater(c, half) y = Compress<axis=0>(r, g)",
    "compress, flat": "f = Reshape(x, minus) g = Greater(f, z) y = Compress(x, g)",
    "compress, short condition": "h = Slice(k, zero, three) y = Compress<axis=-1>(x, h)",
    "unique": "w = Round(r) y1, y2, y3, y4 = Unique<sorted=0>(w)",
    "unique rows": "w = Sign(x) v = Slice(w, zero, two, one) y1, y2, y3, y4 = Unique<axis=0>(v)",
    "top k of what there is": "m = Min(size, three) y1, y2 = TopK(c, m)",
    "smallest of all": "y1, y2 = TopK<largest=0, axis=0>(r, size)",
    "top k across": "y1, y2 = TopK(r, two)",
    "shape and size": "y1 = Shape(r) y2 = Size(r)",
    "transpose": "y = Transpose(r)",
    "transpose, then flat": "t = Transpose(r) y = Reshape(t, minus)",
    "flat, then wide": "w = Concat<axis=0>(two, minus) y = Reshape(r, w)",
    "reshape by its own size": "w = Concat<axis=0>(size, two, two) y = Reshape<allowzero=1>(r, w)",
    "a computed size of 0 is copied": """u = Unsqueeze(r, zero) w = Concat<axis=0>(size, minus)
        y = Reshape(u, w)""",
    "a size of 0 is copied from fixed rows": """m = Min(size, two) w = Concat<axis=0>(m, minus)
        y = Reshape(x, w)""",
    "flatten": "u = Unsqueeze(r, zero) y = Flatten<axis=2>(u)",
    "squeeze": "h = Slice(r, zero, one, one) y = Squeeze(h, one)",
    "join rows": "y = Concat<axis=0>(r, x, other)",
    "join after fixed rows": "y = Concat<axis=0>(x, r)",
    "join columns": "u = Unsqueeze(c, one) y = Concat<axis=1>(r, u)",
    "first rows": "y = Slice(r, zero, three, zero)",
    "last rows": "m = Neg(two) y = Slice(r, m, end, zero)",
    "all but the ends": "y = Slice(r, one, minus, zero)",
    "every other row": "y = Slice(r, one, end, zero, two)",
    "backwards": "y = Slice(r, minus, start, zero, minus)",
    "slice to a count": "y = Slice(x, zero, size, zero)",
    "slice from a count": "y = Slice(x, size, end, zero)",
    "split columns": "y1, y2 = Split<axis=1, num_outputs=2>(r)",
    "split at a count": """n = Shape(s) m = Sub(n, size) w = Concat<axis=0>(size, m)
        y1, y2 = Split(x, w)""",
    "last row": "j = Concat<axis=0>(x, r) y = Gather(j, minus)",
    "gather by order": "v, i = TopK(c, size) y = Gather(r, i)",
    "gather elements": "i = ArgMax<axis=1>(r) y = GatherElements<axis=1>(r, i)",
    "scatter rows": "f = NonZero(k) i = Transpose(f) t = Tanh(r) y = ScatterND(x, i, t)",
    "scatter elements": "f = NonZero(k) i = Squeeze(f, zero) y = ScatterElements(s, i, c)",
    "pad to a fixed length": """n = Sub(end, size) w = Concat<axis=0>(zero, zero, n, zero)
        y = Pad(r, w)""",
    "pad both ends": "w = Concat<axis=0>(two, one, one, zero) y = Pad(r, w, half)",
    "pad columns": "w = Concat<axis=0>(zero, one, zero, two) y = Pad(r, w)",
    "fill": "f = ConstantOfShape<value = float[1] {2.5}>(size) y = Mul(f, c)",
    "range": "n = Squeeze(size, zero) y = Range(first, n, unit)",
    "range of floats": "n = Squeeze(size, zero) f = Cast<to=1>(n) y = Range(z, f, half)",
    "range whose last step is close": """n = Squeeze(size, zero) f = Cast<to=1>(n)
        step = Constant<value_float=0.01>() y = Range(z, f, step)""",
    "expand": "w = Concat<axis=0>(size, three) y = Expand(B, w)",
    "tile": "w = Concat<axis=0>(two, two) y = Tile(r, w)",
    "sums": "y1 = ReduceSum(r, zero) y2 = ReduceL2<keepdims=0>(r, one) y3 = ReduceProd(c)",
    "mean": "y = ReduceMean(r, zero)",
    "extremes": "y1 = ReduceMax(r, zero) y2 = ReduceMin<keepdims=0>(c)",
    "best row": "j = Concat<axis=0>(x, r) y1 = ArgMax(j) y2 = ArgMin<select_last_index=1>(j)",
    "softmax": "y1 = Softmax<axis=0>(r) y2 = LogSoftmax(r)",
    "running sum": "y = CumSum<reverse=1>(r, first)",
    "dense layer": "y1 = Gemm<alpha=0.5>(r, W, B) y2 = MatMul(r, W)",
    "product over the rows": "t = Transpose(r) y1 = MatMul(t, r) y2 = Gemm<transB=1>(r, other)",
    "norm": "g = Gather(x, first) y = LayerNormalization(r, g)",
    "pool": "u = Unsqueeze(r, one) y = MaxPool<kernel_shape=[2]>(u)",
    "one-hot": "i = ArgMax<axis=1, keepdims=0>(r) y = OneHot(i, four, hot)",
    "branch on the count": """e = Equal(size, zero) y = If(e) <
        then_branch = a () => (p) { p = Slice(x, zero, one, zero) },
        else_branch = b () => (q) { m = ReduceMax(c) q = Mul(r, m) }>""",
    "the same output twice": "y1 = Identity(r) y2 = Identity(r) y3 = Identity(c)",
}


def together(names):
    """One model with these forms side by side, so that one build serves them all."""
    parts = []
    for number, form in enumerate(FORMS[name] for name in names):
        made = re.findall(r"(\w+)(?=(?:, \w+)* = [A-Z])", form)
        parts.append(re.sub(rf"\b({'|'.join(made)})\b", rf"\1_{number}", form))
    return START + " ".join(parts)
