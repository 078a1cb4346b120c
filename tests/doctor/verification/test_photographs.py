"""A photograph gives the same frame however it was saved, and none is left out unsaid."""

import io

import numpy as np
import pillow_heif
import pytest
from onnx import TensorProto
from PIL import Image

from doctor.errors import DoctorError
from doctor.rules.catalogue.whole_model.pixels import Picture
from doctor.verification.reference.tensors import Port
from doctor.verification.samples.user_inputs import read_inputs, user_samples

SIZE = (16, 24)
PICTURE = Picture("x", SIZE, SIZE, (), 3, True, TensorProto.FLOAT, "RGB", "RGB", (0,), (1,))
GREYS = np.linspace(0, 255, 16 * 24).reshape(SIZE).round().astype(np.uint8)
ORIENTATION, TURNED_LEFT = 0x0112, 6


def read(folder):
    arrays, notes = read_inputs(folder, [PICTURE], 200)
    return arrays["x"][..., 1].astype(int), " ".join(notes)


def as_heic(path):
    pillow_heif.from_pillow(Image.fromarray(GREYS).convert("RGB")).save(path, quality=95)


SAVED = {
    "phone.HEIC": as_heic,
    "web.avif": lambda path: Image.fromarray(GREYS).save(path, quality=95),
    "browser.jfif": lambda path: Image.fromarray(GREYS).save(path, "JPEG", quality=95),
    "unit.tif": lambda path: Image.fromarray(GREYS / np.float32(255)).save(path),
    "floats.tif": lambda path: Image.fromarray(GREYS.astype(np.float32)).save(path),
    "wide.tif": lambda path: Image.fromarray(GREYS.astype(np.int32)).save(path),
    "16-bit.png": lambda path: Image.fromarray(GREYS.astype(np.uint16) * 257).save(path),
    "12-bit.png": lambda path: Image.fromarray(GREYS.astype(np.uint16) * 16).save(path),
    "ink.png": lambda path: Image.fromarray(np.dstack([GREYS * 0, 255 - GREYS])).save(path),
    "chalk.png": lambda path: Image.fromarray(np.dstack([GREYS | 255, GREYS])).save(path),
}


@pytest.mark.parametrize("name", SAVED)
def test_each_form_gives_the_same_frame(tmp_path, name):
    SAVED[name](tmp_path / name)
    (frame,), notes = read(tmp_path)
    assert np.abs(frame - GREYS).max() <= 4
    assert (name in notes) == name.endswith((".tif", ".png"))


def test_values_that_are_no_brightness_are_refused(tmp_path):
    Image.fromarray(GREYS - np.float32(128)).save(tmp_path / "signed.tif")
    with pytest.raises(DoctorError, match=r"signed\.tif .* from -128 to 127"):
        read(tmp_path)


def test_linked_folders_are_read_once_and_other_files_are_named(tmp_path):
    for folder in ("cats", "set"):
        (tmp_path / folder).mkdir()
    Image.fromarray(GREYS).save(tmp_path / "cats/a.png")
    (tmp_path / "cats/b.dng").write_bytes(b"raw")
    (tmp_path / "set/cats").symlink_to(tmp_path / "cats")
    (tmp_path / "set/loop").symlink_to(tmp_path / "set")
    (tmp_path / "set/dogs").symlink_to(tmp_path / "unmounted")
    frames, notes = read(tmp_path / "set")
    assert len(frames) == 1 and "2 files" in notes and "b.dng, dogs" in notes


def test_a_damaged_tag_does_not_stop_the_turn_upright(tmp_path):
    exif, saved = Image.Exif(), io.BytesIO()
    exif[ORIENTATION], exif[0x010F] = TURNED_LEFT, "abc"
    Image.fromarray(np.rot90(GREYS)).save(saved, "JPEG", quality=95, exif=exif)
    # The camera's make becomes its resolution, which must be a number.
    (tmp_path / "a.jpg").write_bytes(
        saved.getvalue().replace(b"\x01\x0f\x00\x02", b"\x01\x1a\x00\x02")
    )
    (frame,), _ = read(tmp_path)
    assert np.abs(frame - GREYS).max() <= 4


def test_an_array_of_objects_matters_only_to_an_input_that_needs_it(tmp_path):
    np.savez(tmp_path / "s.npz", x=np.ones((2, 3)), names=np.array(["a", None], object))
    arrays, _ = read_inputs(tmp_path / "s.npz", [], 200)
    assert len(user_samples(arrays, [Port("x", (1, 3), np.dtype(np.float32))])) == 2
    with pytest.raises(DoctorError, match="holds object for 'names'"):
        user_samples(arrays, [Port("names", (2,), np.dtype(np.float32))])
