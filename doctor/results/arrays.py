"""Named arrays as a .npz file."""

import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import BinaryIO

import numpy as np


def save_arrays(file: Path | BinaryIO, arrays: Mapping[str, np.ndarray]) -> None:
    """Not `np.savez`, which takes names as keywords and would misread one called `file`."""
    with zipfile.ZipFile(file, "w") as archive:
        for name, values in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, values)
