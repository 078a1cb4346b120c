"""Counts a program's instructions under qemu. Unlike a time, the count is the same on every run."""

import re
import subprocess
import tempfile
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from doctor.exporter import processes
from doctor.exporter.boards import Board
from doctor.exporter.errors import ExporterError, RunFailed
from doctor.exporter.toolchain.building import built_aside
from doctor.exporter.toolchain.program import Program

CYCLES_AN_INSTRUCTION = 1.2
"""Of doctor's kernels on a Cortex-M4, by the timings in its manual."""
_SOURCE = Path(__file__).with_name("counter.cpp")
# Each qemu takes a range of versions, and the calls that the plugin makes are the same in all.
_API_VERSIONS = (1, 2, 3, 4, 5, 6)
_TIMEOUT = 600


class CannotCount(ExporterError):
    """The message says why."""


def count_inference(program: Program) -> int:
    """Of one inference on zeros, with some hundreds of run_model's own. Raises CannotCount."""
    return _between_calls(program, f"{program.manifest.name}_run")[0]


def count_layers(folder: Path, board: Board) -> list[int]:
    """Each includes some tens for the mark after it. Raises CannotCount, or as `build` does."""
    with built_aside(folder, board, ["PROFILE=1"]) as program:
        return _between_calls(program, "_Z12profile_marki")[: len(program.manifest.layers)]


def estimated_ms(instructions: int | None, board: Board) -> float | None:
    """It knows nothing of slow flash, or of a core that does two things at once."""
    if instructions is None or board.clock is None or not board.is_microcontroller:
        return None
    return 1000 * instructions * CYCLES_AN_INSTRUCTION / board.clock


def _between_calls(program: Program, symbol: str) -> list[int]:
    if not program.emulated:
        raise CannotCount("it does not run under an emulator here")
    mark, cause = _address_of(program.path, symbol), ""
    with tempfile.TemporaryDirectory(prefix="doctor-count-") as scratch:
        plugin = Path(scratch, "counter.so")
        for version in _API_VERSIONS:
            _compile(plugin, version)
            option = f"{str(plugin).replace(',', ',,')},mark={mark}"
            try:
                printed = replace(program, emulator_options=("-plugin", option)).repeat([], 1)
            except RunFailed as error:
                cause = str(error)
                if "API version" in error.log:
                    continue
                break
            totals = map(int, re.findall(r"instructions so far: (\d+)", printed))
            if counts := [end - start for start, end in pairwise(totals)]:
                return counts
            raise CannotCount("the program was not loaded at its own addresses")
    raise CannotCount(f"qemu takes no plugin: {cause}")


def _compile(plugin: Path, version: int) -> None:
    command = ["g++", "-O1", "-shared", "-fPIC", f"-DAPI_VERSION={version}", str(_SOURCE)]
    try:
        done = processes.run([*command, "-o", str(plugin)], _TIMEOUT)
    except (OSError, subprocess.TimeoutExpired):
        raise CannotCount("qemu's plugin needs g++ for this machine") from None
    if done.returncode:
        raise CannotCount("g++ cannot build qemu's plugin")


def _address_of(path: Path, symbol: str) -> int:
    from elftools.elf.elffile import ELFFile
    from elftools.elf.sections import SymbolTableSection

    with path.open("rb") as file:
        table = ELFFile(file).get_section_by_name(".symtab")
        if not isinstance(table, SymbolTableSection) or not (
            found := table.get_symbol_by_name(symbol)
        ):
            raise CannotCount("the program has been stripped of its symbols")
        return int(found[0]["st_value"]) & ~1  # the lowest bit marks Thumb code
