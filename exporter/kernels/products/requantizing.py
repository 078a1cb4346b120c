"""The epilogue of a kernel for bytes, as kernels/common/requantizing.hpp takes it."""

import numpy as np

from doctor.exporter.compiler.emitter import Emitter, template
from doctor.exporter.compiler.fusion import Epilogue, Walk
from doctor.exporter.compiler.node import KernelNode
from doctor.exporter.compiler.views import View


def epilogue_of_sums(emitter: Emitter, epilogue: Epilogue, walk: Walk) -> str:
    """A requantizer where the nodes only scale each column and round, and otherwise a formula."""
    scale, result = _scale(epilogue.nodes), walk(epilogue.result)
    if scale is None or not result.is_contiguous(result.rank - 1):
        return epilogue.text(emitter, walk)
    scales = walk(View.of(scale).broadcast(epilogue.result.shape)).array()
    if scales.size != scales.shape[-1]:
        return epilogue.text(emitter, walk)
    quantizer = epilogue.nodes[-1]
    function = template("requantizer", *quantizer.attributes["limits"], scales.size == 1)
    zero = int(quantizer.constants[2].numpy().item())
    return (
        f"{function}({emitter.matrix(result, is_written=True)}, {emitter.weight(scales)}, {zero})"
    )


def _scale(nodes: tuple[KernelNode, ...]) -> np.ndarray | None:
    if not nodes or not all(node.has_constant_parameters() for node in nodes):
        return None
    *before, last = nodes
    if last.op_type != "QuantizeLinear" or last.constants[1].numpy().item() != 1:
        return None
    match [node.op_type for node in before]:
        case []:
            return np.ones((), np.float32)
        case ["Mul"]:
            return before[0].constants[1].numpy()
    return None
