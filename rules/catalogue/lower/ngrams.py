"""Counts of short runs of token numbers."""

import numpy as np

from doctor.rules import Builder, Declined, Node, Rule, Tensor
from doctor.rules.graph.builder import check_table

MISSING_NGRAM_KERNEL = Rule(
    "missing-ngram-kernel",
    on="TfIdfVectorizer",
    summary="Aidge has no kernel for TfIdfVectorizer",
    why="On token numbers, it compares each run of the input with each that it knows.",
    example="""int64[2,6] x -> y = TfIdfVectorizer<mode="TFIDF", min_gram_length=1,
        max_gram_length=2, max_skip_count=1, ngram_counts=[0,2], ngram_indexes=[0,1,3,2],
        pool_int64s=[1,2,0,1,2,2], weights=[0.5,1.0,1.5,2.0]>(x)""",
    lacks_kernel=True,
)


@MISSING_NGRAM_KERNEL.treatment("compare-and-count", exact=False)
def count_ngrams(n: Node, g: Builder) -> Tensor:
    """Compares them all, and sums the matches."""
    if not (pool := n.attr("pool_int64s")):
        raise Declined("its tokens are text")
    rows, columns = n.x.with_rank(2), np.array(n.attr("ngram_indexes"))
    check_table(rows.size * len(pool))
    groups = np.split(np.array(pool), n.attr("ngram_counts")[1:])
    counts = [
        _occurrences(n, rows, group.reshape(-1, length))
        for length, group in enumerate(groups, 1)
        if group.size
    ]
    check_table(len(columns) * n.y.dim(-1))
    found = g.concat(counts, 1)
    weights = [1.0] if n.attr("mode") == "TF" else n.attr("weights") or [1.0]
    places = (columns[:, None] == np.arange(n.y.dim(-1))) * np.array(weights)[:, None]
    counted = found.clamp(None, 1) if n.attr("mode") == "IDF" else found
    return g.MatMul(counted, places).reshape(*n.y.shape)


def _occurrences(n: Node, rows: Tensor, grams: np.ndarray) -> Tensor:
    count, length = grams.shape
    gaps = range(1, (n.attr("max_skip_count") if length > 1 else 0) + 2)
    runs = [
        range(start, start + length * gap, gap)
        for gap in gaps
        for start in range(rows.dim(1) - (length - 1) * gap)
    ]
    if not runs or not n.attr("min_gram_length") <= length <= n.attr("max_gram_length"):
        return n.g.constant(np.zeros((rows.dim(0), count), np.float32))
    tokens = rows.take(np.ravel(runs), 1).reshape(rows.dim(0), len(runs), 1, length)
    matches = tokens.compare("Equal", grams).to_float().reduce("Min", [3], keepdims=False)
    return matches.reduce("Sum", [1], keepdims=False)
