"""Which backend a request asks for, and what the tuned one adds to the report."""

from typing import TYPE_CHECKING

import onnx

from doctor.errors import DoctorError
from doctor.exporter import Board
from doctor.exporter.records import IN_HALVES
from doctor.exporter.toolchain.tools import lacks_half_arithmetic
from doctor.pipeline.budgets import budgets_of
from doctor.pipeline.job import Job
from doctor.pipeline.outcomes import FixedModel, Outcome
from doctor.request.requests import FixRequest
from doctor.request.values import Kernels, Precision
from doctor.rules.graph.operators import MOVES, QUANTIZERS
from doctor.rules.records import TUNING, Fix
from doctor.rules.target import Target
from doctor.verification.judging.tolerance import rounds_activations

if TYPE_CHECKING:
    from doctor.exporter.tuned import TunedBackend

_NO_ARITHMETIC = {*MOVES, *QUANTIZERS, "Concat", "DynamicQuantizeLinear"}


def check_kernel_options(request: FixRequest, board: Board, target: Target) -> None:
    if request.threads > 1 and board.is_microcontroller:
        raise DoctorError(f"--threads would not link for {board.name}, which has no threads")
    wants_halves = request.precision is Precision.FLOAT16
    if wants_halves and lacks_half_arithmetic(board):
        raise DoctorError(
            f"--precision float16 needs a processor that computes in it, and {board.name} has "
            "none; --board rpi5 does"
        )
    options = {
        "--threads": request.threads > 1,
        "--precision float16": wants_halves,
        "--quantize": request.quantize is not None,
        "--kernels tuned": request.kernels is Kernels.TUNED,
    }
    for option, is_given in options.items():
        if is_given and not target.takes_own_kernels:
            raise DoctorError(
                f"{option} needs doctor's own kernels, which the target {target.name} cannot take"
            )


def ships_aidges_program(job: Job) -> bool:
    return job.request.kernels is Kernels.AIDGE or not job.aidge.target.takes_own_kernels


def tuned_backend(job: Job, fixed: FixedModel) -> "TunedBackend":
    """Winograd would move a value that the model rounds.

    It also trades memory for time, and memory is what a microcontroller lacks.
    """
    from doctor.exporter.tuned import TunedBackend  # a rewrite alone needs no kernel

    is_harmless = not fixed.repair.quantized and not job.board.is_microcontroller
    return TunedBackend(job.request.threads, is_harmless, budgets_of(job.request, job.board)["ram"])


def kernels_of(outcome: Outcome) -> Kernels:
    return Kernels(outcome.candidate.backend.name) if outcome.candidate else Kernels.AIDGE


def tuning_fixes(outcome: Outcome) -> list[Fix]:
    """The ledger's entries. They change the program, and leave fixed.onnx as it is."""
    if outcome.export is None or kernels_of(outcome) is not Kernels.TUNED:
        return []
    nodes = dict.fromkeys(node for layer in outcome.export.layers for node in layer.nodes)
    reason = "doctor's own kernels run these nodes, fused and on vectors"
    fixes = [Fix(TUNING, "tuned-kernels", reason, tuple(nodes), exact=False)]
    if transformed := winograd_nodes(outcome):
        reason = "These 3x3 convolutions need fewer products, and their weights more flash"
        fixes.append(Fix(TUNING, "winograd", reason, transformed, exact=False))
    if narrowed := half_nodes(outcome):
        reason = "These products sum in half precision, as --precision float16 allows"
        fixes.append(Fix(TUNING, "float16", reason, narrowed, exact=False))
    return fixes


def half_nodes(outcome: Outcome) -> tuple[str, ...]:
    return _nodes_of(outcome, IN_HALVES)


def winograd_nodes(outcome: Outcome) -> tuple[str, ...]:
    return _nodes_of(outcome, "WinogradConv")


def _nodes_of(outcome: Outcome, kind: str) -> tuple[str, ...]:
    layers = outcome.export.layers if outcome.export else ()
    nodes = (node for layer in layers if layer.kind.startswith(kind) for node in layer.nodes)
    return tuple(dict.fromkeys(nodes))


def float_layers(outcome: Outcome, original: onnx.ModelProto) -> tuple[str, ...]:
    """In a model with quantized activations, the user's nodes that have no integer kernel."""
    is_tuned = kernels_of(outcome) is Kernels.TUNED
    if outcome.export is None or not is_tuned or not rounds_activations(original):
        return ()
    nodes = zip(outcome.fixed.repair.node_ids, original.graph.node, strict=False)
    left_out = {name for name, node in nodes if node.op_type in _NO_ARITHMETIC}
    layers = outcome.export.layers
    in_bytes = (layer for layer in layers if layer.multiply_adds and not layer.in_float)
    left_out.update(name for layer in in_bytes for name in layer.nodes)
    names = (name for layer in layers if layer.in_float for name in layer.nodes)
    return tuple(name for name in dict.fromkeys(names) if name not in left_out)
