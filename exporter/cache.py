"""Where work that is the same for every model is kept between runs."""

import contextlib
import functools
import os
import shutil
import zlib
from pathlib import Path

from platformdirs import user_cache_path

SEAL = "checksums"


def cache_folder(name: str) -> Path | None:
    """None when there is nowhere to write, which only costs time."""
    try:
        folder = user_cache_path("export-doctor").absolute() / name
        folder.mkdir(parents=True, exist_ok=True)
    except (OSError, RuntimeError):
        return None
    return folder if os.access(folder, os.W_OK) else None


def seal(entry: Path) -> None:
    """Records what the folder holds, so that damage to it is noticed."""
    (entry / SEAL).write_bytes(_checksums(entry))


def is_intact(entry: Path) -> bool:
    try:
        return (entry / SEAL).read_bytes() == _checksums(entry)
    except OSError:
        return False


def discard(entry: Path) -> None:
    """Leaves alone an entry that another process has just finished."""
    if not os.path.lexists(entry) or is_intact(entry):
        return
    shutil.rmtree(entry, ignore_errors=True)
    with contextlib.suppress(OSError):
        entry.unlink()


def _checksums(entry: Path) -> bytes:
    files = sorted(path for path in entry.iterdir() if path.name != SEAL)
    return repr([(path.name, _checksum(path, path.stat().st_ctime_ns)) for path in files]).encode()


@functools.cache
def _checksum(path: Path, changed_at: int) -> int:
    """A precompiled header has tens of megabytes, and each build asks about it again."""
    return zlib.crc32(path.read_bytes())
