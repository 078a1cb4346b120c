"""Aidge compiles a template anew each time that it renders one. This keeps them compiled."""

import contextlib
import functools
import os
import zlib
from pathlib import Path
from typing import Any

import jinja2
from aidge_core.export_utils import code_generation

_CHECKSUM_BYTES = 4


def cache_templates(folder: str | None) -> None:
    compiled = jinja2.MemcachedBytecodeCache(_Files(Path(folder)), prefix="") if folder else None
    environments: dict[str, jinja2.Environment] = {}

    def environment(loader: jinja2.FileSystemLoader, **options: Any) -> jinja2.Environment:
        place = loader.searchpath[0]
        if place not in environments:
            environments[place] = jinja2.Environment(
                loader=loader, bytecode_cache=compiled, auto_reload=False, **options
            )
        return environments[place]

    code_generation.Environment = environment
    code_generation.copy_file = functools.cache(code_generation.copy_file)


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
