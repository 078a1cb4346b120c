"""The user's own rules: from the files that `--rules` names, and from installed packages."""

from __future__ import annotations

import os
import sys
import traceback
from collections.abc import Callable
from functools import cache
from importlib import metadata
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from doctor.errors import DoctorError
from doctor.request.values import PATHS

if TYPE_CHECKING:
    from doctor.rules import Rule

ENTRY_POINT_GROUP = "doctor.rules"


def load_rules(files: Any = ()) -> tuple[Rule, ...]:
    """Raises DoctorError. `files` is a path, or several."""
    from doctor.rules.registry import all_rules

    paths = map(Path, PATHS.checked("--rules", files) if files else ())
    rules = dict.fromkeys([*(rule for path in paths for rule in _of_file(path)), *_installed()])
    taken = {rule.name for rule in all_rules()}
    for rule in rules:
        if rule.name in taken:
            raise DoctorError(f"there are two rules named {rule.name!r}")
        taken.add(rule.name)
    return tuple(rules)


def _of_file(path: Path) -> list[Rule]:
    try:
        return _of_source(os.path.abspath(path), path.read_bytes())  # noqa: PTH100
    except OSError as error:
        raise DoctorError(f"--rules {path}: {error.strerror}") from None


@cache
def _of_source(path: str, source: bytes) -> list[Rule]:
    def run() -> ModuleType:
        module = sys.modules[path] = ModuleType(path)
        module.__file__ = path
        exec(compile(source, path, "exec"), vars(module))
        return module

    return _rules_from(run, path)


@cache
def _installed() -> list[Rule]:
    points = sorted(metadata.entry_points(group=ENTRY_POINT_GROUP), key=lambda point: point.name)
    return [rule for p in points for rule in _rules_from(p.load, f"the entry point {p.value}")]


def _rules_from(load: Callable[[], Any], place: str) -> list[Rule]:
    """`load` gives a module, or one rule."""
    from doctor.rules import Rule
    from doctor.rules.registry import all_rules, rules_in

    try:
        loaded = load()
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        line = "".join([f", line {f.lineno}" for f in frames if f.filename == place][-1:])
        raise DoctorError(f"{place}{line}: {type(error).__name__}: {error}") from error
    found = [loaded] if isinstance(loaded, Rule) else rules_in(loaded)
    if not (own := [rule for rule in found if rule not in all_rules()]):
        raise DoctorError(f"{place} defines no Rule at its top level")
    if unplaced := [rule.name for rule in own if not rule.ops]:
        raise DoctorError(f"{place}: the rule {unplaced[0]} needs `on`, its operators")
    return own
