"""The kinds of value that options take: how each is checked, and how it is read from text."""

import math
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import StrEnum
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from annotated_types import Ge, Interval

from doctor.errors import DoctorError
from doctor.reports.wording import one_line
from doctor.request.parsing import parse_dim, parse_dims, parse_pairs, parse_shapes, rule_names


class Until(StrEnum):
    """The last stage to run."""

    REWRITE = "rewrite"
    EXPORT = "export"
    VERIFY = "verify"


class Precision(StrEnum):
    """Whether the program may compute with fewer digits than the model."""

    MODEL = "model"
    FLOAT32 = "float32"
    FLOAT16 = "float16"


class Quantize(StrEnum):
    """What becomes bytes."""

    INT8 = "int8"
    WEIGHTS = "weights"


class Kernels(StrEnum):
    """Whose kernels the program has."""

    AUTO = "auto"
    AIDGE = "aidge"
    TUNED = "tuned"


class TextOrJson(StrEnum):
    TEXT = "text"
    JSON = "json"


class FailOn(StrEnum):
    """The least finding that fails a lint."""

    ERROR = "error"
    BLOCKER = "blocker"


@dataclass(frozen=True)
class ValueKind:
    wanted: str
    """Ends the sentence "the option takes ..."."""
    type: Any
    """What pydantic makes of the value, after `prepare`."""
    typed_as: Any = list[str]
    """What the command line takes."""
    prepare: Callable[[Any], Any] = lambda value: value
    parse: Callable[[Any], Any] = lambda value: value
    """From `typed_as` to the value that Python would pass."""
    is_path: Callable[[Path], bool] | None = None
    """Whether a value names a file or a folder, as opposed to something built in."""

    def with_paths(self, value: Any, base: Path, change: Callable[[Path], Any]) -> Any:
        """Changes each path in the value. They start at `base`."""
        if self.is_path and isinstance(value, tuple | list):
            return [self.with_paths(each, base, change) for each in value]
        if self.is_path and isinstance(value, str | Path) and self.is_path(base / value):
            return change(base / value)
        return value

    def checked(self, label: str, value: Any) -> Any:
        from pydantic import TypeAdapter  # it would slow a lint without options by a tenth

        try:
            return TypeAdapter(self.type).validate_python(self.prepare(value))
        except (ValueError, TypeError, ArithmeticError):
            given = one_line(repr(value), 80)
            raise DoctorError(f"{label} takes {self.wanted}, not {given}") from None


def _table(holding: str, entry: Any, parse: Callable[[Any], Any]) -> ValueKind:
    return ValueKind(f"a dictionary of {holding}", dict[str, entry], prepare=dict, parse=parse)


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str | os.PathLike) else value


def _path(value: Any) -> str:
    if "\0" in (path := os.fspath(value)):
        raise ValueError
    return path


def _bytes(size: Any) -> int | None:
    from doctor.exporter import sizes

    return sizes.parse_size(size)


def _sizes(given: Any) -> dict[str, Any]:
    """A range whose ends are the same is one size."""
    sizes = {}
    for name, size in dict(given).items():
        ends: Any = parse_dim(name, size) if isinstance(size, str) else size
        is_one = isinstance(ends, tuple | list) and len(ends) == 2 and ends[0] == ends[1]
        sizes[name] = ends[0] if is_one else ends
    return sizes


def _per_channel(value: Any) -> list[float]:
    """One number or three. As text they may be fractions, such as 1/255."""
    if isinstance(value, str):
        value = [Fraction(part) for part in value.strip("[]() ").split(",")]
    numbers = [float(each) for each in ([value] if isinstance(value, int | float) else value)]
    if len(numbers) not in (1, 3):
        raise ValueError
    return numbers


FLAG = ValueKind("True or False", bool, bool)
TEXT = ValueKind("text", str, str)
PATH = ValueKind("a path or a name", str, str, _path, is_path=lambda _: True)
PATHS = ValueKind(
    "a path or a list of paths",
    tuple[str, ...],
    prepare=lambda value: [*map(_path, _listed(value))],
    is_path=PATH.is_path,
)
TARGET = replace(PATH, is_path=lambda path: path.suffix == ".json" or os.path.isfile(path))  # noqa: PTH113
BOARD = replace(PATH, is_path=lambda path: path.suffix.lower() == ".toml")
INTERPRETER = replace(PATH, is_path=os.path.exists)
NAMES = ValueKind("a name or a list of names", tuple[str, ...], prepare=_listed)
RULE_NAMES = ValueKind(NAMES.wanted, NAMES.type, prepare=_listed, parse=rule_names)
SHAPES = _table("whole numbers, such as {'x': (1, 3)}", tuple[int, ...], parse_shapes)
DIMS = replace(
    _table(
        "whole numbers or ranges, such as {'batch': 1, 'length': (1, 128)}",
        int | tuple[int, int],
        parse_dims,
    ),
    prepare=_sizes,
)
CONSTANTS = _table("values, such as {'n': 8}", Any, partial(parse_pairs, "--const", "NAME=VALUE"))
STATE = _table("names, such as {'h': 'next_h'}", str, partial(parse_pairs, "--state", "IN=OUT"))
STAGE = ValueKind(", ".join(Until), Until, Until)
PRECISION = ValueKind(", ".join(Precision), Precision, Precision)
QUANTIZE = ValueKind(", ".join(Quantize), Quantize, Quantize)
LOSS = ValueKind("a number above 0 and up to 100", Annotated[float, Interval(gt=0, le=100)], float)
KERNELS = ValueKind(", ".join(Kernels), Kernels, Kernels)
THREADS = ValueKind("a whole number from 1 to 64", Annotated[int, Interval(ge=1, le=64)], int)
FRACTION = ValueKind("a number above 0 and below 1", Annotated[float, Interval(gt=0, lt=1)], float)
COUNT = ValueKind("a whole number of at least 1", Annotated[int, Ge(1)], int, int)
SECONDS = ValueKind("some seconds", Annotated[float, Interval(gt=0, lt=math.inf)], float)
SIZE = ValueKind("a size such as 256KiB or 2MB", Annotated[int, Ge(0)] | None, str, _bytes)
SAMPLES = ValueKind(
    "a path or arrays",
    Any,
    Path,
    lambda value: Path(_path(value)) if isinstance(value, str | os.PathLike) else value,
    is_path=PATH.is_path,
)
MEAN = ValueKind(
    "one number or three, from 0 to 1 and not to 255",
    tuple[Annotated[float, Interval(ge=0, le=1)], ...],
    str,
    _per_channel,
)
DEVIATION = replace(
    MEAN,
    wanted="one number or three, above 0 and up to 1, not to 255",
    type=tuple[Annotated[float, Interval(ge=1e-4, le=1)], ...],
)
FORMAT = ValueKind(", ".join(TextOrJson), TextOrJson, TextOrJson)
FAIL_ON = ValueKind(", ".join(FailOn), FailOn, FailOn)
