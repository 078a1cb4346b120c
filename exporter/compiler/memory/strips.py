"""Runs a stretch of layers a strip of rows at a time, so that its inner tensors are never whole.

Each strip of a layer is an ordinary, smaller node with its own padding. The rows that a window
needs again are copied in front of the next strip, so nothing is computed twice.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple

from doctor.exporter.compiler.groups import Group
from doctor.exporter.compiler.kernel import KernelTable, VectorKernel
from doctor.exporter.compiler.node import KernelNode, around
from doctor.exporter.compiler.windows import WindowAxis, windows_of
from doctor.exporter.records import TensorSpec
from doctor.rules.graph.operators import RESHAPES

if TYPE_CHECKING:
    from doctor.exporter.compiler.fusion import FusedGroup


class Read(NamedTuple):
    """A group reads this tensor row by row. An elementwise one has a window of one tap."""

    spec: TensorSpec
    axis: int
    window: WindowAxis

    def rows_for(self, first: int, end: int) -> tuple[int, int]:
        """They may reach into the padding."""
        w = self.window
        return first * w.stride - w.before, (end - 1) * w.stride - w.before + w.span


class Flow(NamedTuple):
    """When the stretch has made n rows, this tensor is made up to `rate * n + lead`, and needed
    from `rate * n + trail` on."""

    axis: int
    rate: int
    lead: int
    trail: int


@dataclass(frozen=True)
class Stretch:
    """Neighbouring groups, of which only the last has a result that others read."""

    groups: tuple[Group, ...]
    flows: Mapping[TensorSpec, Flow]
    height: int = 1
    """The rows of the last result in each strip."""

    @property
    def result(self) -> TensorSpec:
        return self.groups[-1].results[0]

    @property
    def rows(self) -> int:
        return self.result.shape[self.flows[self.result].axis]

    def bytes_held(self, height: int) -> int:
        """Of the inner tensors. The largest is there twice, while its last rows are copied."""
        sizes = []
        for spec in (group.results[0] for group in self.groups[:-1]):
            flow = self.flows[spec]
            rows = min(flow.rate * height + max(flow.lead - flow.trail, 0), spec.shape[flow.axis])
            sizes.append(spec.bytes // spec.shape[flow.axis] * rows)
        return sum(sizes) + max(sizes, default=0)


def stretches_ending_in(groups: Sequence[Group], needed_later: set[str]) -> Iterator[Stretch]:
    """Ever longer ones. `needed_later` has the tensors that anything after these groups reads."""
    last = groups[-1].results
    if len(last) != 1 or not last[0].size:
        return
    # The rows of an image, or the steps of a signal.
    axis = next((a for a, size in enumerate(last[0].shape) if a >= 2 and size > 1), None)
    if axis is None:
        return
    flows = {last[0]: Flow(axis, 1, 0, 0)}
    for start in reversed(range(len(groups))):
        made = groups[start].results
        is_needed = made != last and any(spec.name in needed_later for spec in made)
        if len(made) != 1 or made[0] not in flows or is_needed:
            return
        own = flows[made[0]]
        if (reads := reads_of(groups[start], own.axis)) is None:
            return
        for read in reads:
            trail, lead = read.rows_for(own.lead, own.lead)
            flow = Flow(read.axis, own.rate * read.window.stride, lead, trail)
            other = flows.get(read.spec, flow)
            if (other.axis, other.rate) != (flow.axis, flow.rate):
                return
            flows[read.spec] = flow._replace(
                lead=max(lead, other.lead), trail=min(trail, other.trail)
            )
        if start < len(groups) - 1:
            yield Stretch(tuple(groups[start:]), dict(flows))


def reads_of(group: Group, axis: int) -> list[Read] | None:
    """None if the group cannot make some of its rows along this axis alone."""
    result, head = group.results[0], group.head
    rows, rank = result.shape[axis], len(result.shape)
    same_rows = WindowAxis(rows, rows, 1, 1, 1, 0, 0)
    if (reads := _reads_of_head(group, head, axis, same_rows) if head else []) is None:
        return None
    for node in group.elementwise:
        for slot, spec in enumerate(node.inputs):
            own_axis = axis - rank + len(spec.shape) if spec else -1
            if spec not in group.operands or own_axis < 0 or spec.shape[own_axis] == 1:
                continue
            is_parameter = node.is_constant(slot) or (node.op_type == "BatchNormalization" and slot)
            if is_parameter:
                return None
            reads.append(Read(spec, own_axis, same_rows))
    return reads if rows > 1 else None


def _reads_of_head(
    group: Group, head: KernelNode, axis: int, same_rows: WindowAxis
) -> list[Read] | None:
    if group.kernel is None or head.is_constant(0):
        return None
    if group.kernel.has_window and axis >= 2:
        window = _windows(head)[axis - 2]
        meets_the_image = max(window.before, window.after) < window.span
        return [Read(head.input(0), axis, window)] if meets_the_image else None
    if head.op_type == "Transpose" and "perm" in head.attributes:
        return [Read(head.input(0), head.attributes["perm"][axis], same_rows)]
    if head.op_type == "Concat" and head.axis(0) != axis and not head.constants:
        return [Read(spec, axis, same_rows) for spec in filter(None, head.inputs)]
    if head.op_type in (*RESHAPES, "Cast", "IntegerTable"):
        shape, wanted = head.input(0).shape, around(head.output.shape, axis)
        same = (own for own in range(len(shape)) if around(shape, own) == wanted)
        return next(([Read(head.input(0), own, same_rows)] for own in same), None)
    return None


def _windows(node: KernelNode) -> list[WindowAxis]:
    kernel = node.attributes.get("kernel_shape") or node.input(1).shape[2:]
    return windows_of(node, kernel)[-len(kernel) :]


class Part(NamedTuple):
    """Some rows of a tensor, as a tensor of their own."""

    spec: TensorSpec
    whole: TensorSpec
    axis: int
    first: int

    @property
    def end(self) -> int:
        return self.first + self.spec.shape[self.axis]


@dataclass
class Unrolling:
    """The groups of all strips of a stretch."""

    stretch: Stretch
    kernels: KernelTable
    groups: list[Group] = field(default_factory=list)
    parts: list[Part] = field(default_factory=list)
    """What they make of the inner tensors."""
    _held: dict[TensorSpec, Part] = field(default_factory=dict)
    _results: list[Part] = field(default_factory=list)

    def unroll(self) -> "Unrolling":
        """The first strips may be too early for the later layers, which then make no rows."""
        stretch, height = self.stretch, self.stretch.height
        earliest = max(-(-flow.lead // (flow.rate * height)) for flow in stretch.flows.values())
        for done in range(-earliest * height, stretch.rows, height):
            for group in stretch.groups:
                self._strip_of(group, done)
        self._join(stretch.groups[-1], self._results, stretch.result)
        return self

    def _strip_of(self, group: Group, done: int) -> None:
        whole = group.results[0]
        flow, earlier = self.stretch.flows[whole], self._held.get(whole)
        first = earlier.end if earlier else 0
        end = min(flow.rate * (done + self.stretch.height) + flow.lead, whole.shape[flow.axis])
        if end <= first:
            return
        part = self._held[whole] = self._make(group, flow.axis, first, end)
        (self._results if whole == self.stretch.result else self.parts).append(part)
        needed = max(flow.rate * done + flow.trail, 0)
        if earlier and needed < first:
            again = self._rows(group, earlier, needed, first)
            self._held[whole] = self._new(whole, flow.axis, needed, end)
            self._join(group, [again, part], self._held[whole].spec)

    def _make(self, group: Group, axis: int, first: int, end: int) -> Part:
        """The windowed input of a head may be an operand of its epilogue too, with other rows."""
        reads, result = reads_of(group, axis) or [], group.results[0]
        made = {node.output: self._new(node.output, axis, first, end) for node in group.nodes}
        specs = {whole: part.spec for whole, part in made.items()}
        head, window_read = group.head, None
        if head and group.kernel and group.kernel.has_window:
            window_read = reads.pop(0)
        if head and window_read:
            head = self._windowed(group, head, window_read, first, end)
        specs |= {read.spec: self._read(group, read, first, end).spec for read in reads}

        def renamed(node: KernelNode) -> KernelNode:
            inputs = [spec and specs.get(spec, spec) for spec in node.inputs]
            return replace(node, inputs=inputs, outputs=[specs[node.output]])

        elementwise = list(map(renamed, group.elementwise))
        self.groups.append(replace(group, head=head and renamed(head), elementwise=elementwise))
        return made[result]

    def _windowed(
        self, group: Group, head: KernelNode, read: Read, first: int, end: int
    ) -> KernelNode:
        (low, high), w, windows = read.rows_for(first, end), read.window, _windows(head)
        after = min(max(high - w.size, 0), w.after)
        windows[read.axis - 2] = w._replace(before=max(-low, 0), after=after)
        pads = [each.before for each in windows] + [each.after for each in windows]
        attributes = {**head.attributes, "pads": pads, "auto_pad": "NOTSET"}
        x = self._read(group, read, max(low, 0), min(high, w.size))
        return replace(head, inputs=[x.spec, *head.inputs[1:]], attributes=attributes)

    def _read(self, group: Group, read: Read, first: int, end: int) -> Part:
        source = self._held.get(read.spec) or Part(read.spec, read.spec, read.axis, 0)
        return self._rows(group, source, first, end)

    def _new(self, whole: TensorSpec, axis: int, first: int, end: int) -> Part:
        shape = (*whole.shape[:axis], end - first, *whole.shape[axis + 1 :])
        name = f"{whole.name}[{first}:{end}] at {len(self.groups)} of {self.stretch.result.name}"
        return Part(TensorSpec(name, shape, whole.dtype), whole, axis, first)

    def _rows(self, group: Group, source: Part, first: int, end: int) -> Part:
        assert source.first <= first and end <= source.end, "these rows are not held"
        if (first, end) == (source.first, source.end):
            return source
        part = self._new(source.whole, source.axis, first, end)
        attributes = {"axis": source.axis, "start": first - source.first}
        node = KernelNode(group.nodes[0].name, "Slice", attributes, [source.spec], [part.spec], {})
        self.groups.append(Group(node, kernel=_ROWS))
        return part

    def _join(self, group: Group, parts: Sequence[Part], result: TensorSpec) -> None:
        inputs: list[TensorSpec | None] = [part.spec for part in parts]
        attributes = {"axis": parts[0].axis}
        node = KernelNode(group.nodes[0].name, "Concat", attributes, inputs, [result], {})
        kernel = self.kernels.fast_kernel_for(node)
        assert isinstance(kernel, VectorKernel)
        self.groups.append(Group(node, kernel=kernel))


def _view_of_rows(fused: "FusedGroup") -> None:
    node, axis = fused.node, fused.node.number("axis")
    view = fused.view(0).part(axis, node.number("start"), node.output.shape[axis])
    fused.places.bind(node.output, view)


_ROWS = VectorKernel("Slice", _view_of_rows)
