"""Says where an outcome's failure starts, in the user's own node names, and whose it is."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import onnx
import onnx_ir as ir

from doctor.exporter import MissingTool
from doctor.exporter.backend import Backend
from doctor.onnx_files.tensors import with_its_data
from doctor.pipeline.job import Deadline, Job
from doctor.pipeline.outcomes import Failure, Outcome, Stage
from doctor.progress import log
from doctor.repair_loop.cutting import Cutter
from doctor.repair_loop.examiner import Examiner, Specimen, Symptom, differences
from doctor.repair_loop.localise import SMALL_ENOUGH, Search
from doctor.repair_loop.rule_faults import first_wrong_nodes
from doctor.reports.report import Culprit
from doctor.reports.wording import count
from doctor.rules.catalogue.normalise.quantized import QUANTIZED_OPERATOR
from doctor.rules.errors import RulesError
from doctor.rules.graph.protos import reads
from doctor.rules.options import Options
from doctor.rules.records import Fix
from doctor.rules.repair import repair
from doctor.verification.judging.tolerance import FLOAT32_TOLERANCE
from doctor.verification.judging.verifier import Verifier
from doctor.verification.reference.runtime import RuntimeRefused, Session
from doctor.verification.reference.tensors import input_ports
from doctor.verification.samples.noise import generate

_LARGEST_MODEL_BYTES = 2**30  # cutting holds a few copies in memory
_SECONDS_FOR_A_SMALL_PIECE = 30


@dataclass(frozen=True)
class Diagnosis:
    culprit: Culprit
    suspect_fixes: tuple[Fix, ...] = ()
    """For a rule's mistake: the fixes that made those nodes, likeliest first."""
    tensor: str | None = None
    """The original's name for the first wrong tensor."""
    specimen: Specimen | None = None
    """The smallest model seen to fail."""
    fails: Callable[[Specimen], Symptom | None] | None = None
    """Tests a variant of it for the same kind of failure."""
    is_the_compilers: bool = False


def diagnose(
    job: Job, outcome: Outcome, deadline: Deadline, earlier: Diagnosis | None = None
) -> Diagnosis | None:
    """None when the failure has no one place. `earlier` itself if its fault is still there."""
    outcome = (outcome.failure and outcome.failure.deeper) or outcome
    failure = outcome.failure
    if failure is None or not failure.stage.has_a_place:
        return None
    if failure.layer and outcome.fixed.verifier and not _is_the_compilers(job, outcome):
        return _blame_layer(job, outcome, failure.layer, outcome.fixed.verifier.checkpoints)
    if (
        sum(path.stat().st_size for path in outcome.fixed.folder.glob("fixed.*"))
        > _LARGEST_MODEL_BYTES
    ):
        return None
    log.info("looking for the node at fault")
    try:
        if failure.stage is Stage.REWRITE or outcome.candidate is None:
            return _blame_rule(job, outcome, failure, _cutter_of_fixed(outcome, failure))
        if _is_the_compilers(job, outcome):
            return _blame_compiler(job, outcome, failure, outcome.candidate.backend, deadline)
        return _blame_aidge(job, outcome, failure, deadline, earlier)
    except (RuntimeRefused, MissingTool) as error:
        log.debug("the model cannot be cut", cause=str(error))
        return None


def _is_the_compilers(job: Job, outcome: Outcome) -> bool:
    return outcome.candidate is not None and outcome.candidate.backend.name != job.aidge.name


def _cutter_of_fixed(outcome: Outcome, failure: Failure) -> Cutter:
    fixed = onnx.load(outcome.fixed.file)
    if verifier := outcome.fixed.verifier:
        fixed = verifier.as_checked(fixed)
    return Cutter(fixed, _feeds(outcome, failure, fixed))


def _cutter_of_original(verifier: Verifier, failure: Failure) -> Cutter:
    reference, case = verifier.reference, failure.case or verifier.evidence.cases[0]
    model = with_its_data(reference.runnable, reference.base_dir)
    return Cutter(model, reference.feeds(case.inputs))


def _blame_layer(job: Job, outcome: Outcome, tensor: str, ends: Sequence[str]) -> Diagnosis:
    """The check has found the place. A search would be misled by the rounding before it."""
    nodes = zip(outcome.fixed.repair.node_ids, job.source.proto.graph.node, strict=False)
    producers = {output: (name, node) for name, node in nodes for output in node.output}
    layer: dict[str, None] = {}
    waiting = [tensor]
    while waiting:
        name, node = producers.get(waiting.pop(), (None, None))
        if name is not None and node is not None and name not in layer:
            layer[name] = None
            waiting += [source for source in reads(node) if source not in ends]
    culprit = Culprit(tuple(layer), "these nodes are the first quantized layer that differs")
    if outcome.failure is None or outcome.failure.stage is not Stage.REWRITE:
        return Diagnosis(culprit, (), tensor)
    fixes = [fix for fix in outcome.fixed.repair.fixes if not layer.keys().isdisjoint(fix.nodes)]
    fixes.sort(key=lambda fix: fix.rule == QUANTIZED_OPERATOR.name)  # every such layer has it
    return Diagnosis(replace(culprit, rule=fixes[0].rule if fixes else ""), tuple(fixes), tensor)


def _feeds(outcome: Outcome, failure: Failure, fixed: onnx.ModelProto) -> dict[str, np.ndarray]:
    ports = input_ports(fixed.graph)
    case = failure.case or (
        outcome.fixed.verifier.evidence.cases[0] if outcome.fixed.verifier else None
    )
    values = case.inputs if case else next(generate(ports, [p.name for p in ports])).inputs
    return {port.name: np.asarray(x, port.dtype) for port, x in zip(ports, values, strict=False)}


def _tolerance(outcome: Outcome) -> float:
    return (
        outcome.fixed.verifier.evidence.tolerance if outcome.fixed.verifier else FLOAT32_TOLERANCE
    )


def _user_nodes(outcome: Outcome, cutter: Cutter, nodes: Iterable[int]) -> tuple[str, ...]:
    origins = (outcome.fixed.repair.origins.get(cutter.nodes[node].name, ()) for node in nodes)
    return tuple(dict.fromkeys(name for names in origins for name in names))


def _examiner(job: Job, outcome: Outcome, backend: Backend, deadline: Deadline) -> Examiner:
    settings = replace(
        job.export_settings(outcome.fixed.repair), limits=(), watched={}, ranges={}, state={}
    )
    options = replace(job.request.options, shapes={}, dims={}, ranges={}, outputs=())
    return Examiner(backend, settings, job.scratch, deadline, _tolerance(outcome), options=options)


def _blame_aidge(
    job: Job,
    outcome: Outcome,
    failure: Failure,
    deadline: Deadline,
    earlier: Diagnosis | None,
) -> Diagnosis | None:
    cutter = _cutter_of_fixed(outcome, failure)
    search = Search(cutter, _examiner(job, outcome, job.aidge, deadline), failure.stage)
    if earlier and earlier.tensor and not earlier.suspect_fixes:
        twins = [
            t for t in cutter.producers if outcome.fixed.repair.tensors.get(t) == earlier.tensor
        ]
        if twins and search.fails_at(twins[-1]):
            return earlier
    search.run(failure.outputs)
    origins = [outcome.fixed.repair.origins.get(node.name, ()) for node in cutter.nodes]
    return _located(search, origins, outcome.fixed.repair.tensors)


def _blame_compiler(
    job: Job, outcome: Outcome, failure: Failure, backend: Backend, deadline: Deadline
) -> Diagnosis | None:
    """The tuned program starts from the original, so its pieces are cut from that."""
    unplaced = Diagnosis(Culprit((), f"{backend.author} fails: {failure.message}"))
    if outcome.fixed.verifier is None:
        return unplaced
    cutter = _cutter_of_original(outcome.fixed.verifier, failure)
    search = Search(cutter, _examiner(job, outcome, backend, deadline), failure.stage)
    search.run([failure.layer] if failure.layer else failure.outputs)
    nodes = zip(outcome.fixed.repair.node_ids, job.source.proto.graph.node, strict=False)
    ids = {output: name for name, node in nodes for output in node.output if output}
    origins = [tuple(ids[y] for y in node.output if y in ids) for node in cutter.nodes]
    found = _located(search, origins, {})
    if found is None and failure.layer:
        found = _blame_layer(job, outcome, failure.layer, outcome.fixed.verifier.checkpoints)
    found = found or unplaced
    detail = f"{found.culprit.detail}. This is a bug in doctor"
    return replace(found, culprit=replace(found.culprit, detail=detail), is_the_compilers=True)


def _located(
    search: Search, origins: Sequence[tuple[str, ...]], tensors: Mapping[str, str]
) -> Diagnosis | None:
    """`origins` and `tensors` give the user's names for the nodes and tensors that were cut."""
    cutter, examiner, stage = search.cutter, search.examiner, search.stage
    log.debug("localised", exports=examiner.exports, nodes=search.piece.size)
    symptom, piece = search.symptom, search.piece
    if symptom is None:
        return None
    last = next(iter(symptom.wrong), piece.outputs[-1])
    nodes = sorted(piece.nodes - piece.bypassed - cutter.constant_nodes)
    operators = [cutter.nodes[node].op_type for node in nodes]
    if len(nodes) <= SMALL_ENOUGH:
        detail = f"{examiner.backend.author} fails on {', '.join(operators)}: {symptom.message}"
    else:
        nodes = [cutter.producers.get(last, nodes[-1])]
        why = "no smaller part fails" if search.is_complete else "the time limit ended the search"
        detail = f"the failure shows here, in a part of {len(operators)} nodes; {why}"

    def fails(specimen: Specimen) -> Symptom | None:
        if piece.size <= SMALL_ENOUGH:  # taking the user's weights out is worth a little overtime
            examiner.deadline = Deadline(_SECONDS_FOR_A_SMALL_PIECE)
        found = examiner.examine(specimen, stage)
        return found if found and found.is_like(symptom) else None

    names = tuple(dict.fromkeys(name for node in nodes for name in origins[node]))
    culprit = Culprit(names, f"{detail} (found in {count(examiner.exports, 'export')})")
    return Diagnosis(culprit, (), tensors.get(last), cutter.specimen(piece), fails)


def _blame_rule(job: Job, outcome: Outcome, failure: Failure, fixed: Cutter) -> Diagnosis | None:
    if outcome.fixed.verifier is None or failure.case is None:
        return None
    original = _cutter_of_original(outcome.fixed.verifier, failure)
    wrong, tensor = first_wrong_nodes(outcome.fixed.repair, fixed, original, _tolerance(outcome))
    nodes = _user_nodes(outcome, fixed, wrong)
    # A fix that deletes a node leaves nothing of it behind, so look at the original's side too.
    skipped = _unmatched_nodes(outcome, original, tensor) if tensor else []
    made = {fixed.nodes[node].name for node in wrong}
    outputs = {name for node in skipped for name in original.nodes[node].output}
    names = {*nodes, *(original.nodes[node].name for node in skipped)}
    related = [
        fix
        for fix in outcome.fixed.repair.fixes
        if names.intersection(fix.nodes)
        or any(outputs.intersection(n.outputs) for n in fix.removed)
    ]
    if not related:
        return None
    # Barriers and fences only copy values, so a fix that took a node away is likelier.
    related.sort(key=lambda fix: (not fix.removed, made.isdisjoint(n.name for n in fix.added)))
    is_outside = any(rule.name == related[0].rule for rule in job.request.options.rules)
    whose = "your rule's" if is_outside else "doctor's"
    detail = f"fixed.onnx first differs from the original here, so the mistake is {whose}"
    diagnosis = Diagnosis(
        Culprit(related[0].nodes, detail, related[0].rule), tuple(related), tensor
    )
    if tensor is None:
        return diagnosis
    options = Options(ignore=job.request.options.ignore, rules=job.request.options.rules)

    def fails(specimen: Specimen) -> Symptom | None:
        return _rewrite_symptom(job, options, specimen, _tolerance(outcome))

    specimen = original.specimen(original.cone([tensor], skipped))
    return replace(diagnosis, specimen=specimen, fails=fails)


def _unmatched_nodes(outcome: Outcome, original: Cutter, tensor: str) -> list[int]:
    """The original's nodes between `tensor` and the nearest tensors that fixed.onnx also has."""
    matched = set(outcome.fixed.repair.tensors.values()) - {tensor}
    unmatched = (i for i, node in enumerate(original.nodes) if matched.isdisjoint(node.output))
    return sorted(original.cone([tensor], [*unmatched, original.producers[tensor]]).nodes)


def _rewrite_symptom(
    job: Job, options: Options, specimen: Specimen, tolerance: float
) -> Symptom | None:
    try:
        rewritten = ir.to_proto(repair(specimen.model, job.aidge.target, options).model)
    except RulesError:
        return None
    expected, produced = (Session(m).run(specimen.feeds) for m in (specimen.model, rewritten))
    names = [output.name for output in specimen.model.graph.output]
    return differences(names, expected, produced, tolerance)
