"""The operator that a failure is about, for a message that does not name it in a known way."""

import re
from collections.abc import Sequence

from doctor.logs.causes.aidge_names import onnx_type
from doctor.logs.text.messages import Kind, Message

_NEARBY = 12
_MENTIONS = [
    re.compile(pattern)
    for pattern in (
        r"\(of type (\w+)\)|of type \[?([A-Z]\w+)",
        r"\b([A-Z][A-Za-z0-9]+)_Op\b",
        r"\bfor (?:operator '?)?([A-Z]\w+)'? (?:[Oo]perat(?:or|ion)|with opset)",
        r"is required for ([A-Z]\w+)!|for node \[\S* - \((\w+)\)",
        r"\w\[([A-Z]\w+)\]",
        r"operators?[/\\]([A-Z]\w+?)(?:Impl)?\.(?:cpp|hpp|py)\b",
        r"\b([A-Z]\w+?)(?:Impl)?\.cpp:\d",
        r"\b_\d+_([A-Z][A-Za-z0-9]*)_\d+",
    )
]
_NOT_OPERATORS = re.compile(r"Operator|Tensor|Graph|Schedul|Node|Registrar|Adapt|Producer|Memory")


def operator_at(last: Message, messages: Sequence[Message]) -> str | None:
    """From the message itself, or else from the assertion and the frames just before it."""
    kinds = (Kind.ERROR, Kind.FATAL, Kind.FRAME, Kind.COMPILER)
    before = [m for m in messages if m.line < last.line and m.kind in kinds][-_NEARBY:]
    return next(filter(None, (operator_in(m.text) for m in (last, *before[::-1]))), None)


def operator_in(text: str) -> str | None:
    matches = (match for pattern in _MENTIONS for match in pattern.finditer(text))
    names = (next(filter(None, match.groups())) for match in matches)
    return next((onnx_type(name) for name in names if not _NOT_OPERATORS.search(name)), None)
