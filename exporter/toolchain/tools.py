"""Finds the compiler and the emulator for a board, or says how to install them."""

import functools
import os
import platform
import shlex
import shutil
import subprocess
import sys

from doctor.exporter import processes
from doctor.exporter.boards import HOST, Board, find_board
from doctor.exporter.errors import MissingTool, SettingsError
from doctor.exporter.systems import LINUX_ARM32, LINUX_ARM64, SYSTEMS

_TIMEOUT = 60


def is_cross(board: Board) -> bool:
    """Whether this machine needs an emulator to run the board's programs."""
    is_arm = platform.machine().startswith(("aarch64", "arm"))
    own_system = LINUX_ARM64 if sys.maxsize > 2**32 else LINUX_ARM32
    return bool(board.system) and not (is_arm and board.system == own_system)


def compiler_for(board: Board) -> str:
    return os.environ.get("CXX") or (SYSTEMS[board.system].compiler if is_cross(board) else "g++")


def compiler_version(board: str | Board = HOST) -> str | None:
    """First line of the compiler's --version, or None when there is no compiler."""
    done = _ask(compiler_for(find_board(board)), "--version")
    return done.stdout.partition("\n")[0] if done and done.returncode == 0 else None


def require_compiler(board: Board) -> str:
    """Returns its version. Raises MissingTool."""
    packages = SYSTEMS[board.system].compiler_packages if is_cross(board) else "g++"
    if (version := compiler_version(board)) is None:
        raise _missing(compiler_for(board), packages)
    if board.is_microcontroller and not _has_libraries(board):  # Debian packages them apart
        raise _missing(f"the standard library of {compiler_for(board)}", packages)
    if shutil.which("make") is None:
        raise _missing("make", "make")
    return version


def require_emulator(board: Board) -> None:
    system = SYSTEMS.get(board.system)
    if system and is_cross(board) and shutil.which(system.emulator) is None:
        raise _missing(system.emulator, system.emulator_package)


def check_own_board(board: Board) -> None:
    """Raises SettingsError if the installed tools do not know what a user's file names."""
    tried = _ask(compiler_for(board), f"{board.cpu_flags} -fsyntax-only -x c++ {os.devnull}")
    if tried and tried.returncode:
        cause = tried.stderr.partition("\n")[0]
        raise SettingsError(f"the compiler refuses the board {board.name}: {cause}")
    if board.is_microcontroller or not is_cross(board):
        return
    known = _ask(SYSTEMS[board.system].emulator, "-cpu help")
    if known and board.emulated_as not in known.stdout.split():
        raise SettingsError(
            f'qemu has no CPU called {board.emulated_as}; add emulator = "max" to the file of '
            f"the board {board.name}"
        )


def _has_libraries(board: Board) -> bool:
    headers = _ask(compiler_for(board), f"-include cstdlib -fsyntax-only -x c++ {os.devnull}")
    library = _ask(compiler_for(board), "-print-file-name=librdimon.a")
    return bool(headers and headers.returncode == 0 and library and os.sep in library.stdout)


def _missing(tool: str, packages: str) -> MissingTool:
    return MissingTool(tool, f"sudo apt install {packages}")


def _ask(tool: str, arguments: str) -> subprocess.CompletedProcess[str] | None:
    """None if the tool does not run."""
    return _answer(f"{tool} {arguments}", os.environ.get("PATH"))


@functools.cache
def _answer(command: str, search_path: str | None) -> subprocess.CompletedProcess[str] | None:
    try:
        return processes.run(shlex.split(command), _TIMEOUT)
    except (OSError, ValueError, subprocess.TimeoutExpired):
        return None
