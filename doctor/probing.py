"""Measures which of a target's facts hold for the Aidge at hand."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import onnx

from doctor.errors import DoctorError
from doctor.exporter import Aidge, ExportSettings, MissingTool
from doctor.progress import log
from doctor.repair_loop.examiner import Deadline, Examiner
from doctor.rules.forms import known_good
from doctor.rules.records import Consequence
from doctor.rules.registry import all_rules, find_rule
from doctor.rules.target import Target
from doctor.verification.evidence import NoReference, gather
from doctor.verification.measure import FLOAT32_TOLERANCE
from doctor.verification.reference import Reference
from doctor.verification.tensors import input_ports, output_ports

_SECONDS_FOR_AN_EXAMPLE = 300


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
    forms = known_good()
    chosen = [find_rule(name) for name in only if name not in forms] if only else all_rules()
    rules = [rule for rule in chosen if rule.consequence is not Consequence.WASTE]
    operators = [operator for operator in forms if not only or operator in only]
    facts = []
    with tempfile.TemporaryDirectory(prefix="doctor-probe-") as scratch:
        settings = ExportSettings(recipe=target.recipe)
        examiner = Examiner(aidge, settings, Path(scratch), Deadline(0), FLOAT32_TOLERANCE, False)
        for rule in rules:
            log.info(f"probing {rule.name}")
            fails, detail = _any_fails(examiner, rule.examples())
            facts.append(Fact("fault", rule.name, rule.name in target.faults, fails, detail))
        for operator in operators:
            log.info(f"probing {operator}")
            fails, detail = _any_fails(examiner, forms[operator])
            works = None if fails is None else not fails
            facts.append(Fact("kernel", operator, operator in target.kernels, works, detail))
    return facts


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
            if symptom := examiner.examine_all(model, _samples(model)):
                return True, symptom.message
        except NoReference as error:
            untried = str(error)
        except MissingTool as error:
            raise DoctorError(str(error)) from error
    return (None, untried) if untried else (False, "")


def _samples(model: onnx.ModelProto) -> list[dict[str, np.ndarray]]:
    ports = input_ports(model.graph)
    if not all(port.is_static for port in [*ports, *output_ports(model.graph)]):
        raise NoReference("its example has a dynamic shape, which the exporter is never given")
    reference = Reference(model, ports)
    return [reference.feeds(case.inputs) for case in gather(reference, FLOAT32_TOLERANCE).cases]
