"""`[tool.doctor]` in pyproject.toml: options that a project need not repeat on each command."""

import difflib
import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, get_origin

from doctor.errors import DoctorError
from doctor.request.manners import FixManner, LintManner
from doctor.request.options import options_of
from doctor.request.requests import FixRequest, LintRequest
from doctor.request.values import NAMES, PATH
from doctor.text import as_text

_MENTION = re.compile(r"^\W*(tools?\W+)?(export.)?doctor\s*[.\]=]", re.IGNORECASE | re.MULTILINE)

Settings = Mapping[str, Any]
"""Some options: by their key in a file, or by the name of their field in a request."""
_REQUESTS = (LintRequest, FixRequest, LintManner, FixManner)
_OPTIONS = {each.key: each for request in _REQUESTS for each in options_of(request).values()}
_KEYS = [key for key, each in _OPTIONS.items() if not each.runs_code]
_NEVER_READ = {
    "rules": "load rules, as they are code; use --rules FILE",
    "aidge-python": "name an interpreter, as doctor would run it; use --aidge-python PATH",
    "on": "name a machine, as doctor would log in to it; use --on USER@HOST",
}


def overridden(settings: Settings, other: Settings) -> Settings:
    """Tables merge and ignored rules add up, but a rule that `other` selects is shown."""
    merged = {**settings, **{name: value for name, value in other.items() if value != ()}}
    merged |= {k: v | other.get(k, {}) for k, v in settings.items() if isinstance(v, dict)}
    if "ignore" in settings:
        kept = (rule for rule in settings["ignore"] if rule not in other.get("select", ()))
        merged["ignore"] = (*kept, *other.get("ignore", ()))
    if "fix-ignore" in settings:
        merged["fix-ignore"] = (*settings["fix-ignore"], *other.get("fix-ignore", ()))
    return merged


@dataclass(frozen=True)
class Project:
    """One `[tool.doctor]` table. Its patterns are relative to `root`."""

    root: Path = Path()
    common: Settings = field(default_factory=dict)
    models: Mapping[str, Settings] = field(default_factory=dict)
    exclude: tuple[str, ...] = ()

    def settings_for(self, model: Path, request: type) -> Settings:
        """Those that this kind of request takes."""
        settings = self.common
        for pattern, particular in self.models.items():
            if self._matches(model, pattern):
                settings = overridden(settings, particular)
        wanted = options_of(request).items()
        return {name: settings[each.key] for name, each in wanted if each.key in settings}

    def excludes(self, model: Path) -> bool:
        return any(self._matches(model, pattern) for pattern in self.exclude)

    def _matches(self, model: Path, pattern: str) -> bool:
        """A pattern names the model, or a folder that holds it."""
        path = _absolute(model)
        name = (path.relative_to(self.root) if path.is_relative_to(self.root) else path).as_posix()
        pattern = pattern.replace("\\", "/").removeprefix("./").rstrip("/")
        return name == pattern or any(fnmatchcase(name, pattern + end) for end in ("", "/*"))


def find_project(model: Path) -> Project:
    """The nearest `[tool.doctor]` above the model; failing that, above the current folder."""
    for folder in dict.fromkeys((*_absolute(model).parents, Path.cwd(), *Path.cwd().parents)):
        path = folder / "pyproject.toml"
        if os.path.isfile(path) and (project := read_project(path)):  # noqa: PTH113 (never raises)
            return project
    return Project()


def read_project(path: Path) -> Project | None:
    """None when the file has no settings for doctor."""
    root = _absolute(path).parent
    try:
        if (table := _doctor_table(path)) is None:
            return None
        common = _settings(table, "tool.doctor", root, ("exclude", "models"))
        models = {
            pattern: _settings(entry, f'tool.doctor.models."{pattern}"', root)
            for pattern, entry in _table(table.get("models", {}), "tool.doctor.models").items()
        }
        exclude = NAMES.checked("exclude", table["exclude"]) if "exclude" in table else ()
        return Project(root, common, models, exclude)
    except OSError as error:
        raise DoctorError(f"{path}: cannot be read: {error.strerror}") from None
    except DoctorError as error:
        raise DoctorError(f"{path}: {error}") from None


def _absolute(path: Path) -> Path:
    return Path(os.path.normpath(path.absolute()))


def _doctor_table(path: Path) -> dict[str, Any] | None:
    text = as_text(path.read_bytes()) or ""
    try:
        document = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        if not _MENTION.search(text.replace("\r", "\n")):
            return None  # another tool's trouble
        raise DoctorError(f"is not valid TOML: {error}") from None
    for place in _misplaced_tables(document):
        raise DoctorError(f"[{place}] is not read; did you mean [tool.doctor]?")
    tools = document.get("tool")
    if not isinstance(tools, dict) or "doctor" not in tools:
        return None
    return _table(tools["doctor"], "tool.doctor")


def _misplaced_tables(document: dict[str, Any]) -> Iterator[str]:
    for outer, inner in document.items():
        if outer.lower() == "doctor":
            yield outer
        elif outer.lower() in ("tool", "tools") and isinstance(inner, dict):
            for name in inner:
                is_ours = re.fullmatch(r"(export[-_])?doctor", name.lower())
                if is_ours and (outer, name) != ("tool", "doctor"):
                    yield f"{outer}.{name}"


def _settings(value: object, place: str, root: Path, other_keys: tuple[str, ...] = ()) -> Settings:
    table, keys = _table(value, place), [*_KEYS, *other_keys]
    for key in table:
        if key in _NEVER_READ:
            raise DoctorError(f"[{place}] cannot {_NEVER_READ[key]}")
        if key not in keys:
            close = difflib.get_close_matches(key.lower(), keys, n=1)
            hint = f"did you mean {close[0]!r}?" if close else f"the keys are {', '.join(keys)}"
            raise DoctorError(f"[{place}] has no key {key!r}; {hint}")
    return {
        key: _OPTIONS[key].kind.with_paths(_value(key, table[key], place), root, str)
        for key in table
        if key in _KEYS
    }


def _value(key: str, value: object, place: str) -> Any:
    kind = _OPTIONS[key].kind
    if kind.is_path:
        return PATH.checked(f"{key} in [{place}]", value).strip()
    if get_origin(kind.type) is not dict:
        return kind.parse(kind.checked(f"{key} in [{place}]", value))
    entries = _table(value, f"{place}.{key}")
    for name, entry in entries.items():
        if isinstance(entry, dict):
            example = f"{name}.{next(iter(entry), '1')}"
            raise DoctorError(f'in {place}.{key}, a name with a dot needs quotes: "{example}"')
    return kind.parse(f"{name}={_as_typed(entry)}" for name, entry in entries.items())


def _table(value: object, place: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise DoctorError(f"{place} must be a table, not {value!r}")
    return value


def _as_typed(value: object) -> str:
    """As on the command line, so that one parser reads both."""
    if isinstance(value, list):
        return ",".join(map(_as_typed, value))
    return str(value).lower() if isinstance(value, bool) else str(value)
