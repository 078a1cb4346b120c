"""What Aidge's own recipe gets wrong about inputs and types, put right.

None of this is done to a model that is reported as portable.
"""

from typing import Any

import aidge_core
import onnx

from doctor.exporter.aidge.child import marks


def aidge_type(name: str) -> Any:
    return getattr(aidge_core.dtype, "boolean" if name == "bool" else name)


def set_types(node: Any, types: list[str | None]) -> None:
    """Aidge infers no types: it declares nearly every intermediate tensor float."""
    for index, name in enumerate(types[: node.get_nb_outputs()]):
        if name:
            node.get_operator().get_output(index).set_datatype(aidge_type(name))


def is_optional(node: Any, index: int) -> bool:
    category = node.get_operator().input_category(index)
    return bool(int(category) & int(aidge_core.InputCategory.Optional))


def open_inputs(graph: Any, types: list[str]) -> None:
    """Aidge freezes an input that fills an optional slot, so an Identity stands before those."""
    inputs = [(node, index) for node, index in graph.get_ordered_inputs()][: len(types)]
    outputs = graph.get_ordered_outputs()
    for number, (node, index) in enumerate(inputs):
        if is_optional(node, index):
            entry = aidge_core.Identity(f"doctor_entry_{number}")
            entry.add_child(node, 0, index)
            graph.add(entry)
            inputs[number] = (entry, 0)
    for (node, _), name in zip(inputs, types, strict=False):
        if not marks.origins(node):  # that Identity, or the importer's for an input read twice
            set_types(node, [name])
    graph.set_ordered_inputs(inputs)
    graph.set_ordered_outputs(outputs)


def give_wide_scalars_an_axis(graph: onnx.GraphProto) -> None:
    """Aidge reads a constant of rank 0 as an int32 or a float32, whatever its type."""
    for tensor in graph.initializer:
        if tensor.dims:
            continue
        value = onnx.numpy_helper.to_array(tensor)
        is_large = value.dtype.kind in "iu" and not -(2**31) <= value.item() < 2**31
        if is_large or tensor.data_type == onnx.TensorProto.DOUBLE:
            tensor.dims.append(1)


def widen_scalars(graph: Any) -> None:
    """Aidge's templates count the elements of a rank 0 tensor as none."""
    for node in graph.get_nodes():
        operator = node.get_operator()
        for index in range(node.get_nb_inputs()):
            tensor = operator.get_input(index)
            if tensor is not None and tensor.size == 1 and not tensor.dims:
                tensor.resize([1])
