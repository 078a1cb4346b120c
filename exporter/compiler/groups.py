"""Which nodes run as one: a layer with the elementwise nodes after it, or such nodes alone."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from doctor.exporter.compiler.kernel import ElementwiseKernel, KernelTable, VectorKernel
from doctor.exporter.compiler.node import KernelNode
from doctor.exporter.compiler.views import BYTES
from doctor.exporter.records import TensorSpec

_MOST_NODES = 48  # a longer formula only takes longer to compile


@dataclass(eq=False)
class Group:
    """Only its last node's outputs reach memory."""

    head: KernelNode | None = None
    """The node that is not elementwise. A reduction comes after the others, any other before."""
    elementwise: list[KernelNode] = field(default_factory=list)
    shape: tuple[int, ...] | None = None
    """The shape of its formula, or None if it can have no formula."""
    kernel: VectorKernel | None = None
    """The head's kernel, unless the head runs plainly."""

    @property
    def nodes(self) -> list[KernelNode]:
        return [self.head, *self.elementwise] if self.head else self.elementwise

    @cached_property
    def operands(self) -> list[TensorSpec]:
        """What it reads from outside. Ask only once the group is complete."""
        made = {spec for node in self.nodes for spec in node.outputs}
        return [spec for node in self.nodes for spec in node.inputs if spec and spec not in made]

    @cached_property
    def results(self) -> list[TensorSpec]:
        read = {spec for node in self.nodes for spec in node.inputs}
        return [spec for node in self.nodes for spec in node.outputs if spec and spec not in read]


def group_nodes(
    nodes: Sequence[KernelNode], outputs: Collection[str], kernels: KernelTable
) -> list[Group]:
    """The groups come in the order in which they run, each where its last node stood.

    From the end backwards, a node joins a group if nothing else reads its result.
    """
    groups: list[Group] = []
    readers: dict[str, set[Group]] = defaultdict(set)
    for node in reversed(nodes):
        group, kernel = _only_reader(node, readers, outputs), kernels.fast_kernel_for(node)
        if isinstance(kernel, ElementwiseKernel):
            if group is None or len(group.elementwise) >= _MOST_NODES:
                groups.append(group := Group(shape=node.output.shape))
            group.elementwise.insert(0, node)
        elif group and group.head is None and kernel and kernel.has_epilogue:
            group.head, group.kernel = node, kernel
            _note_reads(node, Group(), readers)  # what it reads has to be in memory
            continue
        else:
            shape = node.input(0).shape if kernel and kernel.has_prologue else None
            groups.append(group := Group(node, shape=shape, kernel=kernel))
        _note_reads(node, group, readers)
    return groups[::-1]


def _only_reader(
    node: KernelNode, readers: dict[str, set[Group]], outputs: Collection[str]
) -> Group | None:
    if len(node.outputs) != 1 or node.output.name in outputs or len(readers[node.output.name]) != 1:
        return None
    if node.output.dtype in BYTES:  # so that each rounding can be checked alone
        return None
    (group,) = readers[node.output.name]
    return group if group.shape == node.output.shape else None


def _note_reads(node: KernelNode, group: Group, readers: dict[str, set[Group]]) -> None:
    for spec in filter(None, node.inputs):
        readers[spec.name].add(group)
