"""Makes the nodes of a rewrite. Each gets its shape at once, and constant ones are folded."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np
import onnx
import onnx_ir as ir

from doctor.rules import limits
from doctor.rules.errors import Declined
from doctor.rules.graph.analyses.guards import Guard, Guards
from doctor.rules.graph.analyses.ranges import Ranges
from doctor.rules.graph.context import Context, Effects
from doctor.rules.graph.folding import Folder, constant_value, is_foldable
from doctor.rules.graph.inference import Inference
from doctor.rules.graph.primitives import DOMAIN, REASONS, SEAM
from doctor.rules.graph.views import Node, Tensor, inner_nodes, values_read

_DOUBLE = ir.DataType.DOUBLE
T = TypeVar("T")


class Builder:
    """`g.Relu(x)` makes a node. Arrays, floats and lists of integers become constants."""

    def __init__(self, context: Context, opsets: Mapping[str, int]) -> None:
        self.context, self.target = context, context.target
        self.effects = Effects()
        self._opsets = opsets
        self.inference = Inference(opsets)
        self.folder = Folder(opsets)
        self.ranges = Ranges(self)
        self.guards = Guards()
        self._analyses: dict[object, Any] = {}
        self.pending: list[ir.Node] = []
        self.restated: list[ir.Node] = []
        self.made: set[ir.Node] = set()
        """The nodes that a rewrite made, as opposed to the user's, which may be inlined."""
        self.own_kernels: set[ir.Node] = set()
        self.whole_numbers: set[ir.Value] = set()
        """The casts that it made of floats that were whole numbers already."""

    def analysis(self, kind: Callable[[Builder], T]) -> T:
        """This graph's one instance of an analysis, which keeps its own state."""
        if kind not in self._analyses:
            self._analyses[kind] = kind(self)
        return self._analyses[kind]

    @property
    def opset(self) -> int:
        return self._opsets[""]

    def __getattr__(self, op: str) -> Callable[..., Tensor]:
        if not op[0].isupper():
            raise AttributeError(op)
        return partial(self.op, op)

    def op(self, op: str, /, *inputs: Any, **attributes: Any) -> Tensor:
        return self.emit(op, inputs, attributes)[0]

    def emit(
        self, op: str, inputs: Sequence[Any], attributes: Mapping[str, Any], outputs: int = 1
    ) -> list[Tensor]:
        values = [x.value if x else None for x in self._promoted(op, inputs)]
        while values and values[-1] is None:
            values.pop()
        given = [_attribute(k, v) for k, v in attributes.items() if v is not None]
        node = ir.Node("", op, values, given, num_outputs=outputs, version=self.opset)
        self.pending.append(node)
        self.made.add(node)
        if all(value is None or value.type is not None for value in values):
            self.inference.infer(node)
            if is_foldable(node):
                folded = self.folder.fold(node)
                detach(self.pending.pop())
                return [Tensor(value, self) for value in folded]
        return [Tensor(value, self) for value in node.outputs]

    def _promoted(self, op: str, inputs: Sequence[Any]) -> list[Tensor | None]:
        """A float that must have the type of a double beside it becomes a double, as in C."""
        tensors = [None if item is None else self.constant(item) for item in inputs]
        if not any(x and x.is_double for x in tensors):
            return tensors
        formal = onnx.defs.get_schema(op, self.opset).inputs
        kinds = [formal[min(slot, len(formal) - 1)].type_str for slot in range(len(tensors))]
        wide = {kind for kind, x in zip(kinds, tensors, strict=True) if x and x.is_double}
        for slot, x in enumerate(tensors):
            if x and x.value.dtype == ir.DataType.FLOAT and kinds[slot] in wide:
                tensors[slot] = self.constant(inputs[slot], _DOUBLE).cast(_DOUBLE)
        return tensors

    def unfolded(self, op: str, *inputs: Any, **attributes: Any) -> Tensor:
        """A node that stays in the graph although its inputs are constant."""
        values = [self.constant(item).value for item in inputs]
        given = [_attribute(name, value) for name, value in attributes.items()]
        self.pending.append(node := ir.Node("", op, values, given, version=self.opset))
        self.inference.infer(node)
        return Tensor(node.outputs[0], self)

    def own(
        self,
        op: str,
        inputs: Sequence[Any],
        kind: ir.DataType,
        dims: Sequence[Any],
        **attributes: Any,
    ) -> Tensor:
        """A node for the tuned kernels alone, which neither ONNX nor any rule looks at."""
        values = [None if item is None else self.constant(item).value for item in inputs]
        given = [_attribute(k, v) for k, v in attributes.items() if v is not None]
        result = ir.Value(type=ir.TensorType(kind), shape=ir.Shape(dims))
        self.pending.append(node := ir.Node("", op, values, given, outputs=[result]))
        self.own_kernels.add(node)
        return Tensor(result, self)

    def primitive(
        self, op: str, inputs: Sequence[Any], results: Sequence[tuple[Any, ...]], **attributes: Any
    ) -> list[Tensor]:
        """A node of `primitives.py`. Each result is a type, a shape and perhaps a range."""
        if not self.target.takes_own_kernels:
            raise Declined("it needs a kernel of doctor's, and the target takes none")
        values = [None if item is None else self.constant(item).value for item in inputs]
        while values[-1] is None:
            values.pop()
        outputs = []
        for kind, dims, *bounds in results:
            outputs.append(ir.Value(type=ir.TensorType(kind), shape=ir.Shape(dims)))
            self.ranges.declared.update(zip(outputs[-1:], bounds, strict=False))
        given = [_attribute(name, value) for name, value in attributes.items()]
        self.pending.append(node := ir.Node(DOMAIN, op, values, given, outputs=outputs))
        self.own_kernels.add(node)
        if op != SEAM:  # the selection after it has a reason of its own
            self.effects.not_portable[REASONS.get(op, self.context.why_lengths_vary)] = None
        return [Tensor(value, self) for value in outputs]

    def placeholder(self, op: str, *inputs: Tensor) -> Tensor:
        """A node that a rule replaces as soon as its inputs have their shapes."""
        self.pending.append(node := ir.Node(DOMAIN, op, [tensor.value for tensor in inputs]))
        self.made.add(node)
        return Tensor(node.outputs[0], self)

    def constant(self, item: Any, kind: ir.DataType | None = None) -> Tensor:
        """A tensor stays as it is. Without a `kind`, floats become float32."""
        if isinstance(item, Tensor):
            return item
        is_empty_list = isinstance(item, list | tuple | range) and not len(item)
        if kind is None and not is_empty_list and np.asarray(item).dtype.kind == "f":
            kind = ir.DataType.FLOAT
        dtype = kind.numpy() if kind else np.int64 if is_empty_list else None
        with np.errstate(over="ignore"):
            return Tensor(constant_value(np.asarray(item, dtype)), self)

    def like(self, n: Node, *inputs: Any, **changes: Any) -> list[Tensor]:
        """The node again, with these leading inputs and attributes changed. None drops one."""
        slots = [*inputs, *n.slots[len(inputs) :]]
        return self.emit(n.kind, slots, {**n.raw.attributes, **changes}, len(n.raw.outputs))

    def restate(self, n: Node, *inputs: Any, **changes: Any) -> list[Tensor]:
        """As `like`, for a change of spelling only: later findings still count as the user's."""
        before = len(self.pending)
        result = self.like(n, *inputs, **changes)
        self.restated += self.pending[before:]
        return result

    def concat(self, parts: Sequence[Any], axis: int) -> Tensor:
        return self.constant(parts[0]) if len(parts) == 1 else self.Concat(*parts, axis=axis)

    def inline(
        self, graph: ir.Graph, arguments: Sequence[Tensor | None], *guards: Guard
    ) -> list[Tensor]:
        """Copies a subgraph's nodes as they are; the engine normalises them next."""
        body = graph.clone(allow_outer_scope_values=True)
        bound = {v: a.value if a else None for v, a in zip(body.inputs, arguments, strict=False)}
        for value in body.initializers.values():
            if value not in bound and value.const_value is not None:
                bound[value] = constant_value(value.const_value)
        for value, argument in bound.items():
            for user, index in value.uses():
                user.replace_input_with(index, argument)
        results = [bound.get(value) or value for value in body.outputs]
        nodes = list(body)
        body.outputs.clear()
        body.remove(nodes)
        for value in (value for node in nodes for value in node.outputs):
            value.type, value.shape = None, None
        self.pending += nodes
        self.guards.add(nodes, guards)
        if len(self.pending) > limits.NODES:
            raise Declined(f"it would unroll to more than {limits.NODES:,} nodes")
        return [Tensor(value, self) for value in results]

    def require(self, op: str) -> None:
        """For a rewrite that gains nothing if `op` has to be lowered in its turn."""
        if op not in self.target.kernels:
            raise Declined(f"the target has no {op}")

    def note(self, caveat: str) -> None:
        """Something that the user should know about the result of this rewrite."""
        self.effects.notes.append(caveat)

    def assume(self, condition: str) -> None:
        """The rewrite is right only under this condition, which the verdict then states."""
        self.effects.conditions.append(condition)

    def run_in_own_kernel(self, node: ir.Node) -> None:
        self.own_kernels.add(node)
        self.effects.not_portable[f"{node.op_type} runs in a kernel that doctor adds to Aidge"] = (
            None
        )

    def in_own_kernel(self, op: str, *inputs: Any, **attributes: Any) -> Tensor:
        """A standard node that no later rule changes."""
        result = self.unfolded(op, *inputs, **attributes)
        self.run_in_own_kernel(self.pending[-1])
        return result

    def discard(self) -> None:
        for node in self.pending:
            detach(node)
        self.start_afresh()

    def start_afresh(self) -> None:
        self.pending, self.restated = [], []
        self.effects.notes, self.effects.conditions = [], []


def check_table(elements: int) -> None:
    if elements > limits.TABLE_ELEMENTS:
        raise Declined(f"it would take a table of {elements:,} numbers")


def detach(node: ir.Node) -> list[ir.Value]:
    """Ends the node's uses of other values, those inside its subgraphs too, and returns them."""
    used = values_read(node)
    for inner in inner_nodes(node):
        for index in range(len(inner.inputs)):
            inner.replace_input_with(index, None)
    return used


def _attribute(name: str, value: Any) -> ir.Attr:
    if isinstance(value, ir.Attr):
        return value
    if isinstance(value, list | tuple | range) and all(
        isinstance(v, int | np.integer) for v in value
    ):
        return ir.AttrInt64s(name, [int(item) for item in value])
    return ir.convenience.convert_attribute(
        name, value.item() if isinstance(value, np.generic) else value
    )
