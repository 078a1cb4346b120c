"""doctor's kernels. A family is one folder: what it takes, its calls, and its C++.

`common/` has the C++ that families share, and `isa/` a header for each instruction set.
"""

from doctor.exporter.compiler.kernel import KernelTable
from doctor.exporter.kernels import (
    classical,
    convolution,
    draws,
    elementwise,
    indexing,
    loops,
    moves,
    products,
    recurrent,
    reductions,
    sampling,
    selections,
    transforms,
)

# Where two families have an operator, the first takes the special forms: a pool over a whole map
# is a reduction, and a Gather of known places is a move.
_FAMILIES = (
    elementwise,
    moves,
    reductions,
    convolution,
    products,
    recurrent,
    indexing,
    sampling,
    selections,
    classical,
    transforms,
    draws,
    loops,
)
KERNELS = KernelTable(kernel for family in _FAMILIES for kernel in family.KERNELS)


def plain_types(op: str) -> tuple[str, ...]:
    return KERNELS.plain[op].types if op in KERNELS.plain else ()
