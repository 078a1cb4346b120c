"""Measures which of a target's facts hold for the Aidge at hand."""

import tempfile
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import onnx

from doctor.errors import DoctorError
from doctor.exporter import Aidge, ExportSettings, MissingTool, SettingsError
from doctor.progress import log
from doctor.repair_loop.examiner import Deadline, Examiner, Feeds
from doctor.rules.engine.rule import Rule
from doctor.rules.errors import unknown_name
from doctor.rules.registry import all_rules
from doctor.rules.targets.known_good import known_good
from doctor.rules.targets.target import Target
from doctor.verification.dataflow import with_outputs
from doctor.verification.evidence import NoReference, gather
from doctor.verification.reference import Reference
from doctor.verification.tensors import info_for, input_ports
from doctor.verification.tolerance import FLOAT32_TOLERANCE

_SECONDS_FOR_AN_EXAMPLE = 300
_MAY_BE_HIDDEN = ("constant-rank", "output-overwritten")
"""These strike where doctor's export differs from Aidge's own: in writing weights and outputs."""


@dataclass(frozen=True)
class Fact:
    """A rule's fault, or an operator's kernel, and whether Aidge has it."""

    kind: str
    """`fault` or `kernel`."""
    name: str
    expected: bool
    measured: bool | None
    """None when no example could be put to Aidge as it is."""
    detail: str = ""

    @property
    def has_changed(self) -> bool:
        return self.measured is not None and self.measured != self.expected


def probe(aidge: Aidge, target: Target, only: Sequence[str] = ()) -> list[Fact]:
    """`only` names rules and operators; by default all are measured."""
    faults = {rule.name: rule.examples() for rule in all_rules() if _is_measurable(rule)}
    kernels = _kernel_examples()
    for name in set(only) - {*faults, *kernels}:
        raise unknown_name("exporter fault or operator", name, [*faults, *kernels])
    facts = []
    with tempfile.TemporaryDirectory(prefix="doctor-probe-") as scratch:
        settings = ExportSettings(recipe=target.recipe)
        examiner = Examiner(aidge, settings, Path(scratch), Deadline(0), FLOAT32_TOLERANCE, False)
        for name in dict.fromkeys(only) or [*faults, *kernels]:
            log.info(f"probing {name}")
            fails, detail = _any_fails(examiner, faults[name] if name in faults else kernels[name])
            if name in faults:
                if name in _MAY_BE_HIDDEN and name in target.faults and not fails:
                    fails, detail = None, "doctor's own export may hide it"
                facts.append(Fact("fault", name, name in target.faults, fails, detail))
            else:
                works = None if fails is None else not fails
                facts.append(Fact("kernel", name, name in target.kernels, works, detail))
    return facts


def _is_measurable(rule: Rule) -> bool:
    """Other rules are about ONNX, or about waste, and hold whatever the exporter."""
    return rule.fault and rule.consequence.is_error


def _kernel_examples() -> dict[str, list[onnx.ModelProto]]:
    """The forms that should work, and for each missing kernel the examples that would need it."""
    missing: dict[str, list[onnx.ModelProto]] = defaultdict(list)
    for rule in all_rules():
        for example in rule.examples() if rule.lacks_kernel else ():
            for operator in {node.op_type for node in example.graph.node}.intersection(rule.ops):
                missing[operator].append(example)
    return dict(sorted({**missing, **known_good()}.items()))


def measured_target(target: Target, facts: Sequence[Fact], version: str) -> Target:
    """What was not measured stays as `target` has it."""

    def updated(names: frozenset[str], kind: str) -> frozenset[str]:
        return frozenset(names) ^ {f.name for f in facts if f.kind == kind and f.has_changed}

    return replace(
        target,
        name=f"aidge-{version}-probed",
        measured_versions=(version,),
        faults=updated(target.faults, "fault"),
        kernels=updated(target.kernels, "kernel"),
    )


def _any_fails(examiner: Examiner, models: Sequence[onnx.ModelProto]) -> tuple[bool | None, str]:
    """A form is faulty if any example fails, and sound only if all of them could be tried."""
    untried = "" if models else "it has no example"
    for model in models:
        examiner.deadline = Deadline(_SECONDS_FOR_AN_EXAMPLE)
        try:
            if symptom := examiner.examine_all(*_runnable(model)):
                return True, symptom.message
        except (NoReference, SettingsError) as error:
            untried = str(error)
        except MissingTool as error:
            raise DoctorError(str(error)) from error
    return (None, untried) if untried else (False, "")


def _runnable(model: onnx.ModelProto) -> tuple[onnx.ModelProto, list[Feeds]]:
    """The model with its outputs' real shapes declared, and inputs for it."""
    ports = input_ports(model.graph)
    if not all(port.is_static for port in ports):
        raise NoReference("its example has a dynamic input, which the exporter is never given")
    reference = Reference(model, ports)
    cases = gather(reference, FLOAT32_TOLERANCE).cases
    declared = with_outputs(model, [])
    declared.graph.output.extend(map(info_for, reference.output_names, cases[0].expected))
    return declared, [reference.feeds(case.inputs) for case in cases]
