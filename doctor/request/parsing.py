"""Reads option values as people type them.

Input names may contain `:`, `.`, `/` and `=`, so `NAME=VALUE` is split at the last `=`.
"""

import re
from collections.abc import Iterable

from doctor.errors import DoctorError


def parse_pairs(option: str, example: str, texts: Iterable[str]) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for text in texts:
        name, equals, value = text.rpartition("=")
        if not equals or not name:
            raise DoctorError(f"{option} takes {example}, not {text!r}")
        if pairs.setdefault(name, value) != value:
            raise DoctorError(f"{option} gives {name!r} two values: {pairs[name]!r} and {value!r}")
    return pairs


def parse_shapes(texts: Iterable[str]) -> dict[str, tuple[int, ...]]:
    """`x=1,3,96,96`; also `x=1x3x96x96`, `x=[1,3]`, and `x=` for a scalar."""
    shapes = {}
    for name, value in parse_pairs("--shape", "NAME=1,3,96,96", texts).items():
        inner = value.strip().strip("[]()").rstrip(", ")
        sizes = re.split(r"[,x]", inner) if inner else []
        shapes[name] = tuple(_positive("--shape", name, size) for size in sizes)
    return shapes


def parse_dims(texts: Iterable[str]) -> dict[str, int | tuple[int, int]]:
    pairs = parse_pairs("--dim", "NAME=N or NAME=1..N", texts)
    return {name: parse_dim(name, value) for name, value in pairs.items()}


def parse_dim(name: str, text: str) -> int | tuple[int, int]:
    """`8`, or a range with both its ends, such as `1..128`."""
    if ends := re.fullmatch(r"\s*([0-9]{1,18})\s*\.\.\s*([0-9]{1,18})\s*", text):
        return int(ends[1]), int(ends[2])
    if ".." in text:
        raise DoctorError(f"--dim {name}: {text!r} is not a range with both ends, such as 1..128")
    return _positive("--dim", name, text)


def rule_names(texts: Iterable[str]) -> tuple[str, ...]:
    """Rules may be listed one by one, or with commas."""
    return tuple(name for text in texts for name in text.replace(",", " ").split())


def _positive(option: str, name: str, text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,18}", text.strip()) or int(text) == 0:
        raise DoctorError(f"{option} {name}: {text!r} is not a positive whole number")
    return int(text)
