"""Reads a model, or says in one line why it cannot be read."""

import os
import re
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import onnx
from google.protobuf.message import DecodeError

from doctor.errors import DoctorError
from doctor.onnx_files.nodes import check_nodes
from doctor.onnx_files.other_formats import HEAD_BYTES, describe_other_format
from doctor.onnx_files.tensors import check_tensors
from doctor.reports.wording import one_line
from doctor.rules.graph.protos import all_graphs
from doctor.text import as_text

MAX_FILE_BYTES = 2**31 - 1  # protobuf's own limit
_BINARY_START = (
    rb"\x08([\x01-\x1f]([\x12\x1a\x22\x28\x32\x3a]|\Z)|\Z)"  # the IR version, then a field
)
_ELEMENT_TYPES = frozenset(onnx.TensorProto.DataType.values())

# How each of ONNX's text formats starts, once comments are gone. File names are not trusted.
_TEXT_FORMATS = {
    "json": r'\{.*"(ir_?version|graph)"\s*:',
    "onnxtxt": r"<\s*(ir_version|opset_import|producer_name|domain)\s*:",
    "textproto": r"(ir_version\s*:|producer_name\s*:|(graph|opset_import)\s*:?\s*\{)",
}


class LoadedModel(NamedTuple):
    proto: onnx.ModelProto
    """External data is checked, but left on disk."""
    folder: Path | None
    """Where the external data is. None for a model that was given in memory."""


def load_model(model: str | os.PathLike[str] | onnx.ModelProto) -> LoadedModel:
    """Reads and checks a model file, or only checks a model in memory. Raises DoctorError."""
    if isinstance(model, onnx.ModelProto):
        _check(model, folder=None)
        return LoadedModel(model, None)
    if not isinstance(model, str | os.PathLike):
        raise DoctorError(f"a model is a path or an onnx.ModelProto, not {type(model).__name__}")
    path = Path(model)
    try:
        folder = path.absolute().parent
        proto = _parse(path)
        _check(proto, folder)
    except FileNotFoundError:
        cause = "is a symbolic link to nothing" if path.is_symlink() else "no such file"
    except OSError as error:
        cause = f"cannot be read: {error.strerror}"
    except (DoctorError, ValueError) as error:
        cause = str(error)
    else:
        return LoadedModel(proto, folder)
    raise DoctorError(f"{path}: {cause}")


def _parse(path: Path) -> onnx.ModelProto:
    status = path.stat()
    if stat.S_ISDIR(status.st_mode):
        raise DoctorError("is a folder, not a model file")
    if not stat.S_ISREG(status.st_mode):
        raise DoctorError("is a pipe or a device, not a model file")
    if status.st_size == 0:
        raise DoctorError("is empty (0 bytes)")
    with path.open("rb") as file:
        head = file.read(HEAD_BYTES)
    if status.st_size > MAX_FILE_BYTES:
        raise DoctorError(
            describe_other_format(head, path)
            or "is over 2 GB, which one ONNX file cannot be; save the model with external data"
        )
    try:
        proto = onnx.ModelProto.FromString(path.read_bytes())
    except DecodeError:
        proto = onnx.ModelProto()
    if proto.HasField("graph") and proto.ir_version:
        return proto
    if other := describe_other_format(head, path):
        raise DoctorError(other)
    if re.match(_BINARY_START, head):
        raise DoctorError(
            f"is truncated or damaged: its {status.st_size:,} bytes are no whole model"
        )
    return _parse_text(as_text(path.read_bytes()) or "")


def _parse_text(text: str) -> onnx.ModelProto:
    start = re.sub(r"(?m)^[ \t]*#.*", "", text[:HEAD_BYTES]).lstrip()
    matching = (name for name, mark in _TEXT_FORMATS.items() if re.match(f"(?is){mark}", start))
    if (text_format := next(matching, None)) is None:
        raise DoctorError("is not an ONNX model")
    try:
        if text_format == "onnxtxt":
            return onnx.parser.parse_model(text)
        return onnx.load_model_from_string(text, format=text_format)
    except Exception as error:  # each parser has its own, and lets built-in ones through
        cause = error.args[0] if error.args and isinstance(error.args[0], bytes) else error
        words = cause.decode(errors="replace") if isinstance(cause, bytes) else cause
        raise DoctorError(f"is not valid ONNX text ({text_format}): {one_line(words)}") from None


def _check(proto: onnx.ModelProto, folder: Path | None) -> None:
    if not proto.HasField("graph"):
        raise DoctorError("the model has no graph")
    # The opsets follow the graph in the file, so a cut between the two still parses.
    if not proto.opset_import and proto.ir_version >= 3:
        raise DoctorError("the model names no opset: it is truncated or was saved incompletely")
    if not proto.graph.output:
        raise DoctorError("the model has no outputs")
    for name in _names(proto):
        if isinstance(name, bytes):  # how protobuf returns a string that is not UTF-8
            raise DoctorError(f"the model is damaged: the name {name!r} is not UTF-8 text")
    for value in proto.graph.input:
        kind = value.type.tensor_type.elem_type
        if value.type.HasField("tensor_type") and not (kind and kind in _ELEMENT_TYPES):
            raise DoctorError(f"the input {value.name!r} has an unknown element type, {kind}")
    check_tensors(proto, folder)
    for graph in all_graphs(proto):
        owner = graph if isinstance(graph, onnx.FunctionProto) else proto
        check_nodes(graph.node, owner.opset_import)


def _names(proto: onnx.ModelProto) -> Iterator[str | bytes]:
    yield from (opset.domain for opset in proto.opset_import)
    for graph in all_graphs(proto):
        yield graph.name
        for node in graph.node:
            yield from (node.name, node.op_type, node.domain, *node.input, *node.output)
        if isinstance(graph, onnx.GraphProto):
            yield from (tensor.name for tensor in graph.initializer)
            for value in (*graph.input, *graph.output):
                yield value.name
                yield from (dim.dim_param for dim in value.type.tensor_type.shape.dim)
