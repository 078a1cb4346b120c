"""From a model file to a published result folder."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import onnx

from doctor.errors import DoctorError, one_line
from doctor.exporter import Aidge, SettingsError, store_reference
from doctor.exporter.boards import find_board
from doctor.files import REPORT_FILES, ResultFolder, data_files, load_model, write_report
from doctor.pipeline.request import Request
from doctor.pipeline.source import Pass, PassFailed, Source
from doctor.pipeline.summary import summarise
from doctor.pipeline.trial import CPP_FOLDER, Approach, Trial
from doctor.pipeline.workbench import Workbench
from doctor.progress import log, working_on
from doctor.repair_loop.loop import improve
from doctor.reports.report import Report
from doctor.rules.errors import RuleLoopError, RulesError
from doctor.rules.target import Target

_STORED_SAMPLES = 3


@contextmanager
def user_errors() -> Iterator[None]:
    """Each package has its own class for the user's mistakes. The API has one."""
    try:
        yield
    except RuleLoopError:
        raise
    except (RulesError, SettingsError, PassFailed) as error:
        raise DoctorError(one_line(error, 2000)) from error


def run_job(
    model: str | os.PathLike[str] | onnx.ModelProto,
    folder: Path,
    request: Request,
    target: Target,
    aidge: Aidge | None,
) -> Report:
    find_board(request.board)
    proto, model_folder = load_model(model)
    file = None if isinstance(model, onnx.ModelProto) else Path(model)
    label = str(file) if file else proto.graph.name or "model"
    read = [file, request.inputs, *data_files(proto, model_folder)]
    inputs = [path for path in read if isinstance(path, Path)]
    with working_on(label), ResultFolder(folder, inputs) as result:
        # Beside the results, so that the export that was verified is moved there, not copied.
        scratch = result.staging / "scratch"
        scratch.mkdir()
        bench = Workbench(Source(proto, model_folder, file), request, target, aidge, scratch)
        approach = Approach(first=Pass.SIMPLIFY if request.simplify else None)
        outcome = improve(bench, bench.attempt(approach))
        log.info("writing the report")
        _store_reference(outcome.trial)
        made = sorted(outcome.trial.folder.iterdir())
        files = (*(path.name + "/" * path.is_dir() for path in made), *REPORT_FILES)
        report = summarise(label, bench, outcome, files)
        for path in made:
            path.rename(result.staging / path.name)
        shutil.rmtree(scratch)
        write_report(report, result.staging)
        result.publish()
    return report


def _store_reference(trial: Trial) -> None:
    """For `make check`, which repeats the comparison on the board itself."""
    check = trial.program_check or trial.model_check
    if trial.export is None or check is None or not check.stable.cases:
        return
    cases = check.stable.cases[:_STORED_SAMPLES]
    store_reference(
        trial.folder / CPP_FOLDER,
        [case.inputs for case in cases],
        [case.expected for case in cases],
        check.stable.tolerance,
    )
