"""`[tool.doctor]` in pyproject.toml: options that a project need not repeat on each command."""

import codecs
import difflib
import os
import re
import tomllib
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from doctor.errors import DoctorError, one_line
from doctor.request.parsing import parse_dims, parse_shapes

_MODEL_KEYS = ("target", "select", "ignore", "shape", "dim", "const", "outputs")
_PROJECT_KEYS = (*_MODEL_KEYS, "exclude", "models")
_MENTION = re.compile(r"^\W*(tools?\W+)?(export.)?doctor\s*[.\]=]", re.IGNORECASE | re.MULTILINE)


@dataclass(frozen=True)
class Settings:
    """The options for one model. Each field is the argument of `doctor.lint` of the same name."""

    target: str | None = None
    select: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    shapes: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    dims: Mapping[str, int] = field(default_factory=dict)
    constants: Mapping[str, str] = field(default_factory=dict)
    outputs: tuple[str, ...] = ()

    def overridden_by(self, other: "Settings") -> "Settings":
        """Tables merge and ignored rules add up, but a rule that `other` selects is shown."""
        return Settings(
            target=other.target or self.target,
            select=other.select or self.select,
            ignore=(*(rule for rule in self.ignore if rule not in other.select), *other.ignore),
            shapes={**self.shapes, **other.shapes},
            dims={**self.dims, **other.dims},
            constants={**self.constants, **other.constants},
            outputs=other.outputs or self.outputs,
        )


@dataclass(frozen=True)
class Project:
    """One `[tool.doctor]` table. Its patterns are relative to `root`."""

    root: Path = Path()
    common: Settings = Settings()
    models: Mapping[str, Settings] = field(default_factory=dict)
    exclude: tuple[str, ...] = ()

    def settings_for(self, model: Path) -> Settings:
        settings = self.common
        for pattern, particular in self.models.items():
            if self._matches(model, pattern):
                settings = settings.overridden_by(particular)
        return settings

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
        common = _settings(table, "tool.doctor", _PROJECT_KEYS, root)
        models = {
            pattern: _settings(entry, f'tool.doctor.models."{pattern}"', _MODEL_KEYS, root)
            for pattern, entry in _table(table.get("models", {}), "tool.doctor.models").items()
        }
        return Project(root, common, models, _texts(table, "exclude", "tool.doctor"))
    except OSError as error:
        raise DoctorError(f"{path}: cannot be read: {error.strerror}") from None
    except DoctorError as error:
        raise DoctorError(one_line(f"{path}: {error}")) from None


def rule_names(texts: Collection[str] | None) -> tuple[str, ...]:
    """Rules may be listed one by one, or with commas."""
    return tuple(name for text in texts or () for name in text.replace(",", " ").split())


def _absolute(path: Path) -> Path:
    return Path(os.path.normpath(path.absolute()))


def _doctor_table(path: Path) -> dict[str, Any] | None:
    data = path.read_bytes()
    encoding = (
        "utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
    )
    try:
        document = tomllib.loads(data.decode(encoding))
    except (ValueError, RecursionError) as error:
        if not _MENTION.search(
            data.decode(encoding, "replace").replace("\0", "").replace("\r", "\n")
        ):
            return None  # another tool's trouble
        problem = "UTF-8 text" if isinstance(error, UnicodeError) else "valid TOML"
        raise DoctorError(f"is not {problem}: {error}") from None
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


def _settings(value: object, place: str, keys: Collection[str], root: Path) -> Settings:
    table = _table(value, place)
    for key in table:
        if key not in keys:
            close = difflib.get_close_matches(key.lower(), keys, n=1)
            hint = f"did you mean {close[0]!r}?" if close else f"the keys are {', '.join(keys)}"
            raise DoctorError(f"[{place}] has no key {key!r}; {hint}")
    settings = Settings(
        select=rule_names(_texts(table, "select", place)),
        ignore=rule_names(_texts(table, "ignore", place)),
        shapes=parse_shapes(f"{k}={v}" for k, v in _values(table, "shape", place).items()),
        dims=parse_dims(f"{k}={v}" for k, v in _values(table, "dim", place).items()),
        constants=_values(table, "const", place),
        outputs=_texts(table, "outputs", place),
    )
    if "target" not in table:
        return settings
    if not isinstance(target := table["target"], str):
        raise DoctorError(f'target in [{place}] must be text, such as "aidge-0.10"')
    is_file = target.endswith(".json") or (root / target).is_file()
    return replace(settings, target=str(root / target) if is_file else target.strip())


def _table(value: object, place: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise DoctorError(f"{place} must be a table, not {value!r}")
    return value


def _texts(table: dict[str, Any], key: str, place: str) -> tuple[str, ...]:
    value = table.get(key, [])
    items = [value] if isinstance(value, str) else value
    if not isinstance(items, list) or not all(isinstance(item, str) for item in items):
        raise DoctorError(f"{key} in [{place}] must be a list of names in quotes, not {value!r}")
    return tuple(items)


def _values(table: dict[str, Any], key: str, place: str) -> dict[str, str]:
    """Each value as it would be typed on the command line, so that one parser reads both."""
    entries = _table(table.get(key, {}), f"{place}.{key}")
    for name, value in entries.items():
        if isinstance(value, dict):
            example = f"{name}.{next(iter(value), '1')}"
            raise DoctorError(f'in {place}.{key}, a name with a dot needs quotes: "{example}"')
    return {name: _as_typed(value) for name, value in entries.items()}


def _as_typed(value: object) -> str:
    if isinstance(value, list):
        return ",".join(map(_as_typed, value))
    return str(value).lower() if isinstance(value, bool) else str(value)
