"""doctor's own operators for tensors whose length depends on the data."""

from __future__ import annotations

from doctor.exporter.compiler.kernel import Kernel, PlainKernel, VectorKernel
from doctor.exporter.compiler.node import Describe, KernelNode, around, call, shape_of
from doctor.exporter.kernels.selections import vector
from doctor.rules.graph.primitives import APPEND, FILL_UNUSED, SEAM, WITHIN


def _seam(node: KernelNode) -> str:
    copy = f"std::copy_n($in0, {node.output.size}, $out0);"
    return f"{copy}\nat_seam({node.number('number')}, $out0);"


def _within(node: KernelNode) -> str:
    return "is_valid &= " + call(
        "within", node.output.size, node.input(1).size, *node.tensors([0, 1, 2])
    )


def _fill_unused(node: KernelNode) -> str:
    return call("fill_unused", around(node.output.shape, node.axis(0)), *node.tensors([0, 1, 2]))


def _append(node: KernelNode) -> str:
    axis = node.axis(0)
    more = node.input(2).shape[axis]
    return call("append", around(node.input(0).shape, axis), more, *node.tensors([0, 1, 2]))


def _non_zero(node: KernelNode) -> str:
    shape, room = shape_of(node.input(0).shape), node.output.shape[0]
    return call("non_zero", shape, room, *node.tensors([0], outputs=2))


def _unique(node: KernelNode) -> str:
    room, width = node.input(0).shape
    scratch = [node.reserve(room, "int32") for _ in ("order", "groups")]
    tensors = node.tensors([0, 1], outputs=4)
    return call("unique", room, width, node.number("sorted", 1), *tensors, *scratch)


def _non_max_suppression(node: KernelNode) -> str:
    node.require_float()
    scored, room = node.input(1).shape, node.output.shape[0]
    scratch = node.reserve(scored[2], "int32"), node.reserve(4 * min(room, scored[2]), "float32")
    layout = scored, room, node.number("center_point_box")
    return call("non_max_suppression", *layout, *node.tensors(list(range(6)), outputs=2), *scratch)


_CALLS: dict[str, Describe] = {
    SEAM: _seam,
    WITHIN: _within,
    FILL_UNUSED: _fill_unused,
    APPEND: _append,
    "PaddedNonZero": _non_zero,
    "PaddedUnique": _unique,
    "PaddedNonMaxSuppression": _non_max_suppression,
}


KERNELS: list[Kernel] = [
    PlainKernel(_CALLS, "selections/plain.hpp"),
    VectorKernel(FILL_UNUSED, vector.fill_unused, vector.is_of_floats_or_bytes, is_listed=False),
    VectorKernel(APPEND, vector.append, vector.is_of_floats_or_bytes, is_listed=False),
]
