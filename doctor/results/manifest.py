"""Which files of a result folder doctor wrote, and whether they are still as it wrote them."""

import hashlib
import json
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path, PurePosixPath, PureWindowsPath

from doctor.errors import DoctorError
from doctor.layout import MANIFEST

FORMAT_VERSION = 1

_BUILD_FOLDER = "cpp/build"
_PRODUCTS = ("run_model", "settings", "model.o", "binding.o", "run_model.o", "bare_metal.o")


def files_under(folder: Path) -> list[str]:
    """Relative names. A link counts as a file, and is not followed."""
    paths = (path for path in folder.rglob("*") if path.is_symlink() or not path.is_dir())
    return sorted(path.relative_to(folder).as_posix() for path in paths)


def is_inside(folder: Path, name: object) -> bool:
    """True when the name, read from a file that anyone could edit, stays within the folder."""
    if not isinstance(name, str) or not name.strip("./") or "\0" in name:
        return False
    either_platform = PureWindowsPath(name)
    if either_platform.anchor or ".." in either_platform.parts:
        return False
    return not any((folder / parent).is_symlink() for parent in PurePosixPath(name).parents[:-1])


def write_manifest(folder: Path) -> None:
    _save(folder, {name: _fingerprint(folder, name) for name in files_under(folder)})


def owned_files(folder: Path) -> list[str]:
    """The files that doctor may replace or remove. Refuses if a user has edited one."""
    if not (folder / MANIFEST).exists():
        return []
    recorded = _read_manifest(folder / MANIFEST)
    owned = {MANIFEST}
    for name, fingerprint in recorded.items():
        if not is_inside(folder, name) or not (folder / name).is_file():
            continue
        if fingerprint != _fingerprint(folder, name):
            raise DoctorError(
                f"{folder / name} has been edited since doctor wrote it; "
                "move it away, or choose another folder with -o"
            )
        owned.add(name)
    return sorted(owned.union(_make_products(folder, recorded)))


def is_as_written(folder: Path) -> bool:
    """Whether all that doctor wrote is still there, unchanged. Raises DoctorError or OSError."""
    if not (folder / MANIFEST).exists():
        return False
    recorded = _read_manifest(folder / MANIFEST)
    return all(
        is_inside(folder, name)
        and (folder / name).is_file()
        and _fingerprint(folder, name) == known
        for name, known in recorded.items()
    )


def rewrite_owned(folder: Path, texts: Mapping[str, str]) -> None:
    """Replaces these files and their entries. One that a user has edited or removed stays so."""
    if not (folder / MANIFEST).exists():
        raise DoctorError(f"{folder} has no {MANIFEST}, so all its files count as yours")
    recorded = _read_manifest(folder / MANIFEST)
    for name, text in texts.items():
        if (folder / name).is_file() and recorded.get(name) == _fingerprint(folder, name):
            _replace(folder / name, text)
            recorded[name] = _fingerprint(folder, name)
    _save(folder, recorded)


def _save(folder: Path, files: Mapping[str, str | None]) -> None:
    document = {"format_version": FORMAT_VERSION, "files": files}
    _replace(folder / MANIFEST, json.dumps(document, indent=1) + "\n")


def _replace(path: Path, text: str) -> None:
    with tempfile.TemporaryDirectory(prefix=".doctor-", dir=path.parent) as aside:
        Path(aside, path.name).write_text(text, encoding="utf-8")
        Path(aside, path.name).replace(path)


def _make_products(folder: Path, recorded: Iterable[str]) -> Iterator[str]:
    """What our Makefile made since. Any other file in its folder is the user's."""
    headers = (PurePosixPath(name) for name in recorded if name.startswith("cpp/include/"))
    for header in headers:
        for product in (*_PRODUCTS, f"lib{header.stem}.a", f"lib{header.stem}.so"):
            name = f"{_BUILD_FOLDER}/{product}"
            if is_inside(folder, name) and (folder / name).is_file():
                yield name


def hash_of_files(paths: Iterable[Path]) -> str:
    """The SHA-256 of their bytes in a row. Raises OSError."""
    digest = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return digest.hexdigest()


def _fingerprint(folder: Path, name: str) -> str | None:
    if name.startswith(f"{_BUILD_FOLDER}/"):
        return None  # running make again may change it
    return hash_of_files([folder / name])


def _read_manifest(path: Path) -> dict[str, str | None]:
    from pydantic import TypeAdapter

    try:
        document = json.loads(path.read_bytes())
        if document["format_version"] > FORMAT_VERSION:
            raise DoctorError(
                f"{path.parent} was written by a newer doctor; "
                "upgrade, or choose another folder with -o"
            )
        return TypeAdapter(dict[str, str | None]).validate_python(document["files"])
    except (ValueError, TypeError, KeyError, RecursionError):
        raise DoctorError(
            f"{path} is damaged, so doctor cannot tell its own files from yours; "
            "choose another folder with -o"
        ) from None
