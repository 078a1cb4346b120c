"""Where work that is the same for every model is kept between runs."""

import contextlib
import functools
import os
import shutil
import time
import zlib
from pathlib import Path

from platformdirs import user_cache_path

SEAL = "checksums"
_MOST_BYTES = 1 << 30  # a precompiled header takes up to 100 MB
_SECONDS_IN_USE = 3600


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


def mark_used(entry: Path) -> None:
    with contextlib.suppress(OSError):
        os.utime(entry)


def prune(cache: Path, most_bytes: int = _MOST_BYTES) -> None:
    """Drops the entries that were used longest ago, but none that a build may still be reading."""
    with contextlib.suppress(OSError):  # another process is pruning too
        total = 0
        for entry in sorted(cache.iterdir(), key=lambda entry: -entry.stat().st_mtime):
            total += sum(file.stat().st_size for file in entry.glob("*"))
            if total > most_bytes and time.time() - entry.stat().st_mtime > _SECONDS_IN_USE:
                shutil.rmtree(entry, ignore_errors=True)


def _checksums(entry: Path) -> bytes:
    files = sorted(path for path in entry.iterdir() if path.name != SEAL)
    return repr([(path.name, _checksum(path, path.stat().st_ctime_ns)) for path in files]).encode()


@functools.cache
def _checksum(path: Path, changed_at: int) -> int:
    """A precompiled header has tens of megabytes, and each build asks about it again."""
    return zlib.crc32(path.read_bytes())
