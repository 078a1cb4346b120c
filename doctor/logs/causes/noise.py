"""Accounts for the alarming lines that no finding cites."""

from collections.abc import Sequence

from doctor.logs.causes.phrases import NOISE_PHRASES
from doctor.logs.text.messages import Kind, Message
from doctor.reports.explanation import Noise

AFTERMATH = "errors of later build steps (sed, cd, make), which only follow from the failure"


def set_aside(messages: Sequence[Message], cited: set[int], failed: bool) -> tuple[Noise, ...]:
    """Without a failure to follow from, make's errors may be the news, so they are not noise."""
    groups: dict[str, list[int]] = {AFTERMATH: []}
    for message in messages:
        if message.line in cited:
            continue
        if message.kind is Kind.AFTERMATH and failed:
            groups[AFTERMATH].append(message.line)
        elif message.kind in (Kind.NOTICE, Kind.ERROR):
            phrase = next((p for p in NOISE_PHRASES if p.search(message.text)), None)
            if phrase and (failed or message.kind is Kind.NOTICE):
                groups.setdefault(phrase.words, []).append(message.line)
    return tuple(Noise(reason, tuple(lines)) for reason, lines in groups.items() if lines)
