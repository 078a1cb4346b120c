"""A built run_model."""

from __future__ import annotations

import json
import math
import re
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from doctor.exporter import processes
from doctor.exporter.boards import Board
from doctor.exporter.errors import RunFailed
from doctor.exporter.manifest import Manifest, read_manifest
from doctor.exporter.records import Latency, TensorSpec
from doctor.exporter.toolchain.launchers import Launch, Launcher

if TYPE_CHECKING:
    from numpy import ndarray

    Samples = Sequence[Sequence[ndarray]]
    Results = tuple[list[list[ndarray]], list[dict[str, ndarray]]]

STACK_KIB = 256  # what a user's thread is promised to be enough, so every run is held to it
_COUNTS, _SIZES, _TRACE = "counts.bin", "sizes.bin", "trace.bin"
_SAME_DRAWS = "--seed", "0"  # those that the reference has
_SAMPLES_IN_ONE_TIME_LIMIT = 6
_SAMPLE_BYTES_ON_A_MICROCONTROLLER = 1 << 20  # run_model holds all the samples of a run
_STACK_MARGIN = 1024  # for the C library's paths that depend on the data, as in sin(1e30)
_NOT_VALID = 3  # as in run_model.cpp
_SECONDS_BETWEEN_NEWS = 5


@dataclass(frozen=True)
class Program:
    """Tensors are in fixed.onnx's order, layout and types."""

    path: Path
    board: Board
    manifest: Manifest
    launcher: Launcher
    compiler: str = ""  # first line of its --version
    code_bytes: int = 0  # the model's machine code and tables, without the weights
    stack_kib: int | None = STACK_KIB
    is_parted: bool = False  # at its seams, each of which is then an input and an output
    may_exceed_limits: bool = False
    emulator_options: tuple[str, ...] = ()
    seconds_left: Callable[[], float] = lambda: math.inf
    """Bounds every run. It may raise when no time is left."""
    on_progress: Callable[[int, int], None] = lambda done, total: None
    """Hears of the samples that are done, under an emulator."""

    @property
    def emulated(self) -> bool:
        """It runs under qemu, so its times say nothing about the board."""
        return self.launcher.is_emulator

    @property
    def inputs(self) -> tuple[TensorSpec, ...]:
        return self.manifest.inputs + self._open_seams

    @property
    def outputs(self) -> tuple[TensorSpec, ...]:
        return self.manifest.outputs + self._open_seams

    @property
    def _open_seams(self) -> tuple[TensorSpec, ...]:
        return self.manifest.seams if self.is_parted else ()

    def parted(self) -> Program:
        return replace(self, is_parted=bool(self.manifest.seams))

    def run(self, samples: Samples, timeout: float = 600) -> list[list[ndarray]]:
        """Every output for every sample, from one process. Raises RunFailed."""
        return self._in_batches(samples, [], timeout)[0]

    def trace(self, samples: Samples, timeout: float = 600) -> Results:
        """As `run`, and for each sample the tensors that the program shows, by name."""
        options = ["--trace", _TRACE] if self.manifest.traced else []
        return self._in_batches(samples, options, timeout)

    def stream(self, frames: Samples, timeout: float = 600) -> list[list[ndarray]]:
        """From a zero state, one step a frame. State inputs and outputs are left out."""
        state = self.manifest.state
        inputs = [spec for spec in self.inputs if spec.name not in state]
        outputs = [spec for spec in self.outputs if spec.name not in state.values()]
        return self._infer(frames, inputs, outputs, ["--stream"], timeout)[0]

    def time(self, sample: Sequence[ndarray], repeat: int, timeout: float = 600) -> Latency:
        figures = self.measure(sample, repeat, timeout)
        return Latency(**{field.name: figures[field.name] for field in fields(Latency)})

    def measure(self, sample: Sequence[ndarray], repeat: int, timeout: float) -> dict[str, Any]:
        """What `run_model --repeat` prints."""
        if (figures := re.search(r"(?m)^\{.*", self.repeat(sample, repeat, timeout))) is None:
            raise RunFailed("run_model printed no times")
        return json.loads(figures[0])

    def stack_bytes(self, timeout: float = 600) -> int:
        """What one inference takes on a microcontroller, whose run_model watches its stack."""
        if (used := re.search(r"stack used: (\d+)", self.repeat([], 1, timeout))) is None:
            raise RunFailed("run_model did not say how much stack it used")
        return int(used[1]) + _STACK_MARGIN

    def repeat(self, sample: Sequence[ndarray], repeat: int, timeout: float = 600) -> str:
        """What run_model prints. An empty sample stands for zeros."""
        with tempfile.TemporaryDirectory(prefix="doctor-run-") as scratch:
            files = _write_tensors(Path(scratch), "input", self.inputs, [sample]) if sample else []
            arguments = [*_flags("--input", files), "--repeat", str(repeat)]
            if sample:
                arguments += _write_sizes(Path(scratch), self.manifest, self.inputs, [sample])
            return replace(self, may_exceed_limits=True)._execute(arguments, scratch, timeout)

    def _in_batches(self, samples: Samples, options: list[str], timeout: float) -> Results:
        most = len(samples)
        if self.board.is_microcontroller:
            each = sum(spec.bytes for spec in (*self.inputs, *self.outputs))
            most = _SAMPLE_BYTES_ON_A_MICROCONTROLLER // max(each, 1)
        outputs: list[list[ndarray]] = []
        traces: list[dict[str, ndarray]] = []
        size = 1 if self.emulated else most
        while batch := samples[len(outputs) :][: max(min(size, most), 1)]:
            started, rounds = time.monotonic(), max(len(batch) / _SAMPLES_IN_ONE_TIME_LIMIT, 1)
            results = self._infer(batch, self.inputs, self.outputs, options, timeout * rounds)
            outputs += results[0]
            traces += results[1]
            if self.emulated:
                size = int(len(batch) * _SECONDS_BETWEEN_NEWS / (time.monotonic() - started))
                self.on_progress(len(outputs), len(samples))
        return outputs, traces

    def _infer(
        self,
        samples: Samples,
        inputs: Sequence[TensorSpec],
        outputs: Sequence[TensorSpec],
        options: list[str],
        timeout: float,
    ) -> Results:
        import numpy as np

        from doctor.exporter.toolchain.traces import read_trace

        if not samples:
            return [], []
        # With no input file to count samples in, the program runs once.
        runs = len(samples) if any(spec.size for spec in inputs) else 1
        with tempfile.TemporaryDirectory(prefix="doctor-run-") as scratch:
            given = _write_tensors(Path(scratch), "input", inputs, samples)
            wanted = [f"output_{number}.bin" for number in range(len(outputs))]
            arguments = [*_flags("--input", given), *_flags("--output", wanted), *options]
            arguments += _write_sizes(Path(scratch), self.manifest, inputs, samples)
            varies = any(spec.varying for spec in outputs)  # else it may be too old for --counts
            if varies:
                arguments += ["--counts", _COUNTS]
            self._execute(arguments, scratch, timeout)
            lengths = np.fromfile(Path(scratch, _COUNTS), np.int32) if varies else np.zeros(0, int)
            counts = iter(lengths.reshape(runs, -1).T)
            columns = [
                _read_output(Path(scratch, name), spec, runs, counts)
                for spec, name in zip(outputs, wanted, strict=True)
            ]
            traces: list[dict[str, ndarray]] = [{}] * runs
            if _TRACE in options:
                traces = read_trace(Path(scratch, _TRACE), self.manifest.traced, runs)
        numbers = [number % runs for number in range(len(samples))]
        return [[column[i] for column in columns] for i in numbers], [traces[i] for i in numbers]

    def _execute(self, arguments: list[str], scratch: str, timeout: float) -> str:
        arguments = [*arguments, "--seams"] if self.is_parted else arguments
        arguments = [*arguments, *_SAME_DRAWS] if self.manifest.has_draws else arguments
        timeout = min(timeout, self.seconds_left())
        launch = Launch(
            self.path, arguments, Path(scratch), timeout, self.stack_kib, self.emulator_options
        )
        try:
            done = self.launcher.run(launch)
        except subprocess.TimeoutExpired:
            raise RunFailed(f"run_model took more than {timeout:g} s") from None
        except OSError as error:
            raise RunFailed(f"cannot run {self.path}: {error.strerror}") from error
        if done.returncode < 0:
            name = processes.signal_name(-done.returncode)
            raise RunFailed(f"run_model died of {name}", done.stderr, -done.returncode)
        if done.returncode and not (self.may_exceed_limits and done.returncode == _NOT_VALID):
            lines = done.stderr.splitlines() or [f"run_model exited with {done.returncode}"]
            raise RunFailed(lines[-1], done.stderr)
        return done.stdout


def store_reference(
    folder: Path, samples: Samples, expected: Samples, tolerance: float, scales: Samples = ()
) -> None:
    """Store what `make check` compares the program with.

    `scales` has, for each expected value, what its difference is divided by.
    """
    manifest, check = read_manifest(folder), folder / "check"
    check.mkdir(exist_ok=True)
    inputs, outputs = manifest.inputs + manifest.seams, manifest.outputs + manifest.seams
    files = {
        "--input": _write_tensors(check, "input", inputs, samples),
        "--expect": _write_tensors(check, "expected", outputs, expected),
    }
    if scales:
        as_floats = [replace(spec, dtype="float32") for spec in outputs]
        files["--scale"] = _write_tensors(check, "scale", as_floats, scales)
    lines = [f"{flag} check/{name}" for flag, names in files.items() for name in names]
    if _write_sizes(check, manifest, inputs, samples):
        lines.append(f"--sizes check/{_SIZES}")
    if manifest.seams:
        lines.append("--seams")
    if manifest.has_draws:
        lines.append(" ".join(_SAME_DRAWS))
    (check / "arguments").write_text("\n".join([*lines, f"--tolerance {float(tolerance)!r}\n"]))


def _read_output(
    file: Path, spec: TensorSpec, samples: int, counts: Iterator[ndarray]
) -> list[ndarray]:
    """`counts` gives the lengths, in each sample, of the next axis that varies."""
    import numpy as np

    shapes = np.tile(np.array(spec.shape, np.int64), (samples, 1))
    for axis in spec.varying:
        shapes[:, axis] = next(counts)
    values = np.fromfile(file, spec.dtype) if file.exists() else np.zeros(0)
    ends = shapes.prod(1).cumsum()
    if values.size != ends[-1]:
        raise RunFailed(f"run_model did not write all of output {spec.name!r}")
    return [
        part.reshape(shape) for part, shape in zip(np.split(values, ends), shapes, strict=False)
    ]


def _flags(flag: str, values: list[str]) -> list[str]:
    return [word for value in values for word in (flag, value)]


def _write_sizes(
    folder: Path, manifest: Manifest, specs: Sequence[TensorSpec], samples: Samples
) -> list[str]:
    """Takes each sample's sizes from its shapes. Returns run_model's arguments for them."""
    import numpy as np

    if not manifest.ranges:
        return []
    sizes = np.zeros((len(samples), len(manifest.ranges)), np.int32)
    for row, sample in zip(sizes, samples, strict=True):
        lengths = [
            (terms, np.shape(values)[axis])
            for spec, values in zip(specs, sample, strict=True)
            for axis, terms in zip(spec.varying, spec.sums, strict=True)
        ]
        if lengths:
            factors = [terms[:-1] for terms, _ in lengths]
            solved = np.linalg.lstsq(factors, [length - terms[-1] for terms, length in lengths])
            row[:] = solved[0].round()
    sizes.tofile(folder / _SIZES)
    return ["--sizes", _SIZES]


def _write_tensors(
    folder: Path, stem: str, specs: Sequence[TensorSpec], samples: Samples
) -> list[str]:
    """One file a tensor, holding its samples in a row. Returns the files' names."""
    import numpy as np

    if any(len(sample) != len(specs) for sample in samples):
        raise RunFailed(f"each sample must hold {len(specs)} tensors")
    names = [f"{stem}_{number}.bin" for number in range(len(specs))]
    for number, (spec, name) in enumerate(zip(specs, names, strict=True)):
        with (folder / name).open("wb") as file:
            for sample in samples:
                values = np.asarray(sample[number], spec.dtype)
                if values.size != spec.size and not spec.varying:
                    raise RunFailed(
                        f"{spec.name!r} has shape {list(spec.shape)}, not {list(values.shape)}"
                    )
                file.write(values.tobytes())
    return names
