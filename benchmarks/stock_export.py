"""Exports one model with an unmodified Aidge, into ./export: stock_export.py MODEL.onnx."""

import sys

import aidge_backend_cpu  # noqa: F401
import aidge_core
import aidge_export_cpp  # noqa: F401
import aidge_onnx
import numpy as np
import onnx
from aidge_core.export_utils.config import ExportConfig


def main(path: str) -> None:
    source = onnx.load(path).graph
    weights = {tensor.name for tensor in source.initializer}
    (given,) = (value for value in source.input if value.name not in weights)
    shape = [dim.dim_value or 1 for dim in given.type.tensor_type.shape.dim]
    example = aidge_core.Tensor(np.random.default_rng(0).standard_normal(shape, np.float32))
    if layout := {3: "ncw", 4: "nchw"}.get(len(shape)):
        example.set_data_format(getattr(aidge_core.dformat, layout))
    graph = aidge_onnx.load_onnx(path)
    for clean_up in (aidge_core.remove_flatten, aidge_core.fuse_batchnorm):
        clean_up(graph)
    settings = ExportConfig(export_folder="export", compile=False, cuda=False)
    aidge_core.export_utils.export(graph, settings, [example])


if __name__ == "__main__":
    main(sys.argv[1])
