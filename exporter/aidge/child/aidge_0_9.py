"""How Aidge 0.9 is driven, and what is replaced inside it."""

import functools
from typing import Any

import aidge_core
from aidge_core import dformat
from aidge_export_cpp import ExportLibCpp
from aidge_export_cpp.export import export
from aidge_export_cpp.export_utils import cpp_fuse_to_metaops, set_nodes_names

from doctor.exporter.aidge.child import emit, importing, marks, template_cache
from doctor.exporter.aidge.child.adapter import Adapter
from doctor.exporter.aidge.child.recipes import Prepared, in_graph_order, schedule


def _plain(graph: Any, tensors: dict[int, Any]) -> Prepared:
    """`aidge_export_cpp.export`, stopped where it would start to write files."""
    aidge_core.expand_metaops(graph, name_format="{0}_{1}_{2}")
    graph.set_mandatory_inputs_first()
    graph.set_backend("cpu")
    examples = in_graph_order(graph, tensors)
    graph.forward_dims([example.dims for example in examples], allow_data_dependency=True)

    scheduler = aidge_core.SequentialScheduler(graph)
    export("out", graph, scheduler, examples)
    return Prepared(scheduler, library=(ExportLibCpp,))


def _field(graph: Any, tensors: dict[int, Any]) -> Prepared:
    """A reconstruction, from its logs, of a benchmark service's script for Aidge 0.9."""
    aidge_core.expand_metaops(graph)
    cpp_fuse_to_metaops(graph)
    graph.set_mandatory_inputs_first()
    examples = in_graph_order(graph, tensors)
    graph.compile("cpu", aidge_core.dtype.float32, dims=[example.dims for example in examples])
    set_nodes_names(schedule(graph))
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
    return Prepared(schedule(graph), library=(ExportLibCpp,))


ADAPTER = Adapter(
    patches={
        "aidge_onnx.onnx_import:ONNX_NODE_CONVERTER_": importing.Converters,
        "aidge_core.export_utils.code_generation:Environment": template_cache.sharing,
        "aidge_core.export_utils.code_generation:copy_file": functools.cache,
        "aidge_core.export_utils.scheduler_export:generate_file": lambda _: emit.keep_forward,
        "aidge_core.export_utils.scheduler_export:tqdm": lambda _: emit.PlainProgress,
        "aidge_export_cpp.operators.Producer:export_params": lambda _: emit.write_weight,
        "aidge_core:adapt_to_backend": marks.keeping_marks,
        "aidge_export_cpp.export:scheduler_export": lambda _: emit.do_nothing,
        "aidge_export_cpp.export:generate_main_cpp": lambda _: emit.do_nothing,
    },
    recipes={"plain": _plain, "extended": _plain, "field": _field},
    arenas=lambda forward: {"mem": forward["peak_mem"]},
    most_inputs=None,
    takes_own_kernels=False,  # its layout pass never ends on a generic operator
)
