"""What several commands share. A request's options become flags here, so none is listed twice."""

import inspect
import re
import sys
from collections.abc import Callable, Sequence
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from doctor.request.options import Option, options_of
from doctor.request.values import FLAG, TextOrJson

Command = Callable[..., None]


Verbose = Annotated[bool, typer.Option("--verbose", "-v", help="Log every step in detail.")]
ResultArgument = Annotated[Path, typer.Argument(metavar="DIR", help="A result of `doctor fix`.")]
On = Annotated[
    str | None,
    typer.Option("--on", metavar="USER@HOST", help="Run the program on this board, through ssh."),
]
Quiet = Annotated[bool, typer.Option("--quiet", "-q", help="Show no progress.")]
Jobs = Annotated[
    int, typer.Option("--jobs", "-j", min=1, help="Models at once.", show_default="one per core")
]
OutputFormat = Annotated[TextOrJson, typer.Option("--format", help="How to print the result.")]
_OPTION = re.compile(r"--|-[hqv]+$|-[qv]*[jo]")  # a tensor's name may start with a dash too


def with_flags(requests: type | tuple[type, ...], *only: str) -> Callable[[Command], Command]:
    """Adds the requests' flags to a command, whose `**given` then holds those that were typed."""
    options = {
        name: each
        for request in (requests if isinstance(requests, tuple) else [requests])
        for name, each in options_of(request).items()
        if name in only or not only
    }
    undoable = [name for name, each in options.items() if each.kind is FLAG]

    def decorate(command: Command) -> Command:
        @wraps(command)
        def call(**arguments: Any) -> None:
            typed = {name: arguments.pop(name) for name in options}
            given = {k: options[k].kind.parse(v) for k, v in typed.items() if v not in (None, [])}
            given |= {name: False for name in undoable if arguments.pop(f"no_{name}")}
            command(**arguments, **given)

        *own, _ = inspect.signature(command).parameters.values()
        flags = [_parameter(name, option) for name, option in options.items()]
        flags += [_opposite(name, options[name]) for name in undoable]
        vars(call)["__signature__"] = inspect.Signature([*own, *flags])
        return call

    return decorate


def _parameter(name: str, option: Option) -> inspect.Parameter:
    words = option.usage.split()
    flag = typer.Option(
        *(word for word in words if word.startswith("-")),
        metavar=None if words[-1].startswith("-") else words[-1],
        help=option.help + (f" Default: {option.default}" if option.default else ""),
        rich_help_panel=option.panel,
    )
    annotation: Any = Annotated[option.kind.typed_as | None, flag]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )


def _opposite(name: str, option: Option) -> inspect.Parameter:
    """It undoes a setting. It is hidden, as a column of these would crowd the help."""
    annotation = Annotated[bool, typer.Option(f"--no-{option.name}", hidden=True)]
    return inspect.Parameter(
        f"no_{name}", inspect.Parameter.KEYWORD_ONLY, default=False, annotation=annotation
    )


def taken_for(request: type, given: dict[str, Any]) -> dict[str, Any]:
    """Removes the request's options from those given, and returns them."""
    return {name: given.pop(name) for name in options_of(request) if name in given}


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
