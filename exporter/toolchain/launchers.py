"""The ways to start a built program on this machine: as it is, or under one of qemu's kinds."""

import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from doctor.exporter import processes
from doctor.exporter.boards import Board
from doctor.exporter.systems import SEMIHOSTING, SYSTEMS
from doctor.exporter.toolchain.tools import is_cross, require_emulator


@dataclass(frozen=True)
class Launch:
    """One run. It reads and writes files in `folder`, which `arguments` name without a path."""

    program: Path
    arguments: list[str]
    folder: Path
    timeout: float
    stack_kib: int | None
    emulator_options: tuple[str, ...] = ()


class Launcher(Protocol):
    is_emulator: bool

    def run(self, launch: Launch) -> subprocess.CompletedProcess[str]:
        """The status is negative for a signal. Raises OSError or TimeoutExpired."""


class Native:
    is_emulator = False

    def run(self, launch: Launch) -> subprocess.CompletedProcess[str]:
        command = [str(launch.program), *launch.arguments]
        if launch.stack_kib:
            command = ["/bin/sh", "-c", f'ulimit -s {launch.stack_kib}; exec "$0" "$@"', *command]
        return processes.run(command, launch.timeout, cwd=launch.folder)


@dataclass
class EmulatedLinux:
    board: Board
    is_emulator = True

    def run(self, launch: Launch) -> subprocess.CompletedProcess[str]:
        emulator = [SYSTEMS[self.board.system].emulator, "-cpu", self.board.emulated_as]
        limit = ["-s", f"{launch.stack_kib}K"] if launch.stack_kib else []
        command = [
            *emulator,
            *launch.emulator_options,
            *limit,
            str(launch.program),
            *launch.arguments,
        ]
        return processes.run(command, launch.timeout, cwd=launch.folder)


@dataclass
class EmulatedMicrocontroller:
    board: Board
    is_emulator = True

    def run(self, launch: Launch) -> subprocess.CompletedProcess[str]:
        # The program gets its path and arguments as one line, so the path must have no space.
        (launch.folder / "run_model").symlink_to(launch.program)
        emulator = [SYSTEMS[self.board.system].emulator, "-M", self.board.emulated_as]
        program = ["-kernel", "run_model", "-append", " ".join(launch.arguments)]
        command = [*emulator, *launch.emulator_options, *SEMIHOSTING.split(), *program]
        return processes.run(command, launch.timeout, cwd=launch.folder)


def launcher_for(board: Board) -> Launcher:
    """Raises MissingTool."""
    if not is_cross(board):
        return Native()
    require_emulator(board)
    return EmulatedMicrocontroller(board) if board.is_microcontroller else EmulatedLinux(board)
