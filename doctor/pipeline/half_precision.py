"""For --precision float16: finds the layers that can sum in half precision within the tolerance.

Early layers often cannot, as all that follows magnifies their rounding. So the original model is
run with such rounding, first in one layer at a time, and then in the most harmless ones together.
"""

import bisect
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx

from doctor.errors import DoctorError
from doctor.exporter.records import IN_HALVES, Layer
from doctor.pipeline.job import Job
from doctor.pipeline.outcomes import FixedModel
from doctor.progress import log
from doctor.request.values import Precision
from doctor.rules.rewrites.halves import LARGEST_HALF
from doctor.verification.judging.evidence import Case, Evidence
from doctor.verification.reference.dataflow import Dataflow, attributes, operator
from doctor.verification.reference.node_by_node import Compute, Values

_ROUNDING = 2.0**-11 / math.sqrt(6)
"""The deviation of one rounding to half precision, as a share of the value."""
_STEPS_OF_A_SUBTOTAL, _LEAST_PEAK = 64, 1 / 16  # as in half_products.hpp
_SHARE_OF_THE_TOLERANCE = 0.6
"""The rest is for other inputs, and for what the imitation misses."""


@dataclass
class _InHalves:
    """Visits a run, and rounds in the layers that make these tensors."""

    layers: Collection[str]
    random: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))

    def __call__(self, node: onnx.NodeProto, inputs: Values, compute: Compute) -> list[Any]:
        if node.output[0] not in self.layers:
            return compute(inputs)
        # Beyond this range the kernel sums in floats, though with the rounded weights.
        if not _LEAST_PEAK < _peak(inputs[0]) < LARGEST_HALF:
            return compute([inputs[0], _rounded(inputs[1]), *inputs[2:]])
        x, weights = map(_rounded, inputs[:2])
        (y,) = compute([x, weights, *inputs[2:]])
        (sums,) = compute([x, weights]) if inputs[2:] else (y,)
        axis = 1 if node.op_type == "Conv" else y.ndim - 1
        depth = weights.size / y.shape[axis]
        roundings = (min(depth, _STEPS_OF_A_SUBTOTAL) + depth / _STEPS_OF_A_SUBTOTAL) / 2
        others = tuple(each for each in range(y.ndim) if each != axis)
        size = np.sqrt(np.mean(np.square(sums, dtype=np.float64), others, keepdims=True))
        noise = self.random.standard_normal(y.shape, np.float32)
        return [(y + noise * (size * _ROUNDING * math.sqrt(roundings))).astype(y.dtype)]


@dataclass
class _Survey:
    """Visits the ordinary runs, for each product's work and its largest value."""

    flow: Dataflow
    work: dict[str, float] = field(default_factory=dict)
    peaks: dict[str, float] = field(default_factory=dict)

    def __call__(self, node: onnx.NodeProto, inputs: Values, compute: Compute) -> list[Any]:
        results, name = compute(inputs), node.output[0]
        if self._is_a_product(node) and inputs[1].dtype.kind == "f" and results[0].size:
            channels = results[0].shape[1 if node.op_type == "Conv" else -1]
            self.work[name] = results[0].size * inputs[1].size / channels
            self.peaks[name] = max(self.peaks.get(name, 0), _peak(*inputs[:2], results[0]))
        return results

    def _is_a_product(self, node: onnx.NodeProto) -> bool:
        if operator(node) not in ("Conv", "Gemm", "MatMul") or attributes(node).get("group", 1) > 1:
            return False
        return self.flow.is_constant(node.input[1])


def tensors_in_halves(job: Job, fixed: FixedModel, layers: Sequence[Layer]) -> list[str]:
    """What a program's layers of that kind make, by its names in the original."""
    ids = {node for layer in layers if layer.kind.startswith(IN_HALVES) for node in layer.nodes}
    return [tensor for tensor, node in _makers(job, fixed).items() if node in ids]


def _makers(job: Job, fixed: FixedModel) -> dict[str, str]:
    nodes = zip(
        job.source_for(fixed.approach).proto.graph.node, fixed.repair.node_ids, strict=False
    )
    return {name: node_id for node, node_id in nodes for name in node.output[:1]}


def nodes_for_halves(job: Job, fixed: FixedModel) -> list[str]:
    """The ids of the user's nodes, the most harmless first. Raises DoctorError for an overflow."""
    if job.request.precision is not Precision.FLOAT16 or fixed.verifier is None:
        return []
    if fixed.verifier.checkpoints:
        raise DoctorError("--precision float16 is for a float model, and this one is quantized")
    log.info("choosing the layers for float16")
    ids, survey = _makers(job, fixed), _Survey(fixed.verifier.reference.dataflow)
    for case in fixed.verifier.evidence.main_cases:
        fixed.verifier.reference.run(case.inputs, survey)
        for name, peak in survey.peaks.items():
            if peak > LARGEST_HALF:
                raise DoctorError(
                    f"--precision float16 would overflow in the layer {ids.get(name, name)!r}, "
                    f"which reaches {peak:.3g} on {case.label}; a float16 ends at 65,504"
                )
    evidence = fixed.verifier.with_half_sums(survey.work).evidence

    def harm_for_its_work(name: str) -> float:
        return _error(evidence, evidence.main_cases[0], [name]) ** 2 / survey.work[name]

    def is_too_many(count: int) -> bool:
        errors = (_error(evidence, case, ranked[:count]) for case in evidence.cases)
        return any(not error <= _SHARE_OF_THE_TOLERANCE for error in errors)

    ranked = sorted((name for name in survey.work if name in ids), key=harm_for_its_work)
    count = bisect.bisect(range(1, len(ranked) + 1), False, key=is_too_many)
    return [ids[name] for name in ranked[:count]]


def _error(evidence: Evidence, case: Case, layers: Sequence[str]) -> float:
    """In tolerances."""
    with np.errstate(all="ignore"):
        outputs = evidence.oracle.run(case.inputs, _InHalves(layers))
    results = zip(evidence.yardsticks, case.expected, outputs, strict=True)
    return max(stick.error(expected, y) / stick.tolerance for stick, expected, y in results)


def _rounded(values: np.ndarray) -> np.ndarray:
    return values.astype(np.float16).astype(values.dtype)


def _peak(*values: np.ndarray) -> float:
    return max(float(np.abs(each).max(initial=0)) for each in values)
