"""`doctor.lint`: what the exporter would get wrong, told without Aidge or a compiler."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import onnx

from doctor.commands.boundary import as_doctor_errors
from doctor.onnx_files import load_model
from doctor.reports.report import LintReport
from doctor.request import values as arguments
from doctor.rules.registry import find_rule
from doctor.rules.repair import repair
from doctor.rules.targets.target import DEFAULT_TARGET, load_target


def lint(
    model: str | os.PathLike[str] | onnx.ModelProto,
    *,
    shapes: Mapping[str, Sequence[int]] | None = None,
    dims: Mapping[str, int] | None = None,
    constants: Mapping[str, Any] | None = None,
    outputs: Iterable[str] = (),
    target: str | os.PathLike[str] | None = None,
    select: Iterable[str] = (),
    ignore: Iterable[str] = (),
) -> LintReport:
    """Checks a model against a target, worst findings first. Raises DoctorError.

    `select` and `ignore` only filter the findings. Every rule still runs, because one rule's
    repair can be what lets another see its problem.
    """
    selected, ignored = known_rules(select, "select"), known_rules(ignore, "ignore")
    options = arguments.model_options(shapes, dims, constants, outputs)
    target = arguments.optional_path("target", target)
    proto, folder = load_model(model)
    name = (proto.graph.name or "model") if isinstance(model, onnx.ModelProto) else os.fspath(model)
    with as_doctor_errors(about=name):
        exporter = load_target(target or DEFAULT_TARGET)
        result = repair(proto, exporter, options, base_dir=folder)
    findings = [
        finding
        for finding in result.findings
        if finding.rule not in ignored and (not selected or finding.rule in selected)
    ]
    findings.sort(key=lambda finding: finding.consequence.severity)
    return LintReport(model=name, target=exporter.name, findings=tuple(findings))


def known_rules(names: Iterable[str], argument: str = "rules") -> set[str]:
    """Raises DoctorError, with the nearest match, for a name that no rule has."""
    with as_doctor_errors():
        return {find_rule(name).name for name in arguments.names(argument, names)}
