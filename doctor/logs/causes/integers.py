"""Integers where Aidge expects floats. Most often they are sizes that the model computes."""

import re
from collections.abc import Sequence
from dataclasses import replace

from doctor.logs.causes.clues import Clue
from doctor.logs.text.messages import Message

SHAPE_OPERATORS = """Shape Gather Slice Squeeze Unsqueeze Concat Reshape Expand ConstantOfShape
    Range Tile""".split()
_TYPE_CONFLICT = re.compile(r"(?i)the same data ?type|dtype\(\) ==|cannot convert .(int64_t|long)")
_A_SHAPE_NODE = re.compile(r"_Shape_\d|\[Shape\]|optype='Shape'|- Shape: \d")


def with_sizes_in_mind(stop: Clue, messages: Sequence[Message]) -> Clue | None:
    if not _TYPE_CONFLICT.search(stop.text):
        return None
    if stop.op not in SHAPE_OPERATORS and not any(_A_SHAPE_NODE.search(m.text) for m in messages):
        return None
    return as_computed_shape(stop)


def as_computed_shape(stop: Clue) -> Clue:
    said = f"{stop.words.rstrip('.')}. " if stop.words else ""
    words = f"{said}Such integers are mostly a shape that the model computes."
    rules = ("data-dependent-shape", "integer-tensor")
    return replace(stop, words=words, suspects=rules, likeliest=rules[0])
