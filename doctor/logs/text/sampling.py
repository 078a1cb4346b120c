"""Chooses the parts of a huge log that are worth reading line by line."""

from collections.abc import Iterator

READ_WHOLE = 3_000_000
_EDGE = 600_000
_BEFORE, _AFTER = 30_000, 6_000
_HITS = 6
_ALARMS = (
    "Traceback", "FATAL", "ERROR", "Error", "error:", "undefined reference", "GenericOperator",
    "Unable to adapt", "Segmentation fault", "Floating point exception", "SIG", "Killed",
)  # fmt: skip


def numbered_parts(text: str) -> Iterator[tuple[int, str]]:
    """Runs of whole lines, each with the number of its first line."""
    line, position = 1, 0
    for start, end in _spans(text):
        line += text.count("\n", position, start)
        position = start
        yield line, text[start:end]


def _spans(text: str) -> list[tuple[int, int]]:
    if len(text) <= READ_WHOLE:
        return [(0, len(text))]
    wanted = [(0, _EDGE), (len(text) - _EDGE, len(text))]
    wanted += [(hit - _BEFORE, hit + _AFTER) for word in _ALARMS for hit in _hits(text, word)]
    merged: list[tuple[int, int]] = []
    for start, end in sorted(_whole_lines(text, *span) for span in wanted):
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        else:
            merged.append((start, end))
    return merged


def _hits(text: str, word: str) -> Iterator[int]:
    """The first and last few places of a word, a window apart."""
    start, end = 0, len(text)
    for _ in range(_HITS):
        first = text.find(word, start, end)
        if first < 0:
            return
        last = text.rfind(word, first, end)
        yield from (first, last)
        start, end = first + _AFTER // 2, max(0, last - _AFTER // 2)


def _whole_lines(text: str, start: int, end: int) -> tuple[int, int]:
    start, end = max(0, start), min(len(text), end)
    before = text.rfind("\n", max(0, start - _AFTER), start)
    after = text.find("\n", end, end + _AFTER)
    return (start if before < 0 else before + 1), (end if after < 0 else after)
