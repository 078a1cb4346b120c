"""What a classifier loses.

Top-1 agreement alone cannot bound it. Where two classes all but tie, any rounding may swap them,
and the second is as likely to be right. So each changed answer counts for how much less the float
model believes in it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from doctor.quantizing.loss.signals import stacked
from doctor.quantizing.running import Named
from doctor.reports.quantization import OutputLoss

_RIVALS = 4
_FEWEST_WINNERS, _SPREADS_APART = 8, 8


@dataclass(frozen=True)
class Classes:
    """The loss is in points of accuracy, as far as that can be told without labels."""

    name: str
    limit: float = 1.0
    aim = 0.3

    def loss(self, expected: Sequence[Named], actual: Sequence[Named]) -> OutputLoss:
        wanted, got = (as_rows(each) for each in stacked(self.name, expected, actual))
        if are_probabilities(wanted):
            wanted, got = (np.log(np.maximum(each, 1e-30)) for each in (wanted, got))
        got = np.nan_to_num(got, nan=-1e30, posinf=1e30, neginf=-1e30)
        costs = _costs(wanted)
        seen = np.take_along_axis(costs, got.argmax(1)[:, None], 1)
        # One or two changed answers are chance, and the noise behind them tells more.
        surely_seen = float(seen.mean() - seen.std() / math.sqrt(len(seen)))
        loss = 100 * max(surely_seen, _foreseen(wanted, got, costs))
        agreement = float((wanted.argmax(1) == got.argmax(1)).mean())
        return OutputLoss((self.name,), "classes", loss, self.limit, agreement=agreement)

    def answers(self, run: Sequence[Named]) -> np.ndarray:
        return as_rows(stacked(self.name, run)[0]).argmax(1)


def as_rows(values: np.ndarray) -> np.ndarray:
    """From [samples, batch, ...] to a row of scores for each item."""
    rows = values.reshape(-1, math.prod(values.shape[2:] or values.shape[1:])).astype(np.float64)
    if rows.shape[1] > 1:
        return rows
    is_probability = (np.abs(rows - 0.5) <= 0.5).all()
    return np.hstack([1 - rows if is_probability else 0 * rows, rows])  # for "no" and for "yes"


def are_rows(values: np.ndarray) -> bool:
    sizes = values.shape[2:] or values.shape[1:]
    return sum(size > 1 for size in sizes) == 1 and values.size > 0 and np.isfinite(values).all()


def are_probabilities(rows: np.ndarray) -> bool:
    return bool((rows >= 0).all() and np.allclose(rows.sum(1), 1, atol=1e-2))


def are_surely_scores(rows: np.ndarray) -> bool:
    """Nothing in a graph tells logits from a regression, a mask or an embedding. But logits have
    both signs and many winners, each of which stands out more than the largest of noise would."""
    if are_probabilities(rows) or are_probabilities(np.exp(np.minimum(rows, 1))):
        return True
    leads = (rows.max(1) - rows.mean(1)) / np.maximum(rows.std(1), 1e-30)
    stands_out = np.median(leads) > math.sqrt(2 * math.log(rows.shape[1])) + 0.5
    spreads, winners = rows.std(0), len(np.unique(rows.argmax(1)))
    are_alike = spreads.max() < _SPREADS_APART * spreads.min() and (rows < 0).mean() > 0.1
    return bool(stands_out and are_alike and winners >= _FEWEST_WINNERS)


def may_be_scores(rows: np.ndarray) -> bool:
    return len(np.unique(rows.argmax(1))) > 1


def _costs(logits: np.ndarray) -> np.ndarray:
    """Of answering with each class. A model that is never sure is held to its usual margin."""
    powers = np.exp(logits - logits.max(1, keepdims=True))
    beliefs = powers / powers.sum(1, keepdims=True)
    behind = beliefs.max(1, keepdims=True) - beliefs
    usual = float(np.median(np.partition(behind, 1, axis=1)[:, 1]))
    return np.minimum(behind / (usual or 1), 1)


def _foreseen(wanted: np.ndarray, got: np.ndarray, costs: np.ndarray) -> float:
    """The mean cost under noise of the size seen. By luck, few samples may change no answer."""
    ranked = np.argsort(-wanted, axis=1)[:, : _RIVALS + 1]
    scores, errors, costs = (
        np.take_along_axis(x, ranked, 1) for x in (wanted, got - wanted, costs)
    )
    gaps, moves = scores[:, :1] - scores[:, 1:], errors[:, :1] - errors[:, 1:]
    # Far behind, a rival's score is often noisier, and it never wins.
    noise = float(np.sqrt(np.mean(np.square(moves[gaps <= np.quantile(gaps, 0.25)]))))
    chances = np.vectorize(math.erfc)(gaps / (noise * math.sqrt(2) or 1e-30)) / 2
    chances /= np.maximum(chances.sum(1, keepdims=True), 1)
    return float((chances * costs[:, 1:]).sum(1).mean())
