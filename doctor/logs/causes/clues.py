"""What a log shows, before any rule is named: what stopped the run, and what would stop it next."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from doctor.logs.causes.aidge_names import onnx_type, type_in_generated_name
from doctor.logs.causes.outside_phrases import MACHINE_PHRASES, SCRIPT_PHRASES
from doctor.logs.causes.overview import Overview
from doctor.logs.causes.phrases import MODEL_PHRASES, SIGNAL_WORDS, Phrase
from doctor.logs.causes.whereabouts import operator_in
from doctor.logs.text.messages import Kind, Message, signal_name
from doctor.reports.explanation import Blame

_MOST_STOPS = 200
_GENERIC = re.compile(r"Loaded node \[(.*)\] of type \[(\w+)\] as a GenericOperator")
_UNADAPTED = re.compile(r"Unable to adapt node (\S*) \(of type (\w+)\)")
_IMPORT_REFUSAL = re.compile(r"GenericOperator|not supported for operator")
_NO_IMPORTER = "no native operator for"
_PHRASES: dict[Blame, Sequence[Phrase]] = {
    "machine": MACHINE_PHRASES,
    "script": SCRIPT_PHRASES,
    "model": MODEL_PHRASES,
}


@dataclass(frozen=True)
class Clue:
    text: str
    """The log's own words, for the rules' symptoms to match."""
    quoted: tuple[Message, ...]
    words: str = ""
    """The same in plain words; empty when doctor does not know the message."""
    op: str | None = None
    nodes: tuple[str, ...] = ()
    missing_kernel: bool = False
    at_import: bool = False
    outside_advice: str = ""
    """Set when no model causes this."""
    script_advice: str = ""
    """Set when the script that drives Aidge is, or may be, the cause."""
    blame: Blame = "model"
    rule: str | None = None
    """Set where it took more than a pattern to tell the cause."""
    suspects: tuple[str, ...] = ()
    """Likewise, where that leaves several."""
    likeliest: str | None = None
    """Of several rules that leave this trace, the one to name if there is no model to ask."""
    is_vague: bool = False
    """Anything can end in a signal, so the rules that are known to are only suspects."""
    is_of_the_quantizer: bool = False
    also_lines: tuple[int, ...] = ()

    @property
    def lines(self) -> tuple[int, ...]:
        return tuple(sorted({*(message.line for message in self.quoted), *self.also_lines}))


def stops(messages: Sequence[Message]) -> Iterator[Clue]:
    """Each event that can end a run, in the log's order."""
    frames: list[str] = []
    check: Message | None = None
    seen: set[str] = set()
    for message in messages:
        if message.kind is Kind.FRAME:
            frames.append(message.text)
        elif message.kind is Kind.ERROR and "Assertion" in message.text:
            check = message
        elif message.ends_the_run or _NO_IMPORTER in message.text:
            if message.text not in seen and len(seen) < _MOST_STOPS:
                seen.add(message.text)
                clue = describe(message, frames[-1:] if message.kind is Kind.EXCEPTION else [])
                yield _with_its_assertion(clue, check) if check and _is_aidges(message) else clue
            frames, check = [], None
    if not seen and (assertion := _last_word(messages)):
        yield describe(assertion, [])


def _is_aidges(message: Message) -> bool:
    return message.kind is Kind.FATAL or message.text.startswith("RuntimeError")


def _with_its_assertion(clue: Clue, check: Message) -> Clue:
    """Aidge logs the check that failed, with its file, and then raises the message."""
    failed = describe(check, [])
    if clue.words:
        return replace(clue, op=clue.op or failed.op)
    text = f"{check.text}\n{clue.text}"
    return replace(failed, text=text, quoted=(check, *clue.quoted), op=failed.op or clue.op)


def _last_word(messages: Sequence[Message]) -> Message | None:
    """A failed assertion with nothing from Aidge after it: the rest of the log was not saved."""
    own = [m for m in messages if m.kind in (Kind.NOTICE, Kind.ERROR, Kind.PROGRESS)]
    return own[-1] if own and own[-1].kind is Kind.ERROR and "Assertion" in own[-1].text else None


def missing_operators(messages: Sequence[Message]) -> list[Clue]:
    """The operators that Aidge went past without an importer or a kernel, one entry a type."""
    groups: dict[tuple[str, bool], list[tuple[str, Message]]] = {}
    reasons: dict[str, Message] = {}
    reason = None
    for message in messages:
        if message.kind is not Kind.NOTICE:
            continue
        generic = _GENERIC.search(message.text)
        if found := generic or _UNADAPTED.search(message.text):
            op = onnx_type(found[2])
            groups.setdefault((op, bool(generic)), []).append((found[1], message))
            if generic and reason:
                reasons.setdefault(op, reason)
            reason = None
        elif _IMPORT_REFUSAL.search(message.text):
            reason = message

    missing = []
    for (op, at_import), places in groups.items():
        if not at_import and (op, True) in groups:
            continue
        quoted = (*([reasons[op]] if op in reasons else []), places[0][1])
        form = "this form of " if op in reasons else ""
        lacks = f"could not import {form}" if at_import else "has no C++ kernel for "
        missing.append(
            Clue(
                text="\n".join(message.text for message in quoted),
                quoted=quoted,
                words=f"Aidge {lacks}{op}.",
                op=op,
                nodes=tuple(dict.fromkeys(name for name, _ in places if name)),
                missing_kernel=True,
                at_import=at_import,
                also_lines=tuple(message.line for _, message in places),
            )
        )
    return missing


def with_listed_names(clue: Clue, overview: Overview) -> Clue:
    """Trades `_LRN_0` for the model's names: with no kernel, every node of the type fails."""
    if not clue.missing_kernel or clue.op is None:
        return clue
    if not all(map(type_in_generated_name, clue.nodes)):
        return clue
    return replace(clue, nodes=tuple(overview.nodes_of(clue.op)) or clue.nodes)


def describe(message: Message, frames: list[str]) -> Clue:
    signal = signal_name(message.text) if message.kind is Kind.SIGNAL else None
    said = f"{signal}: {message.text}" if signal else message.text
    clue = Clue("\n".join([*frames, said]), (message,))
    for blame, phrases in _PHRASES.items():
        for phrase in phrases:
            if not (match := phrase.search(clue.text)):
                continue
            fields = match.groupdict()
            op = onnx_type(fields["type"]) if "type" in fields else operator_in(clue.text)
            return replace(
                clue,
                words=phrase.words.format(op=op, **fields),
                op=op,
                nodes=(fields["node"],) if fields.get("node") else (),
                missing_kernel=phrase.means_missing_kernel,
                at_import=_NO_IMPORTER in said,
                outside_advice=phrase.advice,
                blame=blame,
            )
    if signal in SIGNAL_WORDS:
        words = f"The process died of {SIGNAL_WORDS[signal]} ({signal})."
        return replace(clue, words=words, is_vague=True)
    return clue
