"""How a family of kernels declares what it takes."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from doctor.exporter.compiler.node import Describe, KernelNode

if TYPE_CHECKING:
    from doctor.exporter.compiler.fusion import FusedGroup

FLOAT, BOTH_FLOATS, ANY_TYPE = ("float",), ("float", "double"), ("any",)


def gives_floats(node: KernelNode) -> bool:
    return any(spec and spec.dtype == "float32" for spec in node.outputs[:1])


def any_form(_: KernelNode) -> bool:
    return True


@dataclass(frozen=True)
class PlainKernel:
    """Simple C++ on dense tensors in ONNX's order. Either backend can call it."""

    on: Mapping[str, Describe]
    header: str
    types: tuple[str, ...] = ANY_TYPE
    """The types of a node's first input, by ONNX's names."""


@dataclass(frozen=True)
class VectorKernel:
    """Fast C++ on views, for the tuned program. A node that it does not take runs plainly."""

    on: str
    """The operators, separated by spaces."""
    call: "Callable[[FusedGroup], None]"
    takes: Callable[[KernelNode], bool] = gives_floats
    has_epilogue: bool = False
    """Whether the elementwise nodes after it can run on its results, while in registers."""
    has_prologue: bool = False
    """Whether the elementwise nodes before it can run as it loads its input."""
    has_window: bool = False
    """Whether it slides one over its first input, so that it can run on a strip of rows."""
    is_listed: bool = True
    """False leaves its operators out of the target's list, so that a missing kernel's rule still
    takes apart each node that this kernel does not take."""


@dataclass(frozen=True)
class ElementwiseKernel:
    """A line in a formula, which fuses with its neighbours."""

    on: str
    add: Callable[..., str]
    """Takes the formula, the node and a term for each input. Returns the result's variable."""
    takes: Callable[[KernelNode], bool]
    is_listed: bool = True


Kernel = PlainKernel | VectorKernel | ElementwiseKernel


class KernelTable:
    """The kernels of all families, by operator. For a node, the first that takes it is used."""

    def __init__(self, kernels: Iterable[Kernel]) -> None:
        self.plain: dict[str, PlainKernel] = {}
        self.fast: dict[str, list[VectorKernel | ElementwiseKernel]] = {}
        for kernel in kernels:
            if isinstance(kernel, PlainKernel):
                self.plain |= dict.fromkeys(kernel.on, kernel)
                continue
            for op in kernel.on.split():
                self.fast.setdefault(op, []).append(kernel)

    def fast_kernel_for(self, node: KernelNode) -> VectorKernel | ElementwiseKernel | None:
        return next((each for each in self.fast.get(node.op_type, ()) if each.takes(node)), None)
