"""Lints many files and folders. One that is unreadable does not hide the others' findings."""

import os
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from doctor.commands.lint import check_rule_names, lint
from doctor.commands.workers import Breakdown, attempt, run_all
from doctor.errors import as_doctor_errors
from doctor.onnx_files.search import find_models
from doctor.reports.report import LintReport, Unreadable
from doctor.request.requests import LintRequest
from doctor.request.settings import Settings, find_project, overridden


def lint_all(places: Iterable[Path], given: Settings, jobs: int) -> list[LintReport | Unreadable]:
    """Each model gets its project's settings, then those given. Bad settings raise DoctorError."""
    with as_doctor_errors():
        check_rule_names(LintRequest("", **given))
    models: dict[str, Path] = {}
    empty_folders = []
    for place in places:
        found = [place]
        if os.path.isdir(place):  # noqa: PTH112 (never raises)
            found = [path for path in find_models(place) if not find_project(path).excludes(path)]
        if not found:
            empty_folders.append(Unreadable(str(place), f"{place}: no .onnx file to lint in it"))
        for path in found:
            models.setdefault(os.path.realpath(path), path)
    tasks = [partial(lint, path, **_settings(path, given)) for path in models.values()]
    results = run_all(tasks, jobs) if min(jobs, len(tasks)) > 1 else map(attempt, tasks)
    return [*map(_outcome, models.values(), results), *empty_folders]


def _settings(model: Path, given: Settings) -> Settings:
    project = find_project(model)
    settings = overridden(project.settings_for(model, LintRequest), given)
    with as_doctor_errors(about=project.root / "pyproject.toml"):
        check_rule_names(LintRequest(model, **settings))
    return settings


def _outcome(model: Path, result: LintReport | Breakdown) -> LintReport | Unreadable:
    if not isinstance(result, Breakdown):
        return result
    is_named = f"{model}: " in result.message
    return Unreadable(str(model), result.message if is_named else f"{model}: {result.message}")
