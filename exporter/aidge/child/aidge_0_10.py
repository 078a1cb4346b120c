"""How Aidge 0.10 is driven, and what is replaced inside it."""

import functools
from typing import Any

import aidge_core
from aidge_core import dformat
from aidge_core.export_utils import adapt_graph
from aidge_core.export_utils.deploy_utils import (
    forward_adapter_node_dims,
    prepare_deploy_input_tensors,
)
from aidge_core.export_utils.export import ExportConfig, prepare_export
from aidge_export_cpp import ExportLibCpp

from doctor.exporter.aidge.child import emit, importing, marks, own_nodes, template_cache
from doctor.exporter.aidge.child.adapter import Adapter
from doctor.exporter.aidge.child.recipes import Prepared, in_graph_order, mandatory_inputs, schedule


def _plain(graph: Any, tensors: dict[int, Any]) -> Prepared:
    """What `aidge_core.export_utils.export` does before it writes files."""
    config = ExportConfig(export_folder="out", compile=False, cuda=False)
    context = prepare_export(graph, config, input_tensors=list(tensors.values()))
    planning = {
        "multiple_mems": context.multiple_mems,
        "memory_components": context.device.memories,
        "auto_concat": context.auto_concat,
    }
    return Prepared(context.scheduler, planning)


def _extended(graph: Any, tensors: dict[int, Any]) -> Prepared:
    """The stock passes, for any number of inputs of any rank, and with doctor's kernels."""
    for node in graph.get_nodes():
        if node.type() != own_nodes.TYPE:
            node.get_operator().set_backend("cpu")
    aidge_core.expand_metaops(graph, name_format="{0}_{1}_{2}", unique_name=True)
    graph.set_mandatory_inputs_first()
    examples = _bind(graph, tensors)
    graph.forward_dims(allow_data_dependency=True)

    layouts = {2: dformat.nc, 3: dformat.nwc, 4: dformat.nhwc}
    wanted = [layouts.get(len(example.dims), dformat.default) for example in examples]
    adapt_graph(graph, [ExportLibCpp], wanted_in_dformat=wanted)
    indices = [o for o in graph.get_ordered_outputs() if _is_pool_indices(*o)]
    if indices:
        kept = [o for o in graph.get_ordered_outputs() if not _is_pool_indices(*o)]
        graph.set_ordered_outputs(kept, ignore_missing=True)
    prepare_deploy_input_tensors(graph, input_tensors=in_graph_order(graph, tensors))
    forward_adapter_node_dims(graph)
    for number, node in enumerate(node for node in graph.get_nodes() if not node.name()):
        node.set_name(f"unnamed{number}")
    scheduler = schedule(graph)
    unread = [
        (node, index)
        for node in scheduler.get_sequential_static_scheduling()
        for index in range(node.get_nb_outputs())
        if not node.output(index) and not _is_pool_indices(node, index)
    ]
    # One byte would put a float at an odd address. More than four would pad the rows of floats.
    return Prepared(scheduler, {"memory_alignment": 4}, unread=unread)


def _bind(graph: Any, tensors: dict[int, Any]) -> list[Any]:
    examples = in_graph_order(graph, tensors)
    for (node, index), example in zip(mandatory_inputs(graph), examples, strict=True):
        node.get_operator().set_input(index, example.clone())
    return examples


def _is_pool_indices(node: Any, index: int) -> bool:
    return node.type() == "MaxPooling2D" and index == 1


ADAPTER = Adapter(
    patches={
        "aidge_onnx.onnx_import:ONNX_NODE_CONVERTER_": importing.Converters,
        "aidge_core.export_utils.code_generation:Environment": template_cache.sharing,
        "aidge_core.export_utils.code_generation:copy_file": functools.cache,
        "aidge_core.export_utils.scheduler_export:generate_file": lambda _: emit.keep_forward,
        "aidge_core.export_utils.scheduler_export:set_nodes_names": lambda _: emit.do_nothing,
        "aidge_core.export_utils.scheduler_export:tqdm": lambda _: emit.PlainProgress,
        "aidge_export_cpp.operators.Producer:export_params": lambda _: emit.write_weight,
        "aidge_core.export_utils.adapt_graph:adapt_to_backend": marks.keeping_marks,
    },
    recipes={"plain": _plain, "extended": _extended},
    arenas=lambda forward: {f"mem_{i}": size for i, size in enumerate(forward["mem_peaks"])},
    most_inputs=1,
    takes_own_kernels=True,
)
