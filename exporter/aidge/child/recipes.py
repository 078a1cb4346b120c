"""The passes that take an imported graph to one whose every node has a C++ kernel."""

from collections.abc import Callable
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

import aidge_core
import aidge_export_cpp
from aidge_core import dformat
from aidge_export_cpp import ExportLibCpp

from doctor.exporter.aidge.child import marks, own_nodes
from doctor.exporter.aidge.child.extensions import is_optional

HAS_EXPORT_CONFIG = hasattr(aidge_core.export_utils, "export")  # new in Aidge 0.10


@dataclass
class Prepared:
    """A scheduled graph, and the arguments with which its recipe would write it out."""

    scheduler: Any
    planning: dict[str, Any] = field(default_factory=dict)
    library: tuple[Any, ...] = ()
    unread: list[tuple[Any, int]] = field(default_factory=list)  # outputs that still need memory


def prepare(graph: Any, tensors: dict[int, Any], recipe: str, stock: bool) -> Prepared:
    """`tensors` holds an example of each used input, under its position among the ONNX inputs."""
    steps: Callable[[Any, dict[int, Any]], Prepared]
    caller: Any
    if HAS_EXPORT_CONFIG:
        steps = _stock if stock else _lower_level
        caller = import_module("aidge_core.export_utils.adapt_graph")
    else:
        steps = _field_09 if recipe == "field" else _plain_09
        caller = aidge_core
    caller.adapt_to_backend = marks.keeping_marks(caller.adapt_to_backend)
    return steps(graph, tensors)


def _stock(graph: Any, tensors: dict[int, Any]) -> Prepared:
    """What `aidge_core.export_utils.export` does before it writes files."""
    stock = import_module("aidge_core.export_utils.export")
    config = stock.ExportConfig(export_folder="out", compile=False, cuda=False)
    context = stock.prepare_export(graph, config, input_tensors=list(tensors.values()))
    planning = {
        "multiple_mems": context.multiple_mems,
        "memory_components": context.device.memories,
        "auto_concat": context.auto_concat,
    }
    return Prepared(context.scheduler, planning)


def _lower_level(graph: Any, tensors: dict[int, Any]) -> Prepared:
    """The stock passes, for any number of inputs of any rank, and with doctor's kernels."""
    deploy = import_module("aidge_core.export_utils.deploy_utils")
    for node in graph.get_nodes():
        if node.type() != own_nodes.TYPE:
            node.get_operator().set_backend("cpu")
    aidge_core.expand_metaops(graph, name_format="{0}_{1}_{2}", unique_name=True)
    graph.set_mandatory_inputs_first()
    examples = _bind(graph, tensors)
    graph.forward_dims(allow_data_dependency=True)

    layouts = {2: dformat.nc, 3: dformat.nwc, 4: dformat.nhwc}
    wanted = [layouts.get(len(example.dims), dformat.default) for example in examples]
    aidge_core.export_utils.adapt_graph(graph, [ExportLibCpp], wanted_in_dformat=wanted)
    indices = [o for o in graph.get_ordered_outputs() if _is_pool_indices(*o)]
    if indices:
        kept = [o for o in graph.get_ordered_outputs() if not _is_pool_indices(*o)]
        graph.set_ordered_outputs(kept, ignore_missing=True)
    deploy.prepare_deploy_input_tensors(graph, input_tensors=_in_graph_order(graph, tensors))
    deploy.forward_adapter_node_dims(graph)
    for number, node in enumerate(node for node in graph.get_nodes() if not node.name()):
        node.set_name(f"unnamed{number}")
    scheduler = _schedule(graph)
    unread = [
        (node, index)
        for node in scheduler.get_sequential_static_scheduling()
        for index in range(node.get_nb_outputs())
        if not node.output(index) and not _is_pool_indices(node, index)
    ]
    # One byte would put a float at an odd address. More than four would pad the rows of floats.
    return Prepared(scheduler, {"memory_alignment": 4}, unread=unread)


def _plain_09(graph: Any, tensors: dict[int, Any]) -> Prepared:
    """`aidge_export_cpp.export`, stopped where it would start to write files."""
    aidge_core.expand_metaops(graph, name_format="{0}_{1}_{2}")
    graph.set_mandatory_inputs_first()
    graph.set_backend("cpu")
    examples = _in_graph_order(graph, tensors)
    graph.forward_dims([example.dims for example in examples], allow_data_dependency=True)

    stock: Any = import_module("aidge_export_cpp.export")
    stock.scheduler_export = stock.generate_main_cpp = lambda *_, **__: None
    scheduler = aidge_core.SequentialScheduler(graph)
    stock.export("out", graph, scheduler, examples)
    return Prepared(scheduler, library=(ExportLibCpp,))


def _field_09(graph: Any, tensors: dict[int, Any]) -> Prepared:
    """A reconstruction, from its logs, of a benchmark service's script for Aidge 0.9."""
    helpers = aidge_export_cpp.export_utils
    aidge_core.expand_metaops(graph)
    helpers.cpp_fuse_to_metaops(graph)
    graph.set_mandatory_inputs_first()
    examples = _in_graph_order(graph, tensors)
    graph.compile("cpu", aidge_core.dtype.float32, dims=[example.dims for example in examples])
    helpers.set_nodes_names(_schedule(graph))
    graph.set_backend(ExportLibCpp._name)

    # The script stays channels-first if it thinks that layout could upset any operator.
    upset = ("Concat", "Flatten", "Gather", "Reshape", "Shape", "Split", "Transpose")
    channels_last = all(node.type() not in upset for node in graph.get_nodes())
    graph.set_dataformat(dformat.nchw)
    for example, (node, index) in zip(examples, graph.get_ordered_inputs(), strict=False):
        if channels_last and len(example.dims) == 4:
            example.set_data_format(dformat.nhwc)
        node.get_operator().set_input(index, example)
    if channels_last:
        graph.set_dataformat(dformat.nhwc)
    aidge_core.adapt_to_backend(graph)
    aidge_core.adapt_fc_params_format(graph)
    if channels_last:  # it also gives dims to the optional inputs, which makes them float tensors
        examples = [node.get_operator().get_input(0) for node, _ in graph.get_ordered_inputs()]
    graph.forward_dims(dims=[example.dims for example in examples], allow_data_dependency=True)
    return Prepared(_schedule(graph), library=(ExportLibCpp,))


def _mandatory_inputs(graph: Any) -> list[tuple[Any, int]]:
    return [(node, i) for node, i in graph.get_ordered_inputs() if not is_optional(node, i)]


def _in_graph_order(graph: Any, tensors: dict[int, Any]) -> list[Any]:
    numbers = [marks.input_number(node, index) for node, index in _mandatory_inputs(graph)]
    if None in numbers or len(numbers) != len(tensors):
        raise ValueError(f"Aidge counts {len(numbers)} mandatory inputs, not {len(tensors)}")
    return [tensors[number] for number in numbers if number is not None]


def _bind(graph: Any, tensors: dict[int, Any]) -> list[Any]:
    examples = _in_graph_order(graph, tensors)
    for (node, index), example in zip(_mandatory_inputs(graph), examples, strict=True):
        node.get_operator().set_input(index, example.clone())
    return examples


def _is_pool_indices(node: Any, index: int) -> bool:
    return node.type() == "MaxPooling2D" and index == 1


def _schedule(graph: Any) -> Any:
    scheduler = aidge_core.SequentialScheduler(graph)
    scheduler.generate_scheduling()
    return scheduler
