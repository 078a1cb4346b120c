"""Lints many files and folders. One that is unreadable does not hide the others' findings."""

import os
import signal
from collections.abc import Iterable, Sequence
from pathlib import Path

from doctor.commands.lint import known_rules, lint
from doctor.errors import DoctorError, describe_failure
from doctor.onnx_files.search import find_models
from doctor.reports.report import LintReport, Unreadable
from doctor.request.settings import Settings, find_project

Task = tuple[Path, Settings]
Outcome = LintReport | Unreadable


def lint_all(places: Iterable[Path], overrides: Settings, jobs: int | None) -> list[Outcome]:
    """Each model gets its project's settings, then `overrides`. Bad settings raise DoctorError."""
    known_rules(overrides.select + overrides.ignore)
    models: dict[str, Path] = {}
    empty_folders: list[Outcome] = []
    for place in places:
        found = [place]
        if os.path.isdir(place):  # noqa: PTH112 (never raises)
            found = [path for path in find_models(place) if not find_project(path).excludes(path)]
        if not found:
            empty_folders.append(Unreadable(str(place), f"{place}: no .onnx file to lint in it"))
        for path in found:
            models.setdefault(os.path.realpath(path), path)
    tasks = [(path, _project_settings(path).overridden_by(overrides)) for path in models.values()]
    workers = min(jobs or os.cpu_count() or 1, len(tasks))
    outcomes = _in_parallel(tasks, workers) if workers > 1 else list(map(_lint_one, tasks))
    return outcomes + empty_folders


def _project_settings(model: Path) -> Settings:
    project = find_project(model)
    settings = project.settings_for(model)
    try:
        known_rules(settings.select + settings.ignore)
    except DoctorError as error:
        raise DoctorError(f"{project.root / 'pyproject.toml'}: {error}") from error
    return settings


def _lint_one(task: Task) -> Outcome:
    path, settings = task
    try:
        return lint(path, **vars(settings))
    except DoctorError as error:
        return Unreadable(str(path), describe_failure(error)[0])
    except Exception as error:
        if os.environ.get("DOCTOR_TRACEBACK"):
            raise
        return Unreadable(str(path), f"{path}: {describe_failure(error)[0]}")


def _in_parallel(tasks: Sequence[Task], workers: int) -> list[Outcome]:
    outcomes = _pooled(tasks, workers)
    # A worker that dies takes the pool with it, so each model left over gets a pool of its own.
    return [
        outcome
        or _pooled([task], 1)[0]
        or Unreadable(str(task[0]), f"{task[0]}: lint was killed, perhaps for lack of memory")
        for task, outcome in zip(tasks, outcomes, strict=True)
    ]


def _pooled(tasks: Sequence[Task], workers: int) -> list[Outcome | None]:
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor

    pool = ProcessPoolExecutor(workers, initializer=_die_quietly_on_interrupt)
    outcomes: list[Outcome | None] = []
    try:
        outcomes.extend(pool.map(_lint_one, tasks))
    except BrokenProcessPool:
        outcomes += [None] * (len(tasks) - len(outcomes))
    finally:
        pool.shutdown(cancel_futures=True)
    return outcomes


def _die_quietly_on_interrupt() -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)
