"""Which files are the photographs of `--inputs`. It loads neither Pillow nor NumPy."""

import math
from pathlib import Path

SUFFIXES = ".bmp .gif .jpeg .jpg .pgm .png .ppm .tif .tiff .webp".split()
_MOST_PHOTOGRAPHS = 200


def names_photographs(place: Path) -> bool:
    return place.is_dir() or place.suffix.lower() in SUFFIXES


def photographs_at(place: Path) -> list[Path]:
    """Without hidden files, such as those that macOS leaves beside each photograph."""
    if not place.is_dir():
        return [place]
    return sorted(
        path
        for path in place.rglob("*")
        if path.suffix.lower() in SUFFIXES
        and not any(part.startswith(".") for part in path.relative_to(place).parts)
    )


def enough_of(photographs: list[Path]) -> list[Path]:
    """Evenly spread, so that each folder of a data set has its share."""
    return photographs[:: math.ceil(len(photographs) / _MOST_PHOTOGRAPHS) or 1]
