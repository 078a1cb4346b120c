"""Aidge's last error is often a consequence. These go back from it to what went wrong first."""

import re
from collections.abc import Sequence
from dataclasses import replace

from doctor.logs.causes.clues import Clue, describe
from doctor.logs.causes.integers import with_sizes_in_mind
from doctor.logs.causes.kernel_keys import with_types_read
from doctor.logs.causes.lost_sizes import (
    LOST_SIZE,
    lacks_a_size,
    where_sizes_were_lost,
    wrong_size_of_a_convolution,
)
from doctor.logs.causes.outside_phrases import SET_A_BACKEND
from doctor.logs.causes.overview import Overview
from doctor.logs.causes.script_faults import (
    float_pads,
    mispadded_by_the_service,
    with_the_script_in_mind,
)
from doctor.logs.text.messages import Kind, Message

_SIZE_ERRORS = (
    *LOST_SIZE,
    *("Wrong number of input features", "does not match input size", "Incompatible"),
    *("Permutation vector", "Not applicable on scalars", "'NoneType' object", "Dimension mismatch"),
)
_IMPORT_ERRORS = ("mandatory input", "No available specs")
_QUANTIZER = re.compile(r"(?i)quantize(?:linear|r)\b")
_IN_A_QUANTIZER = re.compile(r"Select input out of range|Not applicable on scalars")
_LIKELIEST = {
    "mandatory input": "several-inputs",
    "new shape is [0": "data-dependent-shape",
    "Select input out of range": "layout-mismatch",
}


def trace_back(
    stop: Clue, messages: Sequence[Message], missing: Sequence[Clue], overview: Overview
) -> Clue:
    if stop.is_vague:
        stop = _before_a_signal(stop, messages)
    stop = with_types_read(stop)
    if stop.outside_advice == SET_A_BACKEND:
        return next((_because_of(each, stop) for each in missing if _names(stop, each)), stop)
    if stop.outside_advice or stop.rule or stop.suspects:
        return stop
    if "(pads) must be of type Int64" in stop.text:
        return float_pads(stop, overview)
    if lacks_a_size(stop) and (wrong_size := wrong_size_of_a_convolution(stop, messages, overview)):
        return wrong_size
    for operator in missing:
        if _follows_from(stop, operator):
            return _because_of(operator, stop)
    return (
        mispadded_by_the_service(stop, overview)
        or where_sizes_were_lost(stop, messages)
        or with_sizes_in_mind(stop, messages)
        or with_the_script_in_mind(stop, messages)
        or _with_the_likeliest(stop, messages)
    )


def _because_of(operator: Clue, stop: Clue) -> Clue:
    return replace(operator, quoted=(*operator.quoted, *stop.quoted))


def _names(stop: Clue, operator: Clue) -> bool:
    """An operator that was not imported has no implementation, whatever the script does."""
    return operator.at_import and f" {operator.op}" in stop.text


def _before_a_signal(stop: Clue, messages: Sequence[Message]) -> Clue:
    """Aidge goes on after some of its errors, and then crashes."""
    last = stop.quoted[-1]
    errors = [m for m in messages if m.kind is Kind.ERROR and m.line < last.line]
    earlier = describe(errors[0], []) if errors else None
    if earlier and earlier.outside_advice:
        return replace(earlier, quoted=(errors[0], last))
    is_in_the_export = any("adapt_graph" in message.text for message in messages)
    return replace(stop, likeliest="layout-mismatch") if is_in_the_export else stop


def _follows_from(stop: Clue, operator: Clue) -> bool:
    if operator.op == stop.op:
        return True
    if stop.missing_kernel:
        return False
    if operator.at_import:
        return stop.is_vague or any(
            error in stop.text for error in (*_SIZE_ERRORS, *_IMPORT_ERRORS)
        )
    return operator.op == "Shape" and any(error in stop.text for error in _SIZE_ERRORS)


def _with_the_likeliest(stop: Clue, messages: Sequence[Message]) -> Clue:
    if _IN_A_QUANTIZER.search(stop.text) and any(_QUANTIZER.search(m.text) for m in messages):
        return replace(stop, rule="quantized-operator")
    rules = (rule for words, rule in _LIKELIEST.items() if words in stop.text)
    return replace(stop, likeliest=next(rules, stop.likeliest))
