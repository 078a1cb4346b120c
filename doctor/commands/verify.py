"""`doctor verify`: compares a result's program with the original model again."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import onnx_ir as ir

from doctor.commands.fix_summary import notes_of_the_check, verdict_of, verification_of
from doctor.commands.quantization_summary import measured_loss, verdict_with
from doctor.commands.stored_program import machine_for, program_of, project_of, timed
from doctor.commands.stored_request import StoredRequest, stored_request
from doctor.errors import DoctorError, as_doctor_errors
from doctor.exporter import HOST, Aidge, Program, read_manifest
from doctor.exporter.aidge.backend import AidgeBackend
from doctor.layout import FIXED_MODEL, QUANTIZED_MODEL
from doctor.pipeline.attempt import check, with_check
from doctor.pipeline.backends import tuned_backend
from doctor.pipeline.held_out import HeldOut, user_data
from doctor.pipeline.job import Approach, Job, new_job
from doctor.pipeline.outcomes import Candidate, Check, Failure, FixedModel, Gap, Outcome, Stage
from doctor.pipeline.quantization import job_on, needing_the_runtime
from doctor.pipeline.targets import choose_target
from doctor.pipeline.warm_aidge import warm_aidge
from doctor.progress import log
from doctor.reports.report import Machine, Portability, Recheck, Report, Verdict
from doctor.request.requests import StrPath
from doctor.request.values import Kernels, Until
from doctor.results.failed_samples import failed_sample_files, remember
from doctor.results.folder import locked
from doctor.results.manifest import hash_of_files
from doctor.results.reports import amend_report, read_report
from doctor.rules.result import Repair
from doctor.steps import EQUIVALENT
from doctor.verification.judging.evidence import Origin
from doctor.verification.reference.seams import seams_of
from doctor.verification.reference.tensors import Port, show_shape, value_ports
from doctor.versions import installed_version

_OF_ANOTHER_MODEL = "The model has changed since it was quantized, so run `doctor fix` again."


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
    request = stored.request
    aidge = None if report.kernels == Kernels.TUNED else _same_aidge(report, request.aidge_python)
    backend = AidgeBackend(aidge, choose_target(request.target, aidge, None))
    with tempfile.TemporaryDirectory(prefix="doctor-verify-") as scratch:
        job = new_job(stored.source, request, backend, Path(scratch), failed_sample_files(folder))
        job, held_out = replace(job, is_emulated=program.emulated), None
        if report.quantization:
            job, held_out = _on_the_quantized_model(job, folder, report, stored)
        outcome = _check_again(job, folder, report, program)
        loss = measured_loss(held_out, job, outcome) if held_out else None
    if outcome.failure and "SIGILL" in outcome.failure.message and report.board == HOST.name:
        raise DoctorError(
            f"{program.path} was built for a newer CPU than this; remove it to rebuild"
        )
    if outcome.failure and not stored.model_changed:
        _remember_failure(folder, outcome)
    if stored.lost_inputs and not outcome.gap:
        message = (
            f"the program agrees on generated samples, but {stored.lost_inputs}, which it was "
            "verified on, is gone; name your samples with --inputs"
        )
        outcome = replace(outcome, check=replace(outcome.check, gap=Gap(message)))
    verdict, reason = verdict_of(outcome, Until.VERIFY)
    if report.quantization:
        verdict, reason = verdict_with(loss or report.quantization.loss, verdict, reason)
    if report.quantization and stored.model_changed and verdict is Verdict.VERIFIED:
        verdict, reason = Verdict.UNVERIFIED, _OF_ANOTHER_MODEL
    notes = [*stored.notes, *notes_of_the_check(job, outcome)]
    program_changed = report.program_sha256 not in ("", hash_of_files([program.path]))
    if program_changed:
        notes.append("build/run_model is no longer the binary that `doctor fix` checked.")
    if verdict is Verdict.MISMATCH and stored.model_changed:
        reason = f"The model has changed, so run `doctor fix` again. {reason}"
    return Recheck(
        machine=machine,
        verdict=verdict,
        reason=reason,
        model_changed=stored.model_changed,
        verification=verification_of(outcome, request),
        notes=tuple(dict.fromkeys(notes)),
        program_changed=program_changed,
        loss=loss,
    )


def _on_the_quantized_model(
    job: Job, folder: Path, report: Report, stored: StoredRequest
) -> tuple[Job, HeldOut | None]:
    """Of the samples that it was calibrated on, the same part as then is held out."""
    if not (folder / QUANTIZED_MODEL).is_file():
        raise DoctorError(f"{folder} has lost its {QUANTIZED_MODEL}; run `doctor fix` again")
    fixed, held_out = job.repair(Approach()), None
    _refuse_blockers(fixed, report)
    if job.user_samples is not None:
        with needing_the_runtime():
            held_out = user_data(job, fixed, stored.has_new_inputs).held_out
    return job_on(folder / QUANTIZED_MODEL, job, fixed), held_out


def _check_again(job: Job, folder: Path, report: Report, program: Program) -> Outcome:
    """Compares the files that lie in the folder. The rules run only to say what those should be."""
    approach = Approach(first=next((s for s in EQUIVALENT if s.name in report.steps), None))
    fixed = FixedModel(approach, job.repair(approach), folder)
    _refuse_blockers(fixed.repair, report)
    backend = tuned_backend(job, fixed) if report.kernels == Kernels.TUNED else job.aidge
    if fixed.repair.quantized and not backend.shows_tensors and job.aidge.aidge is None:
        version = report.versions.get("aidge")
        raise DoctorError(
            f"its layers can only be checked with Aidge {version}; see --aidge-python"
        )
    if change := _change_of_interface(fixed.repair, program):
        return Outcome(fixed, None, Check(failure=Failure(Stage.INTERFACE, change)))
    fixed = with_check(job, fixed)
    candidate = Candidate(backend, folder, program=program)
    return check(job, fixed, candidate if fixed.can_be_exported else None)


def _remember_failure(folder: Path, outcome: Outcome) -> None:
    """A crash names no sample, so it may have been on any of the user's."""
    verifier = outcome.fixed.verifier
    comparison = outcome.check.comparison or outcome.fixed.check.comparison
    if verifier is None or comparison is None:
        return
    cases = comparison.suspects or [c for c in verifier.evidence.cases if c.origin is Origin.USER]
    try:
        remember(folder, map(verifier.named_inputs, cases))
    except OSError as error:
        log.warning(f"The samples that failed are not stored: {error.strerror}")


def _same_aidge(report: Report, python: StrPath | None) -> Aidge | None:
    """It only builds the aids that some checks need, such as the model without its last layer."""
    aidge = warm_aidge(python)
    version = aidge.version if python else installed_version("aidge")
    return aidge if version == report.versions.get("aidge") else None


def _refuse_blockers(repair: Repair, report: Report) -> None:
    if not (blockers := repair.blockers):
        return
    cause = f"{blockers[0].rule}: {blockers[0].detail}"
    advice = "give its --rules again" if "rules" in report.options else "run `doctor fix` again"
    raise DoctorError(f"the model is blocked with the result's options ({cause}); {advice}")


def _change_of_interface(repair: Repair, program: Program) -> str:
    graph, manifest = repair.model.graph, program.manifest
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
    others = [each for each in report.rechecks if not _is_outdated_by(recheck, each)]
    changes: dict[str, Any] = {"rechecks": (*others, recheck)}
    is_open = any(each.is_mismatch_of_the_result for each in others)
    settles = (report.verdict, recheck.verdict) == (Verdict.UNVERIFIED, Verdict.VERIFIED)
    settles = settles and not is_open
    if not recheck.model_changed and (settles or recheck.verdict is Verdict.MISMATCH):
        where = f" on {recheck.machine.host}" if recheck.machine.host else ""
        changes |= {
            "verdict": recheck.verdict,
            "reason": f"{recheck.reason} `doctor verify` found that{where}.",
            "verification": recheck.verification,
            "program_sha256": hash_of_files([program.path]),
        }
    if "verdict" in changes and report.quantization and recheck.loss:
        changes["quantization"] = replace(report.quantization, loss=recheck.loss)
    if changes.get("verdict") is Verdict.MISMATCH:
        reasons = ("a later check found a mismatch",)
        changes |= {"portable": False, "portability": Portability.UNKNOWN, "not_portable": reasons}
    amend_report(folder, **changes)


def _is_outdated_by(new: Recheck, old: Recheck) -> bool:
    """A mismatch ends only with a pass: on its board, that has repeated the failed samples."""
    if new.machine.host != old.machine.host:
        return False
    if not old.is_mismatch_of_the_result:
        return new.inputs == old.inputs
    if new.verdict is Verdict.VERIFIED and not new.model_changed:
        return bool(old.machine.host) or new.inputs == old.inputs
    return new.is_mismatch_of_the_result and new.inputs == old.inputs
