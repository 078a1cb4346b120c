"""Runs the original model, to have inputs with their right answers."""

from doctor.onnx_files.figures import estimate_work
from doctor.pipeline.job import Job
from doctor.pipeline.outcomes import Basis, Gap
from doctor.progress import log
from doctor.rules.result import Repair
from doctor.verification.judging.evidence import NoReference
from doctor.verification.judging.ranges import notes_on_sizes
from doctor.verification.judging.verifier import Verifier
from doctor.verification.reference.draws import draws_of, original_with_draws
from doctor.verification.reference.oracle import Reference
from doctor.verification.reference.original import (
    reference_model,
    with_decided_branches,
    with_squeezed_axes,
)
from doctor.verification.reference.seams import seams_of
from doctor.verification.reference.tensors import value_ports
from doctor.verification.samples.user_inputs import in_onnx_order, read_arrays

_EMULATION_SLOWDOWN = 20


def slowdown_of(job: Job) -> int:
    return _EMULATION_SLOWDOWN if job.is_emulated else 1


def gather_basis(job: Job, fixed: Repair) -> Basis:
    log.info("running the original model")
    source, request, graph = job.source, job.request, fixed.model.graph
    model, notes = reference_model(source.proto, request.options, fixed.labels)
    model = with_decided_branches(model, fixed.constants)
    draws = draws_of(graph)
    model = original_with_draws(with_squeezed_axes(model, fixed.squeezed_axes), draws)
    file = source.binary_file() if model is source.proto else None
    ports = value_ports(graph.inputs)
    reference = Reference(
        model,
        ports,
        fixed.constants,
        source.folder,
        file,
        seams_of(graph),
        fixed.extents,
        draws,
        fixed.ranges,
    )
    samples = job.user_samples
    if samples and request.channels_last:
        samples = in_onnx_order(samples, ports)
    try:
        verifier = Verifier(
            reference,
            tolerance=request.tolerance,
            work=estimate_work(graph) * slowdown_of(job),
            user_arrays=samples,
            most_given=job.most_user_samples,
            state=request.state,
            conditions=fixed.conditions,
            proved_constant=fixed.constant_outputs,
            failed_before={path.name: read_arrays(path) for path in job.failed_samples},
        )
    except NoReference as error:
        return Basis(gap=Gap(f"there is no reference: {error}"), notes=tuple(notes))
    notes += verifier.evidence.tolerances.notes([output.name for output in model.graph.output])
    notes += notes_on_sizes(verifier.evidence, reference.sizing)
    return Basis(verifier, notes=tuple(notes))
