"""Walks the graph once, in order, and applies rules. New nodes are visited as they appear."""

from __future__ import annotations

import traceback
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import onnx_ir as ir

from doctor.rules import limits
from doctor.rules.engine.rule import Keep, Match, Phase, Rule, Treatment
from doctor.rules.engine.workspace import Workspace
from doctor.rules.errors import (
    Declined,
    InvalidModelError,
    NotStatic,
    OptionError,
    RuleFault,
    RulesError,
    past_a_limit,
)
from doctor.rules.graph.evaluation import is_refused_by_onnx_runtime
from doctor.rules.graph.folding import byte_size
from doctor.rules.graph.inference import ShapeConflict
from doctor.rules.graph.primitives import is_trimmed
from doctor.rules.graph.views import Node, Tensor, is_static
from doctor.rules.options import Plan
from doctor.rules.records import Fix

_LONGEST_CHAIN = 100
_NOBODYS_BUG = (RulesError, MemoryError, OSError)
_NONSENSE = (ShapeConflict, ValueError, LookupError, TypeError, ir.serde.SerdeError)
_LATE = (Phase.GUARD, Phase.WHOLE_MODEL)


@dataclass(frozen=True)
class Refusal:
    """A rule matched, and all its treatments declined."""

    rule: Rule
    match: Match
    reason: str
    advice: str = ""
    is_a_fault: bool = False
    """The rule broke. The model is blocked there, so that the user can still cut it."""


def _bug(fault: RuleFault) -> str:
    error = fault.__cause__ or fault
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{fault}. This is a bug in doctor, at {Path(frame.filename).name}:{frame.lineno}"


class BrokenNode(InvalidModelError):
    """A node cannot take the shapes or types that reach it."""


class Sweeper:
    def __init__(self, space: Workspace, rules: Sequence[Rule], plan: Plan) -> None:
        self.space = space
        self.refusals: dict[ir.Node, Refusal] = {}
        self._rules = [rule for rule in rules if rule.name not in space.options.ignore]
        self._ignored = [rule for rule in rules if rule.name in space.options.ignore]
        lowerings = (rule for rule in rules if rule.lacks_kernel and rule.phase is Phase.LOWER)
        space.g.context.lowered_elsewhere.update(op for rule in lowerings for op in rule.ops)
        self.chosen = {(choice.node, choice.rule): choice.treatment for choice in plan}
        self._by_op: dict[tuple[Phase, str], list[Rule]] = {}
        self._inferred: set[ir.Node] = set()
        self.reports_findings = True
        """False once the graph has been lowered, and no longer shows what the user wrote."""
        self.applied: dict[str, list[tuple[Rule, Treatment, str]]] = defaultdict(list)
        """For each of the user's nodes: the rule, the treatment and the operator treated."""

    def sweep(self, *phases: Phase) -> bool:
        """True if anything changed. Nodes are always normalised and folded first."""
        before = len(self.space.fixes)
        for start in list(self.space.graph):
            self.settle(start, phases)
        return len(self.space.fixes) > before

    def settle(self, start: ir.Node, phases: Iterable[Phase]) -> None:
        stack = [(start, 0)]
        while stack:
            node, depth = stack.pop()
            if node.graph is None or node in self.space.g.own_kernels:
                continue
            if depth > _LONGEST_CHAIN:
                raise self.loop_error()
            added = self._visit(Node(node, self.space.g), phases)
            stack += [(new, depth + 1) for new in reversed(added or ())]

    def survey(self, *phases: Phase) -> None:
        """Reports what the rules of these phases detect, and changes nothing."""
        for n in (n for n in self.space.nodes() if not self._is_given_up(n)):
            for rule in (rule for phase in phases for rule in self._rules_for(phase, n.op)):
                try:
                    match = self.detect(rule, n)
                except RuleFault:
                    continue  # the sweep meets it again
                if match:
                    self.space.report_if_given(rule, n.raw, match)
                    if rule in self.space.options.rules:
                        break  # a user's rule comes first, and takes the node from the others

    def is_left_alone(self, n: Node) -> bool:
        """Whether `--ignore` or the plan has switched off a rule that would look at this node."""
        origins = self.space.origins(n.raw)
        is_rolled_back = any(node in origins and not how for (node, _), how in self.chosen.items())
        return is_rolled_back or any(rule.covers(n.op) for rule in self._ignored)

    def loop_error(self) -> RulesError:
        names = sorted({fix.rule for fix in self.space.fixes[-3:]})
        is_outside = any(rule.name in names for rule in self.space.options.rules)
        kind = OptionError if is_outside else RuleFault
        return kind(f"the rule {' and '.join(names)} keeps rewriting its own result")

    def _rules_for(self, phase: Phase, op: str) -> list[Rule]:
        if (phase, op) not in self._by_op:
            self._by_op[phase, op] = [
                rule
                for rule in self._rules
                if rule.phase is phase and rule.covers(op) and rule.holds_for(self.space.target, op)
            ]
        return self._by_op[phase, op]

    def _visit(self, n: Node, phases: Iterable[Phase]) -> list[ir.Node] | None:
        if n.raw not in self._inferred:
            if (added := self._try_phase(Phase.NORMALISE, n)) is not None:
                return added
            self._infer(n)
            if n.loses_shape:  # its lowering may give the shapes that later nodes need
                phases = (Phase.LOWER,)
        if self._is_given_up(n):
            return None
        if any(is_trimmed(tensor.value) for tensor in n.inputs):
            return None  # it follows a blocker, or it would have been moved before the Trim
        for phase in (Phase.SHAPES, *phases):
            if (added := self._try_phase(phase, n)) is not None:
                return added
        return None

    def _is_given_up(self, n: Node) -> bool:
        """The later rules count on a form that this node was not brought to."""
        refusal = self.refusals.get(n.raw)
        return refusal is not None and (refusal.rule.phase is Phase.NORMALISE or refusal.is_a_fault)

    def _blame(self, n: Node, rule: Rule, error: Exception) -> RulesError:
        """ONNX's own checks let some nonsense through, so its runtime says whose fault this is."""
        is_conflict = isinstance(error, ShapeConflict)
        cause = str(error) if is_conflict else f"{type(error).__name__}: {str(error)[:200]}"
        is_users = self.space.traces[n.raw].as_given or n.raw not in self.space.g.made
        is_outside = rule in self.space.options.rules
        if is_users and not is_outside and is_refused_by_onnx_runtime(n.raw, n.opset):
            return self._broken(n, cause)
        name, kind = self.space.origins(n.raw)[0], OptionError if is_outside else RuleFault
        return kind(f"the rule {rule.name} failed on node {name!r} ({n.op}): {cause}")

    def detect(self, rule: Rule, n: Node) -> Match | None:
        try:
            found = rule.detector(n) if rule.detector else True
        except NotStatic:
            return None
        except _NOBODYS_BUG:
            raise
        except Exception as error:
            raise self._blame(n, rule, error) from error
        if isinstance(found, Match):
            return found
        return Match(found=found) if found else None

    def _broken(self, n: Node, cause: str) -> BrokenNode:
        shapes = ", ".join(str(t.value.shape or "[]") for t in n.inputs[:4])
        name = self.space.origins(n.raw)[0]
        return BrokenNode(f"node {name!r} ({n.op}) cannot take inputs of shape {shapes}: {cause}")

    def _infer(self, n: Node) -> None:
        self._inferred.add(n.raw)
        is_untyped = all(value.type is None for value in n.raw.outputs)
        if n.raw not in self.refusals and (is_untyped or n.loses_shape):
            try:
                self.space.g.inference.infer(n.raw)
            except _NONSENSE as error:
                raise self._broken(n, str(error)[:200]) from None
        for value in n.raw.outputs:
            if is_static(value) and byte_size(value) > limits.TENSOR_BYTES:
                raise past_a_limit(
                    f"node {self.space.origins(n.raw)[0]!r} makes a tensor of "
                    f"{byte_size(value) / limits.GIB:,.1f} GiB; the limit is "
                    f"{limits.TENSOR_BYTES // limits.GIB} GiB",
                    byte_size(value) / limits.TENSOR_BYTES,
                )

    def _try_phase(self, phase: Phase, n: Node) -> list[ir.Node] | None:
        if phase is Phase.FUSE and n.is_pinned:
            return None
        for rule in self._rules_for(phase, n.op):
            try:
                match = self.detect(rule, n)
                if match and (added := self.treat(rule, n, match)) is not None:
                    return added
            except RuleFault as fault:
                self.space.g.discard()
                self.refusals[n.raw] = Refusal(rule, Match(), _bug(fault), is_a_fault=True)
                break
            if match and not rule.treatments and n.raw in self.refusals:
                break  # such a rule is there to stop the others
        return None

    def treat(self, rule: Rule, n: Node, match: Match) -> list[ir.Node] | None:
        """Applies the first treatment that does not decline. None if the node is still there."""
        try:
            return self._treat(rule, n, match)
        except _NOBODYS_BUG:
            raise
        except Exception as error:
            raise self._blame(n, rule, error) from error

    def _treat(self, rule: Rule, n: Node, match: Match) -> list[ir.Node] | None:
        space, origins = self.space, self.space.origins(n.raw)
        if rule.phase is Phase.LOWER:  # the node shows its range better than its lowering will
            space.g.ranges.of(n.y)
        space.g.guards.enter(n.raw)
        treatments = [t for t in rule.treatments if t.covers(n.op)]
        for origin in origins:
            if (origin, rule.name) in self.chosen:
                if (chosen := self.chosen[origin, rule.name]) is None:
                    return None
                treatments.sort(key=lambda treatment: treatment.name != chosen)
        reasons, advice = [], match.advice
        for treatment in treatments:
            try:
                result = treatment.apply(n, match)
            except Declined as declined:
                space.g.discard()
                reasons.append(str(declined))
                advice = advice or declined.advice
                continue
            if self.reports_findings:
                space.report_if_given(rule, n.raw, match)
            for origin in origins:
                self.applied[origin].append((rule, treatment, n.op))
            fix = Fix(
                rule.name,
                treatment.name,
                match.detail or rule.summary,
                origins,
                exact=treatment.exact,
            )
            if result is Keep.OWN_KERNEL:
                space.keep_in_own_kernel(n.raw, fix)
                return []
            results = [result] if isinstance(result, Tensor) else result
            return space.replace(n.raw, results, fix, pinned=n.is_pinned or rule.phase in _LATE)
        if (match.consequence or rule.consequence).is_error and rule.phase is not Phase.WHOLE_MODEL:
            reason = "; ".join(dict.fromkeys(filter(None, reasons)))
            self.refusals.setdefault(n.raw, Refusal(rule, match, reason, advice))
        return None
