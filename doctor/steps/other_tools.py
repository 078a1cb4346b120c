"""Another tool's work on the whole model: onnxsim, and ONNX's converter between opsets."""

import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import onnx

from doctor.errors import DoctorError
from doctor.exporter import processes
from doctor.onnx_files.loading import load_model
from doctor.onnx_files.tensors import with_its_data
from doctor.progress import log
from doctor.reports.wording import one_line
from doctor.request.requests import FixRequest
from doctor.rules.engine.loading import WORKING_OPSET
from doctor.rules.records import Fix
from doctor.steps.source import Source

_UPGRADE = f"""import sys, onnx.version_converter as v, onnx
onnx.save(v.convert_version(onnx.load(sys.argv[1]), {WORKING_OPSET}), sys.argv[2])"""


class ToolFailed(DoctorError):
    """The tool refused the model, died or ran out of time."""


@dataclass(frozen=True)
class ToolStep:
    """The tools can crash, so each runs in a process of its own."""

    name: str
    treatment: str
    arguments: tuple[str, ...]

    def apply(
        self, source: Source, request: FixRequest, scratch: Path
    ) -> tuple[Source, FixRequest]:
        log.info(f"running {self.name}")
        result = scratch / f"{self.name}.onnx"
        self._run(source.binary_file() or _saved(source, scratch), result, request.time_limit)
        try:
            proto, folder = load_model(result)
        except DoctorError as error:
            raise ToolFailed(f"{self.name} wrote no usable model: {error}") from error
        reason = (
            f"One pass of {self.name} ran first. The fixes after it name the nodes that it left."
        )
        fix = Fix(self.name, self.treatment, reason, nodes=(), exact=False)
        return source.after(self, [fix], proto=proto, folder=folder, file=result), request

    def _run(self, model: Path, result: Path, timeout: float) -> None:
        # Relative where they can be, as the scratch folder may have a name that is not UTF-8.
        given = model.name if model.parent == result.parent else str(model)
        command = [sys.executable, "-P", *self.arguments, given, result.name]
        try:
            done = processes.run(command, timeout, cwd=result.parent)
        except subprocess.TimeoutExpired as error:
            raise ToolFailed(f"{self.name} took more than {timeout:g} s") from error
        if done.returncode:
            last_words = done.stderr.strip().splitlines()[-1:] or [f"exit status {done.returncode}"]
            raise ToolFailed(f"{self.name} failed: {one_line(last_words[0])}")


SIMPLIFY = ToolStep("onnxsim", "simplify", ("-m", "onnxsim"))
UPGRADE = ToolStep("onnx-version-converter", "upgrade", ("-c", _UPGRADE))


def has_old_opset(model: onnx.ModelProto, wanted: int = WORKING_OPSET) -> bool:
    own = (entry for entry in model.opset_import if entry.domain in ("", "ai.onnx"))
    return any(entry.version < wanted for entry in own)


def _saved(source: Source, scratch: Path) -> Path:
    onnx.save(with_its_data(source.proto, source.folder), scratch / "original.onnx")
    return scratch / "original.onnx"
