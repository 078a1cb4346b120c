"""From bytes to text, whatever the editor or shell that saved them."""

from charset_normalizer import from_bytes

_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "latin_1"]


def as_text(data: bytes) -> str | None:
    """None for what is not text. At the usual threshold, a log's colours would count as noise."""
    match = from_bytes(data, threshold=3.0, cp_isolation=_ENCODINGS).best()
    return None if match is None else str(match)
