"""Writes `repro/`: the smallest failing model, without the user's data where it can do without."""

import contextlib
import re
import shutil
import zipfile
from collections.abc import Callable, Iterable, Mapping
from copy import deepcopy
from pathlib import Path

import jinja2
import numpy as np
import onnx
from onnx import numpy_helper

from doctor.pipeline.trial import Trial
from doctor.pipeline.workbench import Workbench
from doctor.progress import log
from doctor.repair_loop.diagnosis import Diagnosis
from doctor.repair_loop.examiner import OutOfTime, Specimen, Symptom
from doctor.reports.wording import name_list, printable
from doctor.rules.targets.target import DEFAULT_TARGET
from doctor.verification.runtime import RuntimeRefused, Session
from doctor.versions import installed_versions

_TEMPLATES = Path(__file__).parent / "templates"
STOCK_SCRIPT = _TEMPLATES / "reproduce.py"
_FOLDER = "repro"
_MOST_TO_TRY_SINGLY = 8
_SETTINGS_AS_INPUTS = {"Resize", "Upsample", "Range"}  # their float inputs decide a shape


def write_reproducer(bench: Workbench, trial: Trial, diagnosis: Diagnosis) -> list[str]:
    """Returns notes for the report."""
    if diagnosis.specimen is None or diagnosis.fails is None or trial.failure is None:
        return []
    log.info("writing a reproducer")
    specimen, kept, symptom = _without_user_data(diagnosis.specimen, diagnosis.fails)
    contents = "It holds none of the model's weights: they and the input are random."
    if kept:
        contents = (
            f"It holds the real values of {name_list(kept, 20, repr)}, as the failure was not seen "
            "with random ones. Check that you may share them."
        )
    contents += " Names, shapes, scalars and integer settings are the model's own."
    graph, folder = specimen.model.graph, trial.folder / _FOLDER
    folder.mkdir()
    save_specimen(specimen, folder)
    versions = installed_versions("doctor", "onnx", "onnxruntime")
    command = _doctor_command(bench, trial, diagnosis, specimen)
    if not command:
        shutil.copyfile(STOCK_SCRIPT, folder / "reproduce.py")
    if not diagnosis.culprit.rule:
        versions["Aidge"] = str(bench.aidge and bench.aidge.version)
    if trial.program:
        versions["compiler"] = trial.program.compiler
    report = _template().render(
        rule=diagnosis.culprit.rule,
        command=command,
        operators=[re.sub(r"\W", "", node.op_type) for node in graph.node[-5:]],
        failure=symptom.message if symptom else trial.failure.message,
        graph=_outline(specimen.model),
        contents=contents,
        versions=versions,
    )
    (folder / "bug-report.md").write_text(report, encoding="utf-8")
    size = f"{len(graph.node)} node" + "s" * (len(graph.node) != 1)
    return [f"{_FOLDER}/ has a model of {size} that shows the failure. {contents}"]


def save_specimen(specimen: Specimen, folder: Path) -> None:
    """The files that STOCK_SCRIPT reads."""
    (folder / "repro.onnx").write_bytes(specimen.model.SerializeToString())
    _save_arrays(folder / "input.npz", specimen.feeds)
    with contextlib.suppress(RuntimeRefused):
        session = Session(specimen.model)
        expected = zip(session.output_names, session.run(specimen.feeds), strict=True)
        _save_arrays(folder / "expected.npz", dict(expected))


def _doctor_command(
    bench: Workbench, trial: Trial, diagnosis: Diagnosis, specimen: Specimen
) -> str:
    """How to see a failure that Aidge alone cannot show: a rule's, or one beside our kernels."""
    own_kernels = (trial.deeper or trial).repair.own_kernels
    names = {node.name for node in specimen.model.graph.node}
    if not diagnosis.culprit.rule and names.isdisjoint(own_kernels):
        return ""
    words = ["doctor fix repro.onnx --inputs input.npz --max-attempts 1"]
    words += ["--until rewrite"] * bool(diagnosis.culprit.rule)
    words += [f"--target {bench.target.name}"] * (bench.target.name != DEFAULT_TARGET)
    words += ["--rules YOUR_RULES.py"] * bool(bench.request.rules)
    return " ".join(words + [f"--ignore {rule}" for rule in sorted(bench.request.options.ignore)])


def _without_user_data(
    specimen: Specimen, fails: Callable[[Specimen], Symptom | None]
) -> tuple[Specimen, list[str], Symptom | None]:
    """Makes random all that the failure does not need. Also says which tensors stay real."""
    real, symptom = [*_weights(specimen.model), *specimen.feeds], None
    singly = (
        [[name] for name in real] if len(real) <= _MOST_TO_TRY_SINGLY else [list(specimen.feeds)]
    )
    groups = dict.fromkeys(map(tuple, [real, _weights(specimen.model), *singly]))
    with contextlib.suppress(OutOfTime):
        for group in groups:
            names = set(group).intersection(real)
            candidate = _randomised(specimen, names)
            with contextlib.suppress(RuntimeRefused):
                if names and (found := fails(candidate)):
                    specimen, symptom = candidate, found
                    real = [name for name in real if name not in names]
    return specimen, real, symptom


def _weights(model: onnx.ModelProto) -> list[str]:
    nodes = model.graph.node
    settings = {name for n in nodes if n.op_type in _SETTINGS_AS_INPUTS for name in n.input}
    return [
        tensor.name
        for tensor in model.graph.initializer
        if tensor.name not in settings and _is_learnt(numpy_helper.to_array(tensor))
    ]


def _is_learnt(values: np.ndarray) -> bool:
    """Not one number repeated, and not a shape, a list of axes or of indices."""
    return values.dtype != np.int64 and values.size > 1 and bool((values != values.flat[0]).any())


def _randomised(specimen: Specimen, names: Iterable[str]) -> Specimen:
    rng = np.random.default_rng(0)
    model = deepcopy(specimen.model)
    for tensor in model.graph.initializer:
        if tensor.name in names:
            values = _random_like(rng, numpy_helper.to_array(tensor))
            tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))
    feeds = {n: _random_like(rng, x) if n in names else x for n, x in specimen.feeds.items()}
    return Specimen(model, feeds)


def _random_like(rng: np.random.Generator, values: np.ndarray) -> np.ndarray:
    """Of the same sign and order of magnitude, which many faults need."""
    finite = np.nan_to_num(values.astype(np.float64), posinf=0, neginf=0)
    bound = 2 ** np.ceil(np.log2(np.abs(finite).max(initial=0) or 1))
    low = -bound if (finite < 0).any() else 0
    if values.dtype.kind == "b":
        return np.asarray(rng.random(values.shape) < 0.5)
    return np.asarray(rng.uniform(low, bound, values.shape)).astype(values.dtype)


def _save_arrays(path: Path, arrays: Mapping[str, np.ndarray]) -> None:
    """Not `np.savez`, which takes names as keywords and would misread one called `file`."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, values in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, values)


def _outline(model: onnx.ModelProto) -> str:
    """The graph in ONNX's text syntax, with the values of its larger tensors left out."""
    outline = deepcopy(model)
    for tensor in outline.graph.initializer:
        if np.prod(tensor.dims) > 8:
            shape_only = onnx.TensorProto(name=tensor.name, data_type=tensor.data_type)
            shape_only.dims.extend(tensor.dims)
            tensor.CopyFrom(shape_only)
    for node in outline.graph.node:
        node.ClearField("doc_string")
        node.ClearField("metadata_props")
    del outline.graph.value_info[:]
    return onnx.printer.to_text(outline)


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES), trim_blocks=True, keep_trailing_newline=True
    )
    environment.filters["fenced"] = _fenced
    return environment.get_template("bug_report.md.jinja")


def _fenced(text: str) -> str:
    """Names from a model stay text, whatever backticks they hold."""
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return "\n".join([fence, *map(printable, text.splitlines()), fence])
