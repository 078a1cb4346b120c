"""Checks what a caller of the Python API passes. Each function raises DoctorError."""

import os
from collections.abc import Iterable, Mapping
from numbers import Integral, Real
from typing import Any, NoReturn

from doctor.errors import DoctorError, one_line
from doctor.rules.options import Options


def model_options(shapes: Any, dims: Any, constants: Any, outputs: Any) -> Options:
    return Options(
        shapes={
            name: _shape(name, shape)
            for name, shape in _by_name("shapes", shapes, "{'x': (1, 3)}").items()
        },
        dims={name: _size(size) for name, size in _by_name("dims", dims, "{'batch': 1}").items()},
        constants=_by_name("constants", constants, "{'rate': 16000}"),
        outputs=names("outputs", outputs),
    )


def state_pairs(state: Any) -> dict[str, str]:
    return {
        name: text("state", value)
        for name, value in _by_name("state", state, "{'h': 'next_h'}").items()
    }


def names(argument: str, value: Any) -> tuple[str, ...]:
    if isinstance(value, str):
        return (value,)
    listed = tuple(value) if isinstance(value, Iterable) else (value,)
    if not all(isinstance(name, str) for name in listed):
        _refuse(argument, "a name or a list of names", value)
    return tuple(map(str, listed))


def text(argument: str, value: Any) -> str:
    return value if isinstance(value, str) else _refuse(argument, "text", value)


def number(argument: str, value: Any, unit: str) -> float:
    return float(value) if isinstance(value, Real) else _refuse(argument, unit, value)


def count(argument: str, value: Any, unit: str) -> int:
    is_finite = isinstance(value, Real) and abs(float(value)) < float("inf")
    return int(value) if is_finite else _refuse(argument, unit, value)


def flag(argument: str, value: Any) -> bool:
    is_plain = value is None or isinstance(value, Integral) or type(value).__name__ == "bool"
    return bool(value) if is_plain else _refuse(argument, "True or False", value)


def optional_path(argument: str, value: Any) -> str | None:
    if value is None:
        return None
    path = os.fspath(value) if isinstance(value, str | os.PathLike) else None
    is_usable = isinstance(path, str) and "\0" not in path
    return path if is_usable else _refuse(argument, "a path", value)


def _by_name(argument: str, value: Any, example: str) -> dict[str, Any]:
    try:
        table = dict(() if value is None else value)
    except (TypeError, ValueError):
        table = {None: None}
    if not all(isinstance(name, str) for name in table):
        _refuse(argument, f"a dictionary such as {example}", value)
    return table


def _shape(name: str, value: Any) -> tuple[int, ...]:
    is_list = isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)
    if not is_list or getattr(value, "ndim", 1) == 0:
        _refuse(f"shapes[{name!r}]", "a list of sizes", value)
    return tuple(map(_size, value))


def _size(value: Any) -> int:
    """As a Python int: the engine takes any other for the name of a dynamic dimension."""
    if not isinstance(value, Integral) or isinstance(value, bool):
        raise DoctorError(f"a size is a whole number, not {one_line(repr(value), 80)}")
    return int(value)


def _refuse(argument: str, wanted: str, value: Any) -> NoReturn:
    raise DoctorError(f"`{argument}` takes {wanted}, not {one_line(repr(value), 80)}")
