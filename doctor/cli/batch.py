"""Fixes several models, each in a process of its own so that one crash does not stop the rest."""

import multiprocessing
import signal
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

from doctor.cli.events import EventStyle, showing_events
from doctor.errors import describe_failure
from doctor.fixing import default_folder, fix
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
    waiting = list(enumerate(tasks))
    running: dict[Any, tuple[int, multiprocessing.Process]] = {}
    try:
        while waiting or running:
            while waiting and len(running) < jobs:
                number, task = waiting.pop(0)
                receiver, sender = multiprocessing.Pipe(duplex=False)
                worker = multiprocessing.Process(target=_work, args=(task, style, sender))
                worker.start()
                running[receiver] = number, worker
                sender.close()
            for ready in wait(list(running)):
                number, worker = running[ready]
                results[number] = _receive(ready, tasks[number])
                worker.join()
                del running[ready]
    finally:
        for _, worker in running.values():
            worker.terminate()
        for _, worker in running.values():
            worker.join()
    return [results[number] for number in range(len(tasks))]


def _receive(receiver: Any, task: Task) -> Result:
    with receiver:
        try:
            return receiver.recv()
        except (EOFError, OSError):
            return Unreadable(str(task.model), "its process died, perhaps for lack of memory"), 1


def _work(task: Task, style: EventStyle, sender: Connection) -> None:
    # The parent turns Ctrl-C into one SIGTERM, so that cleaning up is not interrupted in turn.
    signal.signal(signal.SIGINT, lambda *_: None)
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        with showing_events(style):
            report = fix(task.model, task.folder, **task.arguments)
        sender.send((report, exit_status(report)))
    except Exception as error:
        message, status = describe_failure(error)
        sender.send((Unreadable(str(task.model), message), status))
