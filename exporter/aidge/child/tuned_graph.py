"""A graph whose every node is one of doctor's kernels, so that no pass has to adapt it."""

from typing import Any

import aidge_core
from aidge_export_cpp import ExportLibCpp

from doctor.exporter.aidge.child import marks, own_nodes
from doctor.exporter.aidge.child.recipes import Prepared, schedule


def prepare(kernels: list[dict[str, Any]]) -> Prepared:
    graph = aidge_core.GraphView()
    nodes: list[Any] = []
    for position, kernel in enumerate(kernels):
        node = own_nodes.create(position, kernel)
        marks.mark_origin(node, position)
        for index, spec in enumerate(kernel["outputs"]):
            node.get_operator().get_output(index).resize(spec["shape"])
        for index, (parent, output) in enumerate(kernel["sources"]):
            nodes[parent].add_child(node, output, index)
        node.get_operator().set_backend(ExportLibCpp._name)
        nodes.append(node)
    graph.add(set(nodes), False)
    # Layers that work in place or share a buffer depend on their order in ways that no edge shows.
    return Prepared(schedule(graph), {"memory_alignment": 4}, order=nodes)
