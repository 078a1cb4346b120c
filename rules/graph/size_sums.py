"""Dimensions whose name is a sum of others, such as `past_length + 1`."""

from collections.abc import Collection

Term = int | str


def terms_of(dim: str, known: Collection[str]) -> list[Term]:
    """Numbers, and names that are known. Empty if the dimension is no such sum."""
    if dim in known:
        return [dim]
    parts = [part.strip() for part in dim.split("+")]
    if len(parts) < 2 or not all(part in known or part.isdecimal() for part in parts):
        return []
    return [part if part in known else int(part) for part in parts]
