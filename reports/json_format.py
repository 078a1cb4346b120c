"""Reports as strict JSON, and back."""

import dataclasses
import json
import math
from collections.abc import Sequence
from typing import Any

from doctor.reports.report import LintReport, Report, Unreadable

FORMAT_VERSION = 1


class ReportFormatError(ValueError):
    """The text is not a report that this version can read. The message is one line."""


def report_to_json(report: Report) -> str:
    return _dump(_plain(report))


def report_from_json(text: str | bytes) -> Report:
    """Reads report.json. Unknown fields are skipped: they may be added within a version."""
    from pydantic import TypeAdapter, ValidationError

    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ReportFormatError(f"not valid JSON: {error}") from None
    version = document.get("format_version") if isinstance(document, dict) else None
    if type(version) is not int or version < 1:
        raise ReportFormatError("not a doctor report: it has no valid format_version")
    if version > FORMAT_VERSION:
        raise ReportFormatError(
            f"the report has format_version {version} and this doctor reads up to "
            f"{FORMAT_VERSION}: upgrade doctor"
        )
    try:
        return TypeAdapter(Report).validate_python(document)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise ReportFormatError(f"damaged report: {place}: {first['msg']}") from None


def lint_to_json(reports: Sequence[LintReport], unreadable: Sequence[Unreadable] = ()) -> str:
    """One document for any number of models: each finding names its own."""
    return _dump(
        {
            "findings": [
                {"model": report.model, **_plain(finding)}
                for report in reports
                for finding in report.findings
            ],
            "models": [{"model": r.model, "target": r.target, "notes": r.notes} for r in reports],
            "errors": _plain(unreadable),
        }
    )


def _dump(fields: dict[str, Any]) -> str:
    document = {"format_version": FORMAT_VERSION, **fields}
    return json.dumps(document, indent=1, allow_nan=False) + "\n"


def _plain(value: Any) -> Any:
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if dataclasses.is_dataclass(value):
        return {f.name: _plain(getattr(value, f.name)) for f in dataclasses.fields(value)}
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, bytes):  # protobuf gives bytes for a name that is not UTF-8
        return value.decode(errors="replace")
    return _plain(value.item())  # a numpy scalar
