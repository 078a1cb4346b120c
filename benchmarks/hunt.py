"""Puts random graphs through `doctor fix`, and checks each verified program a second time.

python -m benchmarks.hunt --first 0 --count 1000 [--quantized]

A quantized graph gets no second check, since that knows nothing of ties.
"""

import argparse
from collections import Counter
from functools import partial
from pathlib import Path
from random import Random

from benchmarks.outcomes import outcome_of, show_tally
from benchmarks.quantize import SPELLINGS, quantized
from benchmarks.random_graphs import random_model
from benchmarks.second_check import second_check
from doctor.request.requests import FixRequest


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--max-attempts", type=int, default=FixRequest.max_attempts)
    parser.add_argument("--keep", type=Path, help="a folder for the results that are not verified")
    parser.add_argument("--quantized", action="store_true", help="with ONNX Runtime's tool")
    args = parser.parse_args()
    tally: Counter[str] = Counter()
    for seed in range(args.first, args.first + args.count):
        model = random_model(Random(seed))
        checks = [] if args.quantized else [partial(second_check, model, seed=seed)]
        spelling = SPELLINGS[seed % len(SPELLINGS)]
        if args.quantized and not (model := quantized(model, spelling, {}, seconds=5)):
            continue
        label = f"seed-{seed}"
        tally[outcome_of(label, model, args.keep, *checks, max_attempts=args.max_attempts)] += 1
    show_tally(tally)


if __name__ == "__main__":
    main()
