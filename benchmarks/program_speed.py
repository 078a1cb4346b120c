"""What doctor's program costs: its overhead, and with --stock its ratio to unmodified Aidge's.

python -m benchmarks.program_speed [--stock] FOLDER|MODEL...

Give --stock only models that Aidge alone gets right: it is timed here, not checked.
"""

import argparse
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx

from benchmarks.measuring import cost_of, model_files, tool
from doctor.commands.bench import benchmark
from doctor.results.reports import read_report

_ROUNDS = 7
_MILLISECONDS_A_ROUND = 200
_TIMED_LOOP = """double best = 1e30;
    for (int run = 0; run < {runs}; ++run) {{
        auto start = std::chrono::steady_clock::now();
        {call}
        std::chrono::duration<double, std::milli> took = std::chrono::steady_clock::now() - start;
        best = took.count() < best ? took.count() : best;
    }}
    printf("\\"min_ms\\": %g", best);
    return 0;"""


def measure(model: Path, scratch: Path, with_stock: bool) -> str:
    result = scratch / "result"
    fix_seconds = cost_of(tool("doctor"), "fix", model, "-o", result).seconds
    report = read_report(result)
    if report.verdict != "verified":
        return f"{report.verdict}: {report.reason}"
    timing = benchmark(result)
    transposes = sum("Transpose" in layer.kind for layer in timing.layers)
    line = f"fix {fix_seconds:.1f} s, {timing.min_ms:.4g} ms an inference, "
    line += f"{timing.share_added_by_doctor:.1%} in added nodes, {transposes} Transposes"
    if not with_stock:
        return line
    runs = max(1, int(_MILLISECONDS_A_ROUND / max(timing.min_ms, 0.01)))
    stock_seconds, stock_arena = _build_stock(model, scratch, runs)
    ours = _timed_command(result, runs)
    rounds = [(_fastest(ours), _fastest([scratch / "stock"])) for _ in range(_ROUNDS)]
    own_ms, stock_ms = map(min, zip(*rounds, strict=True))
    return (
        f"{line}\n    beside stock: to a binary {fix_seconds / stock_seconds:.2f}x, inference "
        f"{own_ms / stock_ms:.2f}x, arena {_arena(result / 'cpp/src/model.cpp') / stock_arena:.2f}x"
    )


def _build_stock(model: Path, scratch: Path, runs: int) -> tuple[float, int]:
    """The seconds from the model to a binary, and that binary's arena."""
    script, export = Path(__file__).with_name("stock_export.py"), scratch / "export"
    seconds = cost_of(sys.executable, script, model.absolute(), cwd=scratch).seconds
    if not (export / "main.cpp").exists():
        sys.exit(f"{model}: Aidge alone cannot export it")
    timed = re.sub(
        r"model_forward\([^;]*\);",
        lambda call: _TIMED_LOOP.format(runs=runs, call=call[0]),
        (export / "main.cpp").read_text(),
        count=1,
    )
    (export / "main.cpp").write_text(f"#include <chrono>\n#include <cstdio>\n{timed}")
    weights = sorted(export.rglob("parameters/*.cpp"))
    (scratch / "weights.cpp").write_text("".join(f'#include "{path}"\n' for path in weights))
    sources = [scratch / "weights.cpp", *sorted({*export.rglob("*.cpp")} - {*weights})]
    flags = ["-std=c++17", "-O3", "-ffast-math", "-march=native", "-w"]
    flags += [f"-I{export / part}" for part in ("", "dnn", "dnn/include")]
    seconds += cost_of("g++", *flags, *sources, "-o", scratch / "stock").seconds
    return seconds, _arena(export / "dnn/src/forward.cpp")


def _arena(source: Path) -> int:
    return sum(map(int, re.findall(r"char (?:mem\w*|arena)\[(\d+)\]", source.read_text())))


def _timed_command(result: Path, runs: int) -> list[str | Path]:
    (given,) = onnx.load(result / "fixed.onnx").graph.input
    shape = [dim.dim_value for dim in given.type.tensor_type.shape.dim]
    sample = result.with_name("input.bin")
    np.random.default_rng(0).standard_normal(shape, np.float32).tofile(sample)
    return [result / "cpp/build/run_model", "--input", sample, "--repeat", str(runs)]


def _fastest(command: list[str | Path]) -> float:
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return float(re.findall(r'"min_ms": *([\d.e+-]+)', printed)[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("places", nargs="+", type=Path)
    parser.add_argument("--stock", action="store_true")
    args = parser.parse_args()
    for model in model_files(args.places):
        with tempfile.TemporaryDirectory() as scratch:
            print(f"{model.stem}: {measure(model, Path(scratch), args.stock)}", flush=True)


if __name__ == "__main__":
    main()
