"""What one run of `doctor fix` found, did and measured, as plain data."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from doctor.reports.quantization import Loss, Quantization
from doctor.rules.records import Finding, Fix


class Verdict(StrEnum):
    """`verified` is said only of a binary that ran and agreed with the original model."""

    VERIFIED = "verified"
    MISMATCH = "mismatch"
    BLOCKED = "blocked"
    UNVERIFIED = "unverified"


class Portability(StrEnum):
    """Whether an unmodified Aidge exports fixed.onnx correctly."""

    YES = "yes"
    NO = "no"
    UNKNOWN = "not known"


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
    """Where a failure that remains starts, in the user's own node names.

    Beside the verdict `verified`, it is in the program that was not shipped.
    """

    nodes: tuple[str, ...]
    detail: str = ""
    rule: str = ""
    """The rule whose rewrite is at fault. Empty when a backend is."""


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
class LayerCost:
    """One layer of the program."""

    kind: str
    nodes: tuple[str, ...]
    """The user's own names."""
    added_by: str
    """`doctor` or `aidge` for overhead; empty for the model's own work."""
    multiply_adds: int
    result_bytes: int
    """Of the largest tensor that it makes, which may be its scratch memory."""
    weight_bytes: int
    """Weights that layers share count for the first of them."""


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
    layers: tuple[LayerCost, ...] = ()
    """In the order in which they run."""
    instructions: int | None = None
    """Of one inference, counted under the emulator, on a microcontroller only."""
    clock_hz: int | None = None
    estimated_ms: float | None = None
    """From those two. It is no measurement."""


@dataclass(frozen=True)
class Usage:
    """How to call the generated code. Paths are relative to `cpp/`."""

    header: str
    declarations: tuple[str, ...]
    example: str
    link_command: str


@dataclass(frozen=True)
class Machine:
    """Where a program ran."""

    host: str = ""
    """What `--on` named. Empty for the machine that ran doctor."""
    cpu: str = ""
    product: str = ""
    """What a board calls itself, such as `Raspberry Pi 5 Model B Rev 1.0`."""


@dataclass(frozen=True)
class Timing:
    """The milliseconds of one inference. Never from an emulator."""

    machine: Machine
    runs: int
    median_ms: float
    min_ms: float
    p95_ms: float
    onnxruntime_median_ms: float | None = None
    """On the faster of the original and fixed.onnx, with as many threads. Never on a board."""
    layers_ms: tuple[float, ...] = ()
    """For each of the program's layers, in order."""


@dataclass(frozen=True)
class Recheck:
    """One run of `doctor verify`."""

    machine: Machine
    verdict: Verdict
    reason: str
    model_changed: bool = False
    """True when the model was no longer the one that the result was made from."""
    verification: Verification | None = None
    timing: Timing | None = None
    notes: tuple[str, ...] = ()
    program_changed: bool = False
    """True when the binary was no longer the one that `doctor fix` built."""
    loss: Loss | None = None
    """Of a result of `--quantize`, if there were samples to measure it on."""

    @property
    def inputs(self) -> str:
        return self.verification.inputs if self.verification else "generated"

    @property
    def is_mismatch_of_the_result(self) -> bool:
        """As opposed to one with another model or binary than `doctor fix` had."""
        return self.verdict == "mismatch" and not self.model_changed and not self.program_changed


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
    model_files: tuple[str, ...] = ()
    """The model and its data files, relative to the result folder. Empty if it was in memory."""
    model_sha256: str = ""
    """Of those files' bytes in a row."""
    options: dict[str, Any] = field(default_factory=dict)
    """Those not at their default, by flag. Paths are relative to the result folder."""
    fingerprint: str = ""
    """A hash of the model, the options and the tools, by which a rerun finds the result current."""
    program_sha256: str = ""
    """Of the run_model that the verdict is about."""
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
    """True when a run has shown that an unmodified Aidge exports fixed.onnx correctly."""
    portability: Portability = Portability.UNKNOWN
    """The same, but it tells `no` from `not known`."""
    not_portable: tuple[str, ...] = ()
    """Why it is not portable, or why that is not known."""
    steps: tuple[str, ...] = ()
    """What changed the whole model before the rules: `image`, `onnxsim` and the like."""
    notes: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = ()
    fixes: tuple[Fix, ...] = ()
    verification: Verification | None = None
    quantization: Quantization | None = None
    """With `--quantize`. The verification is then against quantized.onnx."""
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
    usage: Usage | None = None
    rechecks: tuple[Recheck, ...] = ()
    """From `doctor verify`: the latest for each machine and set of inputs.

    A mismatch that `doctor fix` cannot look for again stays here until that check passes.
    """
    timings: tuple[Timing, ...] = ()
    """From `doctor bench`: the latest for each machine."""

    @property
    def has_succeeded(self) -> bool:
        """Whether all that was asked for was done, within the budgets."""
        if self.resources and self.resources.budgets_exceeded:
            return False
        if self.quantization and self.quantization.loss is None:
            return False
        reached = {"rewrite": "fixed.onnx", "export": "cpp/"}.get(self.until) in self.files
        return self.verdict == "verified" or (self.verdict == "unverified" and reached)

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

    @property
    def has_blockers(self) -> bool:
        """True when the model has something that `doctor fix` cannot repair."""
        return any(finding.blocker for finding in self.findings)


@dataclass(frozen=True)
class Unreadable:
    """A model of a batch that got no report, and the one line that says why."""

    model: str
    message: str
