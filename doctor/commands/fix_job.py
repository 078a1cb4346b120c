"""From a model file to a published result folder."""

import hashlib
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import EncodeError

from doctor.commands.earlier_result import (
    change_of_library,
    open_mismatches,
    what_to_keep,
    with_open_mismatches,
)
from doctor.commands.fix_choice import Decision, decide
from doctor.commands.fix_summary import summarise
from doctor.commands.quantization_summary import with_int8_advice, with_quantization
from doctor.exporter import Aidge, check_own_board, check_toolchain, find_board
from doctor.exporter.aidge.backend import AidgeBackend
from doctor.exporter.aidge.targets import AidgeTarget
from doctor.exporter.boards import is_board_file
from doctor.layout import AIDGE_LOG, BUILD_LOG
from doctor.onnx_files.loading import load_model
from doctor.onnx_files.tensors import data_files
from doctor.pipeline.backends import check_kernel_options
from doctor.pipeline.fingerprint import files_named_by, fingerprint
from doctor.pipeline.job import new_job
from doctor.pipeline.quantization import check_samples_for_int8, quantize
from doctor.pipeline.stored_check import store_check
from doctor.progress import log, working_on
from doctor.reports.report import Report
from doctor.request.recording import recorded_options, seen_from
from doctor.request.requests import FixRequest
from doctor.request.values import Until
from doctor.results.failed_samples import failed_sample_files
from doctor.results.folder import ResultFolder
from doctor.results.manifest import hash_of_files
from doctor.results.reports import REPORT_FILES, write_report
from doctor.steps.source import Source


def run_job(request: FixRequest, folder: Path, target: AidgeTarget, aidge: Aidge | None) -> Report:
    model = request.model
    board = find_board(request.board)
    if request.until is Until.VERIFY:
        check_toolchain(board)
    if is_board_file(request.board):
        check_own_board(board)
    check_kernel_options(request, board, target)
    check_samples_for_int8(request)
    proto, model_folder = load_model(model)
    file = None if isinstance(model, onnx.ModelProto) else Path(model)
    label = str(file) if file else proto.graph.name or "model"
    model_files = [file, *data_files(proto, model_folder)] if file else []
    inputs = [*model_files, *files_named_by(request)]
    with working_on(label), ResultFolder(folder, inputs) as result:
        provenance = _provenance(request, folder, model_files)
        if warning := change_of_library(request, folder):
            log.warning(warning)
        # Beside the results, so that the export that was verified is moved there, not copied.
        scratch = result.staging / "scratch"
        scratch.mkdir()
        source, backend = Source(proto, model_folder, file), AidgeBackend(aidge, target)
        job = new_job(source, request, backend, scratch, failed_sample_files(folder))
        quantized = quantize(job)
        job = quantized.job if quantized else job
        decision = decide(job)
        decision = replace(decision, shipped=store_check(job, decision.shipped))
        made = [*_files_of(decision), *([quantized.file] if quantized else [])]
        files = (*(f"{path.name}/" if path.is_dir() else path.name for path in made), *REPORT_FILES)
        report = replace(summarise(label, job, decision, files), **provenance)
        if quantized:
            report = with_quantization(report, quantized, decision.shipped)
        else:
            report = with_int8_advice(report, job, decision.shipped, request)
        log.info("writing the report")
        report = with_open_mismatches(report, open_mismatches(request, folder, report.model_sha256))
        keeping, kept_note = what_to_keep(folder, report)
        report = replace(report, notes=tuple(filter(None, (warning, *report.notes, kept_note))))
        for path in made:
            path.rename(result.staging / path.name)
        shutil.rmtree(scratch)
        write_report(report, result.staging)
        result.publish(keeping)
    return report


def _files_of(decision: Decision) -> list[Path]:
    """Of a run through Aidge that is not shipped, only the logs are kept."""
    shipped, other = decision.shipped, decision.through_aidge.candidate
    paths = [other.folder / name for name in (AIDGE_LOG, BUILD_LOG)] if other else []
    paths += [*shipped.fixed.folder.iterdir(), *decision.history.reproducers]
    if shipped.candidate:
        paths += shipped.candidate.folder.iterdir()
    by_name = {path.name: path for path in paths if path.exists()}
    return [by_name[name] for name in sorted(by_name)]


def _provenance(request: FixRequest, folder: Path, model_files: list[Path]) -> dict[str, Any]:
    """Taken before the work, so that a file that changes meanwhile counts as changed."""
    names = tuple(seen_from(folder, path) for path in model_files)
    sha256 = hash_of_files(model_files)
    if isinstance(request.model, onnx.ModelProto):
        sha256 = _hash_in_memory(request.model)
    return {
        "model_files": names,
        "model_sha256": sha256,
        "options": recorded_options(request, folder),
        "fingerprint": fingerprint(request, folder, names, sha256),
    }


def _hash_in_memory(model: onnx.ModelProto) -> str:
    """That of the file that `onnx.save` would write."""
    try:
        return hashlib.sha256(model.SerializeToString()).hexdigest()
    except EncodeError:  # over 2 GB, which no file can hold either
        return "too large to hash"
