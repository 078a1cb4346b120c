"""Writes a model one tensor at a time, so that its weights are never all in memory at once."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

import onnx
import onnx_ir as ir

from doctor.errors import DoctorError
from doctor.onnx_files.loading import MAX_FILE_BYTES
from doctor.onnx_files.tensors import all_tensors, external_entries, is_external

# Shape inference reads small tensors, such as a Reshape's target, only from the model itself.
_ALWAYS_INLINE_BYTES = 1024
_ALIGNMENT = 64


def save_model(
    model: ir.Model, path: str | os.PathLike[str], *, max_file_bytes: int = MAX_FILE_BYTES
) -> list[Path]:
    """Saves one file, or when that would pass `max_file_bytes`, the weights in `<path>.data`.

    Returns the files written. Each appears whole or not at all, and `model` is left as it was.
    """
    path = Path(path)
    with _placeholders(model) as tensors:
        proto = ir.to_proto(model)
    # A placeholder is longer than the framing of the data that replaces it, so this is a bound.
    if proto.ByteSize() + sum(tensor.nbytes for tensor in tensors) <= max_file_bytes:
        with _replacing(path) as file:
            _write_inline(proto, tensors, file)
        return [path]
    data_path = path.with_name(path.name + ".data")
    with _replacing(path) as file, _replacing(data_path) as data_file:
        _write_external(proto, tensors, data_file, data_path.name)
        file.write(proto.SerializeToString())
    return [path, data_path]


@contextmanager
def _placeholders(model: ir.Model) -> Iterator[list[ir.TensorProtocol]]:
    """Swaps each tensor for an external one whose location is its index in the yielded list."""
    tensors: list[ir.TensorProtocol] = []

    def placeholder(tensor: ir.TensorProtocol) -> ir.TensorProtocol:
        if tensor.dtype == ir.DataType.STRING:
            return tensor
        tensors.append(tensor)
        return ir.ExternalTensor(
            str(len(tensors) - 1),
            offset=0,
            length=tensor.nbytes,
            dtype=tensor.dtype,
            shape=ir.Shape(tensor.shape.numpy()),
            name=tensor.name or "",
            doc_string=tensor.doc_string,
            metadata_props=dict(tensor.metadata_props),
        )

    graphs = list(model.graphs())
    for function in model.functions.values():
        graphs += [function.graph, *function.subgraphs()]
    with ExitStack() as restore:
        for graph in graphs:
            for value in graph.initializers.values():
                if value.const_value is not None:
                    restore.callback(setattr, value, "const_value", value.const_value)
                    value.const_value = placeholder(value.const_value)
            for node in graph:
                for name, attribute in list(node.attributes.items()):
                    if attribute.is_ref():
                        continue
                    if attribute.type == ir.AttributeType.TENSOR:
                        swapped = ir.AttrTensor(name, placeholder(attribute.value))
                    elif attribute.type == ir.AttributeType.TENSORS:
                        swapped = ir.AttrTensors(name, list(map(placeholder, attribute.value)))
                    else:
                        continue
                    restore.callback(node.attributes.add, attribute)
                    node.attributes.add(swapped)
        yield tensors


def _take(placeholder: onnx.TensorProto, tensors: list[ir.TensorProtocol]) -> ir.TensorProtocol:
    """The tensor behind a placeholder, which is left with no data at all."""
    tensor = tensors[int(external_entries(placeholder)["location"])]
    placeholder.ClearField("external_data")
    placeholder.ClearField("data_location")
    return tensor


def _write_inline(proto: onnx.ModelProto, tensors: list[ir.TensorProtocol], file: BinaryIO) -> None:
    """Frames the main graph's initializers by hand: protobuf would hold two copies of them all."""
    initializers: list[tuple[bytes, ir.TensorProtocol | None]] = []
    for initializer in proto.graph.initializer:
        tensor = _take(initializer, tensors) if is_external(initializer) else None
        head, data_bytes = initializer.SerializeToString(), tensor.nbytes if tensor else 0
        if tensor is not None:
            head += _field_head(onnx.TensorProto.RAW_DATA_FIELD_NUMBER, data_bytes)
        frame = _field_head(onnx.GraphProto.INITIALIZER_FIELD_NUMBER, len(head) + data_bytes)
        initializers.append((frame + head, tensor))
    proto.graph.ClearField("initializer")
    for nested in filter(is_external, all_tensors(proto)):
        nested.raw_data = _take(nested, tensors).tobytes()

    graph = proto.graph.SerializeToString()
    proto.ClearField("graph")
    size = len(graph) + sum(len(head) + (t.nbytes if t else 0) for head, t in initializers)
    file.write(proto.SerializeToString())
    file.write(_field_head(onnx.ModelProto.GRAPH_FIELD_NUMBER, size) + graph)
    for head, tensor in initializers:
        file.write(head)
        if tensor is not None:
            _write_tensor(tensor, file)


def _write_external(
    proto: onnx.ModelProto, tensors: list[ir.TensorProtocol], file: BinaryIO, location: str
) -> None:
    for placeholder in filter(is_external, all_tensors(proto)):
        tensor = _take(placeholder, tensors)
        if tensor.nbytes < _ALWAYS_INLINE_BYTES:
            placeholder.raw_data = tensor.tobytes()
            continue
        file.write(bytes(-file.tell() % _ALIGNMENT))
        placeholder.data_location = onnx.TensorProto.EXTERNAL
        entries = {"location": location, "offset": file.tell(), "length": tensor.nbytes}
        for key, value in entries.items():
            placeholder.external_data.add(key=key, value=str(value))
        _write_tensor(tensor, file)


def _write_tensor(tensor: ir.TensorProtocol, file: BinaryIO) -> None:
    start = file.tell()
    if isinstance(tensor, ir.ExternalTensor):
        tensor.tofile(file)  # from file to file, not through memory
    else:
        file.write(tensor.tobytes())
    if (written := file.tell() - start) != tensor.nbytes:
        raise DoctorError(
            f"tensor {tensor.name!r} has {written:,} bytes, and its shape needs {tensor.nbytes:,}"
        )


def _field_head(number: int, size: int) -> bytes:
    """Protobuf's tag and length for a field of bytes, for field numbers below 16."""
    head = bytearray([number << 3 | 2])
    while size >= 0x80:
        head.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes([*head, size])


@contextmanager
def _replacing(path: Path) -> Iterator[BinaryIO]:
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            yield file
        partial.replace(path)
    except OSError as error:
        raise DoctorError(f"cannot write {path.name}: {error.strerror or error}") from None
    finally:
        partial.unlink(missing_ok=True)
