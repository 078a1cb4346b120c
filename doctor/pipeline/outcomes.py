"""What each stage of an attempt gives: fixed.onnx, a candidate program, and their checks."""

from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import Path

from doctor.exporter import Export, ExportFailed, Program
from doctor.exporter.backend import Backend
from doctor.layout import FIXED_MODEL
from doctor.pipeline.job import Approach
from doctor.rules.result import Repair
from doctor.verification.judging.comparison import Comparison
from doctor.verification.judging.evidence import Case
from doctor.verification.judging.verifier import Verifier


class Stage(StrEnum):
    """Where a failure showed."""

    REWRITE = "rewrite"
    """fixed.onnx is already wrong, so the mistake is a rule's."""
    EXPORT = "export"
    INTERFACE = "interface"
    """Aidge exported it, with an output of another shape."""
    BUILD = "build"
    RUN = "run"
    COMPARE = "compare"
    STREAM = "stream"
    """Single steps are right, and the state kept between them is not."""
    MEMORY = "memory"
    """The model is too large for Aidge. No node is at fault, and no treatment makes room."""
    TIMEOUT = "timeout"

    @classmethod
    def of_export(cls, error: ExportFailed) -> "Stage":
        is_named_alike = error.stage in (cls.INTERFACE, cls.MEMORY, cls.TIMEOUT)
        return cls(error.stage) if is_named_alike else cls.EXPORT

    @property
    def is_refusal(self) -> bool:
        """The tools stopped, as opposed to making something wrong."""
        return self in (Stage.EXPORT, Stage.BUILD, Stage.MEMORY, Stage.TIMEOUT)

    @property
    def has_a_place(self) -> bool:
        """Whether one node can be at fault."""
        return self not in (Stage.STREAM, Stage.MEMORY, Stage.TIMEOUT)


@dataclass(frozen=True)
class Failure:
    stage: Stage
    message: str
    case: Case | None = None
    """An input that shows it."""
    outputs: tuple[str, ...] = ()
    """Those that are wrong."""
    layer: str | None = None
    """In a quantized model, the original's name for the result of the first wrong layer."""
    deeper: "Outcome | None" = None
    """The model cut before its last layer, when that is where the failure showed."""


@dataclass(frozen=True)
class Gap:
    """Why something could not be checked, though nothing failed."""

    message: str
    is_inconclusive: bool = False
    """The comparison was made, and could not have found a difference."""
    is_too_large: bool = False
    """The program does not fit, and was not built."""


@dataclass(frozen=True)
class Check:
    comparison: Comparison | None = None
    failure: Failure | None = None
    gap: Gap | None = None
    notes: tuple[str, ...] = ()

    @property
    def has_passed(self) -> bool:
        return self.comparison is not None and self.failure is None and self.gap is None


@dataclass(frozen=True)
class Basis:
    """What a model's programs are compared with. It is gathered once, for all approaches."""

    verifier: Verifier | None = None
    gap: Gap | None = None
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class FixedModel:
    approach: Approach
    repair: Repair
    folder: Path
    basis: Basis = Basis()
    check: Check = Check()

    @property
    def file(self) -> Path:
        return self.folder / FIXED_MODEL

    @property
    def verifier(self) -> Verifier | None:
        return self.basis.verifier

    @property
    def can_be_exported(self) -> bool:
        return not self.repair.blockers and self.check.failure is None


@dataclass(frozen=True)
class Candidate:
    """One backend's program, as far as it got. `folder` has its files, under their final names."""

    backend: Backend
    folder: Path
    export: Export | None = None
    program: Program | None = None
    stack_bytes: int | None = None
    """This is measured on a microcontroller, where it counts as RAM."""
    instructions: int | None = None
    """Of one inference, likewise."""
    failure: Failure | None = None
    gap: Gap | None = None

    @property
    def memory(self) -> dict[str, int]:
        """The bytes of `ram` and `flash`, as far as they are known."""
        if self.export is None:
            return {}
        memory = {"ram": self.export.static_bytes + (self.stack_bytes or 0)}
        if self.program:
            memory["flash"] = self.export.weight_bytes + self.program.code_bytes
        elif self.gap and self.gap.is_too_large:
            memory["flash"] = self.export.weight_bytes
        return memory


@dataclass(frozen=True)
class Outcome:
    """How far one approach got with one backend."""

    fixed: FixedModel
    candidate: Candidate | None
    check: Check
    """The last check: the program's if one ran, and otherwise that of fixed.onnx."""

    @property
    def export(self) -> Export | None:
        return self.candidate.export if self.candidate else None

    @property
    def program(self) -> Program | None:
        return self.candidate.program if self.candidate else None

    @property
    def memory(self) -> dict[str, int]:
        return self.candidate.memory if self.candidate else {}

    @property
    def failure(self) -> Failure | None:
        return (self.candidate.failure if self.candidate else None) or self.check.failure

    @property
    def gap(self) -> Gap | None:
        return (self.candidate.gap if self.candidate else None) or self.check.gap

    @property
    def is_too_large(self) -> bool:
        return self.gap is not None and self.gap.is_too_large

    @property
    def is_verified(self) -> bool:
        return self.program is not None and self.check.has_passed

    def noting(self, note: str) -> "Outcome":
        return replace(self, check=replace(self.check, notes=(*self.check.notes, note)))
