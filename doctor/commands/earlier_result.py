"""What a folder's earlier result means for a new run: it may be current, or about to change."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from doctor.errors import DoctorError
from doctor.exporter import HOST, ExporterError, find_board, read_manifest
from doctor.pipeline.fingerprint import fingerprint
from doctor.reports.report import Recheck, Report, Verdict
from doctor.reports.wording import as_flags
from doctor.request.recording import as_seen_from_here, found_from, seen_from
from doctor.request.requests import FixRequest
from doctor.results.layout import CPP_FOLDER, PROGRAM
from doctor.results.manifest import hash_of_files, is_as_written
from doctor.results.reports import read_report


def current_report(request: FixRequest, folder: Path) -> Report | None:
    """The folder's report, if this request would only make the same result again."""
    with suppress(DoctorError, ExporterError, OSError):
        report = read_report(folder)
        if report.fingerprint and _is_current(report, request, folder):
            return report
    return None


def _is_current(report: Report, request: FixRequest, folder: Path) -> bool:
    model = Path(str(request.model))
    if not report.has_succeeded or report.model_files[:1] != (seen_from(folder, model),):
        return False
    with ThreadPoolExecutor() as pool:  # the weights lie in four of these files
        is_whole = pool.submit(is_as_written, folder)
        program = pool.submit(hash_of_files, [folder / PROGRAM]) if report.program_sha256 else None
        sha256 = hash_of_files(found_from(folder, name) for name in report.model_files)
        if fingerprint(request, folder, report.model_files, sha256) != report.fingerprint:
            return False
        return is_whole.result() and (program is None or program.result() == report.program_sha256)


def warnings_of(request: FixRequest, folder: Path, model_sha256: str) -> list[str]:
    """What would be lost with the folder's earlier result."""
    try:
        report = read_report(folder)
    except DoctorError:
        return []
    warnings = [_change(report, request, folder)]
    if report.model_sha256 == model_sha256:
        warnings += (_unheeded(recheck, request) for recheck in report.rechecks)
    return list(filter(None, warnings))


def _unheeded(recheck: Recheck, request: FixRequest) -> str:
    """A mismatch that this run would not meet, since it has other samples or another machine."""
    if recheck.verdict is not Verdict.MISMATCH or recheck.model_changed:
        return ""
    inputs = recheck.verification.inputs if recheck.verification else "generated"
    flags = {"inputs": inputs} if inputs not in ("generated", str(request.inputs)) else {}
    flags |= {"on": recheck.machine.host} if recheck.machine.host else {}
    if not flags:
        return ""
    return (
        f"`doctor verify {as_flags(flags)}` found a mismatch in the earlier result of this same "
        "model. This run does not repeat that check, so run it again."
    )


def _change(report: Report, request: FixRequest, folder: Path) -> str:
    """Empty unless the run replaces a library by one that its user's program could not link."""
    options = earlier_options(report, folder)
    before = {"board": report.board, "name": options.get("name", FixRequest.name)}
    after = {"board": find_board(request.board).name, "name": request.name}
    changes = [f"{k} from {before[k]} to {after[k]}" for k in before if before[k] != after[k]]
    if not changes:
        return ""
    flags = as_flags(as_seen_from_here(options, folder))
    return (
        f"This run changes {folder}'s {' and its '.join(changes)}. The earlier result was made "
        f"with {flags or 'no options'}{'' if report.model_sha256 else ', and perhaps others'}. "
        "[tool.doctor] in pyproject.toml can remember the options."
    )


def earlier_options(report: Report, folder: Path) -> dict[str, Any]:
    """For a report from before they were recorded, those that its folder shows."""
    if report.model_sha256:
        return report.options
    options: dict[str, Any] = {"board": report.board} if report.board != HOST.name else {}
    with suppress(ExporterError):
        manifest = read_manifest(folder / CPP_FOLDER)
        options |= {"name": manifest.name} if manifest.name != FixRequest.name else {}
        options |= {"state": manifest.state} if manifest.state else {}
    return options
