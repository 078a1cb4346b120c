"""Reads what `--image` means for a model, and puts the preparation of each frame before it."""

import re
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

import onnx
from onnx import TensorProto

from doctor.errors import DoctorError
from doctor.request.requests import FixRequest
from doctor.rules.catalogue.whole_model.dimensions import check_given_shape
from doctor.rules.catalogue.whole_model.pixels import Picture, ledger_entry, preparation
from doctor.rules.engine.provenance import user_nodes
from doctor.rules.errors import unknown_name
from doctor.rules.graph.protos import rename_reads
from doctor.steps.source import Source

_BYTES = (TensorProto.UINT8, TensorProto.INT8)
_FLOATS = (TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.DOUBLE)
_COLOURS = (1, 3)
_MOST_SHRINKING = 64
"""Each result blends twice as many pixels along an axis, and each of those takes some nodes."""
_Dim = int | str | None


class _ImageStep:
    name = "image"

    def apply(self, source: Source, request: FixRequest, _: Path, /) -> tuple[Source, FixRequest]:
        if not (pictures := find_pictures(source.proto, request)):
            return source, request
        from doctor.verification.samples.photographs import check_preparation

        for picture in pictures:
            check_preparation(picture)
        proto, fixes = with_pictures(source.proto, pictures), list(map(ledger_entry, pictures))
        prepared = source.after(self, fixes, proto=proto, file=None, pictures=pictures)
        return prepared, without_their_sizes(request, source.proto, pictures)


IMAGE = _ImageStep()


def find_pictures(model: onnx.ModelProto, request: FixRequest) -> list[Picture]:
    weights = {tensor.name for tensor in model.graph.initializer}
    inputs = {value.name: value for value in model.graph.input if value.name not in weights}
    pictures = {}
    for text in request.image:
        sized = None if text in inputs else re.fullmatch(r"(?is)(.+)=(\d{1,5})x(\d{1,5})", text)
        name = sized[1] if sized else text
        if name not in inputs and name.rpartition("=")[0] in inputs:
            raise DoctorError(f"--image takes INPUT or INPUT=WIDTHxHEIGHT, not {text!r}")
        if name not in inputs:
            raise unknown_name("input", name, inputs)
        if name in pictures or name in (request.constants or {}) or name in (request.state or {}):
            raise DoctorError(f"--image {name}: another option already says what this input is")
        if name in (*request.outputs, *(value.name for value in model.graph.output)):
            raise DoctorError(f"--image {name}: this input is also an output")
        frame = (int(sized[3]), int(sized[2])) if sized else None
        pictures[name] = _picture(inputs[name], frame, request)
    return list(pictures.values())


def with_pictures(model: onnx.ModelProto, pictures: Sequence[Picture]) -> onnx.ModelProto:
    model = deepcopy(model)
    graph = model.graph
    for node, user in zip(graph.node, user_nodes(graph), strict=True):
        node.name = user.id  # which counts places, and the new nodes would shift those
    for picture in pictures:
        rename_reads(graph, {picture.input: picture.prepared})
        for value in (*graph.input, *graph.value_info):
            if value.name == picture.input:
                value.CopyFrom(picture.port)
        for place, node in enumerate(preparation(picture)):
            graph.node.insert(place, node)
    return model


def without_their_sizes(
    request: FixRequest, original: onnx.ModelProto, pictures: Sequence[Picture]
) -> FixRequest:
    """`--shape` and `--dim` spoke of the model's own inputs, and frames have replaced those."""
    names = {picture.input for picture in pictures}
    dims_of = {value.name: set(_declared(value)) for value in original.graph.input}
    still_used = {dim for name in dims_of.keys() - names for dim in dims_of[name]}
    gone = {dim for name in names for dim in dims_of[name]} - still_used
    return replace(
        request,
        shapes={name: s for name, s in (request.shapes or {}).items() if name not in names},
        dims={name: size for name, size in (request.dims or {}).items() if name not in gone},
    )


def _picture(
    value: onnx.ValueInfoProto, frame: tuple[int, int] | None, request: FixRequest
) -> Picture:
    name, element_type = value.name, value.type.tensor_type.elem_type
    dims = _sizes(value, request)
    batch, rest = dims[:-3], dims[-3:]
    if len(dims) not in (3, 4) or not {rest[0], rest[2]} & set(_COLOURS):
        raise DoctorError(
            f"--image {name}: its shape is {dims}, and a picture's is [N, C, H, W] or "
            "[N, H, W, C] with 1 or 3 channels; --shape gives sizes that the model leaves open"
        )
    if element_type not in (*_BYTES, *_FLOATS):
        raise DoctorError(f"--image {name}: it holds neither floats nor bytes")
    if element_type in _BYTES and (request.mean or request.std):
        raise DoctorError(f"--image {name}: it takes bytes already, so leave out --mean and --std")
    has_channels_first = rest[0] in _COLOURS
    channels, height, width = rest if has_channels_first else (rest[2], *rest[:2])
    assert isinstance(channels, int)
    if (request.bgr or request.model_bgr) and channels == 1:
        flag = "--bgr" if request.bgr else "--model-bgr"
        raise DoctorError(f"{flag}: the input {name!r} has one channel, and takes grey pixels")
    size = _size(name, (height, width), frame)
    return Picture(
        input=name,
        frame=frame or size,
        size=size,
        batch=tuple(batch),
        channels=channels,
        has_channels_first=has_channels_first,
        element_type=element_type,
        camera_order=_colour_order(channels, request.bgr),
        model_order=_colour_order(channels, request.model_bgr),
        mean=_for_each_channel("--mean", request.mean or (0,), name, channels),
        std=_for_each_channel("--std", request.std or (1,), name, channels),
    )


def _colour_order(channels: int, is_blue_first: bool) -> str:
    if channels == 1:
        return "grey"
    return "BGR" if is_blue_first else "RGB"


def _declared(value: onnx.ValueInfoProto) -> list[_Dim]:
    dims = value.type.tensor_type.shape.dim
    return [dim.dim_value if dim.dim_value > 0 else dim.dim_param or None for dim in dims]


def _sizes(value: onnx.ValueInfoProto, request: FixRequest) -> list[_Dim]:
    named = request.fixed_dims
    if ranged := request.ranges.keys() & set(_declared(value)):
        raise DoctorError(
            f"--image {value.name} needs one size for {min(map(str, ranged))}, not a range"
        )
    declared = [named.get(dim, dim) if isinstance(dim, str) else dim for dim in _declared(value)]
    if (given := (request.shapes or {}).get(value.name)) is None:
        return declared
    check_given_shape(value.name, [dim or "" for dim in declared] or [""] * len(given), given)
    return list(given)


def _size(name: str, own: tuple[_Dim, _Dim], frame: tuple[int, int] | None) -> tuple[int, int]:
    """A model that takes any size gets the frame as it is."""
    given = zip(own, frame or (None, None), strict=True)
    height, width = (dim if isinstance(dim, int) else size for dim, size in given)
    if height is None or width is None:
        raise DoctorError(f"the input {name!r} takes any size; add --image {name}=WIDTHxHEIGHT")
    if frame and min(frame) < 1:
        raise DoctorError(f"--image {name}: a frame has at least one pixel")
    if frame and max(frame[0] / height, frame[1] / width) > _MOST_SHRINKING:
        raise DoctorError(
            f"--image {name}: the frame is over {_MOST_SHRINKING} times the model's "
            f"{width}x{height}; ask the camera for a smaller one"
        )
    return height, width


def _for_each_channel(
    flag: str, numbers: Sequence[float], name: str, channels: int
) -> tuple[float, ...]:
    if len(numbers) not in (1, channels):
        raise DoctorError(f"{flag} has {len(numbers)} numbers, and {name!r} has {channels} channel")
    return tuple(numbers) * (channels // len(numbers))
