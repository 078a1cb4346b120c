"""Decision trees without branches: test every split, then find the leaf whose path all passed."""

from collections import defaultdict

import numpy as np
import onnx_ir as ir

from doctor.rules import Builder, Declined, Node, Rule, Tensor
from doctor.rules.catalogue.normalise.sklearn_linear import label, transformed
from doctor.rules.engine.rule import in_domain
from doctor.rules.graph.builder import check_table
from doctor.rules.graph.views import Array
from doctor.rules.rewrites.votes import count_votes

_ML = "ai.onnx.ml"
_Key = tuple[int, int]
_Test = tuple[str, bool]
"""A comparison, and the result of it that takes the true branch."""
_TESTS: dict[str, tuple[_Test, _Test]] = {
    "BRANCH_LEQ": (("LessOrEqual", True), ("Greater", False)),
    "BRANCH_LT": (("Less", True), ("GreaterOrEqual", False)),
    "BRANCH_GTE": (("GreaterOrEqual", True), ("Less", False)),
    "BRANCH_GT": (("Greater", True), ("LessOrEqual", False)),
    "BRANCH_EQ": (("Equal", True), ("Differs", False)),
    "BRANCH_NEQ": (("Equal", False), ("Equal", False)),
}
"""No comparison holds for NaN. The first sends a missing value down the false branch, if the mode
allows; the second, down the true one."""

_MODES = [f"BRANCH_{mode}" for mode in ("LEQ", "LT", "GTE", "GT", "EQ", "NEQ")]
_TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"]
_EXAMPLE_TREES = """nodes_treeids=[0,0,0,0,0,1,1,1], nodes_nodeids=[0,1,2,3,4,0,1,2],
    nodes_featureids=[0,1,0,0,0,2,0,0], nodes_values=[0.1,-0.2,0.0,0.0,0.0,0.3,0.0,0.0],
    nodes_modes=["BRANCH_LEQ","BRANCH_LT","LEAF","LEAF","LEAF","BRANCH_LEQ","LEAF","LEAF"],
    nodes_truenodeids=[1,3,0,0,0,1,0,0], nodes_falsenodeids=[2,4,0,0,0,2,0,0]"""

TREE_ENSEMBLE = Rule(
    "tree-ensemble",
    on=in_domain(_ML, "TreeEnsembleClassifier TreeEnsembleRegressor TreeEnsemble"),
    summary="The model is a forest or a boosted ensemble of decision trees",
    why="Aidge has no operator for trees.",
    example=[
        f"""float[9,3] x -> y1, y2 = ai.onnx.ml.TreeEnsembleClassifier<{_EXAMPLE_TREES},
            class_treeids=[0,0,0,1,1], class_nodeids=[2,3,4,1,2], class_ids=[0,1,2,1,0],
            class_weights=[0.5,0.4,0.7,0.2,0.1], classlabels_int64s=[4,5,6]>(x)""",
        f"""float[9,3] x -> y1, y2 = ai.onnx.ml.TreeEnsembleClassifier<{_EXAMPLE_TREES},
            class_treeids=[0,0,0,1,1], class_nodeids=[2,3,4,1,2], class_ids=[0,0,0,0,0],
            class_weights=[0.5,-0.4,0.7,0.2,-0.6], classlabels_int64s=[0,1],
            post_transform="LOGISTIC">(x)""",
        f"""float[9,3] x -> y = ai.onnx.ml.TreeEnsembleRegressor<{_EXAMPLE_TREES}, n_targets=1,
            target_treeids=[0,0,0,1,1], target_nodeids=[2,3,4,1,2], target_ids=[0,0,0,0,0],
            target_weights=[0.5,-0.4,0.7,0.2,-0.6], aggregate_function="AVERAGE">(x)""",
    ],
    symptom=r"\[TreeEnsemble\w*\]",
)


@TREE_ENSEMBLE.treatment("older-form", on=in_domain(_ML, "TreeEnsemble"), exact=False)
def as_regressor(n: Node, g: Builder) -> Tensor:
    """Restates the operator of ai.onnx.ml 5, whose leaves are listed apart, and treats that."""
    modes = n.attr("nodes_modes").numpy().tolist()
    if max(modes) >= len(_MODES):
        raise Declined("a split tests membership of a set")
    splits, leaves = len(modes), len(n.attr("leaf_targetids"))

    def children(side: str) -> list[int]:
        pairs = zip(n.attr(f"nodes_{side}nodeids"), n.attr(f"nodes_{side}leafs"), strict=True)
        return [node + splits * is_leaf for node, is_leaf in pairs] + [0] * leaves

    branches = children("true")[:splits] + children("false")[:splits]
    if len(set(branches)) < len(branches) or not n.attr("aggregate_function", 1) <= 1:
        raise Declined("its trees share nodes, or it takes their minimum or maximum")
    trees = 1 if n.attr("aggregate_function", 1) else len(n.attr("tree_roots"))
    attributes = {
        "nodes_treeids": [0] * (splits + leaves),
        "nodes_nodeids": list(range(splits + leaves)),
        "nodes_modes": [_MODES[mode] for mode in modes] + ["LEAF"] * leaves,
        "nodes_featureids": n.attr("nodes_featureids"),
        "nodes_values_as_tensor": n.attr("nodes_splits"),
        "nodes_missing_value_tracks_true": n.attr("nodes_missing_value_tracks_true")
        or [0] * splits,
        "nodes_truenodeids": children("true"),
        "nodes_falsenodeids": children("false"),
        "target_treeids": [0] * leaves,
        "target_nodeids": list(range(splits, splits + leaves)),
        "target_ids": n.attr("leaf_targetids"),
        "target_weights": (n.attr("leaf_weights").numpy() / trees).tolist(),
        "n_targets": n.attr("n_targets", 1),
        "post_transform": _TRANSFORMS[n.attr("post_transform", 0)],
    }
    listed = ir.convenience.convert_attributes(attributes)
    older = Node(ir.Node(n.raw.domain, "TreeEnsembleRegressor", [], listed), g)
    return transformed(older, _scores(older, n.x))


@TREE_ENSEMBLE.treatment(
    "tables", on=in_domain(_ML, "TreeEnsembleClassifier TreeEnsembleRegressor"), exact=False
)
def as_tables(n: Node, g: Builder) -> Tensor | list[Tensor | None]:
    """Evaluates all splits at once, and sums the leaves that are reached."""
    scores = _scores(n, n.x)
    if n.op.endswith("Regressor"):
        return transformed(n, scores)
    if not _is_binary(n):
        return [label(n, scores), transformed(n, scores)]
    is_probability = bool(np.all(_numbers(n, "class_weights") >= 0))
    both = g.concat([1 - scores if is_probability else -scores, scores], 1)
    if n.attr("post_transform") == "LOGISTIC":
        return [label(n, both), g.Sigmoid(g.concat([-scores, scores], 1))]
    return [label(n, both), transformed(n, both)]


def _classes(n: Node) -> int:
    return len(n.attr("classlabels_int64s") or n.attr("classlabels_strings") or ())


def _is_binary(n: Node) -> bool:
    """Two classes, with a score for the second alone."""
    return _classes(n) == 2 and len(set(n.attr("class_ids"))) == 1


def _scores(n: Node, x: Tensor) -> Tensor:
    leaves, reached = _reached_leaves(n, x.to_float().with_rank(2))
    weights = _leaf_weights(n, leaves, _classes(n) or n.attr("n_targets", 1))
    base = _numbers(n, "base_values")
    if _is_binary(n):
        weights, base = weights.sum(1, keepdims=True), base[-1:]
    if (how := n.attr("aggregate_function", "SUM")) not in ("SUM", "AVERAGE"):
        raise Declined(f"it takes the {how} of its trees")
    trees = len(set(n.attr("nodes_treeids"))) if how == "AVERAGE" else 1
    if _classes(n) and n.uses_output(0):
        total = count_votes(reached, weights, [tree for tree, _ in leaves])
    else:
        total = n.g.MatMul(reached, weights)
    return total / trees + (base if base.size else 0)


def _numbers(n: Node, name: str, dtype: type = np.float32) -> Array:
    tensor = n.attr(f"{name}_as_tensor")
    return np.asarray(n.attr(name, []) if tensor is None else tensor.numpy(), dtype)


def _holds(comparison: str, features: Tensor, thresholds: Array) -> Tensor:
    """1.0 or 0.0. A threshold that is a double becomes the float that splits the floats alike."""
    nearest = thresholds.astype(np.float32)
    below = np.where(nearest > thresholds, np.nextafter(nearest, -np.inf), nearest)
    above = np.where(nearest < thresholds, np.nextafter(nearest, np.inf), nearest)
    if comparison == "Differs":
        sides = features.compare("Less", above), features.compare("Greater", below)
        return features.g.Or(*sides).to_float()
    limits = {"Less": above, "GreaterOrEqual": above, "Equal": nearest}.get(comparison, below)
    return features.compare(comparison, limits).to_float()


def _reached_leaves(n: Node, x: Tensor) -> tuple[list[_Key], Tensor]:
    """All leaves, and for each sample a row that is 1 at those it reaches."""
    keys = list(zip(n.attr("nodes_treeids"), n.attr("nodes_nodeids"), strict=True))
    modes, thresholds = n.attr("nodes_modes"), _numbers(n, "nodes_values", np.float64)
    features = np.asarray(n.attr("nodes_featureids"))
    children = n.attr("nodes_truenodeids"), n.attr("nodes_falsenodeids")
    missing_is_true = n.attr("nodes_missing_value_tracks_true") or [0] * len(modes)
    splits = defaultdict(list)
    for index, mode in enumerate(modes):
        if mode != "LEAF":
            splits[_TESTS[mode][bool(missing_is_true[index])]].append(index)
    # Column 0 always passes. It fills the paths that are shorter than the longest.
    first_feature = x.take([0], 1)
    columns = [1 - (first_feature > first_feature)]
    parents: dict[_Key, tuple[_Key, int]] = {}
    for (comparison, true_result), indices in splits.items():
        holds = _holds(comparison, x.take(features[indices], 1), thresholds[None, indices])
        first = sum(column.dim(1) for column in columns)
        columns += [holds, 1 - holds]
        for place, index in enumerate(indices):
            for takes_true_branch, nodes in zip((True, False), children, strict=True):
                column = first + place + (takes_true_branch != true_result) * len(indices)
                parents[keys[index][0], nodes[index]] = keys[index], column
    leaves = [key for key, mode in zip(keys, modes, strict=True) if mode == "LEAF"]
    tests, frontier = n.g.concat(columns, 1), leaves
    levels: list[list[int]] = []
    while not levels or any(key in parents for key in frontier):
        check_table(len(levels) * len(leaves))
        if len(levels) > len(keys):
            raise Declined("a tree has a cycle")
        steps = [parents.get(key, (key, 0)) for key in frontier]
        levels.append([column for _, column in steps])
        frontier = [parent for parent, _ in steps]
    reached = tests.take(levels[0], 1)
    for level in levels[1:]:
        reached *= tests.take(level, 1)
    return leaves, reached


def _leaf_weights(n: Node, leaves: list[_Key], outputs: int) -> Array:
    prefix = "class" if n.op.endswith("Classifier") else "target"
    check_table(len(leaves) * outputs)
    rows, weights = {key: row for row, key in enumerate(leaves)}, np.zeros((len(leaves), outputs))
    listed = (n.attr(f"{prefix}_{name}") for name in ("treeids", "nodeids", "ids"))
    for tree, node, output, weight in zip(*listed, _numbers(n, f"{prefix}_weights"), strict=True):
        weights[rows[tree, node], output] += weight
    return weights
