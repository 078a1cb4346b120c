"""Adds up a forest's votes in ONNX Runtime's order, as the last bit of that sum decides a tie."""

from collections import defaultdict
from collections.abc import Sequence
from functools import reduce

import numpy as np
import onnx_ir as ir

from doctor.rules.graph.builder import Builder, check_table
from doctor.rules.graph.evaluation import run_in_onnx_runtime
from doctor.rules.graph.intervals import EXACT_IN_FLOAT
from doctor.rules.graph.views import Array, Tensor

_PROBES = 32
_MOST_THREADS = 256


def count_votes(reached: Tensor, weights: Array, trees: Sequence[int]) -> Tensor:
    """`reached` is [rows, leaves], `weights` is [leaves, classes], and each leaf has its tree."""
    g, rows, classes = reached.g, reached.dim(0), weights.shape[1]
    leaves: dict[int, list[int]] = defaultdict(list)
    for leaf, tree in enumerate(trees):
        leaves[tree].append(leaf)
    if _sums_exactly(weights, len(leaves)):
        return g.MatMul(reached, weights)
    shares = _shares(g, len(leaves), rows)
    steps, widest = len(shares[0]), max(map(len, leaves.values()))
    check_table(steps * len(shares) * widest * classes)
    places = np.full((steps, len(shares), widest), -1)
    for column, share in enumerate(shares):
        for step, tree in enumerate(share):
            places[step, column, : len(leaves[tree])] = leaves[tree]
    table = places.reshape(-1, widest)
    by_tree = reached.take(np.maximum(table, 0).ravel(), 1).reshape(rows, -1, widest)
    # A tree reaches one leaf, so these sums are exact.
    votes = g.MatMul(by_tree.transpose(1, 0, 2), weights[table] * (table >= 0)[..., None])
    g.depends_on_order = True
    return _sum_in_order(_sum_in_order(votes, steps), len(shares)).reshape(rows, classes)


def add_up_votes(votes: Tensor, weights: Array) -> Tensor:
    """`votes` is [rows, trees, classes], and each of them is a row of `weights`."""
    g, (rows, trees, classes) = votes.g, votes.shape
    if _sums_exactly(weights, trees):
        return votes.reduce("Sum", [1], keepdims=False)
    shares = _shares(g, trees, rows)
    subtotals = [_last_of_running_sum(part) for part in votes.split(list(map(len, shares)), 1)]
    return _last_of_running_sum(g.concat(subtotals, 1)).reshape(rows, classes)


def _last_of_running_sum(x: Tensor) -> Tensor:
    """Unlike a reduction, it keeps its order."""
    if x.dim(1) == 1:
        return x
    sums = x.g.CumSum(x, np.int64(1))
    x.g.run_in_own_kernel(x.g.pending[-1])
    return x.g.Slice(sums, [x.dim(1) - 1], [x.dim(1)], [1])


def _shares(g: Builder, trees: int, rows: int) -> list[Array]:
    shares = np.array_split(range(trees), _runtime_shares(trees, rows))
    if len(shares) > 1:
        g.note(
            "Which class wins a tied vote depends on ONNX Runtime's number of threads. The program "
            f"counts the votes as it does here, with {len(shares)}."
        )
    return shares


def _sums_exactly(weights: Array, trees: int) -> bool:
    """Whether all are multiples of one power of two, and no sum of them has too many digits."""
    largest = max(float(np.abs(weights).max()) * trees, float(np.finfo(np.float32).tiny))
    return not np.any(weights % (2 ** np.ceil(np.log2(largest)) / EXACT_IN_FLOAT))


def _sum_in_order(x: Tensor, count: int) -> Tensor:
    return reduce(Tensor.__add__, x.reshape(count, -1).chunks(count, 0))


def _runtime_shares(trees: int, rows: int) -> int:
    """Into how many runs of trees ONNX Runtime divides such a forest, found from its sums."""
    weights = np.random.default_rng(0).random((trees, _PROBES), np.float32)
    given = _runtime_sums(weights, rows)
    for count in range(1, min(trees, _MOST_THREADS) + 1):
        subtotals = [np.cumsum(share, axis=0)[-1] for share in np.array_split(weights, count)]
        if np.array_equal(np.cumsum(subtotals, axis=0)[-1], given):
            return count
    return 1


def _runtime_sums(weights: Array, rows: int) -> Array:
    """From a forest whose every tree is a single leaf."""
    trees, zeros = len(weights), [0] * len(weights)
    attributes = {
        **{f"nodes_{name}ids": zeros for name in ("node", "feature", "truenode", "falsenode")},
        "nodes_treeids": list(range(trees)),
        "nodes_modes": ["LEAF"] * trees,
        "nodes_values": [0.0] * trees,
        "target_treeids": np.repeat(range(trees), _PROBES).tolist(),
        "target_nodeids": zeros * _PROBES,
        "target_ids": list(range(_PROBES)) * trees,
        "target_weights": weights.ravel().tolist(),
        "n_targets": _PROBES,
    }
    listed = ir.convenience.convert_attributes(attributes)
    features = [np.zeros((rows, 1), np.float32)]
    (sums,) = run_in_onnx_runtime("TreeEnsembleRegressor", listed, 1, features, 3, "ai.onnx.ml")
    return sums[0]
