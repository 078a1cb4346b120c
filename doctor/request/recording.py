"""A request's options as the report keeps them: by flag, with paths from the result folder."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from doctor.request.options import Option, options_of
from doctor.request.requests import FixRequest
from doctor.request.values import SAMPLES

Recorded = Mapping[str, Any]


def recorded_options(request: FixRequest, folder: Path) -> dict[str, Any]:
    """Those that are not at their default, but for `-o` and arrays."""
    recorded = {}
    for name, option in options_of(request).items():
        value = getattr(request, name)
        if name == "output" or (option.kind is SAMPLES and not isinstance(value, Path)):
            continue
        if name == "constants" and value:
            value = {key: _as_text(each) for key, each in value.items()}
        if name == "dims" and value:
            value = value | {key: f"{low}..{high}" for key, (low, high) in request.ranges.items()}
        if value != option.default and value != {}:
            moved = option.kind.with_paths(value, Path(), lambda path: seen_from(folder, path))
            recorded[option.name] = moved
    return json.loads(json.dumps(recorded))


def restored_options(recorded: Recorded, folder: Path) -> dict[str, Any]:
    """The keywords of a FixRequest again. Those that would run code are left out."""
    return {
        name: _from_here(option, recorded[option.name], folder)
        for name, option in options_of(FixRequest).items()
        if option.name in recorded and not option.runs_code
    }


def as_seen_from_here(recorded: Recorded, folder: Path) -> dict[str, Any]:
    by_name = {option.name: option for option in options_of(FixRequest).values()}
    return {
        name: _from_here(by_name[name], value, folder) if name in by_name else value
        for name, value in recorded.items()
    }


def seen_from(folder: Path, path: Path) -> str:
    """Relative, so that a project can move with its results. The file itself may be a link."""
    place, start = path.parent.resolve() / path.name, folder.resolve()
    return os.path.relpath(place, start) if place.drive == start.drive else str(place)


def found_from(folder: Path, recorded: str) -> Path:
    return Path(seen_from(Path(), folder / recorded))


def _from_here(option: Option, value: Any, folder: Path) -> Any:
    return option.kind.with_paths(value, folder, lambda path: seen_from(Path(), path))


def _as_text(constant: Any) -> str:
    if isinstance(constant, str):
        return constant
    return json.dumps(constant, default=lambda a: a.tolist() if hasattr(a, "tolist") else repr(a))
