"""The engine: a pure function of a model, a target, the user's options and a plan."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import onnx
import onnx_ir as ir

from doctor.rules import conditions
from doctor.rules.catalogue.guard.fast_math import FAST_MATH_HAZARD
from doctor.rules.catalogue.shapes import computed_shapes as shape_chains
from doctor.rules.catalogue.whole_model import blockers, outputs
from doctor.rules.catalogue.whole_model import dead_nodes as whole_model
from doctor.rules.catalogue.whole_model import inputs as interface
from doctor.rules.catalogue.whole_model.layout import by_rank as layout_by_rank
from doctor.rules.catalogue.whole_model.layout import by_script as layout_by_script
from doctor.rules.catalogue.whole_model.layout import inherited as layout
from doctor.rules.catalogue.whole_model.names import name_everything
from doctor.rules.catalogue.whole_model.suspects import SUSPECT_NODE
from doctor.rules.engine.loading import open_workspace
from doctor.rules.engine.rule import Match, Phase
from doctor.rules.engine.sweep import BrokenNode, Sweeper
from doctor.rules.engine.workspace import Workspace
from doctor.rules.errors import OptionError, RulesError
from doctor.rules.graph import constraints as dimensions
from doctor.rules.graph.folding import byte_size
from doctor.rules.graph.views import Array
from doctor.rules.options import Choice, Options, Plan
from doctor.rules.records import Finding, Fix, NodeSketch
from doctor.rules.registry import all_rules, find_rule
from doctor.rules.targets.target import Target

_LAYOUTS = {"inherited": layout, "by-rank": layout_by_rank, "by-script": layout_by_script}
_MOST_ROUNDS = 50
_QUANTIZED = ("quantized-operator", "dequantized-weights")


@dataclass
class Repair:
    """The repaired model and the ledger. With blockers, the model is not to be used."""

    _sweeper: Sweeper
    _output_names: list[str]
    constants: dict[str, Array]
    """The values given for `--const` inputs."""

    @property
    def _space(self) -> Workspace:
        return self._sweeper.space

    @cached_property
    def model(self) -> ir.Model:
        """Its weights are still lazy: saving it reads and rewrites them."""
        keep_spelling = not self._space.is_on(whole_model.COLLIDING_NAMES)
        name_everything(self._space, self._output_names, keep_spelling)
        imports = self._space.model.opset_imports
        for domain in set(imports) - {"", *(node.domain for node in self._space.graph)}:
            del imports[domain]
        return self._space.model

    @property
    def findings(self) -> list[Finding]:
        return list(self._space.findings.values())

    @property
    def blockers(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.blocker]

    @property
    def fixes(self) -> list[Fix]:
        return self._space.fixes

    @property
    def notes(self) -> list[str]:
        return list(self._space.notes)

    @property
    def not_portable(self) -> list[str]:
        """Why an unmodified Aidge could not export the model."""
        return list(self._space.not_portable)

    @property
    def conditions(self) -> list[str]:
        """What must hold for the result to be right. Only a target with few kernels has any."""
        finite = [] if self._space.target.has_non_finite_values else [conditions.FINITE_VALUES]
        return [*self._space.conditions, *finite]

    @cached_property
    def needs_ieee_arithmetic(self) -> bool:
        """Whether -ffast-math could change the repaired model's results."""
        hazards = (
            self._sweeper.detect(FAST_MATH_HAZARD, n)
            for n in self._space.nodes()
            if n.op in FAST_MATH_HAZARD.ops
        )
        return self._space.g.depends_on_order or any(hazards)

    @property
    def node_ids(self) -> list[str]:
        """The ids of the user's nodes, in the order of the original."""
        return list(self._space.users)

    @property
    def quantized(self) -> bool:
        return any(fix.rule in _QUANTIZED for fix in self.fixes)

    @cached_property
    def own_kernels(self) -> list[str]:
        return [n.name or "" for n in self.model.graph if n in self._space.g.own_kernels]

    @cached_property
    def origins(self) -> dict[str, tuple[str, ...]]:
        """For each node of the repaired model, the user's nodes that it stands for."""
        return {node.name or "": self._space.origins(node) for node in self.model.graph}

    @cached_property
    def added(self) -> set[str]:
        """The nodes that do none of the original's work."""
        return {n.name or "" for n in self.model.graph if self._space.traces[n].overhead}

    @cached_property
    def tensors(self) -> dict[str, str]:
        """For each tensor that survives, its name in the original."""
        graph, originals = self.model.graph, self._space.originals
        values = (*graph.inputs, *(value for node in graph for value in node.outputs))
        return {value.name or "": originals[value] for value in values if value in originals}

    def alternatives(self, node: str) -> list[Choice]:
        """The treatments not yet tried on one of the user's nodes, best first."""
        applied = self._sweeper.applied.get(node, [])
        tried = {(rule.name, treatment.name) for rule, treatment, _ in applied}
        remaining = [(SUSPECT_NODE, op) for op in self._operators_by_origin.get(node, ())]
        choices = (
            Choice(node, rule.name, treatment.name)
            for rule, op in [*((rule, op) for rule, _, op in applied), *remaining]
            for treatment in rule.treatments
            if treatment.covers(op) and (rule.name, treatment.name) not in tried
        )
        return list(dict.fromkeys(choices))

    @cached_property
    def _operators_by_origin(self) -> dict[str, list[str]]:
        operators: dict[str, list[str]] = {}
        for node in self._space.graph:
            for origin in self._space.origins(node):
                operators.setdefault(origin, []).append(node.op_type)
        return operators


def repair(
    model: onnx.ModelProto,
    target: Target,
    options: Options | None = None,
    plan: Plan = (),
    base_dir: Path | None = None,
) -> Repair:
    """Raises RulesError. `base_dir` is where the model's external data lies."""
    options = options or Options()
    for name in options.ignore:
        if find_rule(name).is_required:
            raise OptionError(f"--ignore {name}: nothing can be exported without this rule")

    def normalised(options: Options, with_batch: bool) -> _Draft:
        return _normalise(open_workspace(model, target, options, base_dir), plan, with_batch)

    try:
        draft = normalised(options, options.keep_dynamic)
    except BrokenNode as broken:
        if not options.shapes and not options.dims:
            raise
        raise OptionError(
            f"the sizes given do not fit: {broken}{_hint(normalised, options)}"
        ) from None
    result, space = draft.result, draft.result._space
    expressions = space
    if draft.chains and draft.had_open_dimensions and not options.keep_dynamic:
        with suppress(RulesError):  # the expressions only make a finding clearer
            expressions = normalised(replace(options, keep_dynamic=True), True).result._space
    shape_chains.report(space, draft.chains, expressions)
    result._sweeper.survey(Phase.LOWER, Phase.GUARD)
    _LAYOUTS[target.layout_model].survey(space)
    outputs.survey(space)
    interface.check_inputs(space)
    if draft.still_open and not options.keep_dynamic:
        dimensions.block(space, draft.still_open)
    else:
        _rewrite(result, plan, is_static=not draft.still_open)
    return result


@dataclass
class _Draft:
    """The graph as given, with its shapes known and its constants folded."""

    result: Repair
    chains: list[shape_chains.Chain]
    still_open: list[interface.OpenDimension]
    had_open_dimensions: bool


def _normalise(space: Workspace, plan: Plan, with_batch: bool) -> _Draft:
    output_names = [space.originals.get(value) or "" for value in space.graph.outputs]
    constants = interface.bind_constants(space)
    interface.narrow_floats(space)
    still_open = unknown = interface.apply_given_sizes(space)
    if not with_batch:
        still_open = interface.pin_batch(space, unknown)
    interface.pin(space, still_open, {dimension.key: dimension.symbol for dimension in still_open})
    if space.is_on(whole_model.DEAD_NODE) or space.options.outputs:
        _remove_dead_nodes(space)
    chains = shape_chains.find(space)
    sweeper = Sweeper(space, all_rules(), plan)
    sweeper.sweep()
    space.g.ranges.survey(space.nodes())
    space.g.answers.clear()
    return _Draft(Repair(sweeper, output_names, constants), chains, still_open, bool(unknown))


def _hint(normalised: Callable[[Options, bool], _Draft], options: Options) -> str:
    try:
        draft = normalised(replace(options, shapes={}, dims={}), False)
    except RulesError:
        return ""
    return "".join(
        f"; {line}" for line in dimensions.requirements(draft.result._space, draft.still_open)
    )


def _remove_dead_nodes(space: Workspace) -> None:
    removed: dict[ir.Node, NodeSketch] = {}
    space.remove_if_dead(space.graph, removed)
    if nodes := tuple(space.origins(node)[0] for node in removed):
        rule = whole_model.DEAD_NODE
        if not space.options.outputs:
            space.report(rule, nodes)
        space.fixes.append(Fix(rule.name, "remove", rule.summary, nodes, tuple(removed.values())))


def _rewrite(result: Repair, plan: Plan, is_static: bool) -> None:
    sweeper, space = result._sweeper, result._space
    sweeper.sweep(Phase.FUSE)
    sweeper.reports_findings = False
    for _ in range(_MOST_ROUNDS):
        if not sweeper.sweep(Phase.FUSE, Phase.LOWER):
            break
    else:
        raise sweeper.loop_error()
    if blockers.report(sweeper, is_static):
        return
    outputs.separate(space, result._output_names, is_static)
    if not is_static:
        space.not_portable["it has dynamic dimensions, and Aidge needs fixed ones"] = None
        interface.restore_dimension_names(space)
        return
    suspects = {choice.node for choice in plan if choice.rule == SUSPECT_NODE.name}
    for n in space.nodes() if suspects else ():
        if not n.is_pinned and not suspects.isdisjoint(space.origins(n.raw)):
            sweeper.treat(SUSPECT_NODE, n, Match())
    _LAYOUTS[space.target.layout_model].place_fences(sweeper)
    interface.share_integer_inputs(space)
    sweeper.sweep(Phase.GUARD)
    if result.quantized:
        space.notes[_cost_of_floats(space)] = None


def _cost_of_floats(space: Workspace) -> str:
    weights = {
        v for n in space.graph for v in n.inputs if v is not None and v.const_value is not None
    }
    before, after = space.stored_bytes / 1024, sum(map(byte_size, weights)) / 1024
    return (
        "The model was quantized, and now computes in float32: "
        f"its weights take {after:,.1f} KiB of flash instead of {before:,.1f} KiB."
    )
