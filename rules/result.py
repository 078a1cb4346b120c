"""What a repair gives back: the model, the ledger, and the way back to the user's nodes."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import onnx_ir as ir

from doctor.rules.catalogue.guard.fast_math import FAST_MATH_HAZARD
from doctor.rules.catalogue.whole_model.names import COLLIDING_NAMES, name_everything
from doctor.rules.catalogue.whole_model.suspects import SUSPECT_NODE
from doctor.rules.engine.sweep import Sweeper
from doctor.rules.engine.varying_outputs import OutputNames, wrap
from doctor.rules.engine.workspace import Workspace
from doctor.rules.errors import Declined
from doctor.rules.graph.builder import Builder
from doctor.rules.graph.primitives import DRAW_NORMAL, DRAW_UNIFORM, define_primitives, is_primitive
from doctor.rules.graph.views import Array
from doctor.rules.lengths import varying_inputs
from doctor.rules.lengths.extents import Extent
from doctor.rules.options import Choice
from doctor.rules.records import Finding, Fix, KeptChannels
from doctor.rules.registry import find_rule
from doctor.rules.target import FINITE_VALUES

_QUANTIZED = ("quantized-operator", "dequantized-weights", "block-quantized-weights")


def is_quantized(space: Workspace) -> bool:
    return any(fix.rule in _QUANTIZED for fix in space.fixes)


@dataclass
class Repair:
    """The repaired model and the ledger. With blockers, the model is not to be used."""

    _sweeper: Sweeper
    _output_names: OutputNames
    constants: dict[str, Array]
    """The values given for `--const` inputs."""
    extents: list[Extent]

    @property
    def _space(self) -> Workspace:
        return self._sweeper.space

    @cached_property
    def model(self) -> ir.Model:
        """Its weights are still lazy: saving it reads and rewrites them."""
        keep_spelling = not self._space.is_on(COLLIDING_NAMES)
        names = self._output_names
        varying_inputs.wrap(self._space)
        name_everything(self._space, names.computed, names.given, keep_spelling)
        wrap(self._space, names)
        varying_inputs.name_output_sizes(self._space)
        for name, words in {**self.keys, **self.labels}.items():
            self._space.model.metadata_props[f"labels of {name}"] = json.dumps(words)
        imports = self._space.model.opset_imports
        for domain in set(imports) - {"", *(node.domain for node in self._space.graph.all_nodes())}:
            del imports[domain]
        define_primitives(self._space.model)
        return self._space.model

    def as_body(self, outer: Builder) -> ir.Graph:
        """The graph, for a loop that `outer` builds. Raises Declined."""
        if self.blockers:
            raise Declined(f"its body has {self.blockers[0].detail}")
        graph, effects = self.model.graph, self._space.g.effects
        if any(is_primitive(node, op) for node in graph for op in (DRAW_NORMAL, DRAW_UNIFORM)):
            raise Declined("it draws random numbers on each trip")
        if self._output_names.trims or self.constants:
            raise Declined("the length of what it makes varies, or is zero")
        if effects.limits and outer.guards.current:
            raise Declined("it lies in a branch, and has limits that count only if that runs")
        outer.effects.limits |= effects.limits
        outer.effects.capped_loops |= effects.capped_loops
        outer.effects.depends_on_order |= effects.depends_on_order
        outer.effects.notes += self.notes
        outer.effects.conditions += self._space.conditions
        return graph

    @property
    def findings(self) -> list[Finding]:
        return list(self._space.findings.values())

    def has_fixed(self, finding: Finding) -> bool:
        """An error that a rule could treat and did not would have blocked the model."""
        rule = find_rule(finding.rule, self._space.options.rules)
        if self.blockers or not (rule.treatments or rule.engine_treatments):
            return False
        if finding.consequence.is_error:
            return self._rolled_back.isdisjoint((node, rule.name) for node in finding.nodes)
        places = self._treated.get(rule.name)
        is_treated = places is not None and places.issuperset(finding.nodes[:1])
        return is_treated or self._operators_by_origin.keys().isdisjoint(finding.nodes)

    @cached_property
    def _rolled_back(self) -> set[tuple[str, str]]:
        return {place for place, treatment in self._sweeper.chosen.items() if treatment is None}

    @cached_property
    def _treated(self) -> dict[str, set[str]]:
        nodes: dict[str, set[str]] = {}
        for fix in self.fixes:
            nodes.setdefault(fix.rule, set()).update(fix.nodes)
        return nodes

    @cached_property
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
    def labels(self) -> dict[str, list[str]]:
        """For each input or output that was text, the words that its indices stand for."""
        return self._space.labels

    @property
    def keys(self) -> dict[str, list[str]]:
        """For each that was a dictionary, the key of each column."""
        return self._space.keys

    @property
    def constant_outputs(self) -> set[str]:
        """Those that folding has shown to be the same for every input."""
        return self._space.constant_outputs

    @property
    def conditions(self) -> list[str]:
        """What must hold for the result to be right."""
        finite = [] if self._space.target.has_non_finite_values else [FINITE_VALUES]
        return [*self._space.conditions, *finite]

    @property
    def limits(self) -> list[str]:
        """What the program tests as it runs."""
        return list(self._space.g.effects.limits)

    @property
    def watched(self) -> dict[str, tuple[int, int]]:
        """The Identities whose values the program is to test, and the range of each."""
        watched = self._space.g.effects.watched
        return {node.name or "": watched[node] for node in self.model.graph if node in watched}

    @cached_property
    def needs_ieee_arithmetic(self) -> bool:
        """Whether -ffast-math could change the repaired model's results."""
        hazards = (
            self._sweeper.detect(FAST_MATH_HAZARD, n)
            for n in self._space.nodes()
            if n.op in FAST_MATH_HAZARD.ops
        )
        return self._space.g.effects.depends_on_order or any(hazards)

    @property
    def node_ids(self) -> list[str]:
        """The ids of the user's nodes, in the order of the original."""
        return list(self._space.users)

    @property
    def quantized(self) -> bool:
        return is_quantized(self._space)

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

    @cached_property
    def buffers(self) -> dict[str, str]:
        """Likewise for each buffer at whose start such a tensor lies, if its length varies."""
        names, values = self._space.buffers, (y for node in self.model.graph for y in node.outputs)
        return {value.name or "": names[value] for value in values if value in names}

    @property
    def needs_the_tuned_kernels(self) -> bool:
        """Whether not even doctor's own export with Aidge could take the model."""
        return bool(self.ranges) or any(node.op_type == "Loop" for node in self.model.graph)

    @property
    def squeezed_axes(self) -> dict[str, list[int]]:
        return self._space.g.effects.squeezed_axes

    @property
    def ranges(self) -> Mapping[str, tuple[int, int]]:
        """The least and the most size of each dimension that the program takes at run time."""
        return self._space.options.ranges

    @property
    def kept_channels(self) -> dict[str, KeptChannels]:
        """For each of those that has lost channels, by its name in the original."""
        return self._space.kept_channels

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
