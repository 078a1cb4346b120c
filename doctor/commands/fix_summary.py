"""Turns the decision on a model into its report."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

from doctor.commands.fix_choice import Decision
from doctor.exporter import Export
from doctor.exporter.toolchain.counting import estimated_ms
from doctor.onnx_files.figures import count_operators, multiply_accumulates
from doctor.pipeline.backends import float_layers, kernels_of, tuning_fixes
from doctor.pipeline.budgets import budgets_exceeded
from doctor.pipeline.job import Approach, Job
from doctor.pipeline.outcomes import FixedModel, Outcome
from doctor.pipeline.portability import portability_of
from doctor.pipeline.targets import unmeasured_warning
from doctor.reports.report import (
    NodeOrigin,
    Portability,
    Report,
    Resources,
    TensorSize,
    Usage,
    Verdict,
    Verification,
)
from doctor.request.requests import FixRequest
from doctor.request.values import Kernels
from doctor.results.layer_costs import layer_costs
from doctor.results.manifest import hash_of_files
from doctor.rules.catalogue.guard.fast_math import REMEDY
from doctor.rules.records import Finding
from doctor.steps.source import Source
from doctor.versions import installed_versions


def summarise(label: str, job: Job, decision: Decision, files: tuple[str, ...]) -> Report:
    outcome, history, request = decision.shipped, decision.history, job.request
    repair, source = outcome.fixed.repair, job.source_for(outcome.fixed.approach)
    verdict, reason = verdict_of(outcome, request.until)
    portability, not_portable = portability_of(job, decision.through_aidge)
    run = decision.through_aidge.candidate
    aidge_version = job.aidge.version if run and (run.export or run.failure) else None
    notes = [unmeasured_warning(job.aidge.target, aidge_version), *repair.notes]
    if portability is Portability.YES and repair.needs_ieee_arithmetic:
        notes.append(f"fixed.onnx needs IEEE arithmetic. If you export it yourself, {REMEDY}.")
    notes += [*notes_of_the_check(job, outcome), *history.notes]
    notes += [f"A second failure: {culprit.detail}." for culprit in history.culprits[1:]]
    nodes = [] if repair.blockers else list(repair.model.graph)
    origins = tuple(
        NodeOrigin(name, node.op_type, repair.origins.get(name, ()), name in repair.added)
        for node in nodes
        if (name := node.name)
    )
    export = None if outcome.is_too_large else outcome.export
    return Report(
        model=label,
        target=job.aidge.target.name,
        board=job.board.name,
        until=str(request.until),
        kernels=kernels_of(outcome).value,
        threads=outcome.export.threads if outcome.export else 1,
        float_layers=float_layers(outcome, job.source.proto),
        verdict=verdict,
        reason=reason,
        portable=portability is Portability.YES,
        portability=portability,
        not_portable=not_portable,
        steps=source.steps,
        notes=tuple(dict.fromkeys(filter(None, notes))),
        findings=findings_of(job, outcome.fixed),
        fixes=(*source.fixes, *repair.fixes, *tuning_fixes(outcome)),
        verification=verification_of(outcome, request),
        attempts=history.attempts,
        culprit=history.culprits[0] if history.culprits else None,
        operators_before=operators_of(job.source),
        operators_after=count_operators(node.op_type for node in nodes),
        resources=None if repair.blockers else _resources(job, outcome, origins),
        origins=origins,
        usage=Usage(**asdict(export.guide)) if export else None,
        program_sha256=hash_of_files([outcome.program.path]) if outcome.program else "",
        versions=_versions(outcome, aidge_version),
        files=files,
    )


def operators_of(source: Source) -> dict[str, int]:
    nodes = source.proto.graph.node
    return count_operators(node.op_type for node in nodes if source.is_users_own(node.name))


def findings_of(job: Job, fixed: FixedModel) -> tuple[Finding, ...]:
    """They are about the graph as given, even if another tool went over it first."""
    as_given = job.repair(Approach()) if fixed.approach.first else fixed.repair
    findings = []
    for finding in as_given.findings:
        is_users = not finding.nodes or any(map(job.source.is_users_own, finding.nodes))
        if is_users and not finding.blocker:
            is_fixed = not fixed.repair.blockers and (
                as_given.blockers or as_given.has_fixed(finding)
            )
            findings.append(replace(finding, fixed=bool(is_fixed)))
    return (*findings, *(replace(blocker, fixed=False) for blocker in fixed.repair.blockers))


def verdict_of(outcome: Outcome, until: str) -> tuple[Verdict, str]:
    """Gives the verdict with a sentence on why."""
    verdict, reason = _verdict(outcome, until)
    return verdict, f"{reason[:1].upper()}{reason[1:].removesuffix('.')}."


def _verdict(outcome: Outcome, until: str) -> tuple[Verdict, str]:
    repair = outcome.fixed.repair
    if repair.blockers:
        rules = ", ".join(dict.fromkeys(finding.rule for finding in repair.blockers))
        return Verdict.BLOCKED, f"the model has what doctor cannot repair: {rules}"
    if failure := outcome.failure:
        return Verdict.BLOCKED if failure.stage.is_refusal else Verdict.MISMATCH, failure.message
    if outcome.is_verified:
        limits = " and ".join(repair.conditions)
        agrees = "the compiled program agrees with the original model"
        return Verdict.VERIFIED, f"{agrees}, as long as {limits}" if limits else agrees
    if (gap := outcome.gap) is None:
        stopped = f"stopped by --until {until}; fixed.onnx agrees with the original"
        return Verdict.UNVERIFIED, stopped
    if gap.is_too_large:
        return Verdict.BLOCKED, gap.message
    if gap.is_inconclusive or outcome.fixed.check.comparison is None:
        return Verdict.UNVERIFIED, f"the rewrite was not checked: {gap.message}"
    return Verdict.UNVERIFIED, gap.message


def verification_of(outcome: Outcome, request: FixRequest) -> Verification | None:
    of_fixed = outcome.fixed.check.comparison
    of_program = outcome.check.comparison if outcome.program else None
    if of_fixed is None:
        return None
    check = of_program or of_fixed
    source = "generated" if request.inputs is None else "given in memory"
    return Verification(
        tolerance=check.stable.tolerance,
        samples_used=len(check.stable.main_cases),
        samples_set_aside=len(check.unstable) + len(check.undefined) + len(check.stable.refused),
        edge_samples=len(check.stable.cases) - len(check.stable.main_cases),
        inputs=str(request.inputs) if isinstance(request.inputs, Path) else source,
        fixed_model=of_fixed.outputs,
        binary=of_program.outputs if of_program else (),
        emulated=bool(outcome.program and outcome.program.emulated),
        layers=check.layers,
        end_to_end=check.end_to_end,
    )


def notes_of_the_check(job: Job, outcome: Outcome) -> list[str]:
    notes = [*job.notes, *outcome.fixed.basis.notes, *outcome.check.notes]
    checks = list(filter(None, (outcome.fixed.check.comparison, outcome.check.comparison)))
    if not checks:
        return notes
    check = checks[-1]
    if unstable := dict.fromkeys(case.label for each in checks for case in each.unstable):
        notes.append(
            "Rounding decides some results, in the original model too, so only the others were "
            f"compared on: {'; '.join(unstable)}."
        )
    if undefined := dict.fromkeys(case.label for each in checks for case in each.undefined):
        notes.append(
            "An output has no right answer, as after a cast of NaN to an integer, so it was not "
            f"compared on: {'; '.join(undefined)}."
        )
    if fills := check.stable.fills:
        notes.append(f"Results of varying length were checked when: {', '.join(fills)}.")
    if 0.5 < max(((o.error or 0) / o.tolerance for o in check.outputs), default=0) <= 1:
        notes.append("The error is more than half the tolerance, so other inputs may exceed it.")
    if refused := check.stable.refused:
        notes.append(f"{len(refused)} of your samples could not be compared. On {refused[0]}")
    return notes


def _resources(job: Job, outcome: Outcome, origins: Sequence[NodeOrigin]) -> Resources:
    export, graph, memory = outcome.export, outcome.fixed.repair.model.graph, outcome.memory
    instructions = outcome.candidate.instructions if outcome.candidate else None
    return Resources(
        ram_bytes=memory.get("ram"),
        flash_bytes=memory.get("flash"),
        multiply_accumulates=multiply_accumulates(graph),
        largest_tensors=_largest_tensors(outcome, export) if export else (),
        budgets_exceeded=budgets_exceeded(memory, job.request, job.board),
        stack_bytes=outcome.candidate.stack_bytes if outcome.candidate else None,
        layers=layer_costs(kernels_of(outcome), export.layers, origins, graph) if export else (),
        instructions=instructions,
        clock_hz=job.board.clock,
        estimated_ms=estimated_ms(instructions, job.board),
    )


def _largest_tensors(outcome: Outcome, export: Export) -> tuple[TensorSize, ...]:
    """They get the user's own names, where they have one."""
    repair = outcome.fixed.repair

    def own_name(name: str) -> str:
        if kernels_of(outcome) is Kernels.TUNED:  # its layers have the user's names already
            return name
        origins = repair.origins.get(name)
        return origins[-1] if origins else repair.tensors.get(name, name)

    groups = (("ram", export.largest_tensors), ("flash", export.largest_weights))
    return tuple(
        TensorSize(own_name(tensor.name), tensor.bytes, memory)
        for memory, tensors in groups
        for tensor in tensors
    )


def _versions(outcome: Outcome, aidge_version: str | None) -> dict[str, str]:
    versions = installed_versions("doctor", "onnx", "onnxruntime")
    if aidge_version:
        versions["aidge"] = aidge_version
    if outcome.program:
        versions["compiler"] = outcome.program.compiler
    return versions
