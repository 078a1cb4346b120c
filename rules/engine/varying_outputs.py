"""Outputs whose length depends on the data. The last steps see each as a buffer and a count."""

from dataclasses import dataclass

import onnx_ir as ir

from doctor.rules.engine.workspace import Trace, Workspace
from doctor.rules.graph.primitives import is_trimmed


@dataclass(frozen=True)
class OutputNames:
    given: list[str]
    """The model's own."""
    computed: list[str]
    """With buffers in place of the outputs that vary, and their counts at the end."""
    trims: dict[int, ir.Node]


def unwrap(space: Workspace, names: list[str]) -> OutputNames:
    graph, computed, trims = space.graph, list(names), {}
    taken = {*names, *(value.name for value in graph.inputs)}

    def unused(name: str) -> str:
        return unused(f"{name}_") if name in taken else name

    for index, value in enumerate(list(graph.outputs)):
        if not is_trimmed(value) or (trim := value.producer()) is None:
            continue
        buffer, count = trim.inputs
        assert buffer is not None and count is not None
        trims[index], graph.outputs[index] = trim, buffer
        graph.outputs.append(count)
        computed[index] = unused(f"{names[index]}_buffer")
        computed.append(unused(f"{names[index]}_count"))
    space.remove_if_dead(trims.values(), {})
    return OutputNames(names, computed, trims)


def wrap(space: Workspace, names: OutputNames) -> None:
    graph = space.graph
    counts = [graph.outputs.pop() for _ in names.trims][::-1]
    made: dict[str, ir.Value] = {}
    for (index, old), count in zip(names.trims.items(), counts, strict=True):
        name, like = names.given[index], old.outputs[0]
        if name not in made:
            made[name] = ir.Value(name=name, type=like.type, shape=like.shape)
            inputs, attributes = [graph.outputs[index], count], old.attributes.values()
            trim = ir.Node(old.domain, old.op_type, inputs, attributes, outputs=[made[name]])
            trim.name = f"{count.name}_Trim"
            graph.append(trim)
            space.traces[trim] = Trace(space.origins(old), overhead=True)
            space.originals[made[name]] = name
        graph.outputs[index] = made[name]
