"""The samples on which `doctor verify` found a mismatch. Every later check repeats them."""

import hashlib
import io
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from doctor.layout import FAILED_SAMPLES

if TYPE_CHECKING:
    from numpy import ndarray


def failed_sample_files(folder: Path) -> list[Path]:
    return sorted((folder / FAILED_SAMPLES).glob("[!.]*.npz"))


def remember(folder: Path, samples: Iterable[Mapping[str, "ndarray"]]) -> None:
    """Each is a file that `--inputs` takes too. Raises OSError."""
    from doctor.results.arrays import save_arrays

    place = folder / FAILED_SAMPLES
    for sample in samples:
        place.mkdir(exist_ok=True)
        (place / ".gitignore").write_text("*\n")  # they may be the user's own data
        save_arrays(content := io.BytesIO(), sample)
        name = hashlib.sha256(content.getvalue()).hexdigest()[:12]
        unfinished = place / f".{name}"
        unfinished.write_bytes(content.getvalue())
        unfinished.replace(place / f"{name}.npz")
