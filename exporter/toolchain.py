"""Building an exported project."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from doctor.exporter.boards import HOST
from doctor.exporter.program import Program
from doctor.exporter.records import LayerTime

if TYPE_CHECKING:
    from numpy import ndarray


def build(folder: Path, board: str = HOST, *, quick: bool = False, timeout: float = 1800) -> Program:
    """Run make. `quick` optimises less: good for localising, never for a verdict.

    Raises MissingTool or BuildFailed.
    """
    raise NotImplementedError


def time_layers(folder: Path, sample: Sequence[ndarray], repeat: int) -> list[LayerTime]:
    """Time of each generated layer on this machine, from a separate profiling build."""
    raise NotImplementedError


def compiler_version(board: str = HOST) -> str | None:
    """First line of the compiler's --version, or None when there is no compiler."""
    raise NotImplementedError
