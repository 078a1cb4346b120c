"""Reads a saved log, or says why the file is not one."""

import gzip
import io
import os
import zlib
from pathlib import Path
from typing import IO

from doctor.errors import DoctorError
from doctor.text import as_text

LARGEST_LOG = 1 << 30


def read_file(path: Path) -> str:
    if os.path.isdir(path):  # noqa: PTH112 (never raises)
        raise DoctorError(f"{path} is a folder: give the log files inside it")
    if path.suffix.lower() == ".onnx":
        raise DoctorError(f"{path} is a model, not a log: check it with `doctor lint`")
    try:
        with path.open("rb") as stream:
            return read_stream(stream, str(path))
    except OSError as error:
        raise DoctorError(f"cannot read {path}: {error.strerror or error}") from None


def read_stream(stream: IO[bytes], name: str) -> str:
    data = _read_bounded(stream, name)
    if data.startswith(b"\x1f\x8b"):
        try:
            data = _read_bounded(gzip.GzipFile(fileobj=io.BytesIO(data)), name)
        except (OSError, EOFError, zlib.error) as error:
            raise DoctorError(f"{name} is a damaged gzip file: {error}") from None
    if data.startswith(b"PK\x03\x04"):
        raise DoctorError(f"{name} is a zip archive: unpack it and give the log inside")
    if (text := as_text(data)) is None:
        raise DoctorError(f"{name} is not a text file, so it is not a log")
    if not text or text.isspace():
        raise DoctorError(f"{name} is empty; save both streams, as in `COMMAND > export.log 2>&1`")
    return text


def _read_bounded(stream: IO[bytes] | gzip.GzipFile, name: str) -> bytes:
    chunks, size = [], 0
    while chunk := stream.read(1 << 24):
        size += len(chunk)
        if size > LARGEST_LOG:
            raise DoctorError(f"{name} is over 1 GiB: give its end, as in `tail -n 100000 LOG`")
        chunks.append(chunk)
    return b"".join(chunks)
