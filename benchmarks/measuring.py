"""Runs a command and says what it cost."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_mib: float


def tool(name: str) -> Path:
    """A command that is installed beside this interpreter."""
    return Path(sys.executable).with_name(name)


def cost_of(*command: str | Path, runs: int = 1, cwd: Path | None = None) -> Cost:
    """The fastest of `runs`. Exit status 1 is a result (findings), anything higher a failure."""
    costs = []
    for _ in range(runs):
        start = time.perf_counter()
        quiet = subprocess.DEVNULL
        child = subprocess.Popen(command, stdout=quiet, stderr=quiet, cwd=cwd)
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        if child.returncode not in (0, 1):
            raise subprocess.CalledProcessError(child.returncode, command)
        costs.append(Cost(time.perf_counter() - start, usage.ru_maxrss / 1024))
    return min(costs, key=lambda cost: cost.seconds)


def model_files(places: list[Path]) -> list[Path]:
    return [f for p in places for f in (sorted(p.glob("*.onnx")) if p.is_dir() else [p])]
