"""Export scripts as a newcomer writes them, for an unmodified Aidge. Each writes into ./export."""

import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import aidge_backend_cpu  # noqa: F401
import aidge_core
import aidge_export_cpp
import aidge_onnx
import numpy as np
from aidge_core.export_utils.config import ExportConfig

_LAYOUTS = {3: aidge_core.dformat.ncw, 4: aidge_core.dformat.nchw}


def _tensors(arrays: list[np.ndarray]) -> list[Any]:
    tensors = [aidge_core.Tensor(values) for values in arrays]
    for tensor in (tensor for tensor in tensors if len(tensor.dims) in _LAYOUTS):
        tensor.set_data_format(_LAYOUTS[len(tensor.dims)])
    return tensors


def _export(graph: Any, arrays: list[np.ndarray], legacy: bool = False) -> None:
    settings = ExportConfig(export_folder="export", compile=False, cuda=False, legacy=legacy)
    aidge_core.export_utils.export(graph, settings, _tensors(arrays))
    _compile()


def _compile() -> None:
    headers = [f"-Iexport/{part}" for part in ("", "dnn", "dnn/include")]
    code = [path for path in Path("export").rglob("*.cpp") if "forward" in path.name]
    sys.exit(
        subprocess.run(["g++", "-std=c++17", "-w", "-fsyntax-only", *headers, *code]).returncode
    )


def one_call(path: Path, arrays: list[np.ndarray]) -> None:
    _export(aidge_onnx.load_onnx(str(path)), arrays)


def compile_first(path: Path, arrays: list[np.ndarray]) -> None:
    graph = aidge_onnx.load_onnx(str(path))
    aidge_core.remove_flatten(graph)
    aidge_core.fuse_batchnorm(graph)
    graph.compile("cpu", aidge_core.dtype.float32, dims=[values.shape for values in arrays])
    _export(graph, arrays, legacy=True)


def run_first(path: Path, arrays: list[np.ndarray]) -> None:
    graph = aidge_onnx.load_onnx(str(path))
    graph.set_mandatory_inputs_first()
    graph.set_backend("cpu")
    aidge_core.SequentialScheduler(graph).forward(data=_tensors(arrays))
    _export(graph, arrays)


def old_entry(path: Path, arrays: list[np.ndarray]) -> None:
    graph = aidge_onnx.load_onnx(str(path))
    aidge_core.remove_flatten(graph)
    graph.set_backend("cpu")
    graph.set_datatype(aidge_core.dtype.float32)
    graph.set_mandatory_inputs_first()
    graph.forward_dims([values.shape for values in arrays], True)
    scheduler = aidge_core.SequentialScheduler(graph)
    scheduler.generate_scheduling()
    aidge_export_cpp.export("export", graph, scheduler, _tensors(arrays))
    _compile()


def tidy_first(path: Path, arrays: list[np.ndarray]) -> None:
    graph = aidge_onnx.load_onnx(str(path))
    aidge_core.remove_identity(graph)
    aidge_core.remove_dropout(graph)
    aidge_core.remove_flatten(graph)
    aidge_core.matmul_to_fc(graph)
    graph.set_backend("cpu")
    _export(graph, arrays)


def fold_first(path: Path, arrays: list[np.ndarray]) -> None:
    graph = aidge_onnx.load_onnx(str(path))
    graph.set_backend("cpu")
    graph.set_mandatory_inputs_first()
    graph.forward_dims([values.shape for values in arrays], True)
    aidge_core.constant_folding(graph)
    aidge_core.fuse_batchnorm(graph)
    _export(graph, arrays)


SCRIPTS: dict[str, Callable[[Path, list[np.ndarray]], None]] = {
    script.__name__: script
    for script in (one_call, compile_first, run_first, old_entry, tidy_first, fold_first)
}
