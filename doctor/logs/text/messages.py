"""Groups a log's lines into messages, and tells who wrote each."""

import re
from dataclasses import dataclass
from enum import Enum, auto

from doctor.logs.text.cpp_names import with_readable_names
from doctor.logs.text.lines import Line, clean_lines

_LONGEST = 6000
_AIDGE_TAG = re.compile(r"\[(DEBUG|INFO|NOTICE|WARNING|ERROR|FATAL)\]( -(?= |$))? ?")
_FRAME = re.compile(r'File "[^"]+", line \d+|^File \S+:\d+, in ')
_EXCEPTION = re.compile(
    r"(?:^|(?<=[ \]]))(?:[a-z_][\w.]{0,100}\.)?(?:[A-Z]\w{0,60}(?:Error|Exception)|Exception"
    r"|KeyboardInterrupt)(?:: |:?$)"
)
_COMPILER = re.compile(
    r"\S:\d+(?::\d+)?: (?:fatal )?error: |undefined reference to|multiple definition of"
    r"|(?:cc1plus|[gc]\+\+|clang\S*|ld): (?:fatal )?error: |: (?:fatal )?error C\d{4}"
    r"|\+\+: (?:command not found|not found|No such file)"
)
_ASSERTION = re.compile(r"\bAssertion failed: .*\.[ch]pp:\d|\.[ch]pp:\d+: .*Assertion .* failed")
_SIGNAL_WORDS = {
    "Segmentation fault": "SIGSEGV",
    "Floating point exception": "SIGFPE",
    "Floating-point exception": "SIGFPE",
    "Illegal instruction": "SIGILL",
    "Bus error": "SIGBUS",
    "Aborted": "SIGABRT",
    "Killed": "SIGKILL",
}
_SIGNAL_NUMBERS = {4: "SIGILL", 6: "SIGABRT", 7: "SIGBUS", 8: "SIGFPE", 9: "SIGKILL", 11: "SIGSEGV"}
_SIGNAL = re.compile(
    rf"\b(?P<name>{'|'.join(_SIGNAL_NUMBERS.values())})\b"
    rf"|(?:^|: |\d )(?P<words>{'|'.join(_SIGNAL_WORDS)})(?:$|: \d| \(core| \S*(?:python|/))"
    r"|(?:exit(?:ed with)? (?:status|code)|return ?code)[ :=]+(?P<status>-\d\d?|1[34]\d)\b"
    r"|\b(?:by|with|fatal) signal (?P<number>\d\d?)\b"
)
# Later steps of a build script, tripping over the files that the export never wrote.
_AFTERMATH = re.compile(
    r"\bsed: can't read|\bmake(?:\[\d+\])?: .*(?:\*\*\*|No targets specified)|\bcd: .*No such file"
    r"|directory does not exist|ld returned \d+ exit status"
)
_LISTING = re.compile(
    r"^$|^={5}|Traceback \(|Node\(|Processing node|\d%\||- \w+: \d+$|(?:Native|Generic) \w+[: ]"
    r"|no native operator|MODEL :"
)


class Kind(Enum):
    NOTICE = auto()
    ERROR = auto()
    """Aidge's own [ERROR], which it may survive."""
    FATAL = auto()
    FRAME = auto()
    EXCEPTION = auto()
    COMPILER = auto()
    SIGNAL = auto()
    AFTERMATH = auto()
    PROGRESS = auto()
    OTHER = auto()


@dataclass(slots=True)
class Message:
    line: int
    kind: Kind
    text: str

    @property
    def ends_the_run(self) -> bool:
        return self.kind in (Kind.FATAL, Kind.EXCEPTION, Kind.COMPILER, Kind.SIGNAL)


def read_messages(text: str) -> list[Message]:
    messages = _grouped(text)
    for message in messages:
        message.text = with_readable_names(message.text)
    return messages


def _grouped(text: str) -> list[Message]:
    messages: list[Message] = []
    # Aidge wraps its messages, and the other stream can cut in between the pieces.
    latest: dict[str, Message] = {}
    for line in clean_lines(text, _stands_alone):
        if line.progress:
            messages.append(Message(line.number, Kind.PROGRESS, line.progress))
        tags = list(_AIDGE_TAG.finditer(line.text))
        # A tag without a dash continues a message; if none is open, it is some other logger's.
        tag = next((t for t in reversed(tags) if t[2] or t[1] in latest), None)
        if tag is None:
            if line.text:
                messages.append(_plain_message(line))
            continue
        level, rest = tag[1], line.text[tag.end() :]
        if tag[2]:
            kind = {"ERROR": Kind.ERROR, "FATAL": Kind.FATAL}.get(level, Kind.NOTICE)
            latest[level] = Message(line.number, kind, rest)
            messages.append(latest[level])
        elif len(latest[level].text) < _LONGEST:
            latest[level].text = f"{latest[level].text} {rest}".rstrip()
    return messages


def signal_name(text: str) -> str | None:
    """SIGSEGV for a shell's, Python's or a CI system's way of saying so."""
    found = _SIGNAL.search(text)
    if not found:
        return None
    if found["name"] or found["words"]:
        return found["name"] or _SIGNAL_WORDS[found["words"]]
    return _SIGNAL_NUMBERS.get(abs(int(found["status"] or found["number"])) % 128)


def _stands_alone(text: str) -> bool:
    if _AIDGE_TAG.search(text) or _LISTING.search(text):
        return True
    return _plain_message(Line(0, text)).kind is not Kind.OTHER


def _plain_message(line: Line) -> Message:
    text = line.text
    if text.startswith(("Node(", "Processing node")) and "Error: " not in text:
        return Message(line.number, Kind.OTHER, text)
    if _FRAME.search(text):
        return Message(line.number, Kind.FRAME, text)
    if _COMPILER.search(text):
        return Message(line.number, Kind.COMPILER, text)
    if signal_name(text):
        return Message(line.number, Kind.SIGNAL, text)
    raised = _EXCEPTION.search(text)
    if raised and not text.startswith(("raise ", "except ", "+ ")):
        return Message(line.number, Kind.EXCEPTION, text[raised.start() :])
    if _ASSERTION.search(text):
        return Message(line.number, Kind.ERROR, text)
    if "missing or invalid registrar key" in text:  # as quoted in a report, without its exception
        return Message(line.number, Kind.FATAL, text)
    return Message(line.number, Kind.AFTERMATH if _AFTERMATH.search(text) else Kind.OTHER, text)
