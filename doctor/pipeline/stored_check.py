"""Stores the samples with which `make check` repeats the comparison on the board itself."""

from dataclasses import replace

import numpy as np

from doctor.exporter import Export, store_reference
from doctor.pipeline.check import check_fixed, check_program
from doctor.pipeline.job import Job
from doctor.pipeline.outcomes import Check, Outcome
from doctor.verification.effort import affordable
from doctor.verification.judging.comparison import Comparison
from doctor.verification.judging.end_to_end import reach_of_rounding
from doctor.verification.judging.evidence import Case, NoReference, Origin
from doctor.verification.reference.tensors import Tensors

_MAIN_SAMPLES = 3
_BYTES_FOR_THE_MAIN, _BYTES_FOR_EDGES = 1 << 27, 1 << 20


def store_check(job: Job, outcome: Outcome) -> Outcome:
    """`cpp/` gets committed and shipped, so the user's own samples go there only on request."""
    export, verifier, check = outcome.export, outcome.fixed.verifier, outcome.check
    if export is None or verifier is None:
        return outcome
    if job.request.store_inputs or not verifier.has_users_samples:
        _store(export, check.comparison or outcome.fixed.check.comparison)
        return outcome
    try:
        generated = _on_generated_samples(job, outcome)
    except NoReference:
        note = (
            "The model runs on no generated sample, so `make check` has none. --store-inputs "
            "stores three of yours for it."
        )
        return outcome.noting(note)
    _store(export, generated.comparison)
    return replace(outcome, check=replace(check, failure=check.failure or generated.failure))


def _on_generated_samples(job: Job, outcome: Outcome) -> Check:
    assert outcome.fixed.verifier and outcome.candidate
    fixed, verifier = outcome.fixed, outcome.fixed.verifier.on_generated_samples()
    if outcome.program is None or outcome.check.comparison is None:
        return check_fixed(job, fixed, verifier)
    job = replace(job, request=replace(job.request, state=None))
    return check_program(job, fixed, outcome.candidate.backend, outcome.program, verifier)


def _store(export: Export, check: Comparison | None) -> None:
    if check is None:
        return
    if not (compared := [case for case in check.stable.cases if case in check.scales]):
        return
    each = sum(value.nbytes for value in (*compared[0].inputs, *compared[0].expected))
    count = affordable(_BYTES_FOR_THE_MAIN, each, 1, _MAIN_SAMPLES)
    cases = [case for case in compared if case.origin is not Origin.EDGE][:count]
    edges = [case for case in compared if case.origin is Origin.EDGE]
    cases += edges[: _BYTES_FOR_EDGES // max(each, 1)]
    if check.failed is not None and check.failed not in cases:
        cases.append(check.failed)
    store_reference(
        export.folder,
        [case.inputs for case in cases],
        [case.expected for case in cases],
        check.stable.tolerance,
        [_under_one_tolerance(check, _scales_on_any_cpu(export, check, case)) for case in cases],
    )


def _under_one_tolerance(check: Comparison, scales: Tensors) -> Tensors:
    """run_model has only the widest, so an output with a closer one gets smaller scales."""
    pairs = zip(scales, check.stable.yardsticks, strict=True)
    return [each * (stick.tolerance / check.stable.tolerance) for each, stick in pairs]


def _scales_on_any_cpu(export: Export, check: Comparison, case: Case) -> Tensors:
    """A float sum differs between CPUs in its last bits, which a quantized model magnifies."""
    scales = check.scales[case].of_each_output()
    if not check.end_to_end or not any(layer.in_float for layer in export.layers):
        return scales
    outputs = zip(check.stable.yardsticks, case.expected, check.end_to_end, strict=True)
    least = (
        s.whole_scale(y) * reach_of_rounding(e, s.tolerance) / s.tolerance for s, y, e in outputs
    )
    return list(map(np.maximum, scales, least))
