"""Fourier transforms, overlap-add and the inverse of a matrix."""

from doctor.exporter.compiler.kernel import BOTH_FLOATS, FLOAT, Kernel, PlainKernel
from doctor.exporter.compiler.node import KernelNode, call

_FRAMES_AT_ONCE = 4


def _fourier(node: KernelNode) -> str:
    signals, samples, parts = node.input(0).shape
    _, count, bins, _ = node.output.shape
    width, points = node.input(1).size, node.input(2).shape[0]
    lanes = _FRAMES_AT_ONCE if signals * count >= _FRAMES_AT_ONCE else 1
    frames = signals, samples, parts, count, node.number("step"), width, points, bins
    scratch = node.reserve(4 * lanes * points, "float32")
    return call(f"fourier<{lanes}>", frames, *node.tensors(list(range(5))), scratch)


def _overlap_add(node: KernelNode) -> str:
    sizes, taps = node.integers(1), node.integers(2)
    rank, axes = len(sizes), []
    strides, dilations = (node.attributes.get(n) or [1] * rank for n in ("strides", "dilations"))
    pads = node.attributes.get("pads") or [0] * 2 * rank
    for axis, size in enumerate(sizes):
        span = (taps[axis] - 1) * dilations[axis] + 1
        count = (size + pads[axis] + pads[rank + axis] - span) // strides[axis] + 1
        axes.append((size, count, taps[axis], strides[axis], dilations[axis], pads[axis]))
    batch, channels, *_ = node.output.shape
    return call(f"overlap_add<{rank}>", batch * channels, tuple(axes), *node.tensors([0]))


def _inverse(node: KernelNode) -> str:
    size = node.output.shape[-1]
    scratch = node.reserve(size * size, node.output.dtype)
    return call("inverse", node.output.size // size**2, size, *node.tensors([0]), scratch)


KERNELS: list[Kernel] = [
    PlainKernel({"Fourier": _fourier}, "transforms/fourier.hpp", FLOAT),
    PlainKernel({"Col2Im": _overlap_add, "Invert": _inverse}, "transforms/plain.hpp", BOTH_FLOATS),
]
