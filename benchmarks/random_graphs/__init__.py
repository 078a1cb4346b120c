"""Random valid ONNX models, from a seed or as a hypothesis strategy."""

from contextlib import suppress
from random import Random

import onnx
from hypothesis import strategies

from benchmarks.random_graphs import elementwise, everyday, layers, movement
from benchmarks.random_graphs.draft import Draft, Rejected

_STEPS = [*elementwise.STEPS, *layers.STEPS, *movement.STEPS, *everyday.STEPS]
_OPSETS = (9, 11, 13, 17, 18, 18, 20, 21, 23)
_MOST_TRIES = 300


def random_model(rng: Random) -> onnx.ModelProto:
    draft = Draft(rng, rng.choice(_OPSETS))
    for _ in range(rng.choice((1, 1, 1, 2, 3))):
        draft.add_input()
    wanted = rng.randint(4, 14)
    for _ in range(_MOST_TRIES):
        if len(draft.nodes) >= wanted:
            break
        with suppress(Rejected), draft.attempt():
            rng.choice(_STEPS)(draft)
    if not draft.nodes:
        with draft.any_values():
            draft.add("Identity", draft.pool[0])
    return draft.model()


def random_models() -> strategies.SearchStrategy[onnx.ModelProto]:
    return strategies.integers(0, 2**32).map(lambda seed: random_model(Random(seed)))
