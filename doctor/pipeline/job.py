"""One model with its options: what every attempt at it shares."""

import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from doctor.exporter import Board, ExportSettings, find_board
from doctor.exporter.aidge.backend import AidgeBackend
from doctor.exporter.state import expanded
from doctor.progress import log
from doctor.request.requests import FixRequest
from doctor.rules.options import Choice
from doctor.rules.repair import repair
from doctor.rules.result import Repair
from doctor.rules.target import Target
from doctor.steps import as_requested
from doctor.steps.source import Source, Step
from doctor.verification.reference.original import with_decided_branches
from doctor.verification.reference.tensors import input_ports
from doctor.verification.samples.user_inputs import read_inputs

if TYPE_CHECKING:
    from doctor.pipeline.outcomes import FixedModel

_LONGEST_STEP = 1800


class OutOfTime(Exception):
    """A time limit has passed."""


class Deadline:
    def __init__(self, seconds: float) -> None:
        self._end = time.monotonic() + seconds

    def left(self) -> float:
        """Raises OutOfTime when there is none."""
        if (seconds := self._end - time.monotonic()) <= 0:
            raise OutOfTime
        return seconds


@dataclass(frozen=True)
class Approach:
    """All that the repair loop can vary. The same approach always gives the same fixed.onnx."""

    plan: tuple[Choice, ...] = ()
    first: Step | None = None

    def choosing(self, *choices: Choice) -> "Approach":
        replaced = {(choice.node, choice.rule) for choice in choices}
        kept = (choice for choice in self.plan if (choice.node, choice.rule) not in replaced)
        return Approach((*kept, *choices), self.first)


@dataclass(frozen=True, kw_only=True)
class Job:
    source: Source
    request: FixRequest
    aidge: AidgeBackend
    """fixed.onnx is repaired for its target."""
    scratch: Path
    is_emulated: bool
    user_samples: Mapping[str, np.ndarray] | None = None
    most_user_samples: int | None = None
    """How many of them the program is compared on, if not on all."""
    failed_samples: Sequence[Path] = ()
    notes: Sequence[str] = ()
    is_for_shipping: bool = True
    """False if its program only shows that fixed.onnx is portable, which takes fewer samples."""
    deadline: Deadline | None = None
    cuts: int = 0
    """How often the user's model has been cut short to get this one, for the check's sake."""
    cut_models: "dict[tuple[tuple[str, ...], Approach], FixedModel]" = field(default_factory=dict)
    """Those that have been made and checked, as each backend needs the same."""
    _sources: dict[Step, Source] = field(default_factory=dict)

    @cached_property
    def board(self) -> Board:
        return find_board(self.request.board)

    def seconds_left(self) -> float:
        """The time for one tool. Raises OutOfTime."""
        return self.deadline.left() if self.deadline else _LONGEST_STEP

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def cut_at(self, tensors: tuple[str, ...], whole: Repair) -> "Job":
        """The tensors are the reference's, which has those of a decided branch too."""
        request = replace(self.request, outputs=tensors, state=None)
        cut = replace(self, request=request, cuts=self.cuts + 1)
        proto = with_decided_branches(self.source.proto, whole.constants)
        if proto is self.source.proto:
            return cut
        return replace(cut, source=replace(self.source, proto=proto, file=None), _sources={})

    def source_for(self, approach: Approach) -> Source:
        if (step := approach.first) is None:
            return self.source
        if step not in self._sources:
            self._sources[step], _ = step.apply(self.source, self.request, self.scratch)
        return self._sources[step]

    def repair(self, approach: Approach, target: Target | None = None) -> Repair:
        source, target = self.source_for(approach), target or self.aidge.target
        log.info("applying the rules", target=target.name)
        return repair(source.proto, target, self.request.options, approach.plan, source.folder)

    def export_settings(self, fixed: Repair) -> ExportSettings:
        return ExportSettings(
            name=self.request.name,
            own_kernels=fixed.own_kernels,
            channels_last=self.request.channels_last,
            pixels={picture.input: picture.camera_order for picture in self.source.pictures},
            state=self.request.state or {},
            ranges=fixed.ranges,
            limits=fixed.limits,
            watched=fixed.watched,
            labels=fixed.labels,
            keys=fixed.keys,
            board=self.request.board,
        )


def new_job(
    source: Source,
    request: FixRequest,
    aidge: AidgeBackend,
    scratch: Path,
    failed_samples: Sequence[Path] = (),
) -> Job:
    """`source` is the user's own model."""
    source, request = as_requested(source, request, scratch)
    if request.state:
        inputs = [port.name for port in input_ports(source.proto.graph)]
        request = replace(request, state=expanded(request.state, inputs))
    samples, notes = None, list[str]()
    if request.inputs is not None:
        samples, notes = read_inputs(request.inputs, source.pictures, request.most_photographs)
    return Job(
        source=source,
        request=request,
        aidge=aidge,
        scratch=scratch,
        is_emulated=bool(find_board(request.board).system),
        user_samples=samples,
        failed_samples=failed_samples,
        notes=notes,
    )
