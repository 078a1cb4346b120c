"""A target: the facts about one version of the exporter, as data."""

import json
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from doctor.rules.errors import OptionError, unknown_name
from doctor.rules.records import Consequence

DEFAULT_TARGET = "aidge-0.10"
FORMAT_VERSION = 1
LAYOUT_MODELS = ("inherited", "by-rank", "by-script")
_FOLDER = Path(__file__).parent


@dataclass(frozen=True)
class Target:
    name: str
    measured_versions: tuple[str, ...]
    recipe: str
    """How the exporter is driven: `plain`, or `field` for the benchmark service's script."""
    kernels: frozenset[str]
    """Operators that the exporter imports and has a kernel for."""
    own_kernels: frozenset[str]
    """Operators that doctor can add a kernel for."""
    faults: frozenset[str]
    """The rules about the exporter's own faults that hold for this version."""
    layout: Mapping[str, str]
    """Each operator's effect on the layout states; see `layout.py`."""
    consequences: Mapping[str, str] = field(default_factory=dict)
    """Rules whose consequence here is not their usual one."""
    exempt: frozenset[str] = frozenset()
    """Rules that are switched off: the limit is gone, or another rule covers their cases."""
    layout_model: str = "inherited"
    """How tensors get their layout, which picks the analysis: one of `LAYOUT_MODELS`."""

    @property
    def has_non_finite_values(self) -> bool:
        """Without comparisons and Where, it chooses by arithmetic, which those would spoil."""
        return {"Where", "Equal", "Greater", "Less"} <= self.kernels

    def to_json(self) -> str:
        data = {k: sorted(v) if isinstance(v, frozenset) else v for k, v in asdict(self).items()}
        return json.dumps({"format_version": FORMAT_VERSION, **data}, indent=1) + "\n"


@cache
def built_in_targets() -> Mapping[str, Target]:
    return {path.stem: _read(path) for path in sorted(_FOLDER.glob("*.json"))}


def load_target(name: str | Path = DEFAULT_TARGET) -> Target:
    """A built-in target by name, or one that `doctor probe` saved."""
    if str(name) in built_in_targets():
        return built_in_targets()[str(name)]
    if Path(name).exists() or str(name).endswith(".json"):
        return _read(Path(name))
    raise unknown_name("target", str(name), built_in_targets())


def target_for_version(version: str) -> Target:
    """The newest built-in target that is not newer than this Aidge."""
    plain = [t for t in built_in_targets().values() if t.recipe == "plain"]
    plain.sort(key=lambda t: _release(t.measured_versions[0]))
    fitting = [t for t in plain if _release(t.measured_versions[0]) <= _release(version)]
    return fitting[-1] if fitting else plain[0]


def _release(version: str) -> tuple[int, ...]:
    return tuple(int(part) for part in re.findall(r"\d+", version)[:2])


def _read(path: Path) -> Target:
    try:
        data = json.loads(path.read_bytes())
        if data["format_version"] > FORMAT_VERSION:
            raise OptionError(f"{path} was saved by a newer doctor; upgrade to use it")
        return _parse(data)
    except OSError as error:
        raise OptionError(f"cannot read the target {path}: {error.strerror}") from None
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise OptionError(f"{path} is not a target saved by `doctor probe`: {cause}") from None


def _parse(data: dict[str, Any]) -> Target:
    if "extends" in data:
        data = {**json.loads((_FOLDER / f"{Path(data['extends']).name}.json").read_text()), **data}
    if (layout_model := data.get("layout_model", LAYOUT_MODELS[0])) not in LAYOUT_MODELS:
        raise ValueError(f"there is no layout model {layout_model!r}")
    return Target(
        name=str(data["name"]),
        measured_versions=tuple(data["measured_versions"]),
        recipe=str(data["recipe"]),
        kernels=frozenset(data["kernels"]),
        own_kernels=_own_kernels(data["own_kernels"]),
        faults=frozenset(data["faults"]),
        layout=dict(data["layout"]),
        consequences={k: Consequence(v) for k, v in data.get("consequences", {}).items()},
        exempt=frozenset(data.get("exempt", ())),
        layout_model=layout_model,
    )


def _own_kernels(listed: list[str]) -> frozenset[str]:
    """A saved target that takes doctor's kernels also takes those written since it was saved."""
    current = json.loads((_FOLDER / f"{DEFAULT_TARGET}.json").read_text())["own_kernels"]
    return frozenset([*listed, *current] if listed else ())
