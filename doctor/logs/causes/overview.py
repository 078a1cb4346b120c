"""What a log says about the run, apart from its errors: model, board, version, graph, progress."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from doctor.logs.causes.aidge_names import is_fused, onnx_type
from doctor.logs.text.messages import Kind, Message

FIRST_STAGE = "set-up"
STAGES = {
    FIRST_STAGE: r"\baidge_(?:core|onnx|backend|export)|/aidge/|Aidge::|registrar key",
    "import": r"Loading ONNX|Loaded node|aidge_onnx[/\\]|Aidge Graph",
    "trial run": r"\.forward\(|forward\(\) not implemented|registrar key: \"\[",
    "adaptation": r"adapt_graph|adapt_to_backend|Unable to (?:adapt|forward)|forward_dims"
    r"|set_backend|Graph manipulation|export_utils[/\\]export\.py"
    r"|Assertion (?!.*(?:Registrar|SequentialScheduler|Operator\.cpp))",
    "memory planning": r"mem_info\.py|Cannot generate memory|Preparing the export for"
    r"|SequentialScheduler\.cpp",
    "code generation": r"Generated memory management|Processing node:|exported \d+/\d+ nodes"
    r"|exportable backend|Could not find export node|generate_main|aidge_export_cpp[/\\]operators",
    "compile": r"In file included from|Building CXX object|^\S*(?:g|clang)\+\+ .*\.cpp",
}
_STAGE_MARKS = [(stage, re.compile(pattern)) for stage, pattern in STAGES.items()]
_MODEL = (
    re.compile(r"(?i)\bmodel name ?: ?(.+\.onnx)"),  # as uploaded; the service then renames it
    re.compile(r"(?:\bMODEL ?:|Loading ONNX) ?(.+\.onnx)"),
    re.compile(r"""load_onnx\(r?["']([^"'{}]+\.onnx)["']"""),
)
_BOARD = re.compile(r"\b\d+ - (\w+) aidge$|Preparing the export for the selected target ?: (\w+)")
_VERSION = re.compile(r"(?i)\baidge(?:[_-]core)?(?:==|-|:? |[ _]version:? )v?(\d+\.\d+\.\d[\w.]*)")
# Files and line numbers that only one release series prints.
_FINGERPRINTS = {
    "0.10": re.compile(r"adapt_graph|export_utils[/\\]export\.py|SequentialScheduler\.cpp:195\b"),
    "0.9": re.compile(
        r'scheduler_export\.py", line (?:79|128)\b|SequentialScheduler\.cpp:786\b'
        r'|aidge_export_cpp[/\\]export\.py", line (?:130|169)\b'
    ),
}
_SERVICE = re.compile(r"\bAI_Project\b|Is Layout fragil")
_NODE = re.compile(r"Node\(name='(.*)', optype='(\w+)'")
_TALLY = re.compile(r"(?:^| )- (\w+): (\d{1,9})$")
_BAR_TOTAL = re.compile(r"exported \d+/(\d{1,9}) nodes")


@dataclass
class Census:
    """One of Aidge's operator counts."""

    line: int
    counts: dict[str, tuple[int, int]] = field(default_factory=dict)
    """Aidge's type -> how many, and the line that says so."""


@dataclass
class Overview:
    model: str | None = None
    board: str | None = None
    version: str | None = None
    hosted_service: bool = False
    censuses: list[Census] = field(default_factory=list)
    nodes: dict[str, str] = field(default_factory=dict)
    """Name -> ONNX type, from the first graph listing."""
    added_transposes: int = 0

    @property
    def imported(self) -> Census | None:
        """The count of the model as imported, unless the log starts after it."""
        first = self.censuses[0] if self.censuses else None
        return first if first and first.counts and not any(map(is_fused, first.counts)) else None

    def nodes_of(self, op: str) -> list[str]:
        return sorted((name for name, kind in self.nodes.items() if kind == op), key=_natural)


def read_overview(messages: Sequence[Message]) -> Overview:
    overview = Overview()
    _read_listings(messages, overview)
    text = [m.text for m in messages if m.kind is not Kind.PROGRESS and m.text[:5] != "Node("]
    overview.model = next(filter(None, (_first(pattern, text) for pattern in _MODEL)), None)
    overview.board = _first(_BOARD, text)
    overview.hosted_service = any(map(_SERVICE.search, text))
    overview.version = _first(_VERSION, text[::-1])  # the last: pip names the old one first
    if overview.version is None:
        known = (v for v, mark in _FINGERPRINTS.items() if any(map(mark.search, text)))
        overview.version = next(known, "0.9" if overview.hosted_service else None)
    overview.added_transposes = _added_transposes(messages, overview)
    return overview


def stage_reached(messages: Sequence[Message]) -> str | None:
    """The furthest stage, not the last one printed: the two streams arrive in any order."""
    texts = {message.text for message in messages}
    reached = (stage for stage, mark in reversed(_STAGE_MARKS) if any(map(mark.search, texts)))
    return next(reached, None)


def _read_listings(messages: Sequence[Message], overview: Overview) -> None:
    census = None
    for message in messages:
        text = message.text
        if node := _NODE.search(text):
            if node[1] and not overview.censuses:
                overview.nodes.setdefault(node[1], onnx_type(node[2]))
        elif "Native operators:" in text:
            census = Census(message.line)
            overview.censuses.append(census)
        elif "types coverage" in text:
            census = None
        elif census and (tally := _TALLY.search(text)):
            census.counts[tally[1]] = (int(tally[2]), message.line)


def _added_transposes(messages: Sequence[Message], overview: Overview) -> int:
    """The nodes being exported, less those counted before the layout was adapted."""
    totals = (_BAR_TOTAL.search(m.text) for m in messages if m.kind is Kind.PROGRESS)
    total = next(filter(None, totals), None)
    if not (total and overview.censuses and any("[Transpose]" in m.text for m in messages)):
        return 0
    last = overview.censuses[-1]
    if last is overview.imported:  # expanding and fusing change the count too
        return 0
    return max(0, int(total[1]) - sum(count for count, _ in last.counts.values()))


def _first(pattern: re.Pattern[str], texts: Sequence[str]) -> str | None:
    found = next(filter(None, map(pattern.search, texts)), None)
    return next(filter(None, found.groups())) if found else None


def _natural(name: str) -> list[str]:
    return [part.zfill(12) if part.isdigit() else part for part in re.split(r"(\d+)", name)]
