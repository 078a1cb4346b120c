"""The machines that an export can be built for: those of boards.toml, or a user's own."""

import functools
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from doctor.exporter.errors import SettingsError
from doctor.exporter.sizes import parse_size
from doctor.exporter.systems import CORTEX_M, MEMORY_MAPS, MOST_EMULATED_BYTES, SYSTEMS

# These words reach a Makefile and the compiler, so a board's file must not be able to run code.
_WORD = r"[A-Za-z0-9][\w.+-]*"
_TEXTS = {
    "like": (_WORD, "a board's name"),
    "system": ("|".join(SYSTEMS), f"one of {', '.join(SYSTEMS)}"),
    "cpu": (_WORD, "a name for -mcpu, such as cortex-a55"),
    "flags": (r"(-m(?!llvm)[\w=.+-]+( |\Z))*", "options that start with -m, such as -mfpu=auto"),
    "emulator": (_WORD, "one of qemu's names"),
}
_SIZES = ("ram", "flash")


@dataclass(frozen=True)
class Board:
    name: str
    system: str = ""
    """Empty for the machine that runs doctor."""
    cpu: str = ""
    flags: str = ""
    emulator: str = ""
    """qemu's name for a microcontroller's machine, or for a CPU that it knows by another name."""
    features: tuple[str, ...] = ()
    """What a real board must list in /proc/cpuinfo."""
    ram: int | None = None
    flash: int | None = None
    clock: int | None = None
    """In hertz."""

    @property
    def is_microcontroller(self) -> bool:
        return self.system == CORTEX_M

    @property
    def cpu_flags(self) -> str:
        return f"-mcpu={self.cpu} {self.flags}".strip()

    @property
    def emulated_as(self) -> str:
        return self.emulator or self.cpu


HOST = Board("host")


@functools.cache
def built_in_boards() -> dict[str, Board]:
    entries = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    return {name: _board(Board(name), entry) for name, entry in entries.items()}


def is_board_file(name: str) -> bool:
    return name.lower().endswith(".toml")


def find_board(name: str | Board) -> Board:
    """`name` may be that of a file. Raises SettingsError."""
    if isinstance(name, Board):
        return name
    if name == HOST.name:
        return HOST
    if is_board_file(name):
        return _read_board(Path(name))
    if name not in built_in_boards():
        known = ", ".join([HOST.name, *built_in_boards()])
        raise SettingsError(f"unknown board {name!r}; choose from {known}, or give a .toml file")
    return built_in_boards()[name]


def _read_board(path: Path) -> Board:
    try:
        if not re.fullmatch(_WORD, path.stem, re.ASCII):
            raise ValueError("its name is the board's, so use letters, digits and dashes")
        if path.stem in (HOST.name, *built_in_boards()):
            raise ValueError(f"a built-in board is called {path.stem}; rename the file")
        entry = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        return _board(_starting_point(path.stem, entry), entry)
    except OSError as error:
        raise SettingsError(f"--board {path}: {error.strerror}") from None
    except ValueError as error:
        raise SettingsError(f"--board {path}: {error}") from None


def _starting_point(name: str, entry: Mapping[str, Any]) -> Board:
    if "like" not in entry:
        return Board(name)
    if (like := _value("like", entry["like"])) not in built_in_boards():
        raise ValueError(f"like takes one of {', '.join(built_in_boards())}, not {like!r}")
    return replace(built_in_boards()[like], name=name)


def _board(start: Board, entry: Mapping[str, Any]) -> Board:
    """Raises ValueError."""
    board = replace(start, **{key: _value(key, entry[key]) for key in entry if key != "like"})
    if not board.system or not board.cpu:
        raise ValueError('it needs `system` and `cpu`, or a line such as like = "cortex-m4"')
    if not board.is_microcontroller:
        return board
    if board.emulator not in MEMORY_MAPS:
        raise ValueError(f"a microcontroller's emulator is one of {', '.join(MEMORY_MAPS)}")
    if not board.ram or not board.flash or board.ram + board.flash > MOST_EMULATED_BYTES:
        raise ValueError(
            "a microcontroller needs `ram` and `flash`, and the emulator has room for "
            f"{MOST_EMULATED_BYTES >> 20} MiB of both together"
        )
    return board


def _value(key: str, value: Any) -> Any:
    if key in _SIZES:
        try:
            return parse_size(value)
        except ValueError:
            raise ValueError(f"{key} takes a size such as 256KiB, not {value!r}") from None
    if key == "clock":
        return _hertz(value)
    if key == "features":
        if not isinstance(value, list) or not all(isinstance(word, str) for word in value):
            raise ValueError(f"features takes a list of words, not {value!r}")
        return tuple(value)
    if key not in _TEXTS:
        keys = ", ".join([*_TEXTS, "features", *_SIZES, "clock"])
        raise ValueError(f"a board has no key {key!r}; the keys are {keys}")
    pattern, wanted = _TEXTS[key]
    if not isinstance(value, str) or not re.fullmatch(pattern, value, re.ASCII):
        raise ValueError(f"{key} takes {wanted}, not {value!r}")
    return value


def _hertz(value: Any) -> int:
    parts = re.fullmatch(r"(\d+(?:\.\d+)?) ?([mg])hz", str(value).lower())
    hertz = round(float(parts[1]) * (1e6 if parts[2] == "m" else 1e9)) if parts else 0
    if not hertz:
        raise ValueError(f"clock takes a frequency such as 120MHz, not {value!r}")
    return hertz
