"""Frames for an input that `--image` names: from photographs, and as Pillow would prepare them."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from onnx import TensorProto, helper
from PIL import Image, ImageOps

from doctor.errors import DoctorError, InternalError
from doctor.reports.wording import one_line
from doctor.rules.catalogue.whole_model.pixels import Picture, preparation
from doctor.verification.photo_files import SUFFIXES, enough_of, photographs_at
from doctor.verification.runtime import Session

_FORMATS = "BMP GIF JPEG PNG PPM TIFF WEBP".split()  # others may start a program, as EPS does
_BILINEAR = Image.Resampling.BILINEAR


def read_photographs(
    place: Path, pictures: Sequence[Picture]
) -> tuple[dict[str, np.ndarray], list[str]]:
    """Frames by input name, and notes. `place` is a folder or one photograph."""
    if not pictures:
        raise DoctorError(
            f"--inputs {place}: photographs need --image INPUT, with the --mean and --std that "
            "the model was trained with"
        )
    found = photographs_at(place)
    if not found:
        raise DoctorError(f"--inputs {place} holds no photograph ({', '.join(SUFFIXES)})")
    chosen = enough_of(found)
    notes = [f"{len(chosen)} of the {len(found):,} photographs were used."] * (chosen != found)
    return {picture.input: _frames(chosen, picture) for picture in pictures}, notes


def _frames(paths: Sequence[Path], picture: Picture) -> np.ndarray:
    frames = np.stack([_frame(path, picture) for path in paths])
    batch = picture.batch_shape
    count = -(-len(frames) // max(batch, default=1))
    return np.resize(frames, (count, *batch, *frames.shape[1:]))  # the last batch starts over


def _frame(path: Path, picture: Picture) -> np.ndarray:
    try:
        with Image.open(path, formats=_FORMATS) as opened:
            photograph = ImageOps.exif_transpose(opened)
        if photograph.mode.startswith("I"):  # 16 bits, which `convert` would clip
            photograph = Image.fromarray((np.asarray(photograph) >> 8).astype(np.uint8))
        photograph = photograph.convert("L" if picture.channels == 1 else "RGB")
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise DoctorError(f"--inputs: {path} is no whole photograph: {one_line(error)}") from error
    frame = np.atleast_3d(np.asarray(photograph.resize(picture.frame[::-1], _BILINEAR)))
    return frame[..., ::-1] if picture.is_bgr else frame


def check_preparation(picture: Picture) -> None:
    """The reference has the same nodes as the program, so those are held to Pillow and NumPy."""
    frame = np.random.default_rng(0).integers(0, 256, (*picture.frame, picture.channels), np.uint8)
    batch = picture.batch_shape
    result = helper.make_tensor_value_info(picture.prepared, picture.element_type, None)
    graph = helper.make_graph(preparation(picture), "preparation", [picture.port], [result])
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)])
    (made,) = Session(model).run({picture.input: np.broadcast_to(frame, (*batch, *frame.shape))})
    made = np.moveaxis(made, -3, -1) if picture.has_channels_first else made
    if picture.element_type in (TensorProto.UINT8, TensorProto.INT8):
        levels = made.astype(float) - np.iinfo(made.dtype).min
    else:
        levels = 255 * (made.astype(float) * picture.std + picture.mean)
    # Each of the two passes rounds, and Pillow's weights are finer.
    if (error := np.abs(levels - _resized_by_pillow(frame, picture)).max()) > 2.5:
        raise InternalError(f"the pixels of {picture.input!r} are {error:.0f} levels from Pillow's")


def _resized_by_pillow(frame: np.ndarray, picture: Picture) -> np.ndarray:
    planes = [Image.fromarray(plane) for plane in np.moveaxis(frame, -1, 0)]
    resized = [np.asarray(plane.resize(picture.size[::-1], _BILINEAR)) for plane in planes]
    return np.stack(resized[::-1] if picture.is_bgr else resized, -1)
