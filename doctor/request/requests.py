"""Every option, once: the API's keywords, the flags and the settings' keys are made from these."""

from __future__ import annotations

import functools
import inspect
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

from doctor.errors import DoctorError, as_doctor_errors
from doctor.request import values
from doctor.request.options import Checked, option
from doctor.request.outside_rules import load_rules
from doctor.request.values import Kernels, Precision, Until
from doctor.rules.options import Options

if TYPE_CHECKING:
    from numpy import ndarray
    from numpy.typing import ArrayLike
    from onnx import ModelProto

StrPath = str | os.PathLike[str]
P = ParamSpec("P")
R = TypeVar("R")
T = TypeVar("T")
_MODEL, _CHECK, _LOOP, _CODE = "Model", "Verification", "Repair loop", "Generated code"
_PIXELS, _BYTES = "Pixels", "Quantizing"
CLOSE_SELECTION = "close-selection"
"""The rule that puts in seams."""


@dataclass(frozen=True)
class _ModelRequest(Checked):
    model: StrPath | ModelProto
    _: KW_ONLY
    shapes: Mapping[str, Sequence[int]] | None = option(
        values.SHAPES, "--shape NAME=1,3,96,96", "Fix an input's shape.", _MODEL
    )
    dims: Mapping[str, int | tuple[int, int]] | None = option(
        values.DIMS,
        "--dim NAME=N",
        "Fix a named dimension everywhere. With NAME=1..N, one program takes every size up to N.",
        _MODEL,
    )
    constants: Mapping[str, ArrayLike] | None = option(
        values.CONSTANTS, "--const NAME=VALUE", "Make an input constant.", _MODEL
    )
    outputs: Iterable[str] = option(
        values.NAMES, "--outputs NAME...", "Cut at these tensors.", _MODEL, ()
    )
    max_rows: int | None = option(
        values.COUNT,
        "--max-rows N",
        "The most rows in a result whose length depends on the data.",
        _MODEL,
    )
    precision: str = option(
        values.PRECISION,
        "--precision",
        "float32 narrows a model's doubles, for a file that an unmodified Aidge exports. "
        "float16 lets a Pi 5 sum in half precision, in the layers that can bear it.",
        _MODEL,
        Precision.MODEL,
    )
    target: StrPath | None = option(
        values.TARGET,
        "--target NAME|FILE",
        "The exporter to repair for, such as aidge-0.10, or a file saved by `doctor probe`.",
        _MODEL,
    )
    rules: StrPath | Iterable[StrPath] = option(
        values.PATHS,
        "--rules FILE",
        "Run this Python file, and use its rules.",
        _MODEL,
        (),
        runs_code=True,
    )

    @property
    def fixed_dims(self) -> dict[str, int]:
        return {name: size for name, size in (self.dims or {}).items() if isinstance(size, int)}

    @property
    def ranges(self) -> dict[str, tuple[int, int]]:
        """Sorted, so that the C API does not depend on the order of the options."""
        dims = sorted((self.dims or {}).items())
        return {name: ends for name, ends in dims if isinstance(ends, tuple)}

    def _engine_options(self, **more: Any) -> Options:
        return Options(
            shapes={name: tuple(shape) for name, shape in (self.shapes or {}).items()},
            dims=self.fixed_dims,
            ranges=self.ranges,
            constants=self.constants or {},
            outputs=tuple(self.outputs),
            max_rows=self.max_rows,
            narrows_doubles=self.precision is Precision.FLOAT32,
            rules=load_rules(self.rules),
            **more,
        )


@dataclass(frozen=True, kw_only=True)
class LintRequest(_ModelRequest):
    select: Iterable[str] = option(
        values.RULE_NAMES, "--select RULE", "Show only these rules.", default=()
    )
    ignore: Iterable[str] = option(
        values.RULE_NAMES, "--ignore RULE", "Hide these rules.", default=()
    )

    @functools.cached_property
    def options(self) -> Options:
        return self._engine_options()


@dataclass(frozen=True)
class FixRequest(_ModelRequest):
    output: StrPath | None = option(
        values.PATH, "--output -o DIR", "Where the results go. Default: MODEL.doctor"
    )
    _: KW_ONLY
    until: str = option(values.STAGE, "--until", "The last stage to run.", default=Until.VERIFY)
    # Not the settings' `ignore`: hiding a finding from lint must not switch its repair off.
    ignore: Iterable[str] = option(
        values.RULE_NAMES, "--ignore RULE", "Switch a rule off.", _MODEL, (), setting="fix-ignore"
    )
    keep_dynamic: bool = option(
        values.FLAG, "--keep-dynamic", "Pin no size. Needs --until rewrite.", _MODEL, default=False
    )
    image: str | Iterable[str] = option(
        values.NAMES,
        "--image INPUT[=WIDTHxHEIGHT]",
        "The C API takes a camera's uint8 rows of this size, and the model resizes them.",
        _PIXELS,
        default=(),
    )
    mean: Sequence[float] | None = option(
        values.MEAN, "--mean R,G,B", "Subtracted from pixels of 0 to 1. Default: 0", _PIXELS
    )
    std: Sequence[float] | None = option(
        values.DEVIATION, "--std R,G,B", "What they are then divided by. Default: 1", _PIXELS
    )
    bgr: bool = option(
        values.FLAG, "--bgr", "The camera gives blue first, as OpenCV does.", _PIXELS, default=False
    )
    model_bgr: bool = option(
        values.FLAG,
        "--model-bgr",
        "The model takes blue first, as Caffe's do. --mean and --std are in its order.",
        _PIXELS,
        default=False,
    )
    tolerance: float | None = option(
        values.FRACTION,
        "--tolerance 1e-3",
        "An output's largest difference over its largest expected value. "
        "Default: 1e-3, or wider for float16 and quantized models.",
        _CHECK,
    )
    inputs: StrPath | ndarray | Mapping[str, ndarray] | None = option(
        values.SAMPLES,
        "--inputs PATH",
        "Verify on your own samples: a .npy, a .npz, or a folder of photographs.",
        _CHECK,
    )
    store_inputs: bool = option(
        values.FLAG,
        "--store-inputs",
        "Put three of those samples into cpp/check/, in place of generated ones.",
        _CHECK,
        default=False,
    )
    quantize: str | None = option(
        values.QUANTIZE,
        "--quantize",
        "int8 calibrates on --inputs, and ships an integer program. "
        "weights needs no samples, and stores only the weights in 8 bits.",
        _BYTES,
    )
    labels: StrPath | ArrayLike | None = option(
        values.SAMPLES,
        "--labels FILE",
        "The right class of each sample, in a CSV or a .npy, for the accuracy before and after.",
        _BYTES,
    )
    max_loss: float | None = option(
        values.LOSS,
        "--max-loss POINTS",
        "Fail past this loss. Default: 1 point of accuracy, 5% of the boxes, or 10% as noise.",
        _BYTES,
    )
    simplify: bool = option(
        values.FLAG, "--simplify", "Run onnxsim once before the rules.", _LOOP, default=False
    )
    max_attempts: int = option(
        values.COUNT, "--max-attempts N", "Ways to try. 1 only diagnoses.", _LOOP, default=8
    )
    time_limit: float = option(
        values.SECONDS,
        "--time-limit SECONDS",
        "For the search of --quantize, and again from the first failure on.",
        _LOOP,
        default=300,
    )
    name: str = option(
        values.TEXT, "--name PREFIX", "The prefix of the C API.", _CODE, default="model"
    )
    board: str = option(
        values.BOARD,
        "--board NAME|FILE",
        "Build and verify for rpi3, rpi4b, rpi5, rpi-zero2w, rpi-armhf, cortex-m4, cortex-m7, "
        "cortex-m33, cortex-m55, or a board in a .toml file.",
        _CODE,
        default="host",
    )
    kernels: str = option(
        values.KERNELS,
        "--kernels",
        "auto ships doctor's tuned kernels, and Aidge's own if those do worse. "
        "tuned skips the run through Aidge's, which shows that fixed.onnx is portable.",
        _CODE,
        default=Kernels.AUTO,
    )
    threads: int = option(
        values.THREADS,
        "--threads N",
        "Cores for one inference, such as a Pi's 4.",
        _CODE,
        default=1,
    )
    channels_last: bool = option(
        values.FLAG, "--channels-last", "The C API takes images as NHWC.", _CODE, default=False
    )
    state: Mapping[str, str] | None = option(
        values.STATE,
        "--state IN=OUT",
        "Keep this output inside as the next input. A * in both names stands for the same text.",
        _CODE,
    )
    max_ram: int | None = option(
        values.SIZE, "--max-ram SIZE", "Fit into this much RAM, such as 256KiB, or fail.", _CODE
    )
    max_flash: int | None = option(
        values.SIZE, "--max-flash SIZE", "Fail above this much of weights and code.", _CODE
    )
    aidge_python: StrPath | None = option(
        values.INTERPRETER,
        "--aidge-python PATH",
        "Use the Aidge of this Python interpreter.",
        runs_code=True,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.keep_dynamic and self.until is not Until.REWRITE:
            raise DoctorError("--keep-dynamic needs --until rewrite: the C++ has fixed shapes")
        if not self.image and (self.mean or self.std or self.bgr or self.model_bgr):
            raise DoctorError(
                "--mean, --std, --bgr and --model-bgr need --image, to name the input"
            )
        if self.threads > 1 and self.kernels is Kernels.AIDGE:
            raise DoctorError("--threads needs the tuned kernels, which --kernels aidge leaves out")
        if self.precision is Precision.FLOAT16 and self.kernels is Kernels.AIDGE:
            raise DoctorError("--precision float16 needs the tuned kernels, not --kernels aidge")
        if self.max_ram is not None and self.until is Until.REWRITE:
            raise DoctorError("--max-ram needs the export, which --until rewrite leaves out")
        if self.max_flash is not None and self.until is not Until.VERIFY:
            raise DoctorError(f"--max-flash needs the build, which --until {self.until} leaves out")
        self._check_ranges()
        self._check_quantizing()

    def _check_ranges(self) -> None:
        conflicts = {
            "--keep-dynamic": self.keep_dynamic,
            "--kernels aidge": self.kernels is Kernels.AIDGE,
            "--channels-last": self.channels_last,
            "--quantize": self.quantize,
        }
        for other in filter(conflicts.get, conflicts if self.ranges else ()):
            raise DoctorError(f"a range in --dim does not go with {other}; give one size")

    def _check_quantizing(self) -> None:
        if self.quantize is None:
            if self.labels is not None or self.max_loss:
                raise DoctorError("--labels and --max-loss are about the loss of --quantize")
            return
        if self.labels is not None and self.inputs is None:
            raise DoctorError("--labels needs --inputs, with the samples that they belong to")
        conflicts = {
            "--keep-dynamic": self.keep_dynamic,
            "--kernels aidge, which computes in float": self.kernels is Kernels.AIDGE,
            "--precision float16": self.precision is Precision.FLOAT16,
        }
        for other in filter(conflicts.get, conflicts):
            raise DoctorError(f"--quantize does not go with {other}")

    @property
    def most_photographs(self) -> int:
        """A check needs fewer than it takes to measure a loss."""
        return 600 if self.quantize else 200

    @functools.cached_property
    def options(self) -> Options:
        # A stream is compared whole, so its state must not pass through a seam.
        ignore = frozenset(self.ignore)
        if self.state:
            ignore |= {CLOSE_SELECTION}
        return self._engine_options(ignore=ignore, keep_dynamic=self.keep_dynamic)


def public(request: Callable[P, R]) -> Callable[[Callable[[R], T]], Callable[P, T]]:
    """Makes a function of a request into one of its fields, which raises only DoctorError."""

    def decorate(command: Callable[[R], T]) -> Callable[P, T]:
        @functools.wraps(command)
        def call(*arguments: P.args, **keywords: P.kwargs) -> T:
            checked = request(*arguments, **keywords)
            with as_doctor_errors():
                return command(checked)

        result = inspect.signature(command).return_annotation
        vars(call)["__signature__"] = inspect.signature(request).replace(return_annotation=result)
        return call

    return decorate
