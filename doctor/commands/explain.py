"""`doctor.explain`: what went wrong, from the log of a failed export."""

import os
from collections.abc import Iterable
from pathlib import Path

from doctor.errors import DoctorError, as_doctor_errors
from doctor.logs.diagnosis import diagnose
from doctor.logs.text.decoding import read_file
from doctor.reports.explanation import Explanation
from doctor.request.outside_rules import load_rules
from doctor.request.requests import StrPath
from doctor.text import as_text


def explain(
    log: StrPath | None = None,
    *,
    text: str | bytes | None = None,
    model: StrPath | None = None,
    rules: StrPath | Iterable[StrPath] = (),
) -> Explanation:
    """Diagnoses the log file `log`, or a log's `text`, which `log` then only names.

    With `model`, findings name that model's nodes. `rules` are files of your own rules.
    Raises DoctorError if a file is unreadable.
    """
    if text is None:
        if log is None:
            raise DoctorError("explain() needs a log's path, or its text as text=")
        if "\n" in os.fspath(log):
            raise DoctorError("explain() takes a path first; give a log's text as text=")
        text = read_file(Path(log))
    if isinstance(text, bytes):
        text = as_text(text) or ""
    name, path = "-" if log is None else os.fspath(log), None if model is None else Path(model)
    with as_doctor_errors():
        return diagnose(text, name, path, load_rules(rules))
