"""A Squeeze without axes drops a varying axis too when it has one row, as a single detection does.

The program keeps that axis. That is right only if the same values reach the outputs either way.
"""

from doctor.rules.graph.views import Node, Tensor

_EACH_ELEMENT = "Identity Cast Abs Neg Relu Sigmoid Tanh Exp Log Sqrt Floor Ceil Round Clip".split()
_ARITHMETIC = "Add Sub Mul Div Min Max".split()


def is_indifferent_to_its_rank(result: Tensor, is_first_axis: bool) -> bool:
    """Each tensor that follows may lack that one axis. For each, whether it would be its first."""
    lacking = {result: is_first_axis}
    producer = result.value.producer()
    for raw in (producer and producer.graph) or ():
        n = Node(raw, result.g)
        if lacking.keys().isdisjoint(n.inputs) or _forgets_the_rank(n):
            continue
        if (is_first := _follows(n, lacking)) is None:
            return False
        lacking[n.y] = is_first
    return True


def _forgets_the_rank(n: Node) -> bool:
    return n.op == "Size" or (n.op == "Reshape" and 0 not in (_numbers(n[1]) or [0]))


def _follows(n: Node, lacking: dict[Tensor, bool]) -> bool | None:
    """None if the node could do something else with one axis less."""
    are_first = all(lacking.get(tensor, True) for tensor in n.inputs)
    others = [tensor for tensor in n.inputs if tensor not in lacking]
    if n.op == "Gather" and n.x not in lacking:
        return are_first and n.attr("axis", 0) == 0
    if n.op in _EACH_ELEMENT or (n.op == "Squeeze" and not (n.optional(1) or n.attr("axes"))):
        return are_first
    if n.op in _ARITHMETIC and (are_first or others):
        return are_first if all(_is_a_row(tensor) for tensor in others) else None
    if n.op == "Unsqueeze" and (axes := n.attr("axes") or _numbers(n[1])) in ([0], [-1]):
        return are_first and axes == [-1]
    if n.op == "Concat" and n.attr("axis") == -1 and are_first and not others:
        return True
    return None


def _constant(x: Tensor) -> Tensor | None:
    """Later Constant nodes have not become constants yet."""
    if (
        x.producer
        and x.producer.op == "Constant"
        and (value := x.producer.attr("value")) is not None
    ):
        return x.g.constant(value.numpy())
    return x if x.is_constant else None


def _numbers(x: Tensor) -> list[int]:
    return known.ints if (known := _constant(x)) else []


def _is_a_row(x: Tensor) -> bool:
    return (known := _constant(x)) is not None and known.rank <= 1
