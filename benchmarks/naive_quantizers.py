"""Puts models through Aidge's own quantizer, with scripts as a newcomer writes them.

python benchmarks/naive_quantizers.py MODELS LOGS

It runs in a venv with aidge-quantization, and needs nothing of doctor's. Each failure leaves its
log in LOGS. An open size is taken as 1 in the first place, and as 64 elsewhere.
"""

import multiprocessing
import os
import signal
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import aidge_backend_cpu  # noqa: F401
import aidge_core
import aidge_export_cpp
import aidge_onnx
import aidge_quantization
import numpy as np
import onnx

_SECONDS = 10
_PRECISIONS = aidge_core.dtype.int8, aidge_core.dtype.int8, aidge_core.dtype.int32
Script = Callable[[Any, list[Any]], None]


def as_loaded(graph: Any, samples: list[Any]) -> None:
    aidge_quantization.auto_assign_node_precision(graph, *_PRECISIONS)
    aidge_quantization.quantize_network(graph, samples)


def by_channel(graph: Any, samples: list[Any]) -> None:
    aidge_core.remove_identity(graph)
    aidge_core.remove_flatten(graph)
    graph.set_mandatory_inputs_first()
    aidge_quantization.auto_assign_node_precision(graph, *_PRECISIONS)
    aidge_quantization.quantize_network(graph, samples, equalize=False, channel_wise=True)
    aidge_quantization.set_to_qdq(graph)
    aidge_onnx.export_onnx(graph, "quantized.onnx")


def for_the_export(graph: Any, samples: list[Any]) -> None:
    aidge_core.remove_flatten(graph)
    graph.set_mandatory_inputs_first()
    graph.forward_dims([samples[0].dims], True)
    aidge_core.constant_folding(graph)
    aidge_core.fuse_batchnorm(graph)
    aidge_quantization.auto_assign_node_precision(graph, *_PRECISIONS)
    aidge_quantization.quantize_network(graph, samples, optimize_signs=True, single_shift=True)
    scheduler = aidge_core.SequentialScheduler(graph)
    scheduler.generate_scheduling()
    aidge_export_cpp.export("export", graph, scheduler, samples)


def inputs_rescaled(graph: Any, samples: list[Any]) -> None:
    aidge_core.remove_flatten(graph)
    aidge_core.matmul_to_fc(graph)
    aidge_quantization.auto_assign_node_precision(graph, *_PRECISIONS)
    aidge_quantization.quantize_network(graph, samples, rescale_inputs=True, fake_quantize=True)
    aidge_core.SequentialScheduler(graph).forward(data=samples)


def _run(script: Script, path: Path, log: Path, folder: str) -> None:
    with log.open("w") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    os.chdir(folder)
    model = onnx.load(path).graph
    weights = {tensor.name for tensor in model.initializer}
    first = next(value for value in model.input if value.name not in weights)
    dims = [max(dim.dim_value, 0) for dim in first.type.tensor_type.shape.dim]
    shape = [size or (64 if axis else 1) for axis, size in enumerate(dims)]
    graph = aidge_onnx.load_onnx(str(path))
    graph.set_datatype(aidge_core.dtype.float32)
    graph.set_backend("cpu")
    script(graph, [aidge_core.Tensor(np.random.default_rng(0).random(shape, np.float32))])


def write_log(script: Script, path: Path, log: Path) -> None:
    """None is left if the script works, or does not end in time."""
    with tempfile.TemporaryDirectory() as folder:
        arguments = script, path.absolute(), log.absolute(), folder
        child = multiprocessing.get_context("fork").Process(target=_run, args=arguments)
        child.start()
        child.join(_SECONDS)
        status = child.exitcode
        child.kill()
    if not status and "[ERROR]" not in log.read_text():  # the quantizer may give up and return
        log.unlink()
    elif status and status < 0:
        with log.open("a") as file:
            print(signal.strsignal(-status), file=file)  # as a shell would


def main() -> None:
    models, logs = map(Path, sys.argv[1:])
    logs.mkdir(parents=True, exist_ok=True)
    for path in sorted(models.glob("*.onnx")):
        for script in (as_loaded, by_channel, for_the_export, inputs_rescaled):
            write_log(script, path, logs / f"{path.stem}.{script.__name__}.log")


if __name__ == "__main__":
    main()
