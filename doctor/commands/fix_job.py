"""From a model file to a published result folder."""

import hashlib
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import EncodeError

from doctor.commands.earlier_result import warnings_of
from doctor.commands.fix_summary import summarise
from doctor.exporter import Aidge, check_own_board, find_board, store_reference
from doctor.exporter.boards import is_board_file
from doctor.onnx_files.loading import load_model
from doctor.onnx_files.tensors import data_files
from doctor.pipeline.fingerprint import files_named_by, fingerprint
from doctor.pipeline.source import Pass, Source, as_requested
from doctor.pipeline.trial import Approach, Trial
from doctor.pipeline.tuning import check_tuning_options, first_trials, trial_to_ship
from doctor.pipeline.workbench import Workbench
from doctor.progress import log, working_on
from doctor.repair_loop.loop import improve
from doctor.reports.report import Report
from doctor.request.recording import recorded_options, seen_from
from doctor.request.requests import FixRequest
from doctor.results.folder import ResultFolder
from doctor.results.layout import CPP_FOLDER
from doctor.results.manifest import hash_of_files
from doctor.results.reports import REPORT_FILES, write_report
from doctor.rules.targets.target import Target
from doctor.verification.comparison import Comparison
from doctor.verification.end_to_end import reach_of_rounding
from doctor.verification.evidence import Case, Origin
from doctor.verification.tensors import Tensors

_STORED_SAMPLES = 3
_BYTES_FOR_EDGES = 1 << 20


def run_job(request: FixRequest, folder: Path, target: Target, aidge: Aidge | None) -> Report:
    model = request.model
    board = find_board(request.board)
    if is_board_file(request.board):
        check_own_board(board)
    check_tuning_options(request, board, target, aidge)
    proto, model_folder = load_model(model)
    file = None if isinstance(model, onnx.ModelProto) else Path(model)
    label = str(file) if file else proto.graph.name or "model"
    model_files = [file, *data_files(proto, model_folder)] if file else []
    inputs = [*model_files, *files_named_by(request)]
    source, effective = as_requested(Source(proto, model_folder, file), request)
    with working_on(label), ResultFolder(folder, inputs) as result:
        provenance = _provenance(request, folder, model_files)
        for warning in (warnings := warnings_of(request, folder, provenance["model_sha256"])):
            log.warning(warning)
        # Beside the results, so that the export that was verified is moved there, not copied.
        scratch = result.staging / "scratch"
        scratch.mkdir()
        bench = Workbench(source, effective, target, aidge, scratch)
        approach = Approach(first=Pass.SIMPLIFY if request.simplify else None)
        plain, begun = first_trials(bench, approach)
        outcome = improve(bench, plain)
        outcome.trial = trial_to_ship(bench, outcome.trial, begun)
        log.info("writing the report")
        _store_reference(outcome.trial)
        made = sorted(outcome.trial.folder.iterdir())
        files = (*(path.name + "/" * path.is_dir() for path in made), *REPORT_FILES)
        report = replace(summarise(label, bench, outcome, files), **provenance)
        report = replace(report, notes=(*warnings, *report.notes))
        for path in made:
            path.rename(result.staging / path.name)
        shutil.rmtree(scratch)
        write_report(report, result.staging)
        result.publish()
    return report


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


def _store_reference(trial: Trial) -> None:
    """For `make check`, which repeats the comparison on the board itself."""
    check = trial.program_check or trial.model_check
    if trial.export is None or check is None or not check.stable.cases:
        return
    compared = [case for case in check.stable.cases if case in check.scales]
    cases = [case for case in compared if case.origin is not Origin.EDGE][:_STORED_SAMPLES]
    each = sum(value.nbytes for value in (*compared[0].inputs, *compared[0].expected))
    edges = [case for case in compared if case.origin is Origin.EDGE]
    cases += edges[: _BYTES_FOR_EDGES // max(each, 1)]
    if check.failed is not None and check.failed not in cases:
        cases.append(check.failed)
    store_reference(
        trial.folder / CPP_FOLDER,
        [case.inputs for case in cases],
        [case.expected for case in cases],
        check.stable.tolerance,
        [_scales_on_any_cpu(trial, check, case) for case in cases],
    )


def _scales_on_any_cpu(trial: Trial, check: Comparison, case: Case) -> Tensors:
    """A float sum differs between CPUs in its last bits, which a quantized model magnifies."""
    layers = trial.export.layers if trial.export and trial.tuning else None
    if not check.end_to_end or (layers and not any(layer.in_float for layer in layers)):
        return check.scales[case]
    tolerance = check.stable.tolerance
    outputs = zip(check.stable.yardsticks, case.expected, check.end_to_end, strict=True)
    least = (s.whole_scale(y) * reach_of_rounding(e, tolerance) / tolerance for s, y, e in outputs)
    return list(map(np.maximum, check.scales[case], least))
