"""Options that several commands share, and their parsers.

Input names may contain `:`, `.`, `/` and `=`, so `NAME=VALUE` is split at the last `=`.
"""

import re
import sys
from collections.abc import Iterable, Sequence
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from doctor.errors import DoctorError

MODEL_PANEL = "Model"

Models = Annotated[
    list[Path],
    typer.Argument(metavar="MODEL...", help="ONNX files.", show_default=False, readable=False),
]
Shape = Annotated[
    list[str] | None,
    typer.Option(
        "--shape",
        metavar="NAME=1,3,96,96",
        help="Fix an input's shape.",
        rich_help_panel=MODEL_PANEL,
    ),
]
Dim = Annotated[
    list[str] | None,
    typer.Option(
        "--dim",
        metavar="NAME=N",
        help="Fix a named dimension wherever it appears.",
        rich_help_panel=MODEL_PANEL,
    ),
]
Const = Annotated[
    list[str] | None,
    typer.Option(
        "--const",
        metavar="NAME=VALUE",
        help="Turn an input into a constant.",
        rich_help_panel=MODEL_PANEL,
    ),
]
Outputs = Annotated[
    list[str] | None,
    typer.Option(
        "--outputs",
        metavar="NAME...",
        help="Cut the model so that these tensors are its outputs.",
        rich_help_panel=MODEL_PANEL,
    ),
]
TargetName = Annotated[
    str | None,
    typer.Option(
        "--target",
        metavar="NAME|FILE",
        help="The exporter to repair for, such as aidge-0.10, or a file saved by `doctor probe`.",
        rich_help_panel=MODEL_PANEL,
    ),
]
Ignore = Annotated[
    list[str] | None,
    typer.Option(
        "--ignore", metavar="RULE", help="Switch a rule off.", rich_help_panel=MODEL_PANEL
    ),
]
AidgePython = Annotated[
    Path | None,
    typer.Option(
        "--aidge-python",
        metavar="PATH",
        help="Use the Aidge of this Python interpreter. It needs nothing of doctor's.",
    ),
]
Verbose = Annotated[bool, typer.Option("--verbose", "-v", help="Log every step in detail.")]
Quiet = Annotated[bool, typer.Option("--quiet", "-q", help="Show no progress.")]


class LogFormat(StrEnum):
    TEXT = "text"
    JSON = "json"


LogFormatChoice = Annotated[
    LogFormat, typer.Option("--log-format", help="How to write progress and logs to stderr.")
]

_OPTION = re.compile(r"--|-[hqv]+$|-[qv]*[jo]")  # a tensor's name may start with a dash too
_SIZE_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "ki": 2**10, "mi": 2**20, "gi": 2**30}


def parse_pairs(option: str, example: str, texts: Iterable[str] | None) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for text in texts or ():
        name, equals, value = text.rpartition("=")
        if not equals or not name:
            raise DoctorError(f"{option} takes {example}, not {text!r}")
        if pairs.setdefault(name, value) != value:
            raise DoctorError(f"{option} gives {name!r} two values: {pairs[name]!r} and {value!r}")
    return pairs


def parse_shapes(texts: Iterable[str] | None) -> dict[str, tuple[int, ...]]:
    """`x=1,3,96,96`; also `x=1x3x96x96`, `x=[1,3]`, and `x=` for a scalar."""
    shapes = {}
    for name, value in parse_pairs("--shape", "NAME=1,3,96,96", texts).items():
        inner = value.strip().strip("[]()").rstrip(", ")
        sizes = re.split(r"[,x]", inner) if inner else []
        shapes[name] = tuple(_positive("--shape", name, size) for size in sizes)
    return shapes


def parse_dims(texts: Iterable[str] | None) -> dict[str, int]:
    pairs = parse_pairs("--dim", "NAME=N", texts)
    return {name: _positive("--dim", name, value) for name, value in pairs.items()}


def parse_constants(texts: Iterable[str] | None) -> dict[str, str]:
    """Values stay text: only the model knows their type."""
    return parse_pairs("--const", "NAME=VALUE", texts)


def parse_size(option: str, text: str | None) -> int | None:
    """`262144`, `256KiB` or `1.5MB`, in bytes."""
    if text is None:
        return None
    match = re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]+)?) ?([kmg]i?)?b?", text.strip().lower())
    if not match:
        raise DoctorError(f"{option} takes a size such as 256KiB or 2MB, not {text!r}")
    return int(float(match[1]) * _SIZE_UNITS[match[2] or ""])


def spread_outputs(arguments: Sequence[str]) -> list[str]:
    """Rewrites `--outputs a b` as `--outputs a --outputs b`, which typer can parse.

    The list ends at the next option or `.onnx` file.
    """
    spread: list[str] = []
    for position, argument in enumerate(arguments):
        if argument == "--":
            return [*spread, *arguments[position:]]
        in_list = spread[-2:-1] == ["--outputs"]
        if in_list and not _OPTION.match(argument) and not argument.lower().endswith(".onnx"):
            spread.append("--outputs")
        spread.append(argument)
    return spread


def write(text: str) -> None:
    """To stdout, whose code page may lack a character of a node's name."""
    encoding = sys.stdout.encoding or "utf-8"
    typer.echo(text.encode(encoding, "backslashreplace").decode(encoding), nl=False)


def _positive(option: str, name: str, text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,18}", text.strip()) or int(text) == 0:
        raise DoctorError(f"{option} {name}: {text!r} is not a positive whole number")
    return int(text)
