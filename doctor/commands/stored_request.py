"""Finds the model that a result was made from, and the options that it was made with."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from doctor.errors import DoctorError
from doctor.exporter import read_manifest
from doctor.exporter.aidge.targets import built_in_targets
from doctor.exporter.boards import is_board_file
from doctor.layout import CPP_FOLDER
from doctor.onnx_files.loading import load_model
from doctor.onnx_files.tensors import data_files
from doctor.reports.report import Report
from doctor.request.recording import found_from, restored_options
from doctor.request.requests import CLOSE_SELECTION, FixRequest
from doctor.results.manifest import hash_of_files
from doctor.rules.catalogue.whole_model.constant_inputs import CONSTANT_INPUT
from doctor.steps.source import Source

# These only shaped the program, which exists now.
_OF_THE_EXPORT = ("until", "max_ram", "max_flash", "kernels", "threads")


@dataclass(frozen=True)
class StoredRequest:
    source: Source
    request: FixRequest
    model_changed: bool
    notes: list[str]
    lost_inputs: str = ""
    """The samples that the result was verified on, if they are gone."""
    has_new_inputs: bool = False


def stored_request(
    folder: Path, report: Report, model: Path | None, given: Mapping[str, Any]
) -> StoredRequest:
    """`given` has the options that `verify` takes itself."""
    model = model or _find_model(folder, report)
    proto, model_folder = load_model(model)
    sha256 = hash_of_files([model, *data_files(proto, model_folder)])
    has_changed = report.model_sha256 not in ("", sha256)
    notes = [f"{model} has changed since this result was made from it."] if has_changed else []
    if not report.model_sha256:
        notes.append("The report has no hash of the model, so a change to it would go unnamed.")
    options = restored_options(report.options, folder)
    options = {name: value for name, value in options.items() if name not in _OF_THE_EXPORT}
    lost = ""
    if "inputs" in options and "inputs" not in given and not os.path.exists(options["inputs"]):  # noqa: PTH110
        lost = options.pop("inputs")
    earlier = os.path.realpath(options.get("inputs", ""))
    is_new = "inputs" in given and os.path.realpath(given["inputs"]) != earlier
    if lost or is_new or not os.path.exists(options.get("labels", "")):  # noqa: PTH110
        options.pop("labels", None)
    if is_board_file(options.get("board", "")) and not os.path.lexists(options["board"]):
        del options["board"]  # the program keeps its own copy
    if "target" not in options and report.target in built_in_targets():
        options["target"] = report.target
    if not read_manifest(folder / CPP_FOLDER).seams:
        options["ignore"] = (*options.get("ignore", ()), CLOSE_SELECTION)
    frozen = [fix.nodes[0] for fix in report.fixes if fix.rule == CONSTANT_INPUT.name]
    if "constants" in given and options.get("constants", {}).keys() >= set(frozen):
        raise DoctorError("--const is for a report that does not hold its options, and this does")
    request = FixRequest(model, **{**options, **given})
    if unknown := [name for name in frozen if name not in (request.constants or {})]:
        raise DoctorError(f"the report does not hold its options; add --const {unknown[0]}=VALUE")
    source = Source(proto, model_folder, model)
    return StoredRequest(source, request, has_changed, notes, lost, is_new)


def _find_model(folder: Path, report: Report) -> Path:
    if not report.model_files:
        raise DoctorError("its model was given in memory; name the original with --model")
    if not os.path.isfile(place := found_from(folder, report.model_files[0])):  # noqa: PTH113
        raise DoctorError(f"its model is no longer at {place}; name the original with --model")
    return place
