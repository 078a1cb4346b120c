"""ONNX Runtime with its optimisations off, so that it computes what the graph says."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import onnx
import onnxruntime as ort

from doctor.reports.wording import one_line
from doctor.rules.graph.protos import all_nodes
from doctor.rules.graph.sessions import open_session

T = TypeVar("T")
R = TypeVar("R")
AS_USUAL: Mapping[str, str] = {}
IN_INTEGERS = {"session.qdqisint8allowed": "1"}
IN_FLOATS = {"session.disable_quant_qdq": "1"}
_RUNS_AT_ONCE = 2  # each holds its own tensors
_NEWEST_IR = re.compile(r"max supported IR version: (\d+)")
_NEWEST_OPSET = re.compile(r"support for domain (\S+) is till opset (\d+)")
_BOILERPLATE = re.compile(
    r"\[ONNXRuntimeError\] : \d+ : \w+ : |Load model from .*? failed:|/\S+\.(?:cc|h):\d+ .*?\) "
)


class RuntimeRefused(Exception):
    """ONNX Runtime cannot load the model, or cannot run it on these inputs."""


class ModelRefused(RuntimeRefused):
    """It cannot load the model, so no other input will help."""


class Session:
    """One loaded model. A file is cheaper than a proto, which has to be serialised first."""

    def __init__(
        self,
        model: onnx.ModelProto | Path,
        base_dir: Path | None = None,
        *,
        optimised: Mapping[str, str] | None = None,
        threads: int = 1,
    ) -> None:
        """`optimised` lets it optimise, with these settings. Its sums depend on the threads."""
        options = _literal_options(threads) if optimised is None else _optimising_options(threads)
        for setting in (optimised or {}).items():
            options.add_session_config_entry(*setting)
        options.log_severity_level = 4
        folder = model.parent if isinstance(model, Path) else base_dir
        if folder is not None:
            key = "session.model_external_initializers_file_folder_path"
            options.add_session_config_entry(key, os.fsencode(folder))
        self._session = _open(model, options)
        self._quiet = ort.RunOptions()
        self._quiet.log_severity_level = 4
        accepted = [*self._session.get_inputs(), *self._session.get_overridable_initializers()]
        self._input_types = {spec.name: numpy_type(spec.type) for spec in accepted}
        self.output_names: list[str] = [spec.name for spec in self._session.get_outputs()]

    def run(self, feeds: Mapping[str, np.ndarray]) -> list[np.ndarray]:
        return list(map(as_tensor, self.run_as_given(self.as_taken(feeds))))

    def as_taken(self, feeds: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Feeds are cast to the model's own types; those that it does not take are left out."""
        return {
            name: np.asarray(value, self._input_types[name], order="C")
            for name, value in feeds.items()
            if name in self._input_types
        }

    def run_as_given(self, feeds: Mapping[str, Any]) -> list[Any]:
        try:
            return list(self._session.run(None, feeds, self._quiet))
        except MemoryError:
            raise
        except Exception as error:  # its exception classes share no other base
            raise RuntimeRefused(cause_of(error)) from error


def side_by_side(run: Callable[[T], R], samples: Iterable[T]) -> list[R]:
    """A run keeps to one thread, so further cores serve further samples."""
    with ThreadPoolExecutor(_RUNS_AT_ONCE) as pool:
        return list(pool.map(run, samples))


def _literal_options(threads: int) -> ort.SessionOptions:
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.enable_cpu_mem_arena = False
    options.add_session_config_entry("session.disable_prepacking", "1")
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return options


def _optimising_options(threads: int) -> ort.SessionOptions:
    options = ort.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = threads
    return options


def _open(model: onnx.ModelProto | Path, options: ort.SessionOptions) -> ort.InferenceSession:
    while True:
        try:
            return open_session(_source(model), options)
        except MemoryError:
            raise
        except Exception as error:
            model = _restamp(model, error)


def _source(model: onnx.ModelProto | Path) -> str | bytes:
    if not isinstance(model, Path):
        return model.SerializeToString()
    return str(model) if str(model).isprintable() else model.read_bytes()  # a path must be UTF-8


def _restamp(model: onnx.ModelProto | Path, error: Exception) -> onnx.ModelProto:
    """A copy under an older version number, when that number alone was the objection."""
    newest_ir, newest_opset = _NEWEST_IR.search(str(error)), _NEWEST_OPSET.search(str(error))
    if not newest_ir and not newest_opset:
        raise ModelRefused(cause_of(error)) from error
    older = deepcopy(
        onnx.load(model, load_external_data=False) if isinstance(model, Path) else model
    )
    if newest_ir and older.ir_version > int(newest_ir[1]):
        older.ir_version = int(newest_ir[1])
    elif not (newest_opset and _lower_opset(older, newest_opset[1], int(newest_opset[2]))):
        raise ModelRefused(cause_of(error)) from error
    return older


def _lower_opset(model: onnx.ModelProto, domain: str, newest: int) -> bool:
    names = {domain, ""} if domain == "ai.onnx" else {domain}
    imports = [*model.opset_import, *(i for f in model.functions for i in f.opset_import)]
    too_new = [entry for entry in imports if entry.domain in names and entry.version > newest]
    for entry in too_new:
        limit = f"ONNX Runtime {ort.__version__} stops at opset {newest}"
        if "" in names and entry.version > onnx.defs.onnx_opset_version():
            raise ModelRefused(f"the model has opset {entry.version}, and {limit}")
        for node in all_nodes(model):
            if node.domain in names and onnx.defs.has(node.op_type, entry.version, node.domain):
                since = onnx.defs.get_schema(node.op_type, entry.version, node.domain).since_version
                if since > newest:
                    raise ModelRefused(f"{node.op_type} changed in opset {since}, and {limit}")
        entry.version = newest
    return bool(too_new)


def cause_of(error: Exception) -> str:
    return one_line(_BOILERPLATE.sub("", str(error)))


def numpy_type(declared: str) -> np.dtype | None:
    element = declared.removeprefix("tensor(").removesuffix(")").upper()
    if element not in onnx.TensorProto.DataType.keys():  # noqa: SIM118 (not a dict)
        return None
    return np.dtype(onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.DataType.Value(element)))


def as_tensor(output: Any) -> np.ndarray:
    """ZipMap gives one dictionary a row; its values in class order stand for it."""
    if isinstance(output, list) and output and isinstance(output[0], dict):
        return np.array([list(row.values()) for row in output], np.float32)
    if isinstance(output, list) and len({part.shape for part in output}) > 1:
        raise RuntimeRefused("an output is a list of tensors of different shapes")
    return np.asarray(output)
