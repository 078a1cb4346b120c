"""`doctor.lint`: what the exporter would get wrong, told without Aidge or a compiler."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import onnx

from doctor.errors import DoctorError, one_line
from doctor.files import load_model
from doctor.reports.report import LintReport
from doctor.rules.engine import repair
from doctor.rules.errors import RulesError
from doctor.rules.options import Options
from doctor.rules.registry import find_rule
from doctor.rules.target import DEFAULT_TARGET, load_target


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
    selected, ignored = known_rules(select), known_rules(ignore)
    options = Options(
        shapes={name: tuple(shape) for name, shape in (shapes or {}).items()},
        dims=dict(dims or {}),
        constants=dict(constants or {}),
        outputs=_names(outputs),
    )
    proto, folder = load_model(model)
    name = (proto.graph.name or "model") if isinstance(model, onnx.ModelProto) else os.fspath(model)
    with errors_about(name):
        exporter = load_target(os.fspath(target) if target else DEFAULT_TARGET)
        result = repair(proto, exporter, options, base_dir=folder)
    findings = [
        finding
        for finding in result.findings
        if finding.rule not in ignored and (not selected or finding.rule in selected)
    ]
    findings.sort(key=lambda finding: finding.consequence.severity)
    return LintReport(model=name, target=exporter.name, findings=tuple(findings))


@contextmanager
def errors_about(model: str) -> Iterator[None]:
    """Turns whatever the engine raises into one line that starts with the model's name."""
    try:
        yield
    except RulesError as error:
        raise DoctorError(one_line(f"{model}: {error}", limit=2000)) from error
    except (MemoryError, OSError):
        raise
    except Exception as error:
        if os.environ.get("DOCTOR_TRACEBACK"):
            raise
        raise DoctorError(
            one_line(f"{model}: the rules cannot make sense of it ({error!r})", limit=1000)
            + "; if ONNX Runtime runs it, that is a bug in doctor: DOCTOR_TRACEBACK=1 shows where"
        ) from error


def known_rules(names: Iterable[str]) -> set[str]:
    """Raises DoctorError, with the nearest match, for a name that no rule has."""
    try:
        return {find_rule(name).name for name in _names(names)}
    except RulesError as error:
        raise DoctorError(str(error)) from error


def _names(names: Iterable[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)
