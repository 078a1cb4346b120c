"""Says what a file is when it is not an ONNX model."""

import re
from pathlib import Path
from typing import BinaryIO

HEAD_BYTES = 8192

_LFS_POINTER = b"version https://git-lfs"
_PYTORCH = "is a PyTorch checkpoint, not ONNX; export the model with torch.onnx.export"
_SIGNATURES = (
    (
        _LFS_POINTER,
        "is a Git LFS pointer, not the model itself; fetch it with `git lfs pull`",
    ),
    (
        rb"(\.\./)*(\.git|/)/?annex/objects/",
        "is a git-annex pointer, not the model itself; fetch it with `git annex get`",
    ),
    (
        rb"(?i)(\xef\xbb\xbf)?\s*(<!--.*?-->\s*)?<(!doctype html|html|head|body)",
        "is an HTML page, not a model; download the raw file, not the page that shows it",
    ),
    (rb"\s*<\?xml", "is an XML document, not ONNX: a download's error page, or OpenVINO's format"),
    (rb"....TFL3", "is a TensorFlow Lite model, not ONNX; convert it with tf2onnx --tflite"),
    (rb"....ORTM", "is in ONNX Runtime's .ort format; use the .onnx file that it was made from"),
    (rb"\x89HDF\r\n", "is an HDF5 file (Keras .h5), not ONNX; convert the model with tf2onnx"),
    (rb"PK\x03\x04.*(data|constants)\.pkl", _PYTORCH),
    (rb"\x80\x02\x8a\x0al\xfc\x9cF", _PYTORCH),
    (
        rb"PK\x03\x04.*keras_version",
        "is a Keras model, not ONNX; export it with model.export(path, format='onnx')",
    ),
    (rb"PK(\x03\x04|\x05\x06)", "is a zip archive, not ONNX; unzip it and name the .onnx file"),
    (rb"\x1f\x8b", "is gzip-compressed; unpack it with gunzip (or tar xf) first"),
    (rb"BZh[1-9]|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf", "is compressed; unpack it first"),
    (rb".{257}ustar", "is a tar archive, not ONNX; unpack it and name the .onnx file"),
    (rb"\x80[\x02-\x05]", "is a Python pickle, not ONNX; export the model from its framework"),
    (rb"\x93NUMPY", "is a NumPy array, not a model"),
    (rb"GGUF", "is a GGUF model, not ONNX"),
    (rb'....\x00\x00\x00\x00\{"', "is a safetensors file: weights without a graph, not ONNX"),
)


def is_lfs_pointer(head: bytes) -> bool:
    return head.startswith(_LFS_POINTER)


def describe_other_format(head: bytes, path: Path) -> str | None:
    for signature, description in _SIGNATURES:
        if re.match(signature, head, re.DOTALL):
            return description
    if path.name == "saved_model.pb":
        return "is a TensorFlow SavedModel, not ONNX; convert it with tf2onnx --saved-model"
    if path.name.endswith((".onnx.data", ".onnx_data")):
        return "holds a model's weights only; name the .onnx file beside it"
    return None


def describe_damage(path: Path) -> str:
    """Tells a model that was cut short from something else, by its top-level fields."""
    size = path.stat().st_size
    with path.open("rb") as file:
        starts_as_onnx = re.match(rb"\x08[\x01-\x1f]([\x12\x1a\x22\x28\x32\x3a]|\Z)", file.read(3))
        if not starts_as_onnx:
            return "is not an ONNX model"
        file.seek(0)
        has_graph = False
        for _ in range(1000):  # a real model has about ten
            if file.tell() >= size:
                break
            field, wire_type = divmod(_varint(file), 8)
            value = _varint(file)
            has_graph |= field == 7
            if wire_type not in (0, 2):
                break
            if wire_type == 2:
                end = file.tell() + value
                if end > size:
                    return f"is truncated: it has {size:,} bytes of at least {end:,}"
                file.seek(end)
    if not has_graph:
        return "has no graph: it is truncated, or not an ONNX model"
    return "starts as an ONNX model, but is damaged or nested too deeply to be read"


def _varint(file: BinaryIO) -> int:
    """A number cut off by the end of the file reads as at least 1, and so runs past that end."""
    value = 0
    for shift in range(0, 70, 7):
        byte = (file.read(1) or b"\x01")[0]
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            break
    return value
