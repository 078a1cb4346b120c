"""Makes the reference stop where a tensor inside a subgraph is beyond the program's limits."""

from collections.abc import Sequence
from copy import deepcopy

import numpy as np
import onnx
from onnx import TensorProto, helper

from doctor.rules.graph.protos import subgraphs_of
from doctor.rules.lengths.extents import Extent
from doctor.verification.reference.substitution import with_restated, writer_for


def stopping_beyond(model: onnx.ModelProto, extents: Sequence[Extent]) -> onnx.ModelProto:
    by_tensor = {extent.tensor: extent for extent in extents}

    def restated(node: onnx.NodeProto) -> list[onnx.NodeProto]:
        limited = [by_tensor[name] for name in node.output if name in by_tensor]
        if not limited or (limited[0].is_window and node.op_type not in ("Slice", "Split")):
            return []
        test = _with_a_last_trip if limited[0].counts_trips else _with_a_test
        return test(node, limited[0])

    return with_restated(model, restated) if extents else model


def exceeded(error: Exception, extents: Sequence[Extent]) -> Extent | None:
    return next((extent for extent in extents if _test_name(extent) in str(error)), None)


def _test_name(extent: Extent) -> str:
    return f"limit of {extent.tensor}."


def _with_a_last_trip(loop: onnx.NodeProto, extent: Extent) -> list[onnx.NodeProto]:
    """So a loop that some input never ends does not hold the reference up either."""
    writer, changed = writer_for(loop, "limit"), deepcopy(loop)
    (body,) = subgraphs_of(changed)
    trip = writer.add("Reshape", body.input[0].name, np.zeros(0, np.int64))
    operands = writer.constant(np.array([True])), writer.add("Div", trip, np.array(extent.room[0]))
    is_allowed = f"{extent.tensor}/is_allowed"
    writer.nodes.append(helper.make_node("Gather", operands, [is_allowed], _test_name(extent)))
    body.output[0].name = writer.add("And", body.output[0].name, is_allowed)
    body.node.extend(writer.nodes)
    return [changed]


def _with_a_test(node: onnx.NodeProto, extent: Extent) -> list[onnx.NodeProto]:
    """A Gather from a list of just that tensor fails at any index but 0."""
    writer, changed, free = writer_for(node, "limit"), deepcopy(node), f"{extent.tensor}/unlimited"
    changed.output[list(node.output).index(extent.tensor)] = free
    shape, room = writer.add("Shape", free), np.array(extent.room, np.int64)
    if extent.is_window:
        is_beyond = writer.add("Not", writer.add("Equal", shape, room))
    else:
        is_beyond = writer.add("Less", room, shape)
    faults = writer.add("Cast", is_beyond, to=TensorProto.FLOAT)
    index = writer.add("Cast", writer.add("ReduceMax", faults, keepdims=0), to=TensorProto.INT64)
    lifted = writer.add("Concat", np.ones(1, np.int64), shape, axis=0)
    listed = writer.add("Expand", free, lifted)
    test = helper.make_node("Gather", [listed, index], [extent.tensor], _test_name(extent))
    return [changed, *writer.nodes, test]
