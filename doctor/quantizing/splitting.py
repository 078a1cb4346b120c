"""Which samples the quantizer may see, and which are kept to measure its result."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

from doctor.quantizing.running import Named
from doctor.verification.effort import affordable

FEWEST_HELD_OUT = 10
_WORK_OF_CALIBRATION, _WORK_OF_MEASURING = 3e11, 3e11
_FEWEST_AFFORDED, _MOST_AFFORDED = 40, 2000


@dataclass(frozen=True)
class Split:
    """Both are places in the user's samples."""

    given: Sequence[int]
    held_out: Sequence[int]


def split(samples: Sequence[Named], is_stream: bool, work: int, slowdown: int) -> Split:
    """A third is held out, or none if that could tell nothing.

    `work` is one inference's, and the program takes `slowdown` times as long as ONNX Runtime.
    """
    places = _distinct(samples, is_stream)
    if len(places) < 2 * FEWEST_HELD_OUT:
        return Split(places, ())
    kept = len(places) - max(len(places) // 3, FEWEST_HELD_OUT)
    given = places[:kept][: _afforded(_WORK_OF_CALIBRATION, work)]
    return Split(given, places[kept:][: _afforded(_WORK_OF_MEASURING, work * slowdown)])


def all_held_out(samples: Sequence[Named], is_stream: bool, work: int, slowdown: int) -> Split:
    places = _distinct(samples, is_stream)[: _afforded(_WORK_OF_MEASURING, work * slowdown)]
    return Split((), places) if len(places) >= FEWEST_HELD_OUT else Split(places, ())


def _distinct(samples: Sequence[Named], is_stream: bool) -> list[int]:
    """Shuffled, as data sets are often sorted by class. A copy could land on both sides."""
    if is_stream:
        return list(range(len(samples)))
    digests = (hashlib.sha256(b"".join(x.tobytes() for x in each.values())) for each in samples)
    places = {digest.digest(): place for place, digest in enumerate(digests)}
    return [places[digest] for digest in sorted(places)]


def _afforded(budget: float, work: int) -> int:
    return affordable(budget, work, _FEWEST_AFFORDED, _MOST_AFFORDED)
