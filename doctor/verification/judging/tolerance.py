"""How far each output may be from the reference, which depends on the arithmetic before it."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass

import onnx

from doctor.rules.graph.protos import all_nodes, element_types, nodes_within
from doctor.verification.reference.dataflow import Dataflow

FLOAT32_TOLERANCE = 1e-3
FLOAT16_TOLERANCE = 1e-2
QUANTIZED_TOLERANCE = 2e-2
_REASONS = {
    FLOAT16_TOLERANCE: "the original computes in 16-bit floats",
    QUANTIZED_TOLERANCE: "the model is quantized, and rounding can move an output by a step",
}
_HALF_TYPES = (onnx.TensorProto.FLOAT16, onnx.TensorProto.BFLOAT16)


@dataclass(frozen=True)
class Tolerances:
    usual: float = FLOAT32_TOLERANCE
    after_halves: Collection[str] = ()
    """The tensors that a 16-bit float reaches."""
    after_quantizers: Collection[str] = ()
    """Those that a quantized activation reaches."""
    after_half_sums: Collection[str] = ()
    """Those that the program's own sums in half precision reach."""
    is_given: bool = False
    """The user chose `usual`, so it holds for everything."""

    def of(self, tensor: str) -> float:
        return QUANTIZED_TOLERANCE if tensor in self.after_quantizers else self.of_floats(tensor)

    def of_floats(self, tensor: str) -> float:
        """Where the roundings before it are known, as in the check by layers."""
        has_halves = tensor in self.after_halves or tensor in self.after_half_sums
        return FLOAT16_TOLERANCE if has_halves and not self.is_given else self.usual

    def notes(self, outputs: list[str]) -> list[str]:
        notes = []
        for tolerance, why in _REASONS.items():
            if names := [name for name in outputs if self.of(name) == tolerance != self.usual]:
                which = "" if names == outputs else f" of {', '.join(map(repr, names))}"
                notes.append(f"The tolerance{which} is {tolerance:g}: {why}.")
        return notes


def default_tolerances(
    model: onnx.ModelProto, flow: Dataflow, state: Mapping[str, str]
) -> Tolerances:
    halves = [name for name, kind in element_types(model).items() if kind in _HALF_TYPES]
    return Tolerances(
        after_halves=reached(flow, state, [*halves, *_results(model, _casts_to_half)]),
        after_quantizers=reached(flow, state, _results(model, _quantizes)),
    )


def reached(flow: Dataflow, state: Mapping[str, str], names: Iterable[str]) -> set[str]:
    found = flow.downstream(name for name in names if not flow.is_constant(name))
    for _ in state:  # it may come round again in the next frame
        found |= flow.downstream(name for name, source in state.items() if source in found)
    return found


def rounds_activations(model: onnx.ModelProto) -> bool:
    """Weights that are merely stored as integers lose nothing at run time."""
    return any(map(_quantizes, all_nodes(model)))


def _quantizes(node: onnx.NodeProto) -> bool:
    return node.op_type.startswith(("Quantize", "DynamicQuantize", "QLinear", "QGemm"))


def _casts_to_half(node: onnx.NodeProto) -> bool:
    targets = (each.i for each in node.attribute if each.name == "to")
    return node.op_type == "Cast" and any(target in _HALF_TYPES for target in targets)


def _results(model: onnx.ModelProto, is_wanted: Callable[[onnx.NodeProto], bool]) -> list[str]:
    """Of the nodes that are such a node, or hold one in a subgraph or a function."""
    functions = {(each.domain, each.name): each.node for each in model.functions}

    def holds_one(nodes: Iterable[onnx.NodeProto]) -> bool:
        inner = (each for node in nodes for each in nodes_within(node))
        return any(
            is_wanted(each) or holds_one(functions.get((each.domain, each.op_type), ()))
            for each in inner
        )

    return [name for node in model.graph.node if holds_one([node]) for name in node.output]
