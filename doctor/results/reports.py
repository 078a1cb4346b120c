"""A report's files in a result folder."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from doctor.errors import DoctorError, describe_failure
from doctor.progress import log
from doctor.reports.formats.json_format import ReportFormatError, report_from_json, report_to_json
from doctor.reports.formats.markdown import report_to_markdown
from doctor.reports.report import Report
from doctor.results.manifest import rewrite_owned
from doctor.results.migrations import completed

_JSON = "report.json"
REPORT_FILES = (_JSON, "report.html", "report.md")


def write_report(report: Report, folder: Path) -> None:
    for name, text in _rendered(report).items():
        try:
            (folder / name).write_text(text, encoding="utf-8")
        except OSError as error:
            raise DoctorError(f"cannot write {name}: {error.strerror or error}") from None


def amend_report(folder: Path, **changes: Any) -> None:
    """Changes some fields, and keeps the others as they are stored, even those of a newer doctor.

    The measurement that it records still holds if the folder is read-only, so that only warns.
    """
    try:
        texts = _rendered(replace(read_report(folder), **changes))
        stored, new = json.loads((folder / _JSON).read_bytes()), json.loads(texts[_JSON])
        texts[_JSON] = json.dumps(stored | {name: new[name] for name in changes}, indent=1) + "\n"
        rewrite_owned(folder, texts)
        if (folder / _JSON).read_text(encoding="utf-8") != texts[_JSON]:
            raise DoctorError(f"{folder / _JSON} has been edited since doctor wrote it")
    except (DoctorError, OSError) as error:
        log.warning(f"This is not recorded in the report: {describe_failure(error)[0]}")


def _rendered(report: Report) -> dict[str, str]:
    from doctor.reports.formats.html_page import report_to_html

    renderers = (report_to_json, report_to_html, report_to_markdown)
    return {name: render(report) for name, render in zip(REPORT_FILES, renderers, strict=True)}


def read_report(folder: Path) -> Report:
    path = folder / _JSON
    try:
        return completed(report_from_json(path.read_bytes()), folder)
    except (FileNotFoundError, NotADirectoryError):
        raise DoctorError(f"{folder} has no report.json: name a result of `doctor fix`") from None
    except OSError as error:
        raise DoctorError(f"{path}: cannot be read: {error.strerror}") from None
    except ReportFormatError as error:
        raise DoctorError(f"{path}: {error}") from None
