"""Nodes that doctor's kernels run. To Aidge they are all one generic operator."""

from pathlib import Path
from string import Template
from typing import Any

import aidge_core
from aidge_core import InputCategory, dformat
from aidge_core.export_utils import ExportNodeCpp, code_generation
from aidge_export_cpp import CPP_ROOT, ExportLibCpp

from doctor.exporter.aidge.child import marks
from doctor.exporter.aidge.child.extensions import aidge_type, set_types

TYPE = "OwnKernel"
_kernels: dict[int, dict[str, Any]] = {}  # by position in the ONNX graph


def create(position: int, kernel: dict[str, Any]) -> Any:
    """`kernel` has the C++ call, and the shape and type of each input and output."""
    _kernels[position] = kernel
    categories = [
        InputCategory.Data if spec else InputCategory.OptionalData for spec in kernel["inputs"]
    ]
    outputs = kernel["outputs"]
    node = aidge_core.GenericOperator(TYPE, categories, len(outputs), f"{TYPE}_{position}")
    node.get_operator().set_forward_dims(lambda _: [spec["shape"] for spec in outputs])
    set_types(node, [spec["dtype"] for spec in outputs])
    for index in range(len(outputs)):  # Gather reads its indices while it infers shapes
        node.get_operator().get_output(index).set_backend("cpu")
    return node


_ANY_INPUT = aidge_core.IOSpec(aidge_core.dtype.any)
_UNTAGGED = aidge_core.IOSpec(aidge_core.dtype.any, dformat.default)


@ExportLibCpp.register_generic(TYPE, aidge_core.ImplSpec([_ANY_INPUT], [_UNTAGGED]))
class OwnKernel(ExportNodeCpp):
    def __init__(self, node: Any, *planning: Any) -> None:
        super().__init__(node, *planning)
        self.kernel = _kernels[marks.origins(node)[0]]
        for index, spec in enumerate(self.kernel["inputs"]):
            if spec:
                self._check(f"input {index}", self.operator.get_input(index), spec)
        for index, spec in enumerate(self.kernel["outputs"]):
            self._check(f"output {index}", self.operator.get_output(index), spec)

    def _check(self, what: str, tensor: Any, spec: dict[str, Any]) -> None:
        """The kernel trusts ONNX's shapes and types, so Aidge's buffers must match them."""
        dims, shape = list(tensor.dims), spec["shape"]
        moved = tensor.dformat.name in ("nhwc", "nwc") and len(shape) > 2
        if moved and shape[1] > 1 and max(shape[2:]) > 1:
            problem = "is channels-last"
        elif [size for size in dims if size != 1] != [size for size in shape if size != 1]:
            problem = f"has dims {dims}, not {shape}"
        elif tensor.dtype != aidge_type(spec["dtype"]):
            problem = f"has type {tensor.dtype.name}, not {spec['dtype']}"
        else:
            return
        raise ValueError(f"in Aidge, {what} of {self.kernel['label']} {problem}")

    def export(self, export_folder: Path) -> list[str]:
        """Aidge's kernels read their inputs' memory layout from the producer's macros."""
        header = f"include/layers/{self.attributes['name']}.h"
        template = CPP_ROOT / "templates/configuration/_meminfo.jinja"
        code_generation.generate_file(export_folder / header, template, **self.attributes)
        return [header]

    def forward(self) -> list[str]:
        template = CPP_ROOT / "templates/kernel_forward/_mem_offset.jinja"
        pointers = code_generation.generate_str(template, **self.attributes)
        names = {
            f"{side}{index}": name
            for side in ("in", "out")
            for index, name in enumerate(self.attributes[f"{side}_name"])
        }
        return [f"{pointers}\n{Template(self.kernel['call']).substitute(names)}"]
