"""Child processes that cannot outlive this one, even when it is killed."""

import contextlib
import os
import signal
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self


class Supervised:
    """A command in a process group with a guard, which kills the group when its pipe closes."""

    def __init__(self, command: Sequence[str | Path], **options: Any) -> None:
        self._guard = subprocess.Popen(
            ["/bin/sh", "-c", "read _; kill -KILL 0"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )
        try:
            self.process: subprocess.Popen[str] = subprocess.Popen(
                command, process_group=self._guard.pid, text=True, errors="replace", **options
            )
        except BaseException:
            self._guard.communicate()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def stop(self) -> None:
        if self._guard.returncode is not None:
            return
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._guard.pid, signal.SIGKILL)
        self._guard.communicate()
        with contextlib.suppress(BrokenPipeError), self.process:
            pass  # leaving the block closes its pipes and reaps it


def run(
    command: Sequence[str | Path], timeout: float, **options: Any
) -> subprocess.CompletedProcess[str]:
    """Like subprocess.run with captured output, but a time-out also ends grandchildren."""
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with Supervised(command, **pipes, **options) as child:
        stdout, stderr = child.process.communicate(timeout=timeout)
        return subprocess.CompletedProcess(command, child.process.returncode, stdout, stderr)


def signal_name(number: int) -> str:
    return next((known.name for known in signal.Signals if known == number), f"signal {number}")
