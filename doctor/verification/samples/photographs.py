"""Frames for an input that `--image` names: from photographs, and as Pillow would prepare them."""

import math
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from onnx import TensorProto, helper
from PIL import Image

from doctor.errors import DoctorError, InternalError
from doctor.reports.wording import count, name_list
from doctor.rules.catalogue.whole_model.pixels import Picture, preparation
from doctor.verification.reference.runtime import Session
from doctor.verification.samples.photo_files import (
    SUFFIXES,
    enough_of,
    files_at,
    is_photograph,
)
from doctor.verification.samples.photo_reading import read_photograph

_BILINEAR = Image.Resampling.BILINEAR


def read_photographs(
    place: Path, pictures: Sequence[Picture], most: int
) -> tuple[dict[str, np.ndarray], list[str]]:
    """Frames by input name, and notes. `place` is a folder or one photograph."""
    if not pictures:
        raise DoctorError(
            f"--inputs {place}: photographs need --image INPUT, with the --mean and --std that "
            "the model was trained with"
        )
    files = files_at(place)
    found = list(filter(is_photograph, files))
    if not found:
        raise DoctorError(f"--inputs {place} holds no photograph ({', '.join(SUFFIXES)})")
    chosen = enough_of(found, most)
    remarks: dict[str, list[Path]] = defaultdict(list)
    frames = {picture.input: _frames(chosen, picture, remarks) for picture in pictures}
    notes = [f"These photographs {what}: {_named(paths)}." for what, paths in remarks.items()]
    if others := [p for p in files if not is_photograph(p) and p.suffix.lower() != ".csv"]:
        notes.append(
            f"--inputs passed over {count(len(others), 'file')} of a kind that doctor does not "
            f"read as a photograph: {_named(others)}."
        )
    if chosen != found:
        notes.append(f"{len(chosen)} of the {len(found):,} photographs were used.")
    return frames, notes


def _named(paths: Sequence[Path]) -> str:
    return name_list([path.name for path in dict.fromkeys(paths)], 5)


def _frames(paths: Sequence[Path], picture: Picture, remarks: dict[str, list[Path]]) -> np.ndarray:
    frames = []
    for path in paths:
        photograph, assumed = read_photograph(path, "L" if picture.channels == 1 else "RGB")
        frame = np.atleast_3d(np.asarray(photograph.resize(picture.frame[::-1], _BILINEAR)))
        frames.append(frame[..., ::-1] if picture.camera_order == "BGR" else frame)
        for remark in assumed:
            remarks[remark].append(path)
    batch = picture.batch_shape
    batches = math.ceil(len(frames) / max(batch, default=1))
    return np.resize(frames, (batches, *batch, *frames[0].shape))  # the last batch starts over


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
    return np.stack(resized[::-1] if picture.swaps_colours else resized, -1)
