"""Builds a tiny model from one line of text.

    opset 11: float[1,3,5,7] x, float[4,3,3,3] W, int64[2] s = {1,-1} -> c = Conv(x, W) y = ...

Left of the arrow are ONNX's own declarations. A name in capitals is a seeded random weight, and
one that starts with `P` is positive. Right of it are the nodes; outputs start with `y`.
Functions of the model's own follow an `@`.
"""

import re

import numpy as np
import onnx
import onnx.parser
from onnx import helper, numpy_helper


def build_example(text: str) -> onnx.ModelProto:
    parts = re.fullmatch(r"(?:opset (\d+):)?(.*?)->(.*?)(?:@(.*))?", text, re.S)
    if not parts:
        raise ValueError(f"an example has inputs, `->` and nodes, unlike {text!r}")
    opset, declarations, nodes, functions = parts.groups("")
    domains = re.findall(r"=\s*([\w.]+)\.\w+\s*[(<]", nodes)
    imports = {"": int(opset or 18)} | {d: 3 if d == "ai.onnx.ml" else 1 for d in domains}
    listed = ", ".join(f'"{domain}": {version}' for domain, version in imports.items())
    header = f"<ir_version: 10, opset_import: [{listed}]>"
    model = onnx.parser.parse_model(f"{header} g ({declarations}) => () {{{nodes}}} {functions}")
    _make_weights(model.graph)
    for index, node in enumerate(model.graph.node):
        node.name = f"{node.op_type.lower()}{index}"
    _declare_outputs(model)
    return model


def _make_weights(graph: onnx.GraphProto) -> None:
    rng = np.random.default_rng(0)
    given = {tensor.name for tensor in graph.initializer}
    for value in list(graph.input):
        if value.name not in given and value.name.isupper():
            kind = value.type.tensor_type
            dtype = helper.tensor_dtype_to_np_dtype(kind.elem_type)
            shape = [dim.dim_value for dim in kind.shape.dim]
            weight: np.ndarray
            if dtype.kind in "iu":
                weight = rng.integers(max(np.iinfo(dtype).min, -100), 100, shape)
            else:
                weight = rng.uniform(0.3 if value.name.startswith("P") else -0.8, 0.8, shape)
            graph.initializer.append(numpy_helper.from_array(weight.astype(dtype), value.name))
        if value.name in given or value.name.isupper():
            graph.input.remove(value)


def _declare_outputs(model: onnx.ModelProto) -> None:
    inferred = onnx.shape_inference.infer_shapes(model, data_prop=True)
    known = {value.name: value for value in inferred.graph.value_info}
    for tensor in (tensor for tensor in model.graph.initializer if tensor.name.startswith("y")):
        output = helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims)
        model.graph.output.append(output)
    for name in (name for node in model.graph.node for name in node.output):
        if name.startswith("y"):
            typed = name in known and known[name].type.WhichOneof("value")
            untyped = helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None)
            model.graph.output.append(known[name] if typed else untyped)
