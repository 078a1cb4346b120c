"""Chooses a measure for each output, from what the float model gives."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from doctor.quantizing.loss.boxes import Boxes, as_boxes
from doctor.quantizing.loss.classes import (
    Classes,
    are_rows,
    are_surely_scores,
    as_rows,
    may_be_scores,
)
from doctor.quantizing.loss.signals import ExactValues, Signal, stacked
from doctor.quantizing.running import Named

Measure = Boxes | Classes | ExactValues | Signal
"""Each has a default `limit`. The search's `aim` is a share of it, as other samples lose more."""


def measures_for(runs: Sequence[Named], limit: float | None, has_labels: bool) -> list[Measure]:
    boxes = as_boxes(runs)
    measures: list[Measure] = [boxes] if boxes else []
    others = [name for name in runs[0] if not boxes or name not in boxes.names]
    floats = [name for name in others if runs[0][name].dtype.kind == "f"]
    for name in floats:
        measures += _of_floats(name, stacked(name, runs)[0], has_labels and len(floats) == 1)
    # A classifier's label and a detector's count follow from what is measured already.
    if not any(isinstance(each, Boxes | Classes) for each in measures):
        measures += [ExactValues(name) for name in others if name not in floats]
    return [replace(each, limit=limit) for each in measures] if limit else measures


def _of_floats(name: str, values: np.ndarray, has_labels: bool) -> list[Measure]:
    if has_labels and (are_rows(values) or values[0].size == 1):
        return [Classes(name)]
    if not are_rows(values):
        return [Signal(name)]
    if are_surely_scores(rows := as_rows(values)):
        return [Classes(name)]
    return [Classes(name), Signal(name)] if may_be_scores(rows) else [Signal(name)]
