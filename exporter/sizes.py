"""Amounts of memory as people write them."""

import math
import re
from numbers import Real
from typing import Any


def parse_size(size: Any) -> int | None:
    """The bytes in `256KiB`, `2MB` or a number. None for infinity. Raises ValueError."""
    from pydantic import ByteSize, TypeAdapter

    if isinstance(size, Real):
        return None if size == math.inf else int(float(size))
    # ByteSize reads only as far as it understands, so `1,5MB` would be 1 byte.
    if not (parts := re.fullmatch(r"(?i)\s*(\d+(?:\.\d+)? ?(?:[kmg]i?)?)b?\s*", str(size))):
        raise ValueError
    return int(TypeAdapter(ByteSize).validate_python(f"{parts[1]}B"))
