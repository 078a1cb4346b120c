"""Reads the samples of `--inputs`."""

import os
import zipfile
import zlib
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from tokenize import TokenError

import numpy as np

from doctor.errors import DoctorError
from doctor.reports.wording import one_line
from doctor.rules.catalogue.whole_model.pixels import Picture
from doctor.verification.reference.tensors import Port, is_float, show_shape
from doctor.verification.samples.noise import Sample
from doctor.verification.samples.photo_files import names_photographs

UserInputs = str | os.PathLike[str] | np.ndarray | Mapping[str, np.ndarray]
_UNNAMED = {"", "arr_0"}


def read_inputs(
    source: UserInputs, pictures: Sequence[Picture], most_photographs: int
) -> tuple[dict[str, np.ndarray], list[str]]:
    """Arrays by input name, and notes for the report."""
    if isinstance(source, Path) and names_photographs(source):
        from doctor.verification.samples.photographs import read_photographs

        return read_photographs(source, pictures, most_photographs)
    return read_arrays(source), []


def read_arrays(source: UserInputs, option: str = "inputs") -> dict[str, np.ndarray]:
    """Arrays by input name. A lone array has the empty name."""
    if not isinstance(source, str | os.PathLike):
        try:
            return _as_arrays(source)
        except (ValueError, TypeError) as error:
            raise DoctorError(f"`{option}` is not made of arrays: {one_line(error)}") from error
    try:
        with Path(source).open("rb") as file:
            return _as_arrays(np.load(file, allow_pickle=False))
    except OSError as error:
        raise DoctorError(f"--{option} {source}: {error.strerror or one_line(error)}") from error
    except (ValueError, EOFError, SyntaxError, TokenError, zipfile.BadZipFile, zlib.error) as error:
        raise DoctorError(f"--{option} {source} is not a whole .npy or .npz of numbers") from error


def _as_arrays(given: np.ndarray | Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    if not isinstance(given, Mapping):
        return {"": np.asarray(given)}
    return {name: _array_named(given, name) for name in given}


def _array_named(given: Mapping[str, np.ndarray], name: str) -> np.ndarray:
    """Objects, such as a list of file names, are no fault unless an input needs them."""
    try:
        return np.asarray(given[name])
    except ValueError as error:
        if "allow_pickle" not in str(error):
            raise
        return np.empty((), object)


def in_onnx_order(arrays: Mapping[str, np.ndarray], ports: Sequence[Port]) -> dict[str, np.ndarray]:
    """Under --channels-last, an image may be given as the C API takes it, or as the model does."""
    images = {port.name: port.shape[1:] for port in ports if port.is_static and len(port.dims) == 4}

    def ordered(name: str, array: np.ndarray) -> np.ndarray:
        shapes = images.values() if name in _UNNAMED else [images.get(name)]
        if array.ndim < 3 or array.shape[-3:] in shapes:
            return array
        moved = np.moveaxis(array, -1, -3)
        return moved if moved.shape[-3:] in shapes else array

    return {name: ordered(name, array) for name, array in arrays.items()}


def user_samples(
    arrays: Mapping[str, np.ndarray], ports: Sequence[Port], optional: Collection[str] = ()
) -> list[Sample]:
    """Splits arrays into samples. An input given once is the same in all; `optional` ones are 0."""
    required = [port.name for port in ports if port.name not in optional]
    numbers = [name for name, array in arrays.items() if array.dtype.kind not in "OSU"] or [*arrays]
    if len(numbers) == 1 and len(required) == 1 and numbers[0] in _UNNAMED:
        arrays = {required[0]: arrays[numbers[0]]}
    if missing := [name for name in required if name not in arrays]:
        held = ", ".join(map(repr, filter(None, arrays))) or "one unnamed array"
        raise DoctorError(
            f"--inputs needs a .npz with an array named {', '.join(map(repr, missing))}; "
            f"it holds {held}"
        )
    stacks = [_stack(port, arrays.get(port.name, np.zeros(port.shape))) for port in ports]
    count = max(map(len, stacks), default=0)
    if any(len(stack) not in (1, count) for stack in stacks):
        counts = (f"{len(s)} for {port.name!r}" for port, s in zip(ports, stacks, strict=True))
        raise DoctorError(f"--inputs holds different numbers of samples: {', '.join(counts)}")
    return [
        Sample(f"your sample {number}", [np.asarray(s[number % len(s)]) for s in stacks])
        for number in range(count)
    ]


def _stack(port: Port, array: np.ndarray) -> np.ndarray:
    """The array as [samples, *shape]."""
    if array.dtype.kind not in "fiub":
        raise DoctorError(f"--inputs holds {array.dtype} for {port.name!r}, not real numbers")
    shape = port.shape
    batched = shape[:1] == (1,) and shape[1:] in (array.shape, array.shape[1:])
    if not array.size or not (batched or shape in (array.shape, array.shape[1:])):
        raise DoctorError(
            f"--inputs has shape {show_shape(array.shape)} for {port.name!r}, which takes "
            f"{show_shape(shape)}, or several of those along a first axis"
        )
    with np.errstate(all="ignore"):
        converted = array.astype(port.dtype)
    fits = (
        np.isfinite(converted) == np.isfinite(array) if is_float(port.dtype) else converted == array
    )
    if not fits.all():
        raise DoctorError(f"--inputs holds values for {port.name!r} that {port.dtype} cannot hold")
    return converted.reshape(-1, *shape)
