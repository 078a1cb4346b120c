"""Operators that read or write patches of an image: folds and deformable convolutions."""

import math

import numpy as np
import onnx_ir as ir

from doctor.rules import Builder, Declined, Node, Rule, Tensor
from doctor.rules.graph.builder import check_table
from doctor.rules.graph.geometry import Window
from doctor.rules.rewrites.formulas import floor
from doctor.rules.rewrites.own_kernel import use_own_kernel

_LARGEST_QUICK_TABLE = 256

MISSING_PATCH_KERNEL = Rule(
    "missing-patch-kernel",
    on="Col2Im DeformConv",
    summary="Aidge has no kernel for Col2Im or DeformConv",
    why="PyTorch writes `Fold` as the first, and torchvision's `deform_conv2d` as the second.",
    example=[
        """float[1,8,12] x, int64[2] image = {4,5}, int64[2] block = {2,2} ->
            y = Col2Im(x, image, block)""",
        """opset 19: float[1,2,5,4] x, float[3,2,2,2] W, float[8,2,2,2] V ->
            offsets = Conv(x, V) y = DeformConv(x, W, offsets)""",
    ],
    lacks_kernel=True,
)


@MISSING_PATCH_KERNEL.treatment("gather-and-sum", on="Col2Im", exact=False)
def fold_patches(n: Node, g: Builder) -> Tensor:
    """Gathers, for each pixel, the cells of the patches that cover it."""
    sizes, kernel, (batch, channels) = n[1].ints, n[2].ints, n.y.shape[:2]
    table = math.prod(kernel) * math.prod(sizes)
    if table > _LARGEST_QUICK_TABLE and not n.target.prefers_standard_operators:
        raise Declined("adding the patches where they belong is less work")
    check_table(table)
    rank, cells = len(sizes), n.x.size // (batch * channels)
    strides, dilations = (n.attr(name) or [1] * rank for name in ("strides", "dilations"))
    pads = n.attr("pads") or [0] * 2 * rank
    spans = (np.array(kernel) - 1) * dilations + 1
    counts = (np.add(sizes, pads[:rank]) + pads[rank:] - spans) // strides + 1
    window = Window(sizes, counts.tolist(), kernel, strides, dilations, pads[:rank], pads[rank:])
    numbers = np.arange(cells).reshape(*kernel, *counts)
    sources = np.full((*kernel, *sizes), cells)  # that is the zero after the last cell
    for tap in np.ndindex(*kernel):
        pixels = [window.taps(axis)[:, tap[axis]] for axis in window.axes]
        inside = [(at >= 0) & (at < size) for at, size in zip(pixels, sizes, strict=True)]
        covered = np.ix_(*(at[kept] for at, kept in zip(pixels, inside, strict=True)))
        sources[tap][covered] = numbers[tap][np.ix_(*inside)]
    rows = g.Pad(n.x.reshape(batch * channels, cells), [0, 0, 0, 1])
    shares = rows.take(sources.ravel(), 1).reshape(batch * channels, math.prod(kernel), -1)
    return shares.reduce("Sum", [1]).reshape(*n.y.shape)


MISSING_PATCH_KERNEL.treatment("overlap-add", on="Col2Im", exact=False)(use_own_kernel)


@MISSING_PATCH_KERNEL.treatment("sample-and-multiply", on="DeformConv", exact=False)
def convolve_at_offsets(n: Node, g: Builder) -> Tensor:
    """Samples the image at each moved tap, and multiplies that by the weights."""
    if n.x.rank != 4:
        raise Declined("it is not 2D")
    batch, groups = n.x.dim(0), n.attr("group", 1)
    samples = _samples(n, Window.of(n), batch * n.attr("offset_group", 1))
    if mask := n.optional(4):
        samples *= mask.reshape(samples.dim(0), 1, -1)
    weights = n[1].reshape(1, groups, n[1].dim(0) // groups, -1)
    result = g.MatMul(weights, samples.reshape(batch, groups, weights.dim(3), -1))
    bias = n.optional(3)
    return result.reshape(*n.y.shape) + (bias.along(1, 4) if bias else 0)


def _samples(n: Node, window: Window, images: int) -> Tensor:
    """For each group of channels that shares its offsets: [channels, taps x results]."""
    height, width = window.sizes
    check_table(math.prod(window.kernel) * math.prod(window.results))
    # A border of zeros stands for everything outside.
    pixels = n.g.Pad(n.x, [0, 0, 1, 1] * 2).reshape(images, -1, (height + 2) * (width + 2))
    offsets = n[2].reshape(images, math.prod(window.kernel), 2, -1).chunks(2, 2)
    starts = np.broadcast_arrays(window.taps(0).T[:, None, :, None], window.taps(1).T[:, None])
    rows, columns = (
        _neighbours(offset.reshape(images, 1, -1) + start.ravel(), size)
        for offset, start, size in zip(offsets, starts, window.sizes, strict=True)
    )
    terms = []
    for row, of_row in rows:
        for column, of_column in columns:
            places = (row * (width + 2) + column).cast(ir.DataType.INT64)
            places = places.expand([images, pixels.dim(1), places.dim(2)])
            terms.append(n.g.GatherElements(pixels, places, axis=2) * (of_row * of_column))
    return sum(terms[1:], terms[0])


def _neighbours(at: Tensor, size: int) -> list[tuple[Tensor, Tensor]]:
    """The two pixels round each position, counted with the border, and their weights."""
    at = at.clamp(-1, size)
    first = floor(at)
    share = at - first
    return [(first + 1, 1 - share), ((first + 2).clamp(None, size + 1), share)]
