"""The user's model, and the variants of it that a trial starts from."""

import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

import onnx

from doctor.errors import DoctorError, one_line
from doctor.files import load_model
from doctor.progress import log


class SimplifyFailed(Exception):
    """onnxsim refused the model, died or ran out of time."""


@dataclass
class Source:
    proto: onnx.ModelProto
    folder: Path | None
    """Where its external data is."""
    file: Path | None = None
    _simplified: "Source | None" = field(default=None, init=False)

    def simplified(self, scratch: Path, timeout: float) -> "Source":
        """After one pass of onnxsim, which can crash and so runs in a process of its own."""
        if self._simplified is None:
            log.info("simplifying with onnxsim")
            result = scratch / "simplified.onnx"
            _run_onnxsim(self.binary_file() or self._saved(scratch), result, timeout)
            try:
                self._simplified = Source(*load_model(result), result)
            except DoctorError as error:
                raise SimplifyFailed(f"onnxsim wrote no usable model: {error}") from error
        return self._simplified

    def binary_file(self) -> Path | None:
        """The file, if other tools can read it: it may be in one of ONNX's text formats."""
        if self.file is None or self.file.suffix != ".onnx":
            return None
        with self.file.open("rb") as file:
            return self.file.absolute() if file.read(1) == b"\x08" else None

    def _saved(self, scratch: Path) -> Path:
        whole = onnx.ModelProto()
        whole.CopyFrom(self.proto)
        if self.folder is not None:
            onnx.load_external_data_for_model(whole, str(self.folder))
        onnx.save(whole, scratch / "original.onnx")
        return scratch / "original.onnx"


def _run_onnxsim(model: Path, result: Path, timeout: float) -> None:
    command = [sys.executable, "-P", "-m", "onnxsim", str(model), str(result)]
    try:
        done = subprocess.run(
            command,
            cwd=result.parent,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=timeout,
        )
    except subprocess.TimeoutExpired as error:
        raise SimplifyFailed(f"onnxsim took more than {timeout:.0f} s") from error
    if done.returncode:
        last_words = done.stderr.strip().splitlines()[-1:] or [f"exit status {done.returncode}"]
        raise SimplifyFailed(f"onnxsim failed: {one_line(last_words[0])}")
