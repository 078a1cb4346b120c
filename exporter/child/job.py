"""One export, from the ONNX file to the pieces of the forward function."""

from pathlib import Path
from typing import Any

import aidge_backend_cpu  # noqa: F401  (constant folding needs its kernels)
import aidge_core
import aidge_onnx
import numpy as np

from doctor.exporter.child import emit, marks, own_nodes, recipes

ONNX_LAYOUTS = {3: "ncw", 4: "nchw"}


def export(job: dict[str, Any]) -> dict[str, Any]:
    emit.cache_templates(job["cache"])
    Path("stage").write_text("import")
    graph = _load(job["model"], job["own_kernels"])

    Path("stage").write_text("export")
    outputs = marks.remember_outputs(graph, len(job["outputs"]))
    used = [number for number, spec in enumerate(job["inputs"]) if spec["used"]]
    marks.mark_inputs(graph, used)
    aidge_core.remove_flatten(graph)
    aidge_core.fuse_batchnorm(graph)
    marks.mark_outputs(graph, outputs)

    tensors = {number: _sample(job["inputs"][number]) for number in used}
    return emit.emit(recipes.prepare(graph, tensors, job["recipe"], job["stock"]))


def _load(path: str, own_kernels: dict[str, Any]) -> Any:
    """Aidge's importer, watched so that each node keeps its position in the ONNX graph."""
    importer = aidge_onnx.onnx_import
    importer.ONNX_NODE_CONVERTER_ = _Converters(importer.ONNX_NODE_CONVERTER_, own_kernels)
    graph = aidge_onnx.load_onnx(path)
    unknown = {
        node.type()
        for node in graph.get_nodes()
        if isinstance(node.get_operator(), aidge_core.GenericOperatorOp)
    } - {own_nodes.TYPE}
    if unknown:
        raise NotImplementedError(f"no native operator for {', '.join(sorted(unknown))}")
    return graph


class _Converters:
    """Stands in for the importer's table, which is asked once a node, in the graph's order."""

    def __init__(self, stock: Any, own_kernels: dict[str, Any]) -> None:
        self.stock = stock
        self.own_kernels = own_kernels
        self.position = -1

    def __getitem__(self, op_type: str) -> Any:
        self.position += 1
        kernel = self.own_kernels.get(str(self.position))

        def convert(*arguments: Any) -> Any:
            if kernel:
                node = own_nodes.create(self.position, kernel)
            else:
                node = self.stock[op_type](*arguments)
            if node is not None:
                marks.mark_origin(node, self.position)
            return node

        return convert


def _sample(spec: dict[str, Any]) -> Any:
    """Aidge wants an example of each input. Zero is a safe index, and one a safe divisor."""
    fill = np.ones if spec["dtype"].startswith("float") else np.zeros
    tensor = aidge_core.Tensor(fill(spec["shape"], spec["dtype"]))
    layout = getattr(aidge_core.dformat, ONNX_LAYOUTS.get(len(spec["shape"]), ""), None)
    if layout is not None:
        tensor.set_data_format(layout)
    return tensor
