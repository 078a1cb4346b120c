"""scikit-learn's linear models and preprocessing, from the ai.onnx.ml domain."""

import numpy as np
import onnx_ir as ir

from doctor.rules import Builder, Declined, Node, Rule, Tensor
from doctor.rules.engine.rule import in_domain
from doctor.rules.rewrites.formulas import one_if_zero

CLASSICAL_MODEL = Rule(
    "classical-model",
    on=in_domain(
        "ai.onnx.ml",
        """LinearClassifier LinearRegressor Scaler Normalizer Binarizer ArrayFeatureExtractor
        FeatureVectorizer OneHotEncoder ZipMap""",
    ),
    summary="The model uses scikit-learn's linear or preprocessing operators",
    why="""Aidge has none of the ai.onnx.ml domain. ZipMap's list of dictionaries has no C++ form,
        so that output becomes the tensor of scores, in the order of the classes.""",
    example=[
        """float[5,3] x -> s = ai.onnx.ml.Scaler<offset=[0.1,0.2,0.3], scale=[2.0,1.0,0.5]>(x)
            y1, p = ai.onnx.ml.LinearClassifier<classlabels_ints=[3,5,7], post_transform="SOFTMAX",
                coefficients=[1.0,-1.0,0.5,0.2,0.3,-0.7,-0.9,0.4,0.1], intercepts=[0.1,0.0,-0.1]>(s)
            y2 = ai.onnx.ml.Normalizer<norm="L2">(p)""",
        """float[5,3] x ->
            y = ai.onnx.ml.LinearRegressor<coefficients=[1.0,-1.0,0.5], intercepts=[2.0]>(x)""",
    ],
    symptom=r"\[(Linear\w+|Scaler|Normalizer|Binarizer|ZipMap|\w+(Extractor|Vectorizer))\]",
)


@CLASSICAL_MODEL.treatment("tensors", exact=False)
def as_tensor_arithmetic(n: Node, g: Builder) -> Tensor | list[Tensor | None]:
    """Writes it with standard operators."""
    x = n.x.to_float()
    match n.kind:
        case "ZipMap":
            g.note("ZipMap's output is now the tensor of scores, in the order of the classes.")
            return x
        case "Scaler":
            return (x - _floats(n, "offset", 0)) * _floats(n, "scale", 1)
        case "Binarizer":
            return x > n.attr("threshold", 0.0)
        case "Normalizer":
            kind = {"MAX": "Max", "L1": "L1", "L2": "L2"}[n.attr("norm", "MAX")]
            norm = x.reduce(kind, [-1])
            return x / one_if_zero(norm)
        case "ArrayFeatureExtractor":
            return g.Gather(n.x.with_rank(2), n[1].reshape(-1), axis=-1)
        case "FeatureVectorizer":
            return g.concat([part.to_float().with_rank(2) for part in n.inputs], 1)
        case "OneHotEncoder":
            if not n.attr("cats_int64s"):
                raise Declined("its categories are text")
            whole = n.x.cast(ir.DataType.INT64).reshape(*x.shape, 1)
            return g.Equal(whole, n.attr("cats_int64s")).to_float()
        case "LinearRegressor" | "LinearClassifier":
            x = x.with_rank(2)
            weights = _floats(n, "coefficients", 0).reshape(-1, x.dim(1))
            scores = g.Gemm(x, weights, _floats(n, "intercepts", 0), transB=1)
            return transformed(n, scores) if n.kind == "LinearRegressor" else _classify(n, scores)
    raise n.unhandled()


def _floats(n: Node, name: str, default: float) -> np.ndarray:
    return np.asarray(n.attr(name) or [default], np.float32)


def _classify(n: Node, scores: Tensor) -> list[Tensor | None]:
    if scores.dim(1) > 1:
        return [label(n, scores), transformed(n, scores)]
    both = n.g.concat([-scores, scores], 1)
    if n.attr("post_transform", "NONE") == "NONE":
        return [label(n, both), n.g.concat([1 - scores, scores], 1)]
    return [label(n, both), transformed(n, both)]


def label(n: Node, scores: Tensor) -> Tensor | None:
    """The class with the best score, if anything asks for it."""
    if not n.uses_output(0):
        return None
    labels = n.attr("classlabels_ints") or n.attr("classlabels_int64s")
    if not labels:
        scores_name = n.raw.outputs[1].name
        raise Declined(
            f"its labels are text; ask for the scores alone with --outputs {scores_name}"
        )
    best = n.g.ArgMax(scores, axis=1, keepdims=0)
    return best if labels == list(range(len(labels))) else n.g.Gather(labels, best)


def transformed(n: Node, scores: Tensor) -> Tensor:
    match n.attr("post_transform", "NONE"):
        case "NONE":
            return scores
        case "LOGISTIC":
            return n.g.Sigmoid(scores)
        case "SOFTMAX":
            return n.g.Softmax(scores, axis=1)
    raise Declined(f"its post_transform is {n.attr('post_transform')}")
