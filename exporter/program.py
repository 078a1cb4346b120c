"""A built run_model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from doctor.exporter.records import Latency, TensorSpec

if TYPE_CHECKING:
    from numpy import ndarray


@dataclass(frozen=True)
class Program:
    """Tensors are in fixed.onnx's order, layout and types."""

    path: Path
    board: str
    emulated: bool  # runs under qemu, so its times say nothing about the board
    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]
    compiler: str  # first line of its --version
    code_bytes: int  # machine code and tables, without the weights

    def run(self, samples: Sequence[Sequence[ndarray]], timeout: float = 600) -> list[list[ndarray]]:
        """Every output for every sample, from one process. Raises RunFailed."""
        raise NotImplementedError

    def stream(self, frames: Sequence[Sequence[ndarray]], timeout: float = 600) -> list[list[ndarray]]:
        """Reset (state is zero), then one step a frame. State inputs and outputs are left out."""
        raise NotImplementedError

    def time(self, sample: Sequence[ndarray], repeat: int, timeout: float = 600) -> Latency:
        raise NotImplementedError


def store_reference(
    folder: Path,
    samples: Sequence[Sequence[ndarray]],
    expected: Sequence[Sequence[ndarray]],
    tolerance: float,
) -> None:
    """Store what `make check` compares the program with."""
    raise NotImplementedError
