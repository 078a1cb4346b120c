"""The graph under repair and its ledger. Every edit goes through here, so none goes unrecorded."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import onnx_ir as ir

from doctor.rules import limits
from doctor.rules.engine.provenance import UserNode
from doctor.rules.engine.rule import Match, Rule
from doctor.rules.errors import CannotExport
from doctor.rules.graph.builder import Builder, detach
from doctor.rules.graph.context import Context
from doctor.rules.graph.primitives import WITHIN, is_primitive, is_trimmed
from doctor.rules.graph.views import PIN, Node, Tensor, subgraphs
from doctor.rules.options import Options
from doctor.rules.records import Consequence, Finding, Fix, KeptChannels, NodeSketch
from doctor.rules.target import Target

_MOST_ORIGINS = 16


@dataclass(frozen=True)
class Trace:
    origins: tuple[str, ...]
    """The user's nodes that this one stands for."""
    as_given: bool = False
    overhead: bool = False


class Workspace:
    def __init__(
        self, model: ir.Model, users: Sequence[UserNode], target: Target, options: Options
    ) -> None:
        self.model, self.graph = model, model.graph
        self.target, self.options = target, options
        narrows_doubles = options.narrows_doubles or not target.takes_own_kernels
        self.g = Builder(Context(target, options.max_rows, narrows_doubles), model.opset_imports)
        self.users = {user.id: user for user in users}
        self.traces: dict[ir.Node, Trace] = {}
        self.originals: dict[ir.Value, str] = {}
        self.inner_originals: dict[ir.Value, str] = {}
        """Likewise for the tensors of subgraphs. A Loop gives one name to several."""
        self.findings: dict[tuple[str, tuple[str, ...]], Finding] = {}
        self.fixes: list[Fix] = []
        self.notes: dict[str, None] = {}
        self.conditions: dict[str, None] = {}
        self.not_portable = self.g.effects.not_portable
        self.had_halves = False
        self.stored_bytes = 0
        """The size of the original's weights."""
        self.declared_shapes: dict[ir.Value, ir.Shape] = {}
        """The inputs' shapes as the model gave them."""
        self.varying_inputs: dict[ir.Value, list[int | str]] = {}
        """The true shape of each input that has a dimension in a range."""
        self.buffers: dict[ir.Value, str] = {}
        """As `originals`, for the buffers at whose start a tensor of varying length lies."""
        self.labels: dict[str, list[str]] = {}
        """For each input or output that was text, the words that its indices stand for."""
        self.keys: dict[str, list[str]] = {}
        """For each that was a dictionary, the key of each column."""
        self.kept_channels: dict[str, KeptChannels] = {}
        """For each tensor of the original that has lost channels."""
        self.constant_outputs: set[str] = set()
        self._serial = 0

    def is_on(self, rule: Rule) -> bool:
        return rule.name not in self.options.ignore and rule.holds_for(self.target)

    def nodes(self) -> list[Node]:
        return [Node(node, self.g) for node in self.graph]

    def origins(self, node: ir.Node) -> tuple[str, ...]:
        return self.traces[node].origins

    def finding(self, rule: Rule, nodes: tuple[str, ...], match: Match | None = None) -> Finding:
        match = match or Match()
        listed, usual = self.target.faults.get(rule.name), match.consequence or rule.consequence
        consequence = Consequence(listed) if isinstance(listed, str) else usual
        source = next((self.users[n].source for n in nodes if n in self.users), "")
        return Finding(rule.name, consequence, nodes, rule.summary, match.detail, source)

    def report(self, rule: Rule, nodes: tuple[str, ...], match: Match | None = None) -> None:
        self.findings.setdefault((rule.name, nodes), self.finding(rule, nodes, match))

    def report_if_given(self, rule: Rule, node: ir.Node, match: Match | None = None) -> None:
        """What doctor's own nodes need is a fix, but no finding about the user's model."""
        if self.traces[node].as_given and not rule.silent and (not match or match.is_reported):
            self.report(rule, self.origins(node), match)

    def block(self, rule: Rule, nodes: tuple[str, ...], detail: str, advice: str) -> None:
        finding = self.finding(rule, nodes, Match(detail, Consequence.FAILS))
        self.findings[rule.name, nodes] = replace(finding, blocker=True, advice=advice)

    def record(
        self, rule: Rule, treatment: str, reason: str, nodes: tuple[str, ...], exact: bool = True
    ) -> None:
        """Notes a change that replaces no node."""
        self.fixes.append(Fix(rule.name, treatment, reason, nodes, exact=exact))

    def keep_in_own_kernel(self, node: ir.Node, fix: Fix) -> None:
        self.g.run_in_own_kernel(node)
        self.fixes.append(fix)
        self._finish_edit()

    def replace(
        self, node: ir.Node, results: Sequence[Tensor | None], fix: Fix, pinned: bool = False
    ) -> list[ir.Node]:
        """Puts the builder's pending nodes in place of `node`, and returns those that are used."""
        before, trace = _sketch(node), self.traces[node]
        if subgraphs(node):
            inlined = (new for new in self.g.pending if new not in self.g.made)
            self.inner_originals |= {y: y.name for new in inlined for y in new.outputs if y.name}
        added = self._insert(node, before=True, pinned=pinned)
        self.g.guards.inherit(node, added)
        for old, result in zip(node.outputs, results, strict=False):
            if result is not None:
                self._redirect(old, result.value)
        sketches = {node: before}
        self.remove_if_dead([node, *added], sketches)
        fresh = set(added)
        removed = [gone for gone in sketches if gone not in fresh]
        added = [new for new in added if new.graph is not None]
        origins = self._merge_origins(removed)
        replaced_ops = {gone.op_type for gone in removed if not self.traces[gone].overhead}
        for new in added:
            is_overhead = new.op_type not in replaced_ops and new.op_type not in ("Conv", "Gemm")
            same = new in self.g.restated
            self.traces[new] = trace if same else Trace(origins, overhead=is_overhead)
        gone = tuple(sketches[old] for old in reversed(removed))
        self.fixes.append(
            replace(fix, nodes=origins, removed=gone, added=tuple(map(_sketch, added)))
        )
        self._finish_edit()
        return added

    def insert(
        self,
        anchor: ir.Node | None,
        origins: tuple[str, ...],
        fix: Fix,
        after: bool = False,
        pinned: bool = True,
    ) -> list[ir.Node]:
        """Adds the builder's pending nodes beside `anchor`, or at the end of the graph."""
        added = self._insert(anchor, before=not after, pinned=pinned)
        for new in added:
            self.traces[new] = Trace(origins, overhead=True)
        self.fixes.append(replace(fix, nodes=origins, added=tuple(map(_sketch, added))))
        self._finish_edit()
        return added

    def append_to(self, node: ir.Node, result: Tensor, fix: Fix) -> None:
        """Puts the builder's pending nodes between the node and all that reads its output."""
        output = node.outputs[0]
        own_uses = [use for use in output.uses() if use.node in self.g.pending]
        self.insert(node, self.origins(node), fix, after=True, pinned=False)
        self._redirect(output, result.value)
        self.originals.pop(output, None)
        for reader, slot in own_uses:
            reader.replace_input_with(slot, output)

    def remove_if_dead(self, nodes: Iterable[ir.Node], removed: dict[ir.Node, NodeSketch]) -> None:
        """Removes unused nodes, and then the producers that only they used."""
        stack = list(nodes)[::-1]
        while stack:
            node = stack.pop()
            if node.graph is None or any(v.uses() or v.is_graph_output() for v in node.outputs):
                continue
            if is_primitive(node, WITHIN):  # it also tells the caller
                continue
            removed.setdefault(node, _sketch(node))
            graph = node.graph
            producers = [value.producer() for value in detach(node)]
            stack += [p for p in producers if p is not None and p.graph in (graph, self.graph)]
            graph.remove(node)

    def _merge_origins(self, nodes: Sequence[ir.Node]) -> tuple[str, ...]:
        merged = dict.fromkeys(origin for node in nodes for origin in self.origins(node))
        return tuple(merged)[:_MOST_ORIGINS]

    def _insert(self, anchor: ir.Node | None, before: bool, pinned: bool) -> list[ir.Node]:
        added = self.g.pending
        for new in added:
            self._serial += 1
            new.name = f"{new.op_type}_d{self._serial}"
            for index, value in enumerate(new.outputs):
                value.name = f"{new.name}_{index}"
            if pinned:
                new.doc_string = PIN
        graph = self.graph if anchor is None or anchor.graph is None else anchor.graph
        if anchor is None:
            graph.extend(added)
        else:
            (graph.insert_before if before else graph.insert_after)(anchor, added)
        if len(self.graph) > limits.NODES:
            raise CannotExport(f"the repaired model would have more than {limits.NODES:,} nodes")
        return list(added)

    def _redirect(self, old: ir.Value, new: ir.Value) -> None:
        if (old.dtype, new.dtype) == (ir.DataType.DOUBLE, ir.DataType.FLOAT):
            raise TypeError("it gives a float32 for a double")
        for names in (self.originals, self.inner_originals, self.buffers):
            if old in names:
                names.setdefault(new, names[old])
        if old in self.originals and is_trimmed(new) and (trim := Tensor(new, self.g).producer):
            self.buffers.setdefault(trim.x.value, self.originals[old])
        self.g.guards.follow(old, new)
        self.g.ranges.pass_on(old, new)
        old.replace_all_uses_with(new, replace_graph_outputs=True)

    def _finish_edit(self) -> None:
        self.notes.update(dict.fromkeys(self.g.effects.notes))
        self.conditions.update(dict.fromkeys(self.g.effects.conditions))
        self.g.start_afresh()


def _sketch(node: ir.Node) -> NodeSketch:
    inputs = tuple(v.name or "" for v in node.inputs if v is not None and v.const_value is None)
    return NodeSketch(
        node.name or "", node.op_type, inputs, tuple(v.name or "" for v in node.outputs)
    )
