"""Types, identifiers and literals for generated C. A model's names enter it only through here."""

import re
from collections.abc import Iterable

from doctor.exporter.errors import SettingsError

C_TYPES = {
    "float32": "float",
    "float64": "double",
    "bool": "bool",
    **{f"{sign}int{bits}": f"{sign}int{bits}_t" for sign in ("", "u") for bits in (8, 16, 32, 64)},
}
LONGEST_NAME = 48

# NAME.h would hide the system's header, and the last few are files or targets of the project.
RESERVED_NAMES = """alloca assert complex ctype endian errno features fenv float inttypes limits
    locale math memory pthread sched setjmp signal stdarg stdbool stddef stdint stdio stdlib string
    strings time unistd wchar wctype all clean test install help runner"""


def check_name(name: str) -> None:
    """Raises SettingsError unless `name` can be the prefix of the C API."""
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name) or len(name) > LONGEST_NAME:
        raise SettingsError(
            f"--name {name!r} must be a letter, then letters, digits or underscores "
            f"({LONGEST_NAME} at most)"
        )
    if name.lower() in RESERVED_NAMES.split():
        raise SettingsError(f"--name {name!r} is taken by a header or build target; choose another")


def identifiers(prefix: str, names: Iterable[str]) -> list[str]:
    """A distinct lower-case identifier for each name."""
    chosen: list[str] = []
    for name in names:
        stem = "_".join([prefix, *re.findall(r"[a-z0-9]+", name.lower())])[:LONGEST_NAME]
        candidate, copies = stem.rstrip("_"), 1
        while candidate in chosen or candidate == prefix:
            copies += 1
            candidate = f"{stem.rstrip('_')}_{copies}"
        chosen.append(candidate)
    return chosen


def string_literal(text: str) -> str:
    """Also safe inside a comment: nothing in it can end one, join two lines or be a trigraph."""
    escaped = "".join(
        chr(byte) if 32 <= byte < 127 and chr(byte) not in '"\\?*`<|' else f"\\{byte:03o}"
        for byte in text.encode("utf-8", "replace")
    )
    return f'"{escaped}"'
