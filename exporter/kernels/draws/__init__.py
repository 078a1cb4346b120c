"""Random numbers, from the seed that the C API keeps."""

from doctor.exporter.compiler.kernel import Kernel, PlainKernel
from doctor.exporter.compiler.node import KernelNode, call
from doctor.rules.graph.primitives import DRAW_NORMAL, DRAW_UNIFORM


def _draw(node: KernelNode) -> str:
    function = "draw_normal" if node.op_type == DRAW_NORMAL else "draw_uniform"
    stream = "random_seed", "calls_since_seeding", node.number("stream")
    return call(function, stream, node.output.size, "$out0")


KERNELS: list[Kernel] = [
    PlainKernel({DRAW_NORMAL: _draw, DRAW_UNIFORM: _draw}, "draws/plain.hpp"),
]
