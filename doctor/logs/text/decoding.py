"""From a saved log's bytes to text, whatever the editor or shell that saved it."""

import codecs
import gzip
import io
import os
import zlib
from pathlib import Path
from typing import IO

from doctor.errors import DoctorError

LARGEST_LOG = 1 << 30
_SAMPLE = 1 << 16
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),  # before UTF-16, whose mark is a prefix of this one
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_NEVER_IN_TEXT = bytes([*range(1, 7), *range(16, 26), *range(28, 32)])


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
    text = decode(data)
    if _is_binary(text):
        raise DoctorError(f"{name} is not a text file, so it is not a log")
    if not text or text.isspace():
        raise DoctorError(f"{name} is empty; save both streams, as in `COMMAND > export.log 2>&1`")
    return text


def decode(data: bytes) -> str:
    # `>>` can leave a file half UTF-16. Aidge writes ASCII, so without its NULs that half reads.
    text = data.decode(_encoding(data), errors="replace")
    return text.replace("\0", "").replace("\ufeff", "")


def _encoding(data: bytes) -> str:
    head, tail = data[:64], data[-64:]
    if min(head.count(0), tail.count(0)) <= len(head) // 4:
        return "utf-8"
    unmarked = "utf-16-le" if head[1::2].count(0) > head[0::2].count(0) else "utf-16-be"
    return next((name for mark, name in _MARKS if data.startswith(mark)), unmarked)


def _is_binary(text: str) -> bool:
    sample = text[:_SAMPLE].encode(errors="replace")
    strange = len(sample) - len(sample.translate(None, _NEVER_IN_TEXT))
    return strange > 2 + len(sample) // 100


def _read_bounded(stream: IO[bytes] | gzip.GzipFile, name: str) -> bytes:
    chunks, size = [], 0
    while chunk := stream.read(1 << 24):
        size += len(chunk)
        if size > LARGEST_LOG:
            raise DoctorError(f"{name} is over 1 GiB: give its end, as in `tail -n 100000 LOG`")
        chunks.append(chunk)
    return b"".join(chunks)
