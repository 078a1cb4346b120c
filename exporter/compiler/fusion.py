"""A group as a kernel's call sees it: its tensors' places, and its formula."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from doctor.exporter.compiler import passes
from doctor.exporter.compiler.emitter import Emitter, template
from doctor.exporter.compiler.formulas import Formula, Term
from doctor.exporter.compiler.groups import Group
from doctor.exporter.compiler.kernel import ElementwiseKernel, KernelTable
from doctor.exporter.compiler.node import KernelNode
from doctor.exporter.compiler.placement import Placement
from doctor.exporter.compiler.views import View
from doctor.exporter.records import TensorSpec

Walk = Callable[[View], View]
"""From a view with the shape of a node's output, to the rows and columns that a kernel writes."""


@dataclass(frozen=True)
class Epilogue:
    """Where a kernel hands its results, as in kernels/common/matrices.hpp."""

    formula: Formula
    result: View
    nodes: tuple[KernelNode, ...] = ()
    """Those of the formula, if it has nothing else."""

    @classmethod
    def into(cls, result: View, expression: str = "{0}", *terms: Term) -> "Epilogue":
        formula = Formula(result.shape, ends_a_layer=True)
        formula.let(expression, Formula.LAYER, *terms)
        return cls(formula, result)

    @property
    def views(self) -> list[View]:
        return [self.result, *self.formula.operands]

    def text(self, emitter: Emitter, walk: Walk) -> str:
        result, *operands = map(walk, self.views)
        matrices = [emitter.matrix(result, is_written=True), *map(emitter.matrix, operands)]
        return f"{template('epilogue', self.formula.name(emitter))}({', '.join(matrices)})"


@dataclass(frozen=True)
class FusedGroup:
    group: Group
    places: Placement
    kernels: KernelTable

    @property
    def emitter(self) -> Emitter:
        return self.places.emitter

    @property
    def node(self) -> KernelNode:
        assert self.group.head, "this group is all elementwise"
        return self.group.head

    def view(self, index: int) -> View:
        return self.places.view(self.node.input(index))

    def optional(self, index: int) -> View | None:
        return self.places.even(self.node.input(index)) if self.node.has_input(index) else None

    def constant(self, index: int) -> np.ndarray:
        if not (view := self.view(index)).is_constant:
            self.node.refuse(f"its input {index} is not constant")
        return view.values()

    def weights(self, index: int) -> np.ndarray:
        self.constant(index)
        return self.view(index).weights()

    def source(self, spec: TensorSpec) -> Formula:
        """The formula of the elementwise nodes, which ends in this tensor."""
        formula = Formula(spec.shape)
        if not self._extend(formula, {}, self.places.view):
            formula.let("{0}", self.places.view(spec))
        return formula

    def epilogue(
        self, order: Sequence[int], inputs: Sequence[View], expression: str = "{0}", *terms: Term
    ) -> Epilogue:
        """Places the result, which the kernel would like in this order while it reads `inputs`.

        The expression, of the kernel's own value and the terms, gives the node's output.
        """
        formula = Formula(self.node.output.shape, ends_a_layer=True)
        is_plain = expression == "{0}"
        first = Formula.LAYER if is_plain else formula.let(expression, Formula.LAYER, *terms)
        self._extend(formula, {self.node.output.name: first}, self.places.even)
        spec = self.group.nodes[-1].output
        result = self.places.new(spec, order, formula.operands, inputs)
        return Epilogue(formula, result, tuple(self.group.elementwise) if is_plain else ())

    def _extend(
        self, formula: Formula, known: dict[str, str], load: Callable[[TensorSpec], View]
    ) -> bool:
        for node in self.group.elementwise:
            terms = [known.get(spec.name) or load(spec) if spec else None for spec in node.inputs]
            kernel = self.kernels.fast_kernel_for(node)
            assert isinstance(kernel, ElementwiseKernel)
            known[node.output.name] = kernel.add(formula, node, *terms)
        return bool(self.group.elementwise)

    def compute_elementwise(self) -> None:
        spec = self.group.elementwise[-1].output
        formula = self.source(spec)
        result = self.places.new(spec, leading_order(formula), formula.operands)
        passes.compute(self.emitter, formula, result)


def leading_order(formula: Formula) -> list[int]:
    """The order in memory of its largest computed operand, unless that says too little."""

    def spanned(view: View) -> list[int]:
        return [
            size
            for size, stride in zip(view.shape, view.strides, strict=True)
            if stride and size > 1
        ]

    computed = [view for view in formula.operands if not view.is_constant]
    leading = max(computed, key=lambda view: math.prod(spanned(view)), default=None)
    if leading is None or (
        len(spanned(leading)) < 2 and math.prod(spanned(leading)) < leading.size
    ):
        return list(range(len(formula.shape)))
    return leading.order
