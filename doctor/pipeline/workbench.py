"""Runs trials: rewrite, check, export, build, run, compare."""

import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from doctor.exporter import (
    Aidge,
    BuildFailed,
    Export,
    ExportFailed,
    ExportSettings,
    MissingTool,
    Program,
    RunFailed,
    Tuning,
    build,
    built_with_aidges_flags,
)
from doctor.onnx_files.saving import save_model
from doctor.pipeline.figures import estimate_work
from doctor.pipeline.interruptions import raise_if_interrupted
from doctor.pipeline.source import Source
from doctor.pipeline.trial import (
    AIDGE_LOG,
    BUILD_LOG,
    CPP_FOLDER,
    INCONCLUSIVE,
    Approach,
    Failure,
    Stage,
    Trial,
)
from doctor.pipeline.tuned_model import tuned_model
from doctor.pipeline.twin import Twin
from doctor.progress import log
from doctor.reports.report import EndToEnd
from doctor.request.requests import FixRequest
from doctor.request.values import Kernels, Until
from doctor.rules.errors import RulesError
from doctor.rules.repair import repair
from doctor.rules.result import Repair
from doctor.rules.targets.target import Target
from doctor.verification.comparison import Comparison
from doctor.verification.end_to_end import is_like_rounding
from doctor.verification.evidence import NoReference, Response
from doctor.verification.original import reference_model
from doctor.verification.reference import STREAM_FRAMES, Reference
from doctor.verification.runtime import RuntimeRefused
from doctor.verification.tensors import value_ports
from doctor.verification.tolerance import default_tolerance
from doctor.verification.user_inputs import read_arrays
from doctor.verification.verifier import Verifier

_EMULATION_SLOWDOWN = 20
_MOST_CUTS = 4
_HIDDEN = "before the last layer, which hides it, "


class Workbench:
    """What all the trials of one model share. Its evidence is gathered once."""

    def __init__(
        self,
        source: Source,
        request: FixRequest,
        target: Target,
        aidge: Aidge | None,
        scratch: Path,
        *,
        cuts_left: int = _MOST_CUTS,
    ) -> None:
        self.source = source
        self.request = request
        self.target = target
        self.aidge = aidge
        self.scratch = scratch
        self.notes: list[str] = []
        self.ships_aidges_program = request.kernels is Kernels.AIDGE or not target.takes_own_kernels
        """Then a quantized one is checked by layers even if its outputs are close."""
        self._cuts_left = cuts_left
        self._user_arrays = None if request.inputs is None else read_arrays(request.inputs)
        self._verifier: Verifier | NoReference | None = None

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def rewrite(self, approach: Approach, for_tuning: bool = False) -> Repair:
        source = self.source
        if approach.first:
            source = source.after(approach.first, self.scratch, self.request.time_limit)
        log.info("applying the rules")
        options = replace(self.request.options, for_tuning=for_tuning)
        return repair(source.proto, self.target, options, approach.plan, source.folder)

    def export_settings(self, own_kernels: Sequence[str]) -> ExportSettings:
        return ExportSettings(
            name=self.request.name,
            own_kernels=tuple(own_kernels),
            channels_last=self.request.channels_last,
            state=self.request.state or {},
            recipe=self.target.recipe,
            board=self.request.board,
        )

    def attempt(self, approach: Approach, rewritten: Repair | None = None) -> Trial:
        """Goes as far as was asked, or to the first failure."""
        return self.finish(self.begin(approach, rewritten))

    def begin(
        self, approach: Approach, rewritten: Repair | None = None, tuning: Tuning | None = None
    ) -> Trial:
        """The stages up to the export."""
        trial = Trial(approach, self.new_folder(), rewritten or self.rewrite(approach), tuning)
        if trial.repair.blockers:
            return trial
        save_model(trial.repair.model, trial.fixed_model)
        self._check_rewrite(trial)
        is_skipped = self.request.kernels is Kernels.TUNED and tuning is None
        if not trial.failure and self.request.until is not Until.REWRITE and not is_skipped:
            self._export(trial)
        return trial

    def begin_tuned(self, plain: Trial, tuning: Tuning) -> Trial:
        """For a trial whose fixed.onnx has passed. That file stays in the plain trial's folder."""
        trial = Trial(plain.approach, self.new_folder(), plain.repair, tuning, plain=plain)
        trial.verifier, trial.model_check = plain.verifier, plain.model_check
        trial.gap = "" if plain.verifier else plain.gap
        self._export(trial)
        return trial

    def finish(self, trial: Trial) -> Trial:
        """The stages after the export."""
        if trial.export and self.request.until is Until.VERIFY:
            self._build(trial)
        if trial.program and trial.verifier:
            self._check_program(trial, trial.verifier, trial.program)
        last_check = trial.program_check or trial.model_check
        if last_check and not trial.failure and not trial.gap:
            self._weigh(trial, last_check)
        if trial.is_verified and self._cuts_left == _MOST_CUTS:
            self._check_aidges_flags(trial)
        log.debug("trial ended", failure=trial.failure and trial.failure.message, gap=trial.gap)
        return trial

    def _verifier_for(self, fixed: Repair) -> Verifier | NoReference:
        if self._verifier is None:
            log.info("running the original model")
            model, notes = reference_model(self.source.proto, self.request.options)
            tolerance, why = default_tolerance(model, fixed.quantized)
            self.notes += [*notes, why] if why and not self.request.tolerance else notes
            file = self.source.binary_file() if model is self.source.proto else None
            ports = value_ports(fixed.model.graph.inputs)
            reference = Reference(model, ports, fixed.constants, self.source.folder, file)
            work = estimate_work(fixed.model.graph)
            work *= 1 if self.request.board == "host" else _EMULATION_SLOWDOWN
            tolerance = self.request.tolerance or tolerance
            try:
                self._verifier = Verifier(
                    reference,
                    tolerance,
                    work,
                    self._user_arrays,
                    self.request.state or {},
                    fixed.conditions,
                    self.request.tolerance,
                )
            except NoReference as error:
                self._verifier = error
        return self._verifier

    def _check_rewrite(self, trial: Trial) -> None:
        verifier = self._verifier_for(trial.repair)
        if isinstance(verifier, NoReference):
            trial.gap = f"there is no reference: {verifier}"
            return
        log.info("checking fixed.onnx", samples=len(verifier.evidence.cases))
        trial.verifier = verifier
        graph, first_case = trial.repair.model.graph, verifier.evidence.cases[0]
        if change := verifier.interface_change(
            value_ports(graph.inputs), value_ports(graph.outputs)
        ):
            trial.failure = Failure(Stage.REWRITE, f"fixed.onnx is wrong: {change}", first_case)
            return
        try:
            trial.model_check = self._judge_model(trial, verifier)
        except RuntimeRefused as error:
            message = f"ONNX Runtime runs the original, and refuses fixed.onnx: {error}"
            trial.failure = Failure(Stage.REWRITE, message, first_case)
        else:
            trial.failure = _mismatch(Stage.REWRITE, "in fixed.onnx", trial.model_check)

    def _judge_model(self, trial: Trial, verifier: Verifier) -> Comparison:
        produced = verifier.run_model(trial.fixed_model)
        check = verifier.judge(produced)
        if not verifier.checkpoints or not check.failed:
            return check
        return self._twin(trial, verifier).judge_model(produced) or check

    def _twin(self, trial: Trial, verifier: Verifier) -> Twin:
        request = replace(self.request, outputs=Twin.outputs(verifier), state=None)
        bench = Workbench(self.source, request, self.target, self.aidge, self.scratch)
        return Twin(trial, verifier, bench.unchecked)

    def unchecked(self, approach: Approach, until: Until) -> Trial:
        """Makes the files, with Aidge's kernels, and compares nothing."""
        trial = Trial(approach, self.new_folder(), self.rewrite(approach))
        if trial.repair.blockers:
            return trial
        save_model(trial.repair.model, trial.fixed_model)
        if until is Until.VERIFY:
            self._export(trial)
        if trial.export:
            self._build(trial)
        return trial

    def _export(self, trial: Trial) -> None:
        if self.aidge is None or self.aidge.version is None:
            problem = self.aidge.problem if self.aidge else "it was not started"
            trial.gap = f"no C++ was made, as Aidge cannot be used ({problem}); see --aidge-python"
            return
        settings = self.export_settings(trial.repair.own_kernels)
        settings = replace(settings, log_path=trial.folder / AIDGE_LOG)
        try:
            trial.export = self._exported(self.aidge, trial, settings)
        except ExportFailed as error:
            raise_if_interrupted(error)
            if error.stage == "start":
                trial.gap = f"Aidge did not start: {error}"
            else:
                export = "the export of the tuned kernels" if trial.tuning else "Aidge's export"
                trial.failure = Failure(Stage.of_export(error), f"{export} failed: {error}")

    def _exported(self, aidge: Aidge, trial: Trial, settings: ExportSettings) -> Export:
        folder = trial.folder / CPP_FOLDER
        if trial.tuning is None:
            log.info("exporting with Aidge")
            return aidge.export(trial.fixed_model, folder, settings)
        try:
            whole = self.rewrite(trial.approach, for_tuning=True)
        except RulesError as error:
            raise ExportFailed("import", str(error)) from error
        if whole.blockers:
            raise ExportFailed("import", f"no kernel takes {whole.blockers[0].detail}")
        log.info("exporting the tuned kernels with Aidge")
        model = tuned_model(whole, trial.verifier.checkpoints if trial.verifier else ())
        return aidge.export_tuned(model, folder, settings, trial.tuning)

    def _build(self, trial: Trial) -> None:
        log.info(
            "compiling the tuned program" if trial.tuning else "compiling", board=self.request.board
        )
        try:
            trial.program = build(trial.folder / CPP_FOLDER, self.request.board)
        except MissingTool as error:
            trial.gap = f"nothing was built, as {error}"
        except BuildFailed as error:
            raise_if_interrupted(error)
            (trial.folder / BUILD_LOG).write_text(error.log, encoding="utf-8", errors="replace")
            trial.failure = Failure(Stage.BUILD, f"the generated C++ does not build: {error}")

    def _check_program(self, trial: Trial, verifier: Verifier, program: Program) -> None:
        log.info("running the program", samples=len(verifier.evidence.cases))
        try:
            trial.program_check = self._judge_program(trial, verifier, program)
            trial.failure = _mismatch(Stage.COMPARE, "in the program", trial.program_check)
            if self.request.state and not trial.failure:
                self._check_stream(trial, verifier.check_stream(program))
        except RunFailed as error:
            raise_if_interrupted(error)
            if isinstance(error.__context__, subprocess.TimeoutExpired):  # slow is not wrong
                trial.gap = f"the program was not checked, as {error}"
            else:
                trial.failure = Failure(Stage.RUN, f"the program failed: {error}")
        except MissingTool as error:
            trial.gap = f"the program did not run, as {error}"
        except NoReference as error:
            trial.gap = f"there is no reference over {STREAM_FRAMES} frames: {error}"

    def _judge_program(self, trial: Trial, verifier: Verifier, program: Program) -> Comparison:
        produced, traces = verifier.run_program(program)
        if trial.tuning:
            return verifier.judge(produced, traces)
        check = verifier.judge(produced)
        if not verifier.checkpoints:
            return check
        if not self.ships_aidges_program and is_like_rounding(check, verifier.evidence, produced):
            return replace(check, failed=None)
        return self._twin(trial, verifier).judge_program(produced) or check

    def _check_aidges_flags(self, trial: Trial) -> None:
        """`portable` speaks of Aidge's own build, which has -ffast-math."""
        if not trial.export or not trial.export.portable_recipe or trial.repair.not_portable:
            return
        if not trial.verifier or not trial.repair.needs_ieee_arithmetic:
            return
        log.info("compiling with Aidge's own flags")
        try:
            with built_with_aidges_flags(trial.folder / CPP_FOLDER, self.request.board) as program:
                check = trial.verifier.judge(trial.verifier.run_program(program)[0])
            is_rounding = bool(check.end_to_end) and check.is_close_end_to_end
            trial.fails_under_fast_math = check.failed is not None and not is_rounding
        except (BuildFailed, RunFailed) as error:
            raise_if_interrupted(error)
            trial.fails_under_fast_math = True

    def _check_stream(self, trial: Trial, stream: Comparison) -> None:
        span = f"over {STREAM_FRAMES} frames"
        trial.failure = _mismatch(Stage.STREAM, span, stream)
        if trial.failure:
            return
        if not stream.has_enough_samples or Response.STUCK in stream.stable.weak_outputs().values():
            trial.gap = f"the comparison {span} is inconclusive"
            return
        worst = max((output.error or 0 for output in stream.outputs), default=0)
        is_quantized = trial.verifier is not None and trial.verifier.checkpoints
        trial.notes.append(
            f"With the state kept inside, {len(stream.stable.main_cases)} streams of "
            f"{STREAM_FRAMES} frames agree with "
            f"{'the same frames run one by one' if is_quantized else 'the original'} "
            f"to {worst:.1e}."
        )

    def _weigh(self, trial: Trial, check: Comparison) -> None:
        """Nothing differed. That counts only if something could have."""
        if not check.has_enough_samples:
            aside = check.main_cases_set_aside
            trial.gap = (
                f"{INCONCLUSIVE}: on {aside} of {aside + len(check.stable.main_cases)} inputs "
                "the original model is itself unstable; give real inputs with --inputs"
            )
            return
        if check.drifting:
            trial.gap = f"{INCONCLUSIVE}: {_drift(check.drifting[0])}"
            return
        flow = check.stable.oracle.dataflow
        weak = {
            name: response
            for name, response in check.stable.weak_outputs().items()
            if check.moving_layers.isdisjoint(flow.last_layer(name).tensors)
        }
        inner = {name: flow.last_layer(name).before_saturation for name in weak}
        tensors = tuple(dict.fromkeys(filter(None, inner.values())))
        cleared = bool(tensors) and self._cuts_left > 0 and self._look_deeper(trial, tensors)
        stuck = [n for n in weak if weak[n] is Response.STUCK and not (cleared and inner[n])]
        if stuck and not trial.failure:
            trial.gap = (
                f"{INCONCLUSIVE}: output {stuck[0]!r} barely moved on any input "
                "tried, so a wrong program could pass; give real inputs with --inputs"
            )

    def _look_deeper(self, trial: Trial, tensors: tuple[str, ...]) -> bool:
        """Runs a second trial that ends at `tensors`. True if it passed conclusively.

        It cuts off one saturating step, and may cut again. Cutting before several at once would
        leave the steps between them unchecked.
        """
        log.info("checking before the last layer", tensors=tensors)
        request = replace(self.request, outputs=tensors, state=None)
        bench = Workbench(
            self.source,
            request,
            self.target,
            self.aidge,
            self.scratch,
            cuts_left=self._cuts_left - 1,
        )
        try:
            deeper = bench.finish(bench.begin(trial.approach, tuning=trial.tuning))
        except RulesError:
            return False
        if deeper.failure and deeper.failure.stage in (Stage.REWRITE, Stage.COMPARE):
            message = f"{_HIDDEN}{deeper.failure.message.removeprefix(_HIDDEN)}"
            trial.failure = replace(deeper.failure, message=message)
            trial.deeper = deeper.deeper or deeper
        if deeper.failure or deeper.gap or deeper.repair.blockers:
            return False
        trial.notes.append(
            "The last layer saturates on the inputs tried, so the model was also checked, "
            f"separately, up to {', '.join(map(repr, tensors))}."
        )
        return True


def _drift(output: EndToEnd) -> str:
    distance = min(output.difference, output.integer_difference)
    return (
        f"each layer agrees, but the model magnifies their rounding, so that output "
        f"{output.name!r} is up to {distance:.2g} from ONNX Runtime's, which differs from itself "
        f"by only {output.runtime_spread:.2g}; give real inputs with --inputs, or a --tolerance"
    )


def _mismatch(stage: Stage, where: str, check: Comparison) -> Failure | None:
    if check.failed is None:
        return None
    wrong = tuple(output.name for output in check.wrong_outputs)
    layer = check.wrong_layer.tensor if check.wrong_layer else None
    return Failure(stage, f"{where}, {check.describe_failure()}", check.failed, wrong, layer)
