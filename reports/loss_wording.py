"""Phrases about what `--quantize` has lost, which every rendering shares."""

import math
from collections import Counter

from doctor.reports.quantization import Accuracy, LayerError, Loss, OutputLoss, Quantization
from doctor.reports.wording import count, name_list, shorten

_WORST_LAYERS = 3
_UNITS = {
    "classes": " estimated points of accuracy",
    "boxes": "% of the boxes",
    "signal": "% as noise",
    "values": "% of the values",
}
_AGREEMENTS = {"classes": "top-1 agreement", "boxes": "matched boxes", "values": "equal values"}


def loss_lines(loss: Loss | None) -> list[str]:
    if loss is None:
        return ["too few samples to tell"]
    lines = [
        subject_of(loss),
        *(f"{name_list(each.outputs)}: {_figures(each)}" for each in loss.outputs),
    ]
    if loss.accuracy:
        lines += filter(None, [accuracy_line(loss.accuracy), _suffering(loss.accuracy)])
    return lines


def subject_of(loss: Loss) -> str:
    samples = count(loss.samples, "held-out sample") if loss.samples else "generated samples"
    subject = "the binary" if loss.of_binary else "quantized.onnx"
    return f"{subject} beside the float model, on {samples}"


def likeness(output: OutputLoss) -> str:
    if output.agreement is None:
        return f"signal to noise {output.snr_db:.1f} dB"
    return f"{_AGREEMENTS[output.measure]} {math.floor(1000 * output.agreement) / 10:g}%"


def amount(output: OutputLoss) -> str:
    return f"{output.loss:.2f}{_UNITS[output.measure]}"


def _figures(output: OutputLoss) -> str:
    side = "within" if output.passed else "OVER"
    return f"{likeness(output)}; {amount(output)}, {side} the limit of {output.limit:g}"


def accuracy_line(accuracy: Accuracy) -> str:
    return (
        f"accuracy {accuracy.before:.1f}% before and {accuracy.after:.1f}% after; with 95% "
        f"confidence, the loss is between {accuracy.least_loss:.1f} and {accuracy.most_loss:.1f} "
        "points"
    )


def _suffering(accuracy: Accuracy) -> str:
    classes = [
        f"{c.name} ({c.right_before} to {c.right_after} of {c.samples})" for c in accuracy.classes
    ]
    return f"classes with fewer right: {name_list(classes)}" if classes else ""


def excess_of(loss: Loss) -> str:
    """For a loss that has not passed."""
    worst = max(loss.outputs, key=lambda each: each.loss / each.limit)
    if worst.passed and loss.accuracy:
        return accuracy_line(loss.accuracy)
    names = name_list(worst.outputs, quote=repr)
    return f"{names} loses {amount(worst)} ({likeness(worst)}), and the limit is {worst.limit:g}"


def layer_name(layer: LayerError) -> str:
    weights = f" (weights {shorten(layer.weights, 60)})" if layer.weights else ""
    return shorten(layer.node, 60) + weights


def worst_layers(record: Quantization) -> list[LayerError]:
    """Those whose error is of the order of the largest."""
    ranked = sorted((x for x in record.layers if x.after), key=lambda x: -(x.after or 0))
    return [x for x in ranked[:_WORST_LAYERS] if 3 * (x.after or 0) > (ranked[0].after or 0)]


def done_lines(record: Quantization) -> list[str]:
    samples = record.calibration_samples
    lines = [
        f"{record.mode}, "
        + (f"calibrated on {count(samples, 'sample')}" if samples else "without samples")
    ]
    if treatments := Counter(name for layer in record.layers for name in layer.treatments):
        lines.append(
            "layers treated: " + ", ".join(f"{n} {name}" for name, n in treatments.items())
        )
    if ranked := sorted((x for x in record.layers if x.before), key=lambda x: -(x.before or 0)):
        first = ranked[0]
        lines.append(
            f"plain rounding loses the most in {layer_name(first)}: "
            f"{first.before:.1f}% noise, now {first.after or 0:.1f}%"
        )
    return lines
