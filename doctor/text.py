"""From bytes to text, whatever the editor or shell that saved them."""

from charset_normalizer import from_bytes


def as_text(data: bytes) -> str | None:
    """None for what is not text. At the usual threshold, a log's colours would count as noise."""
    match = from_bytes(data, threshold=2.0, cp_exclusion=["utf_16_le", "utf_16_be"]).best()
    return None if match is None else str(match)
