"""Runs Aidge's code generator, and collects what the parent needs to finish the project."""

import functools
import re
import shutil
from collections import Counter
from importlib import import_module, metadata
from pathlib import Path
from typing import Any

import aidge_core
import numpy as np
from aidge_core.export_utils import aidge2c
from aidge_core.mem_info import generate_optimized_memory_info

from doctor.exporter.aidge.child import marks
from doctor.exporter.aidge.child.ordering import FixedSchedule
from doctor.exporter.aidge.child.recipes import Prepared

WEIGHT_ALIGNMENT = 64
GENERATOR: Any = import_module("aidge_core.export_utils.scheduler_export")
PRODUCER: Any = import_module("aidge_export_cpp.operators.Producer")
LICENCES = [
    file.locate()
    for file in metadata.files("aidge-export-cpp") or ()
    if file.name.startswith("LICENSE")
]
NOTHING_TO_COMPUTE: dict[str, Any] = {"arenas": {}} | {
    part: [] for part in ("headers", "weights", "layers", "inputs", "outputs")
}


def emit(prepared: Prepared) -> dict[str, Any]:
    """Leaves Aidge's headers in out/dnn/include, and weights.bin and LICENSE beside out/."""
    schedule = FixedSchedule(prepared.scheduler, prepared.unread)
    _rename(schedule.nodes)
    forward: dict[str, Any] = {}
    weights: dict[str, dict[str, Any]] = {}

    def keep_forward(path: Any, template: Any, **values: Any) -> None:
        if "actions" in values:
            forward.update(values)

    with Path("weights.bin").open("wb") as file:
        PRODUCER.export_params = functools.partial(_write_weight, file, weights)
        GENERATOR.generate_file = keep_forward
        GENERATOR.tqdm = _Progress
        GENERATOR.set_nodes_names = lambda _: None
        GENERATOR.scheduler_export(
            schedule,
            "out",
            *prepared.library,
            memory_manager=generate_optimized_memory_info,
            memory_manager_args=prepared.planning,
        )
    for licence in LICENCES[:1]:
        shutil.copyfile(str(licence), "LICENSE")

    layers = [node for node in schedule.nodes if node.type() != "Producer"]
    if "mem_peaks" in forward:
        arenas = {f"mem_{number}": size for number, size in enumerate(forward["mem_peaks"])}
    else:
        arenas = {"mem": forward["peak_mem"]}
    return {
        "headers": sorted(forward["headers"]),
        "arenas": arenas,
        "weights": list(weights.values()),
        "layers": [_layer(*pair) for pair in zip(layers, forward["actions"], strict=True)],
        **_ports(schedule.graph, forward),
    }


class _Progress(list[Any]):
    """Logs each node as Aidge's progress bar does, without drawing the bar."""

    def __init__(self, nodes: list[Any], **_: Any) -> None:
        super().__init__(nodes)

    def write(self, line: str) -> None:
        print(line)


def _rename(nodes: list[Any]) -> None:
    """Names that follow the fixed order. A fault in Aidge's own names is reported, not hidden."""
    taken = set()
    for node in nodes:
        if not re.fullmatch(r"[A-Za-z_]\w*", node.name(), re.ASCII):
            raise ValueError(f"Aidge would use {node.name()!r} as a C++ name")
        if node.name().upper() in taken:
            raise ValueError(f"Aidge would give two tensors the C++ name {node.name()}")
        taken.add(node.name().upper())
    counts: Counter[bool] = Counter()
    for node in nodes:
        is_weight = node.type() == "Producer"
        number = counts[is_weight]
        node.set_name(f"weight{number}" if is_weight else f"layer{number}_{node.type()}")
        counts[is_weight] += 1


def _write_weight(file: Any, weights: dict[str, Any], name: str, tensor: Any, **_: Any) -> None:
    """Raw bytes, in place of C++ text that takes minutes and gigabytes to compile."""
    values = np.ascontiguousarray(np.asarray(tensor)) if tensor.size else np.zeros(0)
    offset = -(-file.tell() // WEIGHT_ALIGNMENT) * WEIGHT_ALIGNMENT
    file.write(bytes(offset - file.tell()))
    file.write(values.data)
    weights[name] = {
        "symbol": name,
        "ctype": aidge2c(tensor.dtype),
        "offset": offset,
        "bytes": values.nbytes,
        "count": values.size,
    }


def _layer(node: Any, code: str) -> dict[str, Any]:
    operator = node.get_operator()
    outputs = [operator.get_output(index) for index in range(node.get_nb_outputs())]
    parents = [(parent, index) for index, parent in enumerate(node.get_parents()) if parent]
    return {
        "name": node.name(),
        "kind": node.type(),
        "origins": marks.origins(node),
        "code": code,
        "bytes": max(out.size * aidge_core.dtype_bit_width(out.dtype) // 8 for out in outputs),
        "weights": [f"{p.name()}_output_0" for p, _ in parents if p.type() == "Producer"],
    }


def _ports(graph: Any, forward: dict[str, Any]) -> dict[str, Any]:
    """The forward function's parameters, each with the ONNX inputs or outputs behind it."""
    inputs = []
    for node, index in graph.get_ordered_inputs():
        if (tensor := node.get_operator().get_input(index)) is not None:
            number = marks.input_number(node, index)
            inputs.append((tensor, [] if number is None else [number]))
    outputs = [
        (node.get_operator().get_output(index), marks.output_numbers(node, index))
        for node, index in graph.get_ordered_outputs()
    ]
    return {
        side: [
            {
                "symbol": symbol,
                "ctype": ctype,
                "dims": list(tensor.dims),
                "layout": tensor.dformat.name,
                "numbers": numbers,
            }
            for symbol, ctype, (tensor, numbers) in zip(
                forward[f"{side}_name"], forward[f"{side}_dtype"], found, strict=True
            )
        ]
        for side, found in (("inputs", inputs), ("outputs", outputs))
    }
