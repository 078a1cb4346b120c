"""All that decides a result, as one hash. It imports little, so that a rerun can be quick."""

import hashlib
import json
import os
import subprocess
from collections.abc import Iterator, Sequence
from importlib import import_module, metadata
from pathlib import Path

from doctor.exporter import compiler_version, processes, this_machine
from doctor.exporter.toolchain.tools import BUILD_VARIABLES
from doctor.pipeline.warm_aidge import interpreter
from doctor.request.options import options_of
from doctor.request.outside_rules import ENTRY_POINT_GROUP
from doctor.request.recording import recorded_options, seen_from
from doctor.request.requests import FixRequest
from doctor.results.failed_samples import failed_sample_files
from doctor.results.manifest import hash_of_files
from doctor.verification.samples.photo_files import files_used
from doctor.versions import installed_versions

_PACKAGES = ("doctor", "doctor.exporter", "doctor.reports", "doctor.rules")
_AIDGE_VERSION = "import importlib.metadata as m; print(m.version('aidge-core'))"


def fingerprint(
    request: FixRequest, folder: Path, model_files: Sequence[str], model_sha256: str
) -> str:
    """Empty if something was given in memory, as a later run could not compare that."""
    are_files = all(isinstance(each, Path | None) for each in (request.inputs, request.labels))
    if not model_files or not are_files:
        return ""
    plugins = metadata.entry_points(group=ENTRY_POINT_GROUP)
    ingredients = [
        model_files,
        model_sha256,
        recorded_options(request, folder),
        [(seen_from(folder, path), hash_of_files([path])) for path in files_named_by(request)],
        [path.name for path in failed_sample_files(folder)],
        hash_of_files(_doctors_own_files()),
        installed_versions("aidge", "onnx", "onnxruntime"),
        _other_aidge(request),
        sorted((point.value, point.dist.version if point.dist else "") for point in plugins),
        compiler_version(request.board),
        [os.environ.get(name) for name in BUILD_VARIABLES],
        # A program for this machine uses all that its CPU has.
        this_machine().features if request.board == "host" else (),
    ]
    return hashlib.sha256(json.dumps(ingredients, sort_keys=True).encode()).hexdigest()


def files_named_by(request: FixRequest) -> list[Path]:
    """Samples, rules, a target and a board."""
    named: list[Path] = []
    for name, option in options_of(request).items():
        if name not in ("output", "aidge_python"):
            option.kind.with_paths(getattr(request, name), Path(), named.append)
    files = (file for path in named for file in files_used(path, request.most_photographs))
    return [file for file in files if file.is_file()]


def _doctors_own_files() -> Iterator[Path]:
    """Its version number does not change with every commit."""
    files = set()
    for package in _PACKAGES:
        for parent, _, names in os.walk(import_module(package).__path__[0]):
            files |= {Path(parent, name) for name in names if not parent.endswith("__pycache__")}
    yield from sorted(files)


def _other_aidge(request: FixRequest) -> str:
    if request.aidge_python is None:
        return ""
    try:
        return processes.run([interpreter(request.aidge_python), "-c", _AIDGE_VERSION], 60).stdout
    except (OSError, subprocess.TimeoutExpired):
        return ""
