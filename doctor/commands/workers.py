"""Fixes several models, in worker processes so that one crash does not stop the rest."""

import contextlib
import gc
import multiprocessing
import signal
import sys
from collections import Counter, deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

from doctor.cli.events import EventStyle, showing_events
from doctor.commands.fix import default_folder, fix
from doctor.errors import describe_failure
from doctor.reports.report import Report, Unreadable

Result = tuple[Report | Unreadable, int]
"""What came of one model, and its exit status."""


@dataclass(frozen=True)
class Task:
    model: Path
    folder: Path
    arguments: Mapping[str, Any]
    """The rest of `doctor.fix`'s."""


def result_folders(models: Sequence[Path], output: Path | None) -> list[Path]:
    """For several models, `-o` holds a folder for each. Those that would collide are numbered."""
    if output is not None and len(models) == 1:
        return [output]
    wanted = [default_folder(model) for model in models]
    if output is not None:
        wanted = [output / folder.name for folder in wanted]
    seen: Counter[Path] = Counter()
    folders = []
    for folder in wanted:
        seen[folder.resolve()] += 1
        number = seen[folder.resolve()]
        folders.append(folder if number == 1 else folder.with_name(f"{folder.name}-{number}"))
    return folders


def exit_status(report: Report) -> int:
    if report.resources and report.resources.budgets_exceeded:
        return 1
    reached = {"rewrite": "fixed.onnx", "export": "cpp/"}.get(report.until) in report.files
    return 0 if report.verdict == "verified" or (report.verdict == "unverified" and reached) else 1


def run_all(tasks: Sequence[Task], jobs: int, style: EventStyle) -> list[Result]:
    results: dict[int, Result] = {}
    waiting = deque(enumerate(tasks))
    workers: list[_Worker] = []
    busy: dict[Any, tuple[_Worker, int]] = {}
    try:
        while waiting or busy:
            while waiting and len(busy) < jobs:
                worker = next((w for w in workers if w.is_idle and w.process.is_alive()), None)
                if worker is None:
                    workers.append(worker := _Worker(style))
                number, task = waiting.popleft()
                worker.give(task)
                busy[worker.pipe] = worker, number
            for pipe in wait(list(busy)):
                worker, number = busy.pop(pipe)
                results[number] = worker.result(tasks[number])
    finally:
        for worker in workers:
            worker.process.terminate()
        for worker in workers:
            worker.process.join()
    return [results[number] for number in range(len(tasks))]


class _Worker:
    """Takes one model after another, so that the imports and Aidge's start are paid once."""

    def __init__(self, style: EventStyle) -> None:
        self.pipe, far_end = multiprocessing.Pipe()
        self.process = multiprocessing.Process(target=_serve, args=(far_end, self.pipe, style))
        self.process.start()
        far_end.close()
        self.is_idle = True

    def give(self, task: Task) -> None:
        self.is_idle = False
        with contextlib.suppress(OSError):  # `result` reports its death
            self.pipe.send(task)

    def result(self, task: Task) -> Result:
        try:
            result = self.pipe.recv()
        except (EOFError, OSError):
            self.pipe.close()
            return Unreadable(str(task.model), "its process died, perhaps for lack of memory"), 1
        self.is_idle = True
        return result


def _serve(pipe: Connection, parents_end: Connection, style: EventStyle) -> None:
    # The parent turns Ctrl-C into one SIGTERM, so that cleaning up is not interrupted in turn.
    signal.signal(signal.SIGINT, lambda *_: None)
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    parents_end.close()  # or this process would not notice the parent's death
    with contextlib.suppress(EOFError, OSError), showing_events(style):
        while True:
            pipe.send(_run(pipe.recv()))


def _run(task: Task) -> Result:
    try:
        report = fix(task.model, task.folder, **task.arguments)
    except Exception as error:
        message, status = describe_failure(error)
        return Unreadable(str(task.model), message), status
    finally:
        gc.collect()  # a graph is cyclic, and holds the model's weights
        gc.freeze()  # what is left stays, so the next collection need not look at it
    return report, exit_status(report)
