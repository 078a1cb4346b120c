"""The treatment that any rule may end with."""

import onnx_ir as ir

from doctor.rules.engine.rule import Keep
from doctor.rules.errors import Declined
from doctor.rules.graph.builder import Builder
from doctor.rules.graph.views import Node


def use_own_kernel(n: Node, g: Builder) -> Keep:
    """Adds doctor's own C++ kernel to the export. An unmodified Aidge cannot export the result."""
    if not n.target.has_own_kernel(n.op):
        raise Declined("doctor has no kernel for it")
    if not n.target.has_own_kernel(n.op, (n.x.value.dtype or ir.DataType.FLOAT).name.lower()):
        raise Declined("doctor's kernel is for floats")
    if n.loses_shape:
        raise Declined("the size of its result depends on the data")
    if n.op == "GridSample" and n.x.rank not in (4, 5):
        raise Declined("doctor's kernel is for 2D and 3D only")
    return Keep.OWN_KERNEL
