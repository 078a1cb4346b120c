"""What one run of `doctor fix` found, did and measured, as plain data."""

from dataclasses import dataclass, field
from enum import StrEnum

from doctor.rules.records import Finding, Fix


class Verdict(StrEnum):
    """`verified` is said only of a binary that ran and agreed with the original model."""

    VERIFIED = "verified"
    MISMATCH = "mismatch"
    BLOCKED = "blocked"
    UNVERIFIED = "unverified"


@dataclass(frozen=True)
class OutputError:
    """One output's largest difference over the scale of the part it is in, on the worst sample."""

    name: str
    error: float | None
    """Null when it has no finite value: a NaN, an infinity or the wrong shape."""
    tolerance: float
    detail: str = ""
    part: str = ""
    """The channel, column or element with that error, as NumPy would index it."""
    top1_agreement: float | None = None
    """For a row of scores, the share of the main samples on which the best class is the same."""

    @property
    def passed(self) -> bool:
        return self.error is not None and self.error <= self.tolerance


@dataclass(frozen=True)
class LayerCheck:
    """Each layer of a quantized model beside the original's, on the program's own inputs."""

    tensors: int
    """Those that were compared, on every sample."""
    bytes_compared: int
    bytes_off: int
    """In a verified program, these are values that lay at a tie between two bytes."""


@dataclass(frozen=True)
class EndToEnd:
    """One output of a quantized model: its largest difference over its largest value.

    Each figure is the worst of the main samples. For labels, it is the share that differ.
    """

    name: str
    difference: float
    """From ONNX Runtime with its optimisations off."""
    integer_difference: float
    """From ONNX Runtime with its optimisations and integer kernels."""
    runtime_spread: float
    """Between those two."""
    runtime_top1_agreement: float | None = None
    """Between those two, for a row of scores."""


@dataclass(frozen=True)
class Verification:
    """The comparison with ONNX Runtime on the original model."""

    tolerance: float
    """The error allowed in every output."""
    samples_used: int
    """The main samples: the user's own, or generated noise."""
    samples_set_aside: int = 0
    """Samples with no right answer, or in which rounding decides much of an output."""
    inputs: str = "generated"
    """Where the samples came from: `generated`, or the user's file."""
    fixed_model: tuple[OutputError, ...] = ()
    """fixed.onnx under ONNX Runtime. Empty if it was not run."""
    binary: tuple[OutputError, ...] = ()
    """The compiled run_model. Empty if it was not run."""
    emulated: bool = False
    """True when the binary ran under an emulator."""
    edge_samples: int = 0
    """Further samples that were compared: zeros, flat frames, thresholds, large integers."""
    layers: LayerCheck | None = None
    """For a quantized model. The errors above are then those of its last layers alone."""
    end_to_end: tuple[EndToEnd, ...] = ()
    """For a quantized model."""


@dataclass(frozen=True)
class Attempt:
    """One round of the repair loop."""

    seen: str
    tried: str
    outcome: str
    nodes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Culprit:
    """Where a failure that remains starts, in the user's own node names."""

    nodes: tuple[str, ...]
    detail: str = ""
    rule: str = ""
    """The rule whose rewrite is at fault. Empty when the exporter is."""


@dataclass(frozen=True)
class TensorSize:
    name: str
    bytes: int
    memory: str
    """`ram` for an activation, `flash` for a weight."""


@dataclass(frozen=True)
class BudgetExcess:
    memory: str
    """`ram` or `flash`."""
    limit_bytes: int
    used_bytes: int


@dataclass(frozen=True)
class Resources:
    """What the exported model costs. A figure that was not measured is null."""

    ram_bytes: int | None = None
    """The arena that holds the activations, the C API's own buffers, and `stack_bytes`."""
    flash_bytes: int | None = None
    """Weights and code."""
    multiply_accumulates: int | None = None
    largest_tensors: tuple[TensorSize, ...] = ()
    budgets_exceeded: tuple[BudgetExcess, ...] = ()
    stack_bytes: int | None = None
    """What one call needs. It is measured on a microcontroller only."""


@dataclass(frozen=True)
class NodeOrigin:
    """A node of fixed.onnx, and the user's nodes that it stands for."""

    name: str
    op: str
    nodes: tuple[str, ...]
    added: bool = False
    """True for doctor's overhead: a fence, a barrier or part of a lowering."""


@dataclass(frozen=True, kw_only=True)
class Report:
    """The result of `doctor fix` on one model."""

    model: str
    """The model's path as the user gave it, or its graph's name."""
    target: str
    board: str = "host"
    until: str = "verify"
    """The last stage asked for: `rewrite`, `export` or `verify`."""
    kernels: str = "aidge"
    """Whose kernels the program has: `tuned` or `aidge`."""
    threads: int = 1
    """Those that share one inference."""
    float_layers: tuple[str, ...] = ()
    """The nodes of a model with quantized activations that the tuned program computes in float."""
    verdict: Verdict
    reason: str = ""
    """One sentence on why the verdict is what it is."""
    portable: bool
    """True when an unmodified Aidge can export fixed.onnx."""
    not_portable: tuple[str, ...] = ()
    """Why it is not portable."""
    notes: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = ()
    fixes: tuple[Fix, ...] = ()
    verification: Verification | None = None
    attempts: tuple[Attempt, ...] = ()
    culprit: Culprit | None = None
    operators_before: dict[str, int] = field(default_factory=dict)
    operators_after: dict[str, int] = field(default_factory=dict)
    resources: Resources | None = None
    origins: tuple[NodeOrigin, ...] = ()
    """Every node of fixed.onnx, in order."""
    versions: dict[str, str] = field(default_factory=dict)
    """Tool name to version."""
    files: tuple[str, ...] = ()
    """The main results, relative to the result folder: `fixed.onnx`, `cpp/` and so on."""

    @property
    def blockers(self) -> tuple[Finding, ...]:
        return tuple(finding for finding in self.findings if finding.blocker)


@dataclass(frozen=True, kw_only=True)
class LintReport:
    """The result of `doctor lint` on one model."""

    model: str
    target: str
    findings: tuple[Finding, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def has_errors(self) -> bool:
        """True when the model as it stands would fail to export, or compute wrong numbers."""
        return any(finding.consequence.is_error for finding in self.findings)


@dataclass(frozen=True)
class Unreadable:
    """A model of a batch that got no report, and the one line that says why."""

    model: str
    message: str
