"""Aidge compiles a template anew each time that it renders one. This keeps them compiled."""

import contextlib
import os
import zlib
from pathlib import Path
from typing import Any

import jinja2

_CHECKSUM_BYTES = 4


_settings: dict[str, Any] = {"auto_reload": False}


def keep_in(folder: str | None) -> None:
    if folder:
        _settings["bytecode_cache"] = jinja2.MemcachedBytecodeCache(_Files(Path(folder)), prefix="")


def sharing(environment: Any) -> Any:
    """In place of Jinja's class, makes one environment for each folder of templates."""
    made: dict[str, jinja2.Environment] = {}

    def shared(loader: jinja2.FileSystemLoader, **options: Any) -> jinja2.Environment:
        if (place := loader.searchpath[0]) not in made:
            made[place] = environment(loader=loader, **_settings, **options)
        return made[place]

    return shared


class _Files:
    """A store for Jinja, whose own file cache would run damaged bytecode."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def get(self, key: str) -> bytes:
        """Empty unless the file is there and whole."""
        with contextlib.suppress(OSError):
            stored = (self._folder / key).read_bytes()
            if stored[:_CHECKSUM_BYTES] == _checksum(stored[_CHECKSUM_BYTES:]):
                return stored[_CHECKSUM_BYTES:]
        return b""

    def set(self, key: str, value: bytes, timeout: int | None = None) -> None:
        draft = self._folder / f"{key}.{os.getpid()}"
        draft.write_bytes(_checksum(value) + value)
        draft.replace(self._folder / key)


def _checksum(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(_CHECKSUM_BYTES, "little")
