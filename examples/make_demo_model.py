"""Writes a small classifier with the faults of real exports: make_demo_model.py MODEL.onnx."""

import sys
from pathlib import Path

import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 8, opset_import: ["": 13]>
demo (float[batch,3,16,20] image) => (float[batch,10] scores, float[batch,8] embedding)
<
    float[8] border = {0, 0, 1, 1, 0, 0, 1, 1}, float zero = {0}, float six = {6},
    int64[2] channels_twice = {1, 1}, int64[2] two = {2, 2}, int64[1] first = {0},
    int64[1] rest = {-1}
>
{
    # The padding's sizes are floats.
    padded = Pad(image, border)
    stem = Conv<kernel_shape=[3,3]>(padded, stem_weights)

    # ReLU6, whose bounds Aidge ignores, and LRN, for which it has no kernel.
    relu6 = Clip(stem, zero, six)
    normalised = LRN<size=3, alpha=0.1>(relu6)

    # A Split whose sizes are computed.
    size = Shape(normalised)
    counts = Gather(size, channels_twice)
    halves = Div(counts, two)
    left, right = Split<axis=1>(normalised, halves)
    branch = Conv<kernel_shape=[3,3], pads=[1,1,1,1]>(right, branch_weights)
    joined = Concat<axis=1>(left, branch)

    # A mean over height and width, which Aidge takes over the wrong axes.
    pooled = ReduceMean<axes=[2,3]>(joined)

    # x.view(x.size(0), -1), as PyTorch writes it.
    pooled_size = Shape(pooled)
    batch_size = Gather(pooled_size, first)
    flat_size = Concat<axis=0>(batch_size, rest)
    flat = Reshape(pooled, flat_size)
    scores = Gemm<transB=1>(flat, head_weights)

    # A Flatten that no dense layer follows.
    embedding = Flatten(pooled)
}
"""
WEIGHTS = {"stem_weights": (8, 3, 3, 3), "branch_weights": (4, 4, 3, 3), "head_weights": (10, 8)}


def demo_model() -> onnx.ModelProto:
    model, rng = onnx.parser.parse_model(GRAPH), np.random.default_rng(0)
    for name, shape in WEIGHTS.items():
        weights = rng.normal(0, 0.5, shape).astype(np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights, name))
    for node in model.graph.node:
        node.name = node.output[0]
    return model


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    Path(sys.argv[1]).parent.mkdir(parents=True, exist_ok=True)
    onnx.save(demo_model(), sys.argv[1])
