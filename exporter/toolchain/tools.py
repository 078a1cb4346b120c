"""Finds the compiler and the emulator for a board, or says how to install them."""

import functools
import os
import platform
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from doctor.exporter import processes
from doctor.exporter.boards import HOST, Board, find_board
from doctor.exporter.errors import MissingTool, SettingsError
from doctor.exporter.systems import LINUX_ARM32, LINUX_ARM64, SYSTEMS

_TIMEOUT = 60
BUILD_VARIABLES = ("CXX", "CXXFLAGS", "LDFLAGS")
_OWN_CONDITIONS = {"x86_64": "__x86_64__", "aarch64": "(__aarch64__ || __arm__) && __linux__"}


def is_cross(board: Board) -> bool:
    """Whether this machine needs an emulator to run the board's programs."""
    is_arm = sys.platform == "linux" and platform.machine().startswith(("aarch64", "arm"))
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
    check_toolchain(board)
    if board.is_microcontroller and not _has_libraries(board):  # Debian packages them apart
        raise _missing(f"the standard library of {compiler_for(board)}", packages)
    if shutil.which("make") is None:
        raise _missing("make", "make")
    return version


def require_emulator(board: Board) -> None:
    system = SYSTEMS.get(board.system)
    if system and is_cross(board) and shutil.which(system.emulator) is None:
        raise _missing(system.emulator, system.emulator_package)


def check_toolchain(board: Board) -> None:
    """Raises SettingsError if the environment's CXX or flags cannot build for the board.

    They are often left over from other work, and the model would get the blame.
    """
    exported = tuple((name, value) for name in BUILD_VARIABLES if (value := os.environ.get(name)))
    if not exported or compiler_version(board) is None:
        return
    if cause := _why_it_cannot_build(board, exported):
        settings = " and ".join(f"{name}={shlex.quote(value)}" for name, value in exported)
        names = " ".join(name for name, _ in exported)
        raise SettingsError(
            f"the environment has {settings}, which cannot build for {board.name} ({cause}); "
            f"change that, or run `unset {names}`"
        )


@functools.cache
def _why_it_cannot_build(board: Board, exported: tuple[tuple[str, str], ...]) -> str:
    system, given = SYSTEMS.get(board.system), dict(exported)
    condition = system.condition if system else _OWN_CONDITIONS.get(platform.machine(), "1")
    flags = given.get("CXXFLAGS", "")
    if cause := _complaint(board, f"{flags} -E -x c++ {os.devnull}"):
        return cause
    with tempfile.TemporaryDirectory(prefix="doctor-compiler-") as scratch:
        source = Path(scratch, "empty.cpp")
        source.write_text(f"#if !({condition})\n#error\n#endif\nint main() {{}}\n")
        files = shlex.join([str(source), "-o", str(source.with_suffix(""))])
        if _complaint(board, f"{flags} -E {files}"):
            return "it builds for another kind of machine"
        link = "-nostdlib" if board.is_microcontroller else ""
        return _complaint(board, f"{flags} {link} {files} {given.get('LDFLAGS', '')}")


def _complaint(board: Board, arguments: str) -> str:
    done = _ask(compiler_for(board), arguments)
    if done is None or done.returncode <= 0:  # a signal says nothing about the settings
        return ""
    lines = done.stderr.splitlines() or [f"exit status {done.returncode}"]
    return next((line for line in lines if "warning" not in line), lines[0]).strip()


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


def lacks_half_arithmetic(board: Board) -> bool:
    """False also where there is no compiler to ask."""
    if not board.system and not platform.machine().startswith(("aarch64", "arm64")):
        return True
    flags = board.cpu_flags if board.system else "-mcpu=native"
    macros = _ask(compiler_for(board), f"{flags} -dM -E -x c++ {os.devnull}")
    wanted = ("__aarch64__", "__ARM_FEATURE_FP16_VECTOR_ARITHMETIC")
    return macros is not None and not all(name in macros.stdout for name in wanted)


def _has_libraries(board: Board) -> bool:
    headers = _ask(compiler_for(board), f"-include cstdlib -fsyntax-only -x c++ {os.devnull}")
    library = _ask(compiler_for(board), "-print-file-name=librdimon.a")
    return bool(headers and headers.returncode == 0 and library and os.sep in library.stdout)


def _missing(tool: str, packages: str) -> MissingTool:
    if sys.platform == "darwin" and packages in ("g++", "make"):
        return MissingTool(tool, "xcode-select --install")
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
