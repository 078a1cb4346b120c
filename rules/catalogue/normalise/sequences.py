"""Sequences of fixed length become their separate tensors."""

import numpy as np
import onnx_ir as ir

from doctor.rules import Builder, Declined, Node, Rule, Tensor

SEQUENCE = Rule(
    "sequence",
    on="""SequenceInsert SequenceErase SequenceAt SequenceLength SequenceMap SplitToSequence
        ConcatFromSequence OptionalGetElement OptionalHasElement""",
    summary="The model keeps tensors in a list or an optional",
    why="""PyTorch writes `unbind`, `chunk` and Python lists this way. Aidge has only tensors, so
        each list must be known item by item before the model runs.""",
    example="""float[3,8] x, int64 k = {4}, int64 i = {-1} -> s = SplitToSequence<axis=1>(x, k)
        a = SequenceAt(s, i) r = Relu(a) t = SequenceInsert(s, r)
        y = ConcatFromSequence<axis=0, new_axis=0>(t)""",
    symptom=r"\[(\w*Sequence\w*|Optional\w*)\]",
)


def _items(sequence: Tensor) -> list[Tensor]:
    node = sequence.producer
    while node is not None and node.op == "Identity":
        node = node.x.producer
    if node is None or node.op not in ("SequenceConstruct", "SequenceEmpty"):
        raise Declined("its items are not known before the model runs")
    return node.inputs


def _construct(g: Builder, items: list[Tensor]) -> Tensor:
    return g.SequenceConstruct(*items) if items else g.SequenceEmpty()


@SEQUENCE.treatment("separate")
def separate(n: Node, g: Builder) -> list[Tensor]:
    """Works on the items themselves."""
    if n.op == "SplitToSequence":
        return [_construct(g, _split(n))]
    if n.op.startswith("Optional"):
        return [_unwrap(n, g)]
    items, position = _items(n.x), n.optional(2 if n.op == "SequenceInsert" else 1)
    match n.op:
        case "SequenceAt":
            return [items[n[1].ints[0]]]
        case "SequenceLength":
            return [g.constant(np.int64(len(items)))]
        case "SequenceInsert":
            items.insert(position.ints[0] if position else len(items), n[1])
            return [_construct(g, items)]
        case "SequenceErase":
            del items[position.ints[0] if position else -1]
            return [_construct(g, items)]
        case "SequenceMap":
            columns = [
                [t] * len(items) if isinstance(t.value.type, ir.TensorType) else _items(t)
                for t in n.inputs
            ]
            rows = [g.inline(n.attr("body"), row) for row in zip(*columns, strict=True)]
            return [_construct(g, list(column)) for column in zip(*rows, strict=True)]
        case "ConcatFromSequence":
            axis = n.attr("axis")
            parts = [g.Unsqueeze(item, [axis]) for item in items] if n.attr("new_axis") else items
            return [g.concat(parts, axis)]
    raise n.unhandled()


def _split(n: Node) -> list[Tensor]:
    axis, given = n.axis(0), n.optional(1)
    length = n.x.dim(axis)
    if given is not None and given.rank:
        return n.x.split(given.ints, axis)
    step = given.ints[0] if given is not None else 1
    parts = n.x.split([min(step, length - start) for start in range(0, length, step)], axis)
    if given is None and not n.attr("keepdims", 1):
        return [n.g.Squeeze(part, [axis]) for part in parts]
    return parts


def _unwrap(n: Node, g: Builder) -> Tensor:
    content = n.optional(0)
    if content is not None and (wrapper := content.made_by("Optional", shared=True)):
        content = wrapper.optional(0)
    if n.op == "OptionalHasElement":
        return g.constant(np.bool_(content is not None))
    if content is None:
        raise Declined("it is empty")
    return content
