"""The right class of each sample: from a CSV, from an array, or from the photographs' folders."""

import csv
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from doctor.errors import DoctorError
from doctor.reports.wording import count, name_list
from doctor.text import as_text
from doctor.verification.samples.photo_files import is_photograph
from doctor.verification.samples.user_inputs import read_arrays

_ARRAY_NAMES = ("labels", "label", "y", "targets", "target", "classes")
_COLUMN_NAMES = (*_ARRAY_NAMES, "class", "class_id", "category")


@dataclass(frozen=True)
class Labels:
    classes: np.ndarray
    """As places in the model's row of scores."""
    names: Sequence[str] = ()

    def name_of(self, kind: int) -> str:
        return self.names[kind] if self.names else str(kind)


def given_labels(source: Any, photographs: Sequence[Path], used: Sequence[Path]) -> np.ndarray:
    """Those of `--labels`. Of all the photographs, only some may be used."""
    if isinstance(source, Path) and source.suffix.lower() not in (".npy", ".npz"):
        header, rows = _read_table(source)
        if photographs and (by_file := _by_file(header, rows)):
            return np.array([_label_of(path, by_file, source) for path in used])
        values = np.array([row[_label_column(header, rows)] for row in rows])
    else:
        arrays = read_arrays(source, "labels")
        found = next(iter(arrays.values())) if len(arrays) == 1 else labels_among(arrays, ())
        if found is None:
            raise DoctorError(
                f"--labels needs an array named 'labels', and has {name_list([*arrays])}"
            )
        values = found
    if not photographs:
        return values
    if len(values := np.atleast_1d(values)) != len(photographs):
        photos = count(len(photographs), "photograph")
        raise DoctorError(f"--labels has {count(len(values), 'label')} for {photos}")
    places = {path: place for place, path in enumerate(photographs)}
    return values[[places[path] for path in used]]


def labels_among(arrays: Mapping[str, np.ndarray], inputs: Collection[str]) -> np.ndarray | None:
    names = (name for name in arrays if name.lower() in _ARRAY_NAMES and name not in inputs)
    return next((arrays[name] for name in names), None)


def class_folders(root: Path, used: Sequence[Path]) -> np.ndarray | None:
    folders = [path.parent for path in used]
    if root in folders or len({folder.name for folder in folders}) < 2:
        return None
    return np.array([folder.name for folder in folders])


def as_labels(values: np.ndarray, items: int, classes: int) -> Labels:
    """Numbers are the model's own. Names are numbered in sorted order, as PyTorch and Keras do."""
    if (
        values.size == items * classes
        and values.shape[-1] == classes
        and values.dtype.kind in "fiub"
    ):
        values = values.argmax(-1)
    if values.size != items:
        raise DoctorError(f"there are {count(values.size, 'label')} for {count(items, 'sample')}")
    words = values.ravel().astype(int if values.dtype.kind == "b" else values.dtype).astype(str)
    try:
        numbers = words.astype(float)
    except ValueError:
        names, places = np.unique(words, return_inverse=True)
        if len(names) != classes:
            raise DoctorError(
                f"the labels have {count(len(names), 'name')} and the model has {classes:,} "
                "classes, so their order is not known; give each class's number in --labels"
            ) from None
        return Labels(places, names.tolist())
    if not (is_a_class := np.isin(numbers, np.arange(classes))).all():
        wrong = words[~is_a_class][0]
        raise DoctorError(f"a label is {wrong}, and the model's classes are 0 to {classes - 1}")
    return Labels(numbers.astype(int))


def _read_table(path: Path) -> tuple[list[str], list[list[str]]]:
    """Its header, which may be empty, and the other rows."""
    try:
        lines = [line for line in (as_text(path.read_bytes()) or "").splitlines() if line.strip()]
    except OSError as error:
        raise DoctorError(f"--labels {path}: {error.strerror}") from error
    try:
        delimiter = next((each for each in "\t;, " if all(each in line for line in lines)), ",")
        cells = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        rows = [row for each in cells if any(row := [cell.strip() for cell in each])]
    except csv.Error as error:
        raise DoctorError(f"--labels {path} is not a CSV file: {error}") from error
    if not rows or len({len(row) for row in rows}) > 1:
        raise DoctorError(f"--labels {path} needs a row for each sample, all with the same columns")
    header = [cell.lower() for cell in rows[0]]
    is_unlike_the_rest = any(
        _is_number(b) and not _is_number(a) for a, b in zip(rows[0], rows[-1], strict=True)
    )
    has_header = rows[1:] and (is_unlike_the_rest or {*header} & {*_COLUMN_NAMES})
    return (header, rows[1:]) if has_header else ([], rows)


def _is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"-?[\d.]+", cell))


def _file_column(rows: Sequence[Sequence[str]]) -> int | None:
    return next((place for place, cell in enumerate(rows[0]) if is_photograph(Path(cell))), None)


def _label_column(header: Sequence[str], rows: Sequence[Sequence[str]]) -> int:
    named = [place for place, name in enumerate(header) if name in _COLUMN_NAMES]
    others = [place for place, cell in enumerate(rows[0]) if cell and place != _file_column(rows)]
    return (named[:1] or others or [0])[-1]


def _by_file(
    header: Sequence[str], rows: Sequence[Sequence[str]]
) -> dict[tuple[str, ...], set[str]]:
    """By each ending of each path, since the table may start its paths anywhere."""
    if (files := _file_column(rows)) is None:
        return {}
    labels, found = _label_column(header, rows), dict[tuple[str, ...], set[str]]()
    for row in rows:
        parts = PurePosixPath(row[files].replace("\\", "/")).parts
        for start in range(len(parts)):
            found.setdefault(parts[start:], set()).add(row[labels])
    return found


def _label_of(path: Path, by_file: Mapping[tuple[str, ...], set[str]], source: Path) -> str:
    endings = (path.parts[start:] for start in range(len(path.parts)))
    labels = next((by_file[ending] for ending in endings if ending in by_file), set())
    if len(labels) != 1:
        raise DoctorError(
            f"--labels {source} has {'several labels' if labels else 'no label'} for {path}"
        )
    return next(iter(labels))
