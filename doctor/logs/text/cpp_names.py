"""Aidge's mangled C++ type names, cut down to the operator that they are about."""

import re

_MANGLED = re.compile(r"\b(?:_Z)?NK?5Aidge\w+")
_OPERATOR = re.compile(r"\d+([A-Z][A-Za-z0-9]*?)(?:_Op|Impl(?:Forward)?_cpu)(?:ILh(\d)E)?")
_SPELLED_OUT = re.compile(r"(?:class )?Aidge::OperatorImpl_cpu<(?:class )?(Aidge::\w+_Op)\b.*")


def with_readable_names(text: str) -> str:
    """Written out in full, such a name would take several lines for a kernel's parameter types."""
    if "Aidge" not in text:
        return text
    return _SPELLED_OUT.sub(r"\1", _MANGLED.sub(_readable, text))


def _readable(mangled: re.Match[str]) -> str:
    parts = (part for part in _OPERATOR.finditer(mangled[0].partition("5Aidge")[2]))
    operator = next((part for part in parts if part[1] != "Operator"), None)
    if operator is None:
        return mangled[0]
    return f"Aidge::{operator[1]}_Op" + (f"<{operator[2]}>" if operator[2] else "")
