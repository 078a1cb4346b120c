"""doctor beside onnxslim and onnxsim, and beside itself on a graph ten times larger.

python -m benchmarks.tool_speed FOLDER|MODEL...
"""

import argparse
import tempfile
from pathlib import Path
from statistics import geometric_mean

import onnx.parser

from benchmarks.measuring import cost_of, model_files, tool

_BLOCK = """
    c{i} = Conv<kernel_shape=[1,1]>(t{i}, W) r{i} = Clip(c{i}, low, high)
    f{i} = Transpose<perm=[0,1,3,2]>(r{i}) t{next} = Add(f{i}, t0)"""


def compare(models: list[Path], scratch: Path, runs: int) -> None:
    print(f"{'':28}lint/onnxslim  rewrite/onnxsim: time  peak memory")
    rows = []
    for model in models:
        lint = cost_of(tool("doctor"), "lint", model, runs=runs)
        slim = cost_of(tool("onnxslim"), model, scratch / "slim.onnx", runs=runs)
        rewrite = cost_of(*_rewrite(model, scratch), runs=runs)
        sim = cost_of(tool("onnxsim"), model, scratch / "sim.onnx", runs=runs)
        row = (
            lint.seconds / slim.seconds,
            rewrite.seconds / sim.seconds,
            rewrite.peak_mib / sim.peak_mib,
        )
        rows.append(row)
        _show(model.stem, *row)
    _show("geometric mean", *map(geometric_mean, zip(*rows, strict=True)))


def scale(scratch: Path, runs: int) -> None:
    small, large = (_chain(nodes, scratch) for nodes in (2_000, 20_000))
    for label, command in (
        ("lint", lambda model: (tool("doctor"), "lint", model)),
        ("rewrite", lambda model: _rewrite(model, scratch)),
    ):
        few, many = (cost_of(*command(model), runs=runs).seconds for model in (small, large))
        print(f"{label}: {few:.1f} s for 2,000 nodes, {many:.1f} s for 20,000: {many / few:.1f}x")


def _rewrite(model: Path, scratch: Path) -> tuple[str | Path, ...]:
    return tool("doctor"), "fix", model, "--force", "--until", "rewrite", "-o", scratch / "result"


def _chain(nodes: int, scratch: Path) -> Path:
    """Every block needs a lowering and two layout fences."""
    blocks = nodes // 4
    body = "".join(_BLOCK.format(i=i, next=i + 1) for i in range(blocks))
    model = onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["": 18]>
        chain (float[1,2,4,4] t0) => (float[1,2,4,4] t{blocks})
        <float[2,2,1,1] W = {{0.5, -0.2, 0.1, 0.4}}, float low = {{0}}, float high = {{6}}>
        {{ {body} }}""")
    onnx.save(model, scratch / f"chain{nodes}.onnx")
    return scratch / f"chain{nodes}.onnx"


def _show(label: str, lint: float, rewrite: float, memory: float) -> None:
    print(f"{label:28}{lint:12.2f}x{rewrite:22.2f}x{memory:12.2f}x", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("places", nargs="*", type=Path)
    parser.add_argument("--runs", type=int, default=2)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if args.places:
            compare(model_files(args.places), Path(scratch), args.runs)
        scale(Path(scratch), args.runs)


if __name__ == "__main__":
    main()
