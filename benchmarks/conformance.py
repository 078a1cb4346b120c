"""Puts the onnx package's node test cases through `doctor fix`: python -m benchmarks.conformance.

The first input stays an input and the others are frozen as constants, as weights and parameters
are in a real model. Cases that only restate another with its function expanded are left out.
"""

import argparse
import re
import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx.backend.test.case.node import collect_testcases

from benchmarks.outcomes import outcome_of, show_tally
from doctor.verification.runtime import RuntimeRefused, Session

_C_TYPES = "fiub"


def runnable_cases(pattern: str) -> Iterator[tuple[str, onnx.ModelProto, dict[str, Any]]]:
    """Those whose inputs are tensors that C has a type for, and that ONNX Runtime can run."""
    with warnings.catch_warnings(action="ignore"):
        cases = collect_testcases(None)
    for case in cases:
        if "_expanded" in case.name or not re.search(pattern, case.name):
            continue
        model, arrays = case.model, [_as_array(item) for item in case.data_sets[0][0]]
        if not arrays or any(a is None or a.dtype.kind not in _C_TYPES for a in arrays):
            continue
        feeds = {value.name: a for value, a in zip(model.graph.input, arrays, strict=True)}
        try:
            Session(model).run(feeds)
        except RuntimeRefused:
            continue
        yield case.name, model, feeds


def _as_array(item: Any) -> Any:
    if isinstance(item, onnx.TensorProto):
        return onnx.numpy_helper.to_array(item)
    return np.asarray(item) if isinstance(item, np.ndarray | np.generic) else None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a regular expression for the cases' names")
    parser.add_argument("--keep", type=Path, help="a folder for the results that are not verified")
    args = parser.parse_args()
    tally: Counter[str] = Counter()
    for name, model, feeds in runnable_cases(args.only):
        constants = dict(list(feeds.items())[1:])
        tally[outcome_of(name, model, args.keep, constants=constants)] += 1
    show_tally(tally)


if __name__ == "__main__":
    main()
