"""`doctor verify`: compares a result's program with the original model again."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import onnx_ir as ir

from doctor.commands.fix_summary import sample_notes, verdict_of, verification_of
from doctor.commands.stored_program import machine_for, program_of, project_of, timed
from doctor.commands.stored_request import StoredRequest, stored_request
from doctor.errors import DoctorError, as_doctor_errors
from doctor.exporter import HOST, Aidge, Program, Tuning, read_manifest
from doctor.pipeline.source import Pass, as_requested
from doctor.pipeline.targets import choose_target
from doctor.pipeline.trial import Approach, Failure, Stage, Trial
from doctor.pipeline.warm_aidge import warm_aidge
from doctor.pipeline.workbench import Workbench
from doctor.reports.report import Machine, Recheck, Report, Verdict
from doctor.request.requests import StrPath
from doctor.request.values import Kernels, Until
from doctor.results.folder import locked
from doctor.results.layout import FIXED_MODEL
from doctor.results.manifest import hash_of_files
from doctor.results.reports import amend_report, read_report
from doctor.verification.seams import seams_of
from doctor.verification.tensors import Port, show_shape, value_ports
from doctor.versions import installed_version


def verify(
    folder: Path, model: Path | None, host: str | None, given: Mapping[str, Any]
) -> tuple[Report, Recheck]:
    """Returns the report as it was, and the new check, which the report then holds too."""
    project = project_of(folder, read_report(folder))
    if not (folder / FIXED_MODEL).is_file():
        raise DoctorError(f"{folder} has lost its {FIXED_MODEL}; run `doctor fix` again")
    with as_doctor_errors(about=folder), locked(folder):
        report, built_for = read_report(folder), read_manifest(project).built_for
        stored = stored_request(folder, report, model, given)
        with machine_for(host, built_for) as (machine, board):
            program = program_of(folder, board)
            recheck = _recheck(folder, report, stored, program, machine)
            if board and recheck.verdict is not Verdict.MISMATCH:
                recheck = replace(recheck, timing=timed(program, machine))
        _record(folder, report, recheck, program)
    return report, recheck


def _recheck(
    folder: Path, report: Report, stored: StoredRequest, program: Program, machine: Machine
) -> Recheck:
    source, request = as_requested(stored.source, stored.request)
    is_tuned = report.kernels == Kernels.TUNED
    request = replace(request, kernels=Kernels.AUTO if is_tuned else Kernels.AIDGE)
    aidge = _same_aidge(report, request.aidge_python)
    with tempfile.TemporaryDirectory(prefix="doctor-verify-") as scratch:
        target = choose_target(request.target, aidge, None)
        bench = Workbench(source, request, target, aidge, Path(scratch))
        bench.is_emulated = program.emulated
        first = next((each for each in Pass if each.tool in (f.rule for f in report.fixes)), None)
        trial = Trial(Approach(first=first), folder, bench.rewrite(Approach(first=first)))
        _refuse_blockers(trial, report)
        if aidge is None and trial.repair.quantized and not is_tuned:
            version = report.versions.get("aidge")
            raise DoctorError(
                f"its layers can only be checked with Aidge {version}; see --aidge-python"
            )
        trial.tuning, trial.program = Tuning() if is_tuned else None, program
        if change := _change_of_interface(trial, program):
            trial.failure = Failure(Stage.INTERFACE, change)
        else:
            bench.recheck(trial)
    if trial.failure and "SIGILL" in trial.failure.message and report.board == HOST.name:
        raise DoctorError(
            f"{program.path} was built for a newer CPU than this; remove it to rebuild"
        )
    verdict, reason = verdict_of(trial, Until.VERIFY)
    notes = [*stored.notes, *bench.notes, *trial.notes, *sample_notes(trial)]
    if report.program_sha256 not in ("", hash_of_files([program.path])):
        notes.append("build/run_model is no longer the binary that `doctor fix` checked.")
    if verdict is Verdict.MISMATCH and stored.model_changed:
        reason = f"The model has changed, so run `doctor fix` again. {reason}"
    return Recheck(
        machine=machine,
        verdict=verdict,
        reason=reason,
        model_changed=stored.model_changed,
        verification=verification_of(trial, request),
        notes=tuple(dict.fromkeys(notes)),
    )


def _same_aidge(report: Report, python: StrPath | None) -> Aidge | None:
    """It only builds the aids that some checks need, such as the model without its last layer."""
    aidge = warm_aidge(python)
    version = aidge.version if python else installed_version("aidge")
    return aidge if version == report.versions.get("aidge") else None


def _refuse_blockers(trial: Trial, report: Report) -> None:
    if not (blockers := trial.repair.blockers):
        return
    cause = f"{blockers[0].rule}: {blockers[0].detail}"
    advice = "give its --rules again" if "rules" in report.options else "run `doctor fix` again"
    raise DoctorError(f"the model is blocked with the result's options ({cause}); {advice}")


def _change_of_interface(trial: Trial, program: Program) -> str:
    graph, manifest = trial.repair.model.graph, program.manifest
    for side, ports, specs in (
        ("takes", value_ports(graph.inputs), manifest.inputs),
        ("gives", value_ports(graph.outputs), manifest.outputs),
        ("selects rows by", _seams(graph), manifest.seams),
    ):
        wanted = [(p.name, str(p.dtype), p.shape if p.is_static else None) for p in ports]
        found = [(s.name, s.dtype, None if s.varying else s.shape) for s in specs]
        if wanted != found:
            return f"the model {side} {_listed(wanted)}, and the program {_listed(found)}"
    return ""


def _seams(graph: ir.Graph) -> list[Port]:
    return [replace(port, name=tensor) for tensor, port in seams_of(graph).items()]


def _listed(tensors: Sequence[tuple[str, str, tuple[int, ...] | None]]) -> str:
    described = (f"{kind}{show_shape(shape or ())} {name!r}" for name, kind, shape in tensors)
    return ", ".join(described) or "nothing"


def _record(folder: Path, report: Report, recheck: Recheck, program: Program) -> None:
    """A mismatch takes `verified` away for good. A pass can only settle what was unverified."""
    others = (each for each in report.rechecks if _occasion(each) != _occasion(recheck))
    changes: dict[str, Any] = {"rechecks": (*others, recheck)}
    settles = report.verdict is Verdict.UNVERIFIED and recheck.verdict is Verdict.VERIFIED
    if not recheck.model_changed and (settles or recheck.verdict is Verdict.MISMATCH):
        where = f" on {recheck.machine.host}" if recheck.machine.host else ""
        changes |= {
            "verdict": recheck.verdict,
            "reason": f"{recheck.reason} `doctor verify` found that{where}.",
            "verification": recheck.verification,
            "program_sha256": hash_of_files([program.path]),
        }
    if changes.get("verdict") is Verdict.MISMATCH:
        changes |= {"portable": False, "not_portable": ("a later check found a mismatch",)}
    amend_report(folder, **changes)


def _occasion(recheck: Recheck) -> tuple[str, str]:
    return recheck.machine.host, recheck.verification.inputs if recheck.verification else ""
