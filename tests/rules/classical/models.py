"""Random models of the ai.onnx.ml domain, over all of their attributes."""

from collections import defaultdict

import numpy as np
from onnx import TensorProto, helper

FEATURES, ROWS = 4, 7
MODES = [f"BRANCH_{mode}" for mode in "LEQ LT GTE GT EQ NEQ".split()]
TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"]


def ml_model(op, outputs, rows=ROWS, **attributes):
    """`outputs` has the type of each."""
    results = [helper.make_tensor_value_info(f"y{i}", kind, None) for i, kind in enumerate(outputs)]
    given = {name: value for name, value in attributes.items() if value is not None}
    node = helper.make_node(op, ["x"], [y.name for y in results], domain="ai.onnx.ml", **given)
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, [rows, FEATURES])
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("ai.onnx.ml", 3)]
    graph = helper.make_graph([node], "g", [x], results)
    return helper.make_model(graph, opset_imports=opsets, ir_version=9)


def trees(random, prefix, votes_of_a_leaf, count=3, depth=3, modes=MODES, stop=0.2):
    """A forest's attributes. `votes_of_a_leaf` takes the tree, and gives targets and weights."""
    listed = defaultdict(list)

    def add(**values):
        for name, value in values.items():
            listed[name.replace("vote", prefix)].append(value)

    for tree in range(count):
        waiting, made = [(0, 0)], 1
        for node, level in waiting:
            is_leaf = level == depth or random.random() < stop * bool(level)
            add(
                nodes_treeids=tree,
                nodes_nodeids=node,
                nodes_modes="LEAF" if is_leaf else modes[random.integers(len(modes))],
                nodes_featureids=int(random.integers(FEATURES)),
                nodes_values=random.integers(-4, 5) / 2,
                nodes_missing_value_tracks_true=int(random.integers(2)),
                nodes_truenodeids=0 if is_leaf else made,
                nodes_falsenodeids=0 if is_leaf else made + 1,
            )
            if not is_leaf:
                waiting += [(made, level + 1), (made + 1, level + 1)]
                made += 2
            for target, weight in votes_of_a_leaf(tree) if is_leaf else ():
                add(vote_treeids=tree, vote_nodeids=node, vote_ids=target, vote_weights=weight)
    return listed


def _floats(random, size):
    return random.standard_normal(size).tolist()


def forest_classifier(random):
    classes, style = int(random.integers(2, 5)), random.integers(3)
    weight = random.random if random.random() < 0.5 else random.standard_normal

    def votes(tree):
        one = 0 if classes == 2 else tree % classes
        return [(target, weight()) for target in (range(classes) if style else [one])]

    return ml_model(
        "TreeEnsembleClassifier",
        [TensorProto.INT64, TensorProto.FLOAT],
        classlabels_int64s=(np.arange(classes) * random.integers(1, 3)).tolist(),
        post_transform=random.choice(TRANSFORMS),
        base_values=_floats(random, classes) if random.random() < 0.4 else None,
        **trees(random, "class", votes, count=4),
    )


def forest_regressor(random):
    targets = int(random.integers(1, 4))

    def votes(tree):
        chosen = random.permutation(targets)[: random.integers(1, targets + 1)]
        return [(int(target), random.standard_normal()) for target in chosen]

    return ml_model(
        "TreeEnsembleRegressor",
        [TensorProto.FLOAT],
        n_targets=targets,
        aggregate_function=random.choice(["SUM", "AVERAGE", "MIN", "MAX"]),
        post_transform=random.choice(TRANSFORMS),
        base_values=_floats(random, targets) if random.random() < 0.5 else None,
        **trees(random, "target", votes),
    )


def _kernel(random, vectors):
    return {
        "kernel_type": random.choice(["LINEAR", "POLY", "RBF", "SIGMOID"]),
        "kernel_params": [0.3, 0.5, float(random.integers(2, 4))],
        "support_vectors": _floats(random, vectors * FEATURES),
    }


def svm_classifier(random):
    sizes = random.integers(1, 4, random.integers(2, 5)).tolist()
    pairs, has_odds = len(sizes) * (len(sizes) - 1) // 2, random.random() < 0.5
    return ml_model(
        "SVMClassifier",
        [TensorProto.INT64, TensorProto.FLOAT],
        classlabels_ints=[3, 5, 8, 9][: len(sizes)],
        vectors_per_class=sizes,
        coefficients=_floats(random, sum(sizes) * (len(sizes) - 1)),
        rho=_floats(random, pairs),
        prob_a=(-random.uniform(0.2, 1, pairs)).tolist() if has_odds else None,
        prob_b=_floats(random, pairs) if has_odds else None,
        post_transform=random.choice(TRANSFORMS[:3]),
        **_kernel(random, sum(sizes)),
    )


def svm_regressor(random):
    return ml_model(
        "SVMRegressor",
        [TensorProto.FLOAT],
        n_supports=5,
        one_class=int(random.integers(2)),
        coefficients=_floats(random, 5),
        rho=_floats(random, 1),
        **_kernel(random, 5),
    )


def linear_classifier(random):
    scores = int(random.integers(1, 4))
    return ml_model(
        "LinearClassifier",
        [TensorProto.INT64, TensorProto.FLOAT],
        classlabels_ints=[4, 2, 7][: max(scores, 2)],
        coefficients=_floats(random, scores * FEATURES),
        intercepts=_floats(random, scores),
        multi_class=int(random.integers(2)),
        post_transform=random.choice(TRANSFORMS),
    )


KINDS = [forest_classifier, forest_regressor, svm_classifier, svm_regressor, linear_classifier]
