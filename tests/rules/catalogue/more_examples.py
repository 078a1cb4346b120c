"""Examples for the operators and treatments that the rules' own examples leave out."""

from tests.rules.catalogue.rare_forms import FORMS

ROWS, IMAGE = "float[3,8] x", "float[1,4,5,6] x"
BYTES = "uint8[1,4,5,6] x, float s = {0.05}, uint8 z = {120}, float t = {0.11}"
DENSE_BYTES = "float s = {0.05}, uint8 z = {120}, int8[8,4] W, float w = {0.01}, int8 o = {0}"
INTS = "int32[3,8] x, int32[3,8] K, int64[1] a = {1}"
MS, ML = "com.microsoft", "ai.onnx.ml"


def _each(nodes):
    """Each node gets an output of its own."""
    return " ".join(f"y{number} = {node}" for number, node in enumerate(nodes))


def _applied(operators, arguments):
    return _each(f"{op}{arguments}" for op in operators.split())


_EXAMPLES = {
    "loop": [
        """float[3] x, int64 trips = {1025} -> y = Loop(trips, , x) <
            body = b (int64 i, bool c, float[3] v) => (bool d, float[3] w) {
                t = Tanh(v) s = Sigmoid(t) w = Add(s, x) d = Identity(c) }>""",
        """float[1025,2] x, float[2] S -> y1, y2 = Scan(S, x) <num_scan_inputs = 1,
            body = b (float[2] h, float[2] u) => (float[2] next, float[2] each) {
                t = Sigmoid(h) next = Add(t, u) each = Neg(next) }>""",
    ],
    "softmax-old-meaning": [
        f"opset 11: {IMAGE} -> {_applied('LogSoftmax Hardmax', '<axis=1>(x)')}"
    ],
    "old-opset": [
        f"""opset 11: {ROWS} -> e = Sigmoid(x) """
        + _applied(
            """ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin
            ReduceProd ReduceSumSquare ReduceSum Unsqueeze""",
            "<axes=[1]>(e)",
        ),
        f"opset 11: {ROWS} -> {_applied('Softmax LogSoftmax Hardmax', '(x)')}",
        """opset 9: float[1,3,8] x -> r = Squeeze<axes=[0]>(x) y1 = Clip<min=-0.3>(r)
            y2 = Slice<starts=[1], ends=[5], axes=[1]>(r) y3, y4 = TopK<k=2>(r)
            y5, y6 = Split<axis=1>(r)""",
        """opset 9: float[3,4] x, int64[1,4] i = {2,0,1,1}, float[1,4] U -> y = Scatter(x, i, U)""",
        f"opset 10: {IMAGE}, float[4] s = {{1,1,2,0.5}} -> y = Resize(x, s)",
        f"""opset 7: {IMAGE}, float[4] S, float[4] P ->
            y = BatchNormalization<spatial=1>(x, S, S, S, P)""",
    ],
    "sequence": [
        f"""{ROWS}, int64 i = {{0}} -> t = Tanh(x) s = SequenceConstruct(x, t, x)
            e = SequenceErase(s, i) n = SequenceLength(e) f = Cast<to=1>(n)
            m = SequenceMap(e) <body = b (float[3,8] a) => (float[3,8] r) {{ r = Sigmoid(a) }}>
            c = ConcatFromSequence<axis=0>(m) y = Mul(c, f)""",
        f"""{ROWS} -> t = Tanh(x) o = Optional(t) h = OptionalHasElement(o) f = Cast<to=1>(h)
            g = OptionalGetElement(o) y = Add(g, f)""",
    ],
    "runtime-operator": [
        f"""opset 13: float[1,3,8] x, float[8] G, float[8] B -> t = Tanh(x)
            y1 = LayerNormalization(x, G, B) y2 = SimplifiedLayerNormalization(x, G)
            y3 = {MS}.SkipSimplifiedLayerNormalization(x, t, G)""",
        f"""{ROWS}, float[4,8] W, float[4] B, int64[2,1] i = {{2,0}} ->
            y1 = {MS}.FusedGemm<transB=1, activation="LeakyRelu", activation_alpha=0.2>(x, W, B)
            y2 = {MS}.TransposeMatMul<transB=1>(x, W) y3 = {MS}.Trilu<upper=0>(x)
            y4 = {MS}.GatherND(x, i)""",
        f"""{ROWS}, float s = {{0.05}}, uint8 z = {{120}} -> q = {MS}.QuantizeLinear(x, s, z)
            y = {MS}.DequantizeLinear(q, s, z)""",
        f"{IMAGE}, float[1,3,2,2] G -> y = {MS}.GridSample(x, G)",
    ],
    "retired-operator": [
        f"""opset 8: {ROWS}, int64[1] s = {{1}}, int64[1] e = {{5}} -> y1 = Scale<scale=3.0>(x)
            y2 = ParametricSoftplus<alpha=2.0, beta=0.5>(x) y3 = DynamicSlice(x, s, e, s)
            y4 = ThresholdedRelu<alpha=0.2>(x)"""
    ],
    "classical-model": [
        f"""float[5,3] x, int64[2] i = {{2,0}} -> y1 = {ML}.Binarizer<threshold=0.2>(x)
            y2 = {ML}.ArrayFeatureExtractor(x, i) t = Tanh(x)
            y3 = {ML}.FeatureVectorizer<inputdimensions=[3,3]>(x, t)""",
        f"""float[5,3] x -> r = Relu(x)
            y = {ML}.Imputer<imputed_value_floats=[1.0,2.0,3.0], replaced_value_float=0.0>(r)""",
        f"float[2,3] x -> p = Softmax(x) y = {ML}.ZipMap<classlabels_int64s=[1,2,3]>(p)",
    ],
    "tree-ensemble": [
        f"""float[9,2] x -> y = {ML}.TreeEnsemble<n_targets=2, tree_roots=[0,2],
            aggregate_function=0, nodes_modes=uint8[3]{{0,3,1}}, nodes_featureids=[0,1,1],
            nodes_splits=float[3]{{0.1,-0.2,0.3}}, nodes_truenodeids=[1,0,3],
            nodes_trueleafs=[0,1,1], nodes_falsenodeids=[2,1,4], nodes_falseleafs=[1,1,1],
            leaf_targetids=[0,1,0,1,0], leaf_weights=float[5]{{1,2,3,4,5}}>(x)"""
    ],
    "quantized-operator": [
        f"{BYTES}, uint8[2,4,3,3] W -> y = ConvInteger<pads=[1,0,0,1]>(x, W, z)",
        f"""{BYTES}, int8[2,4,3,3] W, float w = {{0.001}}, int8 o = {{0}} ->
            q = {MS}.QLinearConv(x, s, z, W, w, o, t, z) y = Cast<to=1>(q)""",
        f"""{BYTES}, float p = {{0.00390625}}, uint8 o = {{0}} ->
            q1 = {MS}.QLinearMul(x, s, z, x, s, z, t, z) y1 = Cast<to=1>(q1)
            q2 = {MS}.QLinearConcat<axis=1>(t, z, x, s, z, x, t, z) y2 = Cast<to=1>(q2)
            q3 = {MS}.QLinearSoftmax<axis=1, opset=13>(x, s, z, p, o) y3 = Cast<to=1>(q3)
            q4 = {MS}.QLinearSigmoid(x, s, z, p, o) y4 = Cast<to=1>(q4)
            q5 = {MS}.QLinearLeakyRelu<alpha=0.3>(x, s, z, s, z) y5 = Cast<to=1>(q5)
            q6 = {MS}.QLinearAveragePool<kernel_shape=[3,3]>(x, s, z, s, z) y6 = Cast<to=1>(q6)
            q7 = {MS}.QLinearGlobalAveragePool(x, s, z, s, z) y7 = Cast<to=1>(q7)""",
        f"""uint8[3,8] x, {DENSE_BYTES}, int32[4] B, float t = {{0.2}}, float[4] C ->
            q = {MS}.QGemm(x, s, z, W, w, o, B, t, z) y1 = Cast<to=1>(q)
            y2 = {MS}.MatMulIntegerToFloat(x, W, s, w, z, o, C)""",
        f"{ROWS}, {DENSE_BYTES}, float[4] B -> y = {MS}.DynamicQuantizeMatMul(x, W, w, o, B)",
        f"""{BYTES}, uint8 k = {{99}} -> c = Greater(x, k)
            q1 = {MS}.QLinearWhere(c, x, s, z, x, t, k, t, z) y1 = Cast<to=1>(q1)
            q2 = {MS}.NhwcMaxPool<kernel_shape=[2,2]>(x) y2 = Cast<to=1>(q2)""",
        f"""float[1,1,4] x, int8[1,4,16] W, int8[1,4,16] R, float[1] w = {{0.01}},
            int8[1] o = {{0}} -> h = Tanh(x)
            y = {MS}.DynamicQuantizeLSTM<hidden_size=4>(x, W, R, , , h, , , w, o, w, o)""",
    ],
    "missing-attention-kernel": [
        f"""float[1,5,6] x, float[18] B -> t = Tanh(x)
            y = {MS}.MultiHeadAttention<num_heads=2>(x, t, t, B)"""
    ],
    "integer-tensor": [
        'uint8[1,2,5,4] x, float[4] s = {1,1,3,1.5} -> y = Resize<mode="linear">(x, , s)',
        f"{INTS} -> {_applied('Equal Greater GreaterOrEqual Less LessOrEqual', '(x, K)')}",
        f"{INTS} -> {_applied('BitwiseAnd BitwiseOr BitwiseXor', '(x, K)')}",
        f"{INTS} -> s = Sub(x, K) {_applied('Neg Abs Sign Relu BitwiseNot Transpose', '(s)')}",
        """uint8[3,8] x, uint8 k = {2} -> y1 = BitShift<direction="LEFT">(x, k)
            y2 = BitShift<direction="RIGHT">(x, k)""",
    ],
    "missing-rearranging-kernel": [f"{ROWS} -> e = EyeLike<k=1>(x) y = Add(x, e)"],
    "missing-indexing-kernel": [
        f"""{ROWS}, int64[3] n = {{8,1,5}}, bool[3] c = {{1,0,1}} ->
            y1 = ReverseSequence<batch_axis=0, time_axis=1>(x, n) y2 = Compress<axis=0>(x, c)"""
    ],
    "missing-reduction-kernel": [f"opset 26: {ROWS}, int64 a = {{1}} -> y = CumProd(x, a)"],
    "missing-activation-kernel": [f"opset 24: {ROWS} -> y = Swish<alpha=1.5>(x)"],
    "missing-math-kernel": [
        f"""{ROWS}, float h = {{0.9}}, float k = {{1.5}} -> u = Tanh(x) t = Mul(u, h) a = Abs(x)
            b = Add(a, k) y1 = Acos(t) y2 = Tan(t) y3 = Asinh(x) y4 = Acosh(b) y5 = Atanh(t)
            y6 = Mod<fmod=1>(t, b)"""
    ],
    "cancelling-transposes": [
        f"""{IMAGE}, float[4] P -> t = Transpose<perm=[0,2,3,1]>(x) a = LeakyRelu(t)
            b = HardSwish(a) c = HardSigmoid(b) d = Sigmoid(c) e = Reciprocal(d) f = Pow(e, P)
            g = Sqrt(f) h = Log(g) y = Transpose<perm=[0,3,1,2]>(h)"""
    ],
    "where-broadcast": [
        f"{ROWS}, float[8] V -> c = Greater(x, V) h = Cast<to=1>(c) y = Where(c, h, V)"
    ],
}
_RARE_FORMS = {
    "same-pool-padding": ["dilated SAME AveragePool", "SAME pool that skips cells"],
    "runtime-operator": ["BERT's embedding", "distances"],
    "retired-operator": ["old MeanVarianceNormalization"],
    "missing-indexing-kernel": ["a cache"],
    "integer-tensor": ["thumbnails in bytes"],
    "old-opset": ["regions of opset 10"],
}
MORE_EXAMPLES = {
    rule: [*_EXAMPLES.get(rule, []), *(FORMS[name] for name in _RARE_FORMS.get(rule, []))]
    for rule in {*_EXAMPLES, *_RARE_FORMS}
}
