"""Puts random graphs with a length in a range through `doctor fix`, and then tries every length.

python -m benchmarks.every_size --first 0 --count 500

Each verified program is built again with the address and undefined-behaviour sanitizers.
"""

import argparse
import subprocess
from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import Path
from random import Random

import numpy as np
import onnx

from benchmarks.outcomes import outcome_of, show_tally
from benchmarks.random_graphs.ranged import random_sequence_model
from doctor.exporter import RunFailed, build
from doctor.verification.reference.runtime import RuntimeRefused, Session

_SANITIZING = "CXXFLAGS=-fsanitize=address,undefined -fno-sanitize-recover=all", "OPTIMIZE=-O1"


def fault_at_any_size(model: onnx.ModelProto, low: int, high: int, result: Path) -> str:
    program = replace(build(result / "cpp"), stack_kib=None)
    subprocess.run(["make", "-s", "-C", result / "cpp", *_SANITIZING], check=True)
    random, session = np.random.default_rng(high), Session(model)
    _, channels, _ = program.inputs[0].shape
    sizes = random.permutation(np.arange(low, high + 1))
    inputs = [random.standard_normal((1, channels, size), np.float32) for size in sizes]
    stale = np.full((1, channels, high), np.nan, np.float32)
    try:
        produced = program.run([[x] for x in (stale, *inputs)])[1:]
    except RunFailed as error:
        return str(error)
    for x, (y,) in zip(inputs, produced, strict=True):
        try:
            (wanted,) = session.run({"x": x})
        except RuntimeRefused:
            continue
        limit = 1e-3 * np.abs(wanted).max(initial=1e-3)
        if y.shape != wanted.shape or not (np.abs(y - wanted) <= limit).all():
            return f"it is wrong at {x.shape[-1]}"
    return ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=500)
    parser.add_argument("--keep", type=Path, help="a folder for the results that are not verified")
    args = parser.parse_args()
    tally: Counter[str] = Counter()
    for seed in range(args.first, args.first + args.count):
        model, ends = random_sequence_model(Random(seed))
        check = partial(fault_at_any_size, model, *ends)
        options = {"dims": {"n": ends}, "max_attempts": 1}
        tally[outcome_of(f"seed-{seed}", model, args.keep, check, **options)] += 1
    show_tally(tally)


if __name__ == "__main__":
    main()
