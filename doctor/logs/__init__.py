"""Reads the log of a failed export and says what went wrong."""

import os
from pathlib import Path

from doctor.errors import DoctorError
from doctor.logs.text.decoding import decode, read_file
from doctor.reports.explanation import Explanation, LogFinding

__all__ = ["Explanation", "LogFinding", "explain"]


def explain(
    log: str | os.PathLike[str] | None = None,
    *,
    text: str | bytes | None = None,
    model: str | os.PathLike[str] | None = None,
) -> Explanation:
    """Diagnoses the log file `log`, or a log's `text`, which `log` then only names.

    With `model`, findings name that model's nodes. Raises DoctorError if a file is unreadable.
    """
    from doctor.logs.diagnosis import diagnose

    if text is None:
        if log is None:
            raise DoctorError("explain() needs a log's path, or its text as text=")
        if "\n" in os.fspath(log):
            raise DoctorError("explain() takes a path first; give a log's text as text=")
        text = read_file(Path(log))
    return diagnose(
        decode(text) if isinstance(text, bytes) else text,
        name="-" if log is None else os.fspath(log),
        model_path=None if model is None else Path(model),
    )
