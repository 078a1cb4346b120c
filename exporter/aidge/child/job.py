"""One export, from the ONNX file to the pieces of the forward function."""

from pathlib import Path
from typing import Any

import aidge_backend_cpu  # noqa: F401  (constant folding needs its kernels)
import aidge_core
import aidge_onnx
import numpy as np
import onnx

from doctor.exporter.aidge.child import emit, extensions, marks, own_nodes, recipes
from doctor.exporter.aidge.child.template_cache import cache_templates

ONNX_LAYOUTS = {3: "ncw", 4: "nchw"}

onnx.defs.has("Relu")  # builds ONNX's table of operators once, not in every worker


def export(job: dict[str, Any]) -> dict[str, Any]:
    if not job["outputs"]:
        return emit.NOTHING_TO_COMPUTE
    cache_templates(job["cache"])
    Path("stage").write_text("import")
    graph = _load(job)

    Path("stage").write_text("export")
    outputs = marks.remember_outputs(graph, len(job["outputs"]))
    used = [number for number, spec in enumerate(job["inputs"]) if spec["used"]]
    if not job["stock"]:
        extensions.open_inputs(graph, [job["inputs"][number]["dtype"] for number in used])
    marks.mark_inputs(graph, used)
    aidge_core.remove_flatten(graph)
    aidge_core.fuse_batchnorm(graph)
    marks.mark_outputs(graph, outputs)

    tensors = {number: _sample(job["inputs"][number]) for number in used}
    prepared = recipes.prepare(graph, tensors, job["recipe"], job["stock"])
    if not job["stock"]:
        extensions.widen_scalars(prepared.scheduler.graph_view())
    return emit.emit(prepared)


def _load(job: dict[str, Any]) -> Any:
    """Aidge's importer, watched so that each node keeps its position in the ONNX graph."""
    model = onnx.load(job["model"], format="protobuf")
    positions = list(range(len(model.graph.node)))
    for position in reversed(job["left_out"]):
        del model.graph.node[position], positions[position]
    for output in list(model.graph.output):
        if output.name not in job["outputs"]:
            model.graph.output.remove(output)

    extensions.give_wide_scalars_an_axis(model.graph)
    importer = aidge_onnx.onnx_import
    importer.ONNX_NODE_CONVERTER_ = _Converters(importer.ONNX_NODE_CONVERTER_, positions, job)
    graph = importer.convert_onnx_to_aidge(model)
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

    def __init__(self, stock: Any, positions: list[int], job: dict[str, Any]) -> None:
        self.stock = stock
        self.positions = iter(positions)
        self.job = job

    def __getitem__(self, op_type: str) -> Any:
        position = next(self.positions)
        kernel = self.job["own_kernels"].get(str(position))

        def convert(*arguments: Any) -> Any:
            node = own_nodes.create(position, kernel) if kernel else self.stock[op_type](*arguments)
            if node is not None:
                marks.mark_origin(node, position)
                extensions.set_types(node, self.job["types"].get(str(position), []))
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
