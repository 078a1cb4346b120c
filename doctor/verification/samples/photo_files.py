"""Which files are the photographs of `--inputs`. It loads neither Pillow nor NumPy."""

from collections.abc import Iterator
from pathlib import Path

SUFFIXES = """.avif .bmp .gif .heic .heif .hif .jfif .jpe .jpeg .jpg .pbm .pgm .png .pnm .ppm .tif
    .tiff .webp""".split()


def is_photograph(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES


def names_photographs(place: Path) -> bool:
    return place.is_dir() or is_photograph(place)


def files_at(place: Path) -> list[Path]:
    """Without hidden ones, such as macOS leaves beside each photograph. Raises OSError."""
    return list(_files_under(place, set())) if place.is_dir() else [place]


def _files_under(folder: Path, seen: set[Path]) -> Iterator[Path]:
    """A data set's class folders are often links, and a link may lead back up."""
    seen.add(folder.resolve())
    for path in sorted(folder.iterdir()):
        if path.name.startswith("."):
            continue
        if not path.is_dir():
            yield path
        elif path.resolve() not in seen:
            yield from _files_under(path, seen)


def photographs_at(place: Path) -> list[Path]:
    return list(filter(is_photograph, files_at(place)))


def enough_of(photographs: list[Path], most: int) -> list[Path]:
    """Evenly spread, so that each folder of a data set has its share."""
    count = min(len(photographs), most)
    return [photographs[number * len(photographs) // count] for number in range(count)]


def files_used(place: Path, most: int) -> list[Path]:
    """Those that `--inputs` reads. Raises OSError."""
    return enough_of(photographs_at(place), most) if place.is_dir() else [place]
