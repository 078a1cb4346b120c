"""A classifier's accuracy before and after, against the user's labels."""

import math

import numpy as np

from doctor.quantizing.labels import Labels
from doctor.reports.quantization import Accuracy, ClassLoss

_DEVIATIONS = 1.96
_MOST_CLASSES_NAMED = 10


def accuracy_of(labels: Labels, before: np.ndarray, after: np.ndarray) -> Accuracy:
    """Both have an answer for each label."""
    was_right, is_right = before == labels.classes, after == labels.classes
    lost, won = int((was_right & ~is_right).sum()), int((is_right & ~was_right).sum())
    # Agresti and Min's interval for paired shares, which also holds where few answers change.
    padded = len(before) + 2
    middle = (lost - won) / padded
    reach = _DEVIATIONS * math.sqrt(lost + won + 1 - (lost - won) ** 2 / padded) / padded
    classes = [
        ClassLoss(
            labels.name_of(kind),
            int(own.sum()),
            int(was_right[own].sum()),
            int(is_right[own].sum()),
        )
        for kind in np.unique(labels.classes)
        if was_right[own := labels.classes == kind].sum() > is_right[own].sum()
    ]
    classes.sort(key=lambda each: (each.right_after - each.right_before, each.samples))
    return Accuracy(
        samples=len(before),
        before=100 * float(was_right.mean()),
        after=100 * float(is_right.mean()),
        least_loss=100 * (middle - reach),
        most_loss=100 * (middle + reach),
        classes=tuple(classes[:_MOST_CLASSES_NAMED]),
    )
