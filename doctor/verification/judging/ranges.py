"""Evidence across the range of each dimension that a program takes at run time.

The usual samples all have one size. Further ones have both ends of each range, some sizes between,
and those round the edge of a kernel's tile.
"""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from doctor.errors import DoctorError
from doctor.verification.judging.evidence import (
    Case,
    Evidence,
    NoReference,
    affordable_sizes,
    answer_at_an_edge,
    generated,
)
from doctor.verification.reference.sizing import Sizes, Sizing
from doctor.verification.reference.tensors import Port
from doctor.verification.samples.noise import Sample

_USUAL_SHARE = 0.3
_ALIGNMENTS = (8, 32)
_DRAWN = 4
_TILE_EDGES = (8, 9, 7, 16, 17, 6, 12, 13, 15, 4, 5, 3, 2, 32, 33, 31, 24, 25, 64, 65, 63, 48, 49)
_TRIES_AT_A_SIZE = 6


def usual_sizes(sizing: Sizing, arrays: Mapping[str, np.ndarray] | None) -> Iterator[Sizes]:
    """Those of the user's samples. Else several in turn, as a model may refuse some."""
    ranges = sizing.ranges
    lone = [*arrays.values()] if arrays and len(arrays) == 1 else []
    shapes = {port.name: x.shape for port, x in zip(sizing.ports, lone, strict=False)}
    given = sizing.sizes_in(shapes | {name: x.shape for name, x in (arrays or {}).items()})
    for name in sizing.outside(given):
        low, high = ranges[name]
        raise DoctorError(f"--inputs has {given[name]} for {name}, whose range is {low}..{high}")
    middle = {n: low + int(_USUAL_SHARE * (high - low)) + 1 for n, (low, high) in ranges.items()}
    tried = [middle]
    for step in _ALIGNMENTS:
        tried.append({n: min(-(-size // step) * step, ranges[n][1]) for n, size in middle.items()})
    tried += [_ends(sizing, 1), _ends(sizing, 0)]
    distinct = dict.fromkeys(tuple((sizes | given).items()) for sizes in tried)
    return map(dict, distinct)


def _ends(sizing: Sizing, side: int) -> dict[str, int]:
    return {name: ends[side] for name, ends in sizing.ranges.items()}


def with_other_sizes(evidence: Evidence, sizing: Sizing, usual: Sizes) -> Evidence:
    """Raises NoReference. The largest come first, to leave stale data for the others to meet."""
    if not sizing.ranges:
        return evidence
    found: list[tuple[Sizes, Case]] = []
    refused, wanted = list[Sizes](), affordable_sizes(evidence)
    for number, sizes in enumerate(_other_sizes(sizing, usual)):
        samples = _samples(evidence, sizing.at(sizes), _label(sizes), number)
        answers = (answer_at_an_edge(evidence.oracle, sample) for sample in samples)
        if case := next(filter(None, answers), None):
            found.append((sizes, case))
        else:
            refused.append(sizes)
        if len(found) >= wanted + 2 * len(sizing.ranges):
            break
    for name in sizing.ranges:
        if all(sizes[name] == usual[name] for sizes, _ in found):
            raise NoReference(
                f"the original model ran only with {usual[name]} for {name}; give that one size"
            )
    found.sort(key=lambda pair: -sum(x.size for x in pair[1].inputs))
    return replace(
        evidence,
        cases=[*evidence.cases, *(case for _, case in found)],
        sizes=[usual, *(sizes for sizes, _ in found)],
        refused_sizes=refused,
    )


def _other_sizes(sizing: Sizing, usual: Sizes) -> Iterator[Sizes]:
    """Those that matter most come first, as a large model gets only a few."""
    random = np.random.default_rng(0)
    series = []
    for name, (low, high) in sizing.ranges.items():
        drawn = random.integers(low, high + 1, _DRAWN).tolist()
        multiples = (usual[name] + side * step for step in _ALIGNMENTS for side in (1, -1))
        sizes = [high, low, drawn[0], high - 1, low + 1, *_TILE_EDGES[:3], *drawn[1:]]
        sizes += [*_TILE_EDGES[3:], *multiples, 2 * usual[name]]
        series.append([{**usual, name: size} for size in sizes if low <= size <= high])
    in_turn = filter(None, itertools.chain.from_iterable(itertools.zip_longest(*series)))
    distinct = dict.fromkeys(
        tuple(s.items()) for s in [usual, _ends(sizing, 1), _ends(sizing, 0), *in_turn]
    )
    return map(dict, list(distinct)[1:])


def _samples(
    evidence: Evidence, ports: Sequence[Port], label: str, number: int
) -> Iterator[Sample]:
    """The usual ones are known to suit the model, so their rows are drawn at random."""
    random, usual = np.random.default_rng(number), evidence.main_cases
    for turn in range(_TRIES_AT_A_SIZE // 2):
        case = usual[(number + turn) % len(usual)]
        if all(x.size for x in case.inputs):
            pairs = zip(case.inputs, ports, strict=True)
            yield Sample(f"{case.label}, {label}", [_resized(x, p.shape, random) for x, p in pairs])
    for sample in itertools.islice(generated(evidence.oracle, ports), _TRIES_AT_A_SIZE // 2):
        yield replace(sample, label=f"{sample.label}, {label}")


def _resized(x: np.ndarray, shape: Sequence[int], random: np.random.Generator) -> np.ndarray:
    for axis, size in enumerate(shape):
        if size != x.shape[axis]:
            x = x.take(random.integers(0, x.shape[axis], size), axis)
    return x


def _label(sizes: Sizes) -> str:
    return "at " + ", ".join(f"{name}={size}" for name, size in sizes.items())


def notes_on_sizes(evidence: Evidence, sizing: Sizing) -> list[str]:
    notes = []
    for name in sizing.ranges:
        tried = sorted({sizes[name] for sizes in evidence.sizes})
        refused = sorted({sizes[name] for sizes in evidence.refused_sizes}.difference(tried))
        note = f"{name} was checked at {len(tried)} sizes, from {tried[0]} to {tried[-1]}."
        if refused:
            note += f" The original gave no answer at {', '.join(map(str, refused))}."
        notes.append(note)
    return notes
