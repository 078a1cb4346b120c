"""What a detector loses: the boxes that only one of two runs has."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from doctor.quantizing.running import Named
from doctor.reports.quantization import OutputLoss

_FOUND, _SCORE_SLACK, _OVERLAP = 0.3, 0.15, 0.5
_MOST_BOXES = 200
_FEWEST_BOXES = 10


class _Candidates(NamedTuple):
    corners: np.ndarray
    labels: np.ndarray
    scores: np.ndarray
    """[boxes, classes]"""


@dataclass(frozen=True)
class Boxes:
    """Outputs that together are a table, with a row for each box, before or after suppression."""

    names: tuple[str, ...]
    is_transposed: bool
    place: Sequence[int]
    labels: Sequence[int]
    scores: Sequence[int]
    """Those three are columns of the table."""
    objectness: int | None
    has_centres: bool
    limit: float = 5.0
    aim = 0.5

    def loss(self, expected: Sequence[Named], actual: Sequence[Named]) -> OutputLoss:
        pairs = [(*map(self.candidates, pair),) for pair in zip(expected, actual, strict=True)]
        matches = [each for a, b in pairs for each in (_matched(a, b), _matched(b, a))]
        share = float(np.mean(np.concatenate(matches))) if any(map(len, matches)) else 1.0
        return OutputLoss(self.names, "boxes", 100 * (1 - share), self.limit, agreement=share)

    def candidates(self, run: Named) -> _Candidates:
        table = _table([run[name] for name in self.names], self.is_transposed)
        first, second = np.split(table[:, self.place], 2, axis=1)
        corners = (first - second / 2, first + second / 2) if self.has_centres else (first, second)
        scores = table[:, self.scores]
        if self.objectness is not None:
            scores = scores * table[:, [self.objectness]]
        return _Candidates(np.hstack(corners), table[:, self.labels], scores)


def as_boxes(runs: Sequence[Named]) -> Boxes | None:
    """None unless the outputs are a detector's, and it finds enough on these samples."""
    names = tuple(name for name in runs[0] if any(run[name].size > 1 for run in runs))
    shapes = [runs[0][name].shape for name in names]
    is_transposed = len(shapes) == 1 and len(shapes[0]) == 3 and 4 < shapes[0][1] < shapes[0][2]
    try:
        table = np.concatenate([_table([r[n] for n in names], is_transposed) for r in runs])
        widths = [_table([runs[0][name]], is_transposed).shape[1] for name in names]
    except ValueError:  # they have no rows in common
        return None
    if len(table) <= len(runs) or max(widths) < 4:
        return None
    start = sum(widths[: widths.index(4 if 4 in widths else max(widths))])
    place = list(range(start, start + 4))
    others = [column for column in range(table.shape[1]) if column not in place]
    labels = [column for column in others if (table[:, column] % 1 == 0).all()]
    scores = [column for column in others if column not in labels]
    has_centres = bool((table[:, place[2:]] >= table[:, place[:2]]).mean() < 0.95)
    are_sizes = not has_centres or (table[:, place[2:]] >= 0).all()
    if not scores or not are_sizes or not (np.abs(table[:, scores] - 0.5) <= 0.5).all():
        return None
    objectness = None
    if len(scores) > 1 and np.allclose(table[:, scores].sum(1), 1, atol=1e-2):
        scores.pop(int(table[:, scores].mean(0).argmax()))  # the background
    elif (
        len(scores) > 1
        and 4 * np.median(table[:, scores[0]]) < np.median(table[:, scores[1:]].max(1)) > 0.05
    ):
        objectness = scores.pop(0)
    boxes = Boxes(names, is_transposed, place, labels, scores, objectness, has_centres)
    found = sum(int((boxes.candidates(run).scores >= _FOUND).sum()) for run in runs)
    return boxes if found >= _FEWEST_BOXES else None


def _table(outputs: Sequence[np.ndarray], is_transposed: bool) -> np.ndarray:
    """Raises ValueError."""
    if max((output.ndim for output in outputs), default=0) not in (1, 2, 3):
        raise ValueError
    is_batched = any(output.ndim == 3 for output in outputs)
    parts = []
    for output in outputs:
        part = output.swapaxes(1, 2) if is_transposed else output
        columns = part.shape[-1] if part.ndim > 1 + is_batched else 1
        parts.append(part.reshape(-1, columns).astype(np.float32))
    return np.hstack(parts)


def _matched(own: _Candidates, other: _Candidates) -> np.ndarray:
    """For each box that was found, whether the other run has it with nearly that score."""
    rows, classes = np.nonzero(own.scores >= _FOUND)
    best = np.argsort(-own.scores[rows, classes], kind="stable")[:_MOST_BOXES]
    matches = []
    for row, kind in zip(rows[best], classes[best], strict=True):
        is_alike = np.abs(other.scores[:, kind] - own.scores[row, kind]) <= _SCORE_SLACK
        is_alike &= (other.labels == own.labels[row]).all(1)
        matches.append((_overlaps(own.corners[row], other.corners[is_alike]) >= _OVERLAP).any())
    return np.array(matches, bool)


def _overlaps(box: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Intersection over union. Two boxes without an area overlap wholly."""
    sides = np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2])
    shared = np.maximum(sides, 0).prod(1)
    areas = np.maximum(box[2:] - box[:2], 0).prod() + np.maximum(
        others[:, 2:] - others[:, :2], 0
    ).prod(1)
    return np.divide(shared, areas - shared, out=np.ones_like(shared), where=areas > shared)
