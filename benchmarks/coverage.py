"""How many models end as a right program, with doctor and with Aidge alone.

python -m benchmarks.coverage FOLDER [--download] [--only NAME...] [--no-stock]

Every .onnx file in FOLDER is measured. One that is named in public_models.toml gets its options
from there, and --download first fetches those that FOLDER lacks. doctor's verdict is not trusted:
its program is built again and compared with ONNX Runtime on inputs that doctor did not use.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import onnx

import doctor
from benchmarks.other_inputs import ORDINARY, other_inputs
from benchmarks.public_models import PublicModel, download, read_list
from doctor.exporter import RunFailed, build, processes
from doctor.exporter.records import TensorSpec
from doctor.repair_loop.examiner import Specimen
from doctor.repair_loop.reproducer import STOCK_SCRIPT, save_specimen
from doctor.rules.graph.protos import element_types
from doctor.verification.judging.tolerance import QUANTIZED_TOLERANCE, rounds_activations
from doctor.verification.reference.restating import safe_for_fusing, safe_for_the_runtime
from doctor.verification.reference.runtime import IN_INTEGERS, RuntimeRefused, Session
from doctor.verification.reference.tensors import input_ports

Feeds = dict[str, np.ndarray]
Answer = tuple[Feeds, list[np.ndarray]]
UNLISTED = PublicModel(url="", sha256="", licence="")
_TOLERANCE = 1e-3
_SECONDS_FOR_AIDGE = 900
_LEAST_MOVEMENT = 3
"""In tolerances. If the outputs move less between inputs, agreeing with them proves little."""


@dataclass(frozen=True)
class Score:
    outcome: str
    """`right`, `barely moves`, `wrongly verified`, or a verdict other than `verified`."""
    error: float | None
    lint_objects: bool
    alone: bool = False
    """An unmodified Aidge gets the original right."""
    portable: bool = False
    """It gets fixed.onnx right."""
    claims_portable: bool = False
    inputs: int = 0
    """How many it was judged on."""


def score(path: Path, listed: PublicModel, stock: bool, **settings: str | None) -> Score:
    options = {"shapes": listed.shapes, "constants": listed.constants}
    lint_objects = doctor.lint(path, target=settings.get("target"), **options).has_errors
    original, tolerance = onnx.load(path), listed.tolerance or _TOLERANCE
    answers = _answers(original, listed, tolerance)
    if rounds_activations(original):
        tolerance = max(tolerance, QUANTIZED_TOLERANCE, 2 * _spread(original, listed, answers))
    first = answers[0][0] | listed.constants, answers[0][1]
    alone = stock and is_right_in_aidge(original, first, tolerance)
    with tempfile.TemporaryDirectory() as scratch:
        result = Path(scratch)
        report = doctor.fix(path, result, tolerance=listed.tolerance, **options, **settings)
        if report.verdict != "verified":
            return Score(report.verdict, None, lint_objects, alone)
        outcome, error = judge(result, answers, tolerance)
        portable = stock and is_right_in_aidge(onnx.load(result / "fixed.onnx"), first, tolerance)
    return Score(
        outcome, error, lint_objects, alone, portable, stock and report.portable, len(answers)
    )


def _answers(original: onnx.ModelProto, listed: PublicModel, tolerance: float) -> list[Answer]:
    ports = [port for port in input_ports(original.graph) if port.name not in listed.constants]
    specs = [
        TensorSpec(p.name, tuple(listed.shapes.get(p.name) or at_batch_1(p.dims)), p.dtype.name)
        for p in ports
    ]
    runtime, answers = Session(_with_exact_sigmoids(safe_for_the_runtime(original))), []
    for sample in other_inputs(specs, ORDINARY, seed=12):
        feeds = {port.name: values for port, values in zip(ports, sample, strict=True)}
        with suppress(RuntimeRefused):  # as for an index outside its table
            outputs = runtime.run(feeds | listed.constants)
            # Where the last bit of the input decides the result, no program can be judged.
            if _error(outputs, runtime.run(_nudged(feeds) | listed.constants)) <= tolerance:
                answers.append((feeds, outputs))
    return answers


def _spread(original: onnx.ModelProto, listed: PublicModel, answers: list[Answer]) -> float:
    """How far ONNX Runtime's integer kernels are from its own literal reading of the model."""
    runtime = Session(safe_for_fusing(safe_for_the_runtime(original)), optimised=IN_INTEGERS)
    return max(_error(outputs, runtime.run(feeds | listed.constants)) for feeds, outputs in answers)


def _nudged(feeds: Feeds) -> Feeds:
    floats = {name: x for name, x in feeds.items() if x.dtype == np.float32}
    return feeds | {
        name: np.asarray(np.nextafter(x, np.float32(np.inf))) for name, x in floats.items()
    }


def _with_exact_sigmoids(model: onnx.ModelProto) -> onnx.ModelProto:
    """ONNX Runtime's Sigmoid is off by 1e-7, which is all that a detector gives on noise."""
    exact, types, make = deepcopy(model), element_types(model), onnx.helper.make_node
    del exact.graph.node[:]
    for node in model.graph.node:
        if node.op_type != "Sigmoid" or types.get(node.input[0]) != onnx.TensorProto.FLOAT:
            exact.graph.node.append(node)
            continue
        one, negated, power, total = (f"{node.output[0]}/exact{step}" for step in range(4))
        steps = [
            make("Constant", [], [one], value=onnx.numpy_helper.from_array(np.float32(1))),
            make("Neg", node.input, [negated]),
            make("Exp", [negated], [power]),
            make("Add", [power, one], [total]),
            make("Reciprocal", [total], node.output),
        ]
        exact.graph.node.extend(steps)
    return exact


def at_batch_1(dims: tuple[int | str, ...]) -> list[int]:
    return [dim if isinstance(dim, int) else 1 for dim in dims]


def judge(result: Path, answers: list[Answer], tolerance: float) -> tuple[str, float]:
    """The outcome, and the largest error."""
    shutil.rmtree(result / "cpp/build")
    expected = [outputs for _, outputs in answers]
    try:
        produced = build(result / "cpp").run([list(feeds.values()) for feeds, _ in answers])
    except RunFailed:
        return "wrongly verified", np.inf
    if (error := max(map(_error, expected, produced))) > tolerance:
        return "wrongly verified", error
    movement = max(_error(expected[0], other) for other in expected)
    return "right" if movement > _LEAST_MOVEMENT * tolerance else "barely moves", error


def _error(expected: list[np.ndarray], produced: list[np.ndarray]) -> float:
    """The largest difference in any output, over that output's largest expected value."""
    errors = []
    for right, got in zip(expected, produced, strict=True):
        right, got = right.astype(np.float64).ravel(), got.astype(np.float64).ravel()
        is_same = (right == got) | (np.isnan(right) & np.isnan(got))
        distance = np.nan_to_num(np.abs(right - got)[~is_same], nan=np.inf).max(initial=0)
        errors.append(distance / (np.abs(right[np.isfinite(right)]).max(initial=0) or 1))
    return float(max(errors))


def is_right_in_aidge(model: onnx.ModelProto, answer: Answer, tolerance: float) -> bool:
    feeds, expected = answer
    typed = {p.name: np.asarray(feeds[p.name], p.dtype) for p in input_ports(model.graph)}
    command = [sys.executable, STOCK_SCRIPT, "--one-call", f"--tolerance={tolerance}"]
    with tempfile.TemporaryDirectory() as folder, suppress(subprocess.TimeoutExpired):
        save_specimen(Specimen(model, typed), Path(folder))
        np.savez(Path(folder, "expected.npz"), *expected)
        return processes.run(command, _SECONDS_FOR_AIDGE, cwd=folder).returncode == 0
    return False


def _models(args: argparse.Namespace) -> dict[Path, PublicModel]:
    listed = {name: each for name, each in read_list().items() if name in (args.only or [name])}
    for name, model in listed.items() if args.download else ():
        args.folder.mkdir(parents=True, exist_ok=True)
        path = args.folder / f"{name}.onnx"
        if not path.exists() and (problem := download(model, path)):
            print(f"{name}: left out: {problem}")
    paths = [p for p in sorted(args.folder.glob("*.onnx")) if p.stem in (args.only or [p.stem])]
    for path in (path for path in paths if path.stem in listed):
        if not listed[path.stem].is_content(path.read_bytes()):
            print(f"{path.stem}: not the listed file, so its figures may differ")
    return {path: listed.get(path.stem, UNLISTED) for path in paths}


def _summary(scores: list[Score], stock: bool) -> str:
    outcomes = Counter(each.outcome for each in scores)
    lines = [f"{len(scores)} models: " + ", ".join(f"{n} {o}" for o, n in outcomes.most_common())]
    if stock:
        failing = [each for each in scores if not each.alone]
        lines += [
            f"Aidge alone gets {len(scores) - len(failing)} right, "
            f"and {sum(each.portable for each in scores)} once they are repaired",
            f"lint objects to {sum(each.lint_objects for each in failing)} of the {len(failing)} "
            f"others, and to {sum(each.lint_objects for each in scores)} in all",
        ]
    return "\n".join(lines)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--download", action="store_true")
    parser.add_argument("--only", nargs="+", metavar="NAME")
    parser.add_argument("--no-stock", dest="stock", action="store_false", help="skip Aidge alone")
    parser.add_argument("--target")
    parser.add_argument("--aidge-python", help="it needs --no-stock")
    parser.add_argument("--jobs", type=int, default=1)
    args = parser.parse_args()
    if args.aidge_python and args.stock:
        parser.error("--aidge-python needs --no-stock")
    if not (models := _models(args)):
        parser.error(f"there is no model in {args.folder}; --download fetches the public ones")
    measure = partial(score, stock=args.stock, target=args.target, aidge_python=args.aidge_python)
    scores = []
    with ProcessPoolExecutor(args.jobs) as pool:
        for path, each in zip(models, pool.map(measure, models, models.values()), strict=True):
            print(f"{path.stem}: {each}", flush=True)
            scores.append(each)
    print(_summary(scores, args.stock))
    is_false = (s.outcome == "wrongly verified" or s.claims_portable > s.portable for s in scores)
    return int(any(is_false))


if __name__ == "__main__":
    sys.exit(main())
