"""Reports as strict JSON, and back."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from doctor.reports.migrations import upgraded
from doctor.reports.report import LintReport, Recheck, Report, Resources, Unreadable

FORMAT_VERSION = 1


class ReportFormatError(ValueError):
    """The text is not a report that this version can read. The message is one line."""


def report_to_json(report: Report) -> str:
    return _dump(_plain(report))


def recheck_to_json(recheck: Recheck) -> str:
    return _dump(_plain(recheck))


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
        return upgraded(TypeAdapter(Report).validate_python(document), document)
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


def fix_to_json(results: Sequence[tuple[Report | Unreadable, Path]]) -> str:
    """One summary for any number of models. Each folder's report.json has the rest."""
    models = [_summary(each, folder) for each, folder in results if isinstance(each, Report)]
    errors = [each for each, _ in results if isinstance(each, Unreadable)]
    return _dump(_plain({"models": models, "errors": errors}))


def _summary(report: Report, folder: Path) -> dict[str, Any]:
    shared = "verdict reason board kernels portable portability not_portable blockers culprit notes"
    resources = report.resources or Resources()
    return {
        "model": report.model,
        "folder": str(folder),
        "succeeded": report.has_succeeded,
        **{name: getattr(report, name) for name in shared.split()},
        "ram_bytes": resources.ram_bytes,
        "flash_bytes": resources.flash_bytes,
    }


def _dump(fields: dict[str, Any]) -> str:
    document = {"format_version": FORMAT_VERSION, **fields}
    return json.dumps(document, indent=1, allow_nan=False) + "\n"


def _plain(value: Any) -> Any:
    from pydantic_core import to_jsonable_python

    return to_jsonable_python(value, inf_nan_mode="null", fallback=lambda scalar: scalar.item())
