"""Convolution and pools."""

import math

from doctor.exporter.compiler.node import Describe, KernelNode, call
from doctor.exporter.compiler.windows import windows_of


def _conv(node: KernelNode) -> str:
    node.require_float()
    filters, _, *kernel = node.input(1).shape
    sizes = *node.input(0).shape[:2], filters, node.number("group", 1)
    return call("conv", *sizes, *windows_of(node, kernel), *node.tensors([0, 1, 2]))


def _pool(node: KernelNode) -> str:
    node.require_float()
    if node.has_output(1):
        node.refuse("it has an indices output")
    layout = math.prod(node.output.shape[:2]), *windows_of(node, node.attributes["kernel_shape"])
    if node.op_type == "MaxPool":
        return call("max_pool", *layout, *node.tensors([0]))
    return call("average_pool", *layout, node.number("count_include_pad"), *node.tensors([0]))


def _global_average_pool(node: KernelNode) -> str:
    node.require_float()
    plane = math.prod(node.input(0).shape[2:])
    return call("global_average_pool", node.output.size, plane, *node.tensors([0]))


KERNELS: dict[str, Describe] = {
    "Conv": _conv,
    "MaxPool": _pool,
    "AveragePool": _pool,
    "GlobalAveragePool": _global_average_pool,
}
