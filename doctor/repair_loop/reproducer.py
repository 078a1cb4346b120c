"""Writes `repro/`: the smallest failing model, without the user's data where it can do without."""

import contextlib
import re
import shutil
from collections.abc import Callable
from pathlib import Path

import jinja2
import numpy as np
import onnx

from doctor.exporter.aidge.targets import DEFAULT_TARGET
from doctor.pipeline.job import Job, OutOfTime
from doctor.pipeline.outcomes import Outcome
from doctor.progress import log
from doctor.repair_loop.diagnosis import Diagnosis
from doctor.repair_loop.examiner import Specimen, Symptom
from doctor.repair_loop.user_data import Table, randomised, tables_of, without_remarks
from doctor.reports.wording import count, printable
from doctor.results.arrays import save_arrays
from doctor.verification.reference.runtime import RuntimeRefused, Session
from doctor.versions import installed_versions

_TEMPLATES = Path(__file__).parent / "templates"
STOCK_SCRIPT = _TEMPLATES / "reproduce.py"
_MOST_TO_TRY_SINGLY = 8
_LONGEST_PRINTED = 10


def write_reproducer(job: Job, outcome: Outcome, diagnosis: Diagnosis, folder: Path) -> str:
    """Returns a note for the report, which is empty if there is nothing to write."""
    if diagnosis.specimen is None or diagnosis.fails is None or outcome.failure is None:
        return ""
    log.info("writing a reproducer")
    specimen, kept, symptom = _without_user_data(diagnosis.specimen, diagnosis.fails)
    contents = "It holds none of the model's weights: they and the input are random."
    if kept:
        contents = (
            f"It holds the real values of {', '.join(map(repr, kept))}, as the failure was not "
            "seen with random ones. Check that you may share them."
        )
    contents += " Names, shapes, scalars and short integer settings are the model's own."
    graph = specimen.model.graph
    folder.mkdir()
    save_specimen(specimen, folder)
    versions = installed_versions("doctor", "onnx", "onnxruntime")
    command = _doctor_command(job, outcome, diagnosis, specimen)
    if not command:
        shutil.copyfile(STOCK_SCRIPT, folder / "reproduce.py")
    if not diagnosis.culprit.rule and not diagnosis.is_the_compilers:
        versions["Aidge"] = str(job.aidge.version)
    if outcome.program:
        versions["compiler"] = outcome.program.compiler
    report = _template().render(
        rule=diagnosis.culprit.rule,
        is_the_compilers=diagnosis.is_the_compilers,
        command=command,
        operators=[re.sub(r"\W", "", node.op_type) for node in graph.node[-5:]],
        failure=symptom.message if symptom else outcome.failure.message,
        graph=_outline(specimen.model),
        contents=contents,
        versions=versions,
    )
    (folder / "bug-report.md").write_text(report, encoding="utf-8")
    size = count(len(graph.node), "node")
    return f"{folder.name}/ has a model of {size} that shows the failure. {contents}"


def save_specimen(specimen: Specimen, folder: Path) -> None:
    """The files that STOCK_SCRIPT reads."""
    (folder / "repro.onnx").write_bytes(without_remarks(specimen.model).SerializeToString())
    save_arrays(folder / "input.npz", specimen.feeds)
    with contextlib.suppress(RuntimeRefused):
        session = Session(specimen.model)
        expected = zip(session.output_names, session.run(specimen.feeds), strict=True)
        save_arrays(folder / "expected.npz", dict(expected))


def _doctor_command(job: Job, outcome: Outcome, diagnosis: Diagnosis, specimen: Specimen) -> str:
    """The command that shows the failure. Empty if Aidge alone shows it."""
    request, target = job.request, job.aidge.target.name
    failed = (outcome.failure and outcome.failure.deeper) or outcome
    names = {node.name for node in specimen.model.graph.node}
    words = ["doctor fix repro.onnx --inputs input.npz --max-attempts 1"]
    if diagnosis.culprit.rule:
        words.append("--until rewrite")
    elif diagnosis.is_the_compilers:
        words.append(f"--kernels tuned --threads {request.threads} --board {request.board}")
    elif names.intersection(failed.fixed.repair.own_kernels):
        words.append("--kernels aidge")
    else:
        return ""
    if target != DEFAULT_TARGET:
        words.append(f"--target {target}")
    if request.rules:
        words.append("--rules YOUR_RULES.py")
    return " ".join(words + [f"--ignore {rule}" for rule in sorted(request.options.ignore)])


def _without_user_data(
    specimen: Specimen, fails: Callable[[Specimen], Symptom | None]
) -> tuple[Specimen, list[str], Symptom | None]:
    """Makes random all that the failure does not need. Also says which tensors stay real."""
    tables = tables_of(specimen.model)
    weights = [table.name for table in tables if table.can_be_random]
    real, symptom = [*weights, *specimen.feeds], None
    singly = (
        [[name] for name in real] if len(real) <= _MOST_TO_TRY_SINGLY else [list(specimen.feeds)]
    )
    groups = dict.fromkeys(map(tuple, [real, weights, *singly]))
    with contextlib.suppress(OutOfTime):
        for group in groups:
            names = set(group).intersection(real)
            candidate = randomised(specimen, names)
            with contextlib.suppress(RuntimeRefused):
                if names and (found := fails(candidate)):
                    specimen, symptom = candidate, found
                    real = [name for name in real if name not in names]
    return specimen, real + [table.name for table in tables if not table.can_be_random], symptom


def _outline(model: onnx.ModelProto) -> str:
    """The graph in ONNX's text syntax. It gets pasted in public, so it has none of the tables."""
    outline = without_remarks(model)
    for table in tables_of(outline):
        table.empty()
    for tensor in outline.graph.initializer:
        if np.prod(tensor.dims) > _LONGEST_PRINTED:
            Table(tensor.name, tensor).empty()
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
