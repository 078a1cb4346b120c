"""The kinds of value that options take: how each is checked, and how it is read from text."""

import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from annotated_types import Ge, Interval

from doctor.errors import DoctorError
from doctor.reports.wording import one_line
from doctor.request.parsing import parse_dims, parse_pairs, parse_shapes, rule_names


class Until(StrEnum):
    """The last stage to run."""

    REWRITE = "rewrite"
    EXPORT = "export"
    VERIFY = "verify"


class Kernels(StrEnum):
    """Whose kernels the program has."""

    AUTO = "auto"
    AIDGE = "aidge"
    TUNED = "tuned"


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

    def checked(self, label: str, value: Any) -> Any:
        from pydantic import TypeAdapter  # it would slow a lint without options by a tenth

        try:
            return TypeAdapter(self.type).validate_python(self.prepare(value))
        except (ValueError, TypeError, OverflowError):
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
    from doctor.exporter.sizes import parse_size

    return parse_size(size)


FLAG = ValueKind("True or False", bool, bool)
TEXT = ValueKind("text", str, str)
PATH = ValueKind("a path or a name", str, str, _path)
PATHS = ValueKind(
    "a path or a list of paths", tuple[str, ...], prepare=lambda v: [*map(_path, _listed(v))]
)
NAMES = ValueKind("a name or a list of names", tuple[str, ...], prepare=_listed)
RULE_NAMES = ValueKind(NAMES.wanted, NAMES.type, prepare=_listed, parse=rule_names)
SHAPES = _table("whole numbers, such as {'x': (1, 3)}", tuple[int, ...], parse_shapes)
DIMS = _table("whole numbers, such as {'batch': 1}", int, parse_dims)
CONSTANTS = _table("values, such as {'n': 8}", Any, partial(parse_pairs, "--const", "NAME=VALUE"))
STATE = _table("names, such as {'h': 'next_h'}", str, partial(parse_pairs, "--state", "IN=OUT"))
STAGE = ValueKind(", ".join(Until), Until, Until)
KERNELS = ValueKind(", ".join(Kernels), Kernels, Kernels)
THREADS = ValueKind("a whole number from 1 to 64", Annotated[int, Interval(ge=1, le=64)], int)
FRACTION = ValueKind("a number above 0 and below 1", Annotated[float, Interval(gt=0, lt=1)], float)
COUNT = ValueKind("a whole number of at least 1", Annotated[int, Ge(1)], int, int)
SECONDS = ValueKind("some seconds", Annotated[float, Interval(gt=0, lt=math.inf)], float)
SIZE = ValueKind("a size such as 256KiB or 2MB", Annotated[int, Ge(0)] | None, str, _bytes)
SAMPLES = ValueKind(
    "a path or arrays", Any, Path, lambda v: Path(v) if isinstance(v, str | os.PathLike) else v
)
