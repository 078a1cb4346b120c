"""`doctor.fix`: repair one model, export it and verify the result."""

import math
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from doctor.errors import DoctorError
from doctor.reports.report import Report
from doctor.request import values as arguments
from doctor.request.requests import DEFAULT_MAX_ATTEMPTS, DEFAULT_TIME_LIMIT, Request, Until

if TYPE_CHECKING:
    from numpy import ndarray
    from numpy.typing import ArrayLike
    from onnx import ModelProto

StrPath = str | os.PathLike[str]


def fix(
    model: "StrPath | ModelProto",
    output: StrPath | None = None,
    *,
    shapes: Mapping[str, Sequence[int]] | None = None,
    dims: Mapping[str, int] | None = None,
    constants: "Mapping[str, ArrayLike] | None" = None,
    outputs: Iterable[str] = (),
    ignore: Iterable[str] = (),
    target: StrPath | None = None,
    keep_dynamic: bool = False,
    until: str = "verify",
    tolerance: float | None = None,
    inputs: "StrPath | ndarray | Mapping[str, ndarray] | None" = None,
    simplify: bool = False,
    max_attempts: int = DEFAULT_MAX_ATTEMPTS,
    time_limit: float = DEFAULT_TIME_LIMIT,
    name: str = "model",
    channels_last: bool = False,
    board: str = "host",
    state: Mapping[str, str] | None = None,
    max_ram: int | None = None,
    max_flash: int | None = None,
    aidge_python: StrPath | None = None,
) -> Report:
    """Writes fixed.onnx, cpp/ and the reports into `output`, and returns the report.

    `output` defaults to `<model>.doctor` beside the file; a ModelProto needs one. The other
    arguments are the options of `doctor fix`; budgets are in bytes and the limit in seconds.

    A model that cannot be repaired or verified is a result: see `Report.verdict`. Only bad
    arguments, unreadable files, a child that was killed and a bug in doctor raise, as DoctorError.
    The model itself is never changed.
    """
    from doctor.pipeline.warm_aidge import warm_aidge

    if arguments.text("until", until) not in tuple(Until):
        raise DoctorError(f"--until takes {', '.join(Until)}, not {until!r}")
    options = replace(
        arguments.model_options(shapes, dims, constants, outputs),
        ignore=frozenset(arguments.names("ignore", ignore)),
        keep_dynamic=arguments.flag("keep_dynamic", keep_dynamic),
    )
    request = Request(
        options=options,
        until=Until(until),
        tolerance=_tolerance(tolerance),
        inputs=Path(inputs) if isinstance(inputs, str | os.PathLike) else inputs,
        simplify=arguments.flag("simplify", simplify),
        max_attempts=arguments.count("max_attempts", max_attempts, "a whole number"),
        time_limit=arguments.number("time_limit", time_limit, "a number of seconds"),
        name=arguments.text("name", name),
        channels_last=arguments.flag("channels_last", channels_last),
        board=arguments.text("board", board),
        state=arguments.state_pairs(state),
        max_ram=_budget("max_ram", max_ram),
        max_flash=_budget("max_flash", max_flash),
    )
    output = arguments.optional_path("output", output)
    target = arguments.optional_path("target", target)
    folder = default_folder(model) if output is None else Path(output)
    # Aidge starts first, so that its imports overlap ours.
    python = arguments.optional_path("aidge_python", aidge_python)
    aidge = warm_aidge(python) if until != Until.REWRITE or python is not None else None

    from doctor.commands.fix_job import run_job, user_errors
    from doctor.pipeline.targets import choose_target

    with user_errors():
        return run_job(model, folder, request, choose_target(target, aidge, python), aidge)


def _tolerance(value: object) -> float | None:
    return None if value is None else arguments.number("tolerance", value, "a number")


def _budget(argument: str, value: object) -> int | None:
    if value is None or (isinstance(value, float) and value == math.inf):
        return None
    return arguments.count(argument, value, "a number of bytes, such as 256 * 1024")


def default_folder(model: "StrPath | ModelProto") -> Path:
    if not isinstance(model, str | os.PathLike):
        raise DoctorError("a model given in memory needs an output folder")
    path = Path(model)
    return path.parent / f"{path.stem}.doctor"
