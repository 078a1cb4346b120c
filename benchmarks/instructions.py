"""Counts the instructions of one inference on Arm boards, under qemu.

python -m benchmarks.instructions [FOLDER|MODEL...] [--boards cortex-m4 rpi5 ...]

Without a model, it takes a small network of its own, in float and in int8.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnx.parser

import doctor
from benchmarks.measuring import model_files
from benchmarks.quantize import quantize
from doctor.exporter import build
from doctor.exporter.toolchain.counting import count_inference

BOARDS = ("cortex-m4", "cortex-m55", "rpi-armhf", "rpi4b", "rpi5")
_NETWORK = """<ir_version: 10, opset_import: ["": 18]>
    network (float[1,3,24,24] x) => (float[1,16,12,12] y) {
        c = Conv<pads=[1,1,1,1], strides=[2,2]>(x, first, bias) a = Relu(c)
        e = Conv(a, expand) b = Relu(e)
        d = Conv<pads=[1,1,1,1], group=64>(b, window) f = Relu(d)
        p = Conv(f, project)
        y = Add(p, a)
    }"""
_WEIGHTS = {
    "first": (16, 3, 3, 3),
    "bias": (16,),
    "expand": (64, 16, 1, 1),
    "window": (64, 1, 3, 3),
    "project": (16, 64, 1, 1),
}


def small_networks(folder: Path) -> list[Path]:
    """A first convolution and an inverted residual block, as MobileNetV2 has them."""
    model, random = onnx.parser.parse_model(_NETWORK), np.random.default_rng(0)
    for name, shape in _WEIGHTS.items():
        values = random.standard_normal(shape, np.float32) / 4
        model.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
    onnx.save(model, folder / "float.onnx")
    quantize(model, "qdq", folder / "int8.onnx")
    return [folder / "float.onnx", folder / "int8.onnx"]


def instructions_of(model: Path, board: str) -> int:
    with tempfile.TemporaryDirectory() as scratch:
        doctor.fix(model, scratch, board=board, kernels="tuned", until="export")
        return count_inference(build(Path(scratch, "cpp"), board))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("places", nargs="*", type=Path)
    parser.add_argument("--boards", nargs="+", default=BOARDS)
    args = parser.parse_args()
    print(f"{'':24}", *(f"{board:>13}" for board in args.boards))
    with tempfile.TemporaryDirectory() as scratch:
        for model in model_files(args.places) or small_networks(Path(scratch)):
            counts = (f"{instructions_of(model, board):13,}" for board in args.boards)
            print(f"{model.stem:24}", *counts, flush=True)


if __name__ == "__main__":
    main()
