"""Exports each model named on the command line as a user's script would, and keeps MODEL.log."""

import os
import signal
import sys
import tempfile
import traceback
from pathlib import Path

import aidge_backend_cpu  # noqa: F401
import aidge_core
import aidge_export_cpp  # noqa: F401
import aidge_onnx
import numpy as np
import onnx
from aidge_core.export_utils.config import ExportConfig


def zeros(value):
    kind = value.type.tensor_type
    dims = [dim.dim_value or 1 for dim in kind.shape.dim]
    tensor = aidge_core.Tensor(np.zeros(dims, onnx.helper.tensor_dtype_to_np_dtype(kind.elem_type)))
    if len(dims) in (3, 4):
        tensor.set_data_format(aidge_core.dformat.nchw if dims[3:] else aidge_core.dformat.ncw)
    return tensor


def export(path):
    graph = aidge_onnx.load_onnx(path)
    aidge_core.remove_flatten(graph)
    aidge_core.fuse_batchnorm(graph)
    inputs = [zeros(value) for value in onnx.load(path).graph.input]
    aidge_core.export_utils.export(graph, ExportConfig(export_folder="out", compile=False), inputs)


def export_in_child(path, folder):
    """Importing Aidge takes longer than exporting, so each model gets a fork of this process."""
    with path.with_suffix(".log").open("a") as log:
        if not os.fork():
            os.chdir(folder)
            os.dup2(log.fileno(), 1)
            os.dup2(log.fileno(), 2)
            try:
                export(path)
            except BaseException:
                traceback.print_exc()
            sys.stdout.flush()
            os._exit(0)
        if os.WIFSIGNALED(status := os.wait()[1]):
            print(signal.strsignal(os.WTERMSIG(status)), file=log)  # as a shell would


for name in sys.argv[1:]:
    with tempfile.TemporaryDirectory() as scratch:
        export_in_child(Path(name).absolute(), scratch)
