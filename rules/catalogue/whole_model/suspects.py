"""For faults that only verification shows."""

from collections.abc import Callable

import numpy as np

from doctor.rules import Builder, Declined, Node, Rule, Tensor
from doctor.rules.engine.rule import UNKNOWN, Match
from doctor.rules.engine.sweep import Sweeper
from doctor.rules.graph.builder import check_table
from doctor.rules.graph.evaluation import run_in_onnx_runtime
from doctor.rules.graph.views import Array
from doctor.rules.options import Plan
from doctor.rules.rewrites.own_kernel import use_own_kernel

SUSPECT_NODE = Rule(
    "suspect-node",
    UNKNOWN,
    summary="Verification found a fault at this node that no rule knows",
    why="""When the compiled program crashes or disagrees, doctor finds the first node at fault and
        tries these in turn. Lint never reports it.""",
    silent=True,
)


def _wrapped(n: Node, wrap: Callable[[Tensor], Tensor]) -> list[Tensor]:
    def around(tensor: Tensor) -> Tensor:
        return tensor if tensor.is_constant else wrap(tensor)

    return list(map(around, n.g.like(n, *(t and around(t) for t in n.slots))))


@SUSPECT_NODE.treatment("barrier")
def isolate(n: Node, g: Builder) -> list[Tensor]:
    """Copies its inputs and outputs, so that it is neither fused nor run on a shared buffer."""

    def copy(x: Tensor) -> Tensor:
        return g.Cast(x, to=int(x.type))

    results = _wrapped(n, copy)
    for old, new in zip(n.outputs, results, strict=True):
        if old.is_output and (readers := old.value.uses()):
            theirs = copy(new.producer.x if new.producer else new)  # the model's output keeps `new`
            for reader, index in readers:
                reader.replace_input_with(index, theirs.value)
    return results


@SUSPECT_NODE.treatment("fence")
def fence_in(n: Node, g: Builder) -> list[Tensor]:
    """Puts its inputs and outputs in ONNX's own order, and tags them so."""

    def has_layout(x: Tensor) -> bool:
        return x.is_float and not x.is_constant and x.rank in (3, 4)

    def fence(x: Tensor) -> Tensor:
        if not has_layout(x):
            return x
        return g.Mul(np.ones([1] * x.rank, np.float32), x.reshape(1, -1).reshape(*x.shape))

    if not any(map(has_layout, (*n.inputs, *n.outputs))):
        raise Declined("none of its tensors has a layout")
    return _wrapped(n, fence)


@SUSPECT_NODE.treatment(
    "expand",
    on="Add Sub Mul Div Pow Max Min Sum Where Equal Greater GreaterOrEqual Less LessOrEqual",
)
def expand_operands(n: Node, g: Builder) -> list[Tensor]:
    """Gives each operand the shape of the result, so that nothing is broadcast."""
    if all(tensor.shape == n.y.shape for tensor in n.inputs):
        raise Declined("it broadcasts nothing")
    g.require("Expand")
    return g.like(n, *(tensor.expand(n.y.shape) for tensor in n.inputs))


@SUSPECT_NODE.treatment("gather", on="Resize Pad Transpose Slice Tile Expand Split Gather")
def gather_instead(n: Node, g: Builder) -> list[Tensor]:
    """If it only moves values, asks ONNX Runtime where each one goes, and gathers them."""
    if not n.x.is_float or n.x.is_constant or not all(t.is_constant for t in n.inputs[1:]):
        raise Declined("more than its first input varies")
    check_table(max(tensor.size for tensor in (n.x, *n.outputs)))

    def run(values: Array) -> list[Array]:
        arrays = [values.reshape(n.x.shape), *(t.array if t else None for t in n.slots[1:])]
        attributes = list(n.raw.attributes.values())
        try:
            return run_in_onnx_runtime(n.op, attributes, len(n.outputs), arrays, n.opset)
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            raise Declined("ONNX Runtime does not run this form") from error

    noise = np.random.default_rng(0).standard_normal(n.x.size, np.float32)
    places = run(np.arange(n.x.size, dtype=np.float32))
    sources = [np.clip(place, 0, n.x.size - 1).astype(np.int64) for place in places]
    if not all(map(np.array_equal, run(noise), (noise[source] for source in sources))):
        raise Declined("it does more than move values")
    flat = n.x.reshape(1, -1)
    return [flat.take(source.ravel(), axis=1).reshape(*source.shape) for source in sources]


SUSPECT_NODE.treatment(
    "own-kernel", on="Clip Neg Conv MaxPool AveragePool GlobalAveragePool Softmax Erf"
)(use_own_kernel)


def treat_chosen(sweeper: Sweeper, plan: Plan) -> None:
    """Only a plan applies the rule, to the nodes that it names."""
    space = sweeper.space
    chosen = {choice.node for choice in plan if choice.rule == SUSPECT_NODE.name}
    for n in space.nodes() if chosen else ():
        if not n.is_pinned and not chosen.isdisjoint(space.origins(n.raw)):
            sweeper.treat(SUSPECT_NODE, n, Match())
