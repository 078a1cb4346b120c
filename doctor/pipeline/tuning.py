"""Tries the tuned kernels on a repaired model, and ships them unless Aidge's own do better."""

from dataclasses import replace

from doctor.errors import DoctorError
from doctor.exporter import Aidge, Tuning
from doctor.pipeline.trial import FIXED_MODEL, Failure, Stage, Trial
from doctor.pipeline.workbench import Workbench
from doctor.progress import log
from doctor.reports.report import BudgetExcess
from doctor.request.requests import FixRequest
from doctor.request.values import Kernels, Until
from doctor.rules.errors import RulesError
from doctor.rules.records import TUNING, Fix
from doctor.rules.targets.target import Target

_WINOGRAD = "WinogradConv"


def check_tuning_options(request: FixRequest, target: Target, aidge: Aidge | None) -> None:
    if request.kernels is not Kernels.TUNED and request.threads == 1:
        return
    if obstacle := _obstacle(target, aidge):
        option = "--threads" if request.threads > 1 else "--kernels tuned"
        raise DoctorError(f"{option} needs doctor's own kernels, which {obstacle} cannot take")


def _obstacle(target: Target, aidge: Aidge | None) -> str:
    if not target.takes_own_kernels:
        return f"the target {target.name}"
    return (
        f"Aidge {aidge.version}" if aidge and aidge.version and not aidge.takes_own_kernels else ""
    )


def trial_to_ship(bench: Workbench, plain: Trial) -> Trial:
    """A model that is not repaired is not tuned."""
    request = bench.request
    is_wanted = request.kernels is not Kernels.AIDGE and request.until is not Until.REWRITE
    if (
        not is_wanted
        or plain.failure
        or plain.repair.blockers
        or _obstacle(bench.target, bench.aidge)
    ):
        return plain
    if request.kernels is Kernels.AUTO and plain.export is None:
        return plain
    tuned = _best_tuned(bench, plain)
    if request.kernels is Kernels.AUTO and (fault := _shortfall(tuned, plain, request)):
        threads = ", on one thread" if request.threads > 1 else ""
        plain.notes.append(
            f"The program has Aidge's slower kernels{threads}. With the tuned ones, {fault}."
        )
        return plain
    if tuned.failure:
        tuned.notes.append("Without --kernels tuned, doctor would fall back on Aidge's kernels.")
    for path in plain.folder.glob(f"{FIXED_MODEL}*"):  # with its weights, if they lie beside it
        path.rename(tuned.folder / path.name)
    return tuned


def _best_tuned(bench: Workbench, plain: Trial) -> Trial:
    # Winograd would spread a NaN to its neighbours, and move a value that the model then rounds.
    is_finite = not plain.repair.tests_for_nan
    tuning = Tuning(bench.request.threads, is_finite and not plain.repair.quantized, is_finite)
    tuned = _attempt(bench, plain, tuning)
    if not _winograd_nodes(tuned):
        return tuned
    if not tuned.failure and not budgets_exceeded(tuned, bench.request):
        return tuned
    cause = "its results were too far off" if tuned.failure else "it was over budget"
    direct = _attempt(bench, plain, replace(tuning, winograd=False))
    direct.notes.append(f"Winograd's faster convolution is not used, since with it {cause}.")
    return direct


def _attempt(bench: Workbench, plain: Trial, tuning: Tuning) -> Trial:
    log.info("tuning", threads=tuning.threads, winograd=tuning.winograd)
    try:
        return bench.attempt_tuned(plain, tuning)
    except RulesError as error:
        failure = Failure(Stage.EXPORT, f"the rules failed: {error}")
        return Trial(
            plain.approach, bench.new_folder(), plain.repair, tuning, failure=failure, plain=plain
        )


def _shortfall(tuned: Trial, plain: Trial, request: FixRequest) -> str:
    """How the tuned program does worse than the plain one, if it does."""
    if tuned.failure:
        return tuned.failure.message
    if (plain.is_verified and not tuned.is_verified) or tuned.export is None:
        return tuned.gap
    broken_anyway = {excess.memory for excess in budgets_exceeded(plain, request)}
    for excess in budgets_exceeded(tuned, request):
        if excess.memory not in broken_anyway:
            return f"it would need {excess.used_bytes:,} bytes, which is over --max-{excess.memory}"
    return ""


def budgets_exceeded(trial: Trial, request: FixRequest) -> tuple[BudgetExcess, ...]:
    limits = {"ram": request.max_ram, "flash": request.max_flash}
    return tuple(
        BudgetExcess(memory, limit, used)
        for memory, used in trial.memory.items()
        if (limit := limits[memory]) is not None and used > limit
    )


def tuning_fixes(trial: Trial) -> list[Fix]:
    """The ledger's entries. They change the program, and leave fixed.onnx as it is."""
    if trial.export is None or trial.tuning is None:
        return []
    nodes = dict.fromkeys(node for layer in trial.export.layers for node in layer.nodes)
    reason = (
        "doctor's vector kernels run these nodes, each layer with the elementwise nodes after it"
    )
    fixes = [Fix(TUNING, "tuned-kernels", reason, tuple(nodes), exact=False)]
    if transformed := _winograd_nodes(trial):
        reason = "These 3x3 convolutions need fewer products, and their weights more flash"
        fixes.append(Fix(TUNING, "winograd", reason, transformed, exact=False))
    return fixes


def _winograd_nodes(trial: Trial) -> tuple[str, ...]:
    layers = trial.export.layers if trial.export else ()
    return tuple(node for layer in layers if layer.kind == _WINOGRAD for node in layer.nodes)
