"""What `--quantize` did to a model, and what that lost, as plain data."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class OutputLoss:
    """Some outputs of the quantized model beside the float model's."""

    outputs: tuple[str, ...]
    measure: str
    """`classes`, `boxes`, `signal` or `values`."""
    loss: float
    """In points of accuracy, or in percent: of the boxes, of the signal, or of the values."""
    limit: float
    agreement: float | None = None
    """The share of the best classes, of the boxes or of the values that are the same."""
    snr_db: float | None = None

    @property
    def passed(self) -> bool:
        return self.loss <= self.limit


@dataclass(frozen=True)
class ClassLoss:
    """A class of which the quantized model gets fewer right."""

    name: str
    samples: int
    right_before: int
    right_after: int


@dataclass(frozen=True)
class Accuracy:
    """Against the user's labels, in percent."""

    samples: int
    before: float
    after: float
    least_loss: float
    most_loss: float
    """The true loss, in points, lies between those two with a confidence of 95%."""
    classes: tuple[ClassLoss, ...] = ()
    """The worst first."""


@dataclass(frozen=True)
class Loss:
    """Measured on samples that had no part in calibration or in the search."""

    samples: int
    """0 if the user gave none, and generated ones were used."""
    of_binary: bool
    """False if no binary was run, and it is that of quantized.onnx under ONNX Runtime."""
    outputs: tuple[OutputLoss, ...] = ()
    accuracy: Accuracy | None = None

    @property
    def passed(self) -> bool:
        """Labels fail it only beyond their uncertainty, since a few changed answers are chance."""
        limit = min((o.limit for o in self.outputs if o.measure == "classes"), default=math.inf)
        is_surely_over = self.accuracy is not None and self.accuracy.least_loss > limit
        return not is_surely_over and all(output.passed for output in self.outputs)


@dataclass(frozen=True)
class LayerError:
    """The noise in the model's results, in percent, if this layer alone is rounded."""

    node: str
    weights: str
    """The name of its weights, which often says more. Empty if it has none."""
    before: float | None
    """With each range from the least value to the largest, and each weight rounded alone."""
    after: float | None
    """Both are null if the time ran out first."""
    treatments: tuple[str, ...] = ()


@dataclass(frozen=True)
class Quantization:
    mode: str
    """`int8` or `weights`."""
    calibration_samples: int
    loss: Loss | None = None
    """Null if there were too few samples to tell."""
    layers: tuple[LayerError, ...] = ()
    """In the order in which they run."""
