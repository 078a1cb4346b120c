"""A report's files in a result folder."""

from pathlib import Path

from doctor.errors import DoctorError
from doctor.reports.json_format import ReportFormatError, report_from_json, report_to_json
from doctor.reports.markdown import report_to_markdown
from doctor.reports.report import Report

REPORT_FILES = ("report.json", "report.html", "report.md")


def write_report(report: Report, folder: Path) -> None:
    from doctor.reports.html_page import report_to_html

    renderers = (report_to_json, report_to_html, report_to_markdown)
    for name, render in zip(REPORT_FILES, renderers, strict=True):
        try:
            (folder / name).write_text(render(report), encoding="utf-8")
        except OSError as error:
            raise DoctorError(f"cannot write {name}: {error.strerror or error}") from None


def read_report(folder: Path) -> Report:
    path = folder / "report.json"
    try:
        return report_from_json(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        raise DoctorError(f"{folder} has no report.json: name a result of `doctor fix`") from None
    except OSError as error:
        raise DoctorError(f"{path}: cannot be read: {error.strerror}") from None
    except ReportFormatError as error:
        raise DoctorError(f"{path}: {error}") from None
