"""Undoes what terminals and CI systems do to lines: colours, prefixes, progress bars, wrapping."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from doctor.logs.text.sampling import numbered_parts

_LONGEST = 2000
_ESCAPES = re.compile(r"\x1b(?:\[[0-9;?]{0,30}[A-Za-z]|\][^\x07\x1b]{0,300}\x07?)")
# What is left of a colour when the escape byte is dropped, or spelled out by a viewer.
_ESCAPE_REMAINS = re.compile(
    r"(?:\^\[|ESC|\\e|\\033|\\x1[bB]|\\u001[bB]|#033|[\u241b\u2190\ufffd])?"
    r"\[(?:[0-9]{1,3}(?:;[0-9]{1,3}){0,8}m|[012]K)"
)
_CLOCK = r"\d\d?:\d\d:\d\d(?:[.,]\d+)?(?: ?[AP]M)?(?:Z| ?[+-]\d\d:?\d\d| UTC)?"
_DATE = r"(?:\d{4}[-/]\d\d[-/]\d\d|\d\d?[/.]\d\d?[/.]\d{4}|(?:\w{3} )?[A-Z][a-z]{2} +\d\d?)"
_PREFIXES = (
    rf"[^\t]{{1,80}}\t[^\t]{{1,80}}\t(?={_DATE})",  # gh run view --log
    rf"{_DATE} {_CLOCK} [\w.-]+ [\w.-]+\[\d+\]:",  # syslog
    rf"\[?(?:{_DATE}[T ])?{_CLOCK}\]?(?: \d\d[OE]\+?| std(?:out|err) [FP]| \|)?",
    r"\[ *\d+\.\d+\]",  # seconds since boot
    r"#\d+ \d+\.\d+",  # docker build
    r"[\w.-]{1,60} +\|(?= |$)",  # docker compose
    r"##\[\w+\]",
    r">",
)
_PREFIX = re.compile(rf"(?:(?:{'|'.join(_PREFIXES)}) ?){{1,4}}")
_PROGRESS = re.compile(r"\d{1,3}%\|[^|]{0,400}\|[^\[]{0,80}\[[^\]]{0,120}\]")
_HYPHENATED = re.compile(r"[a-z]-$")
_PLAIN_QUOTES = str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"")


@dataclass(slots=True)
class Line:
    number: int
    """As an editor counts them."""
    text: str
    progress: str = ""
    """The progress bar that was drawn on this line."""


def clean_lines(text: str, stands_alone: Callable[[str], bool]) -> Iterator[Line]:
    """`stands_alone` tells a line that cannot be the wrapped end of the one before."""
    text = text.replace("\0", "").replace("\ufeff", "")  # as a shell's `>>` can leave them
    if text.count("\n", 0, 1 << 20) == 0:
        text = text.replace("\r", "\n")
    for first, part in numbered_parts(text):
        rows = [
            (number, _shorten(piece))
            for number, row in enumerate(_ESCAPES.sub("", part).split("\n"), first)
            for piece in row.split("\r")
            if piece
        ]
        for number, row in _unwrap(rows, stands_alone):
            row = _strip_prefix(_ESCAPE_REMAINS.sub("", row)).translate(_PLAIN_QUOTES)
            bar = _PROGRESS.search(row) if "%|" in row else None
            row = " ".join((_PROGRESS.sub(" ", row) if bar else row).split())
            if row or bar:
                yield Line(number, row, bar[0] if bar else "")


def _shorten(row: str) -> str:
    """Bounds the cost of every pattern that is tried on a line."""
    return row if len(row) <= _LONGEST else f"{row[: _LONGEST // 2]} ... {row[-_LONGEST // 2 :]}"


def _strip_prefix(row: str) -> str:
    prefix = _PREFIX.match(row)
    return row[prefix.end() :] if prefix else row


def _unwrap(
    rows: list[tuple[int, str]], stands_alone: Callable[[str], bool]
) -> Iterator[tuple[int, str]]:
    """Rejoins lines that a terminal cut at its last column, or a mail client at a word."""
    width = max((len(row) for _, row in rows), default=0)
    if not 40 <= width <= 250:
        yield from rows
        return
    texts = [_strip_prefix(row) for _, row in rows]
    runs_on = [
        len(row) + len(next(iter(following.split()), "")) >= width
        and not stands_alone(" ".join(_ESCAPE_REMAINS.sub("", following).split()))
        for (_, row), following in zip(rows, [*texts[1:], ""], strict=True)
    ]
    lengths = [len(row) for (_, row), wrapped in zip(rows, runs_on, strict=True) if wrapped]
    cut_mid_word = lengths.count(width) >= 0.6 * len(lengths)
    start, joined = 0, ""
    for (number, row), text, wrapped in zip(rows, texts, runs_on, strict=True):
        start, joined = start or number, joined + text
        if wrapped and len(joined) < _LONGEST and (not cut_mid_word or len(row) >= width - 1):
            is_one_word = len(row) == width if cut_mid_word else _HYPHENATED.search(row)
            joined += "" if is_one_word else " "
        else:
            yield start, joined
            start, joined = 0, ""
