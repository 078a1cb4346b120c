"""Once Aidge has lost one tensor's size it knows none after it. These find that first one."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from doctor.logs.causes.aidge_names import onnx_type
from doctor.logs.causes.clues import Clue, describe
from doctor.logs.causes.overview import Overview
from doctor.logs.causes.script_faults import MISPADS, SERVICE_ADVICE, is_before_the_export
from doctor.logs.text.messages import Kind, Message

_WRONG_SIZE = re.compile(
    r"Wrong input size \(\[(?P<dims>\d{1,9}(?:, \d{1,9})+)\]\) for (?P<type>\w+) operator\. "
    r"Expected dims are \[x, (?P<channels>\d{1,9})"
)
_SIZE_IS_AN_INPUT = re.compile(r"(\w+)_Op: unable to forwardDims\(\) because .* data dependent")
_UNSIZED_NODE = re.compile(r'"([^" ]+) \((\w+)\)"')
_SHAPE_ARITHMETIC = ("Gather", "Slice", "Squeeze", "Unsqueeze", "Concat", "Reshape")
LOST_SIZE = ("token-based", "known input rank", "be forwarded", "No input associated")
_ZERO_SIZE = re.compile(r"empty slice detected|Resizing tensor with \[0(, 0)+\]")
_SIZE_CONFLICT = re.compile(r"Incomp?atible (?:dimensions|Tensor shape|matrices)|Bad dimension")


def where_sizes_were_lost(stop: Clue, messages: Sequence[Message]) -> Clue | None:
    if lacks_a_size(stop):
        return _computed_size(stop, messages) or _misfit(stop, messages)
    if _is_a_size_conflict_of_the_trial_run(stop, messages):
        return _with_zero_sizes(stop, sizes_given_as_inputs(messages, "Reshape")[0])
    return None


def lacks_a_size(stop: Clue) -> bool:
    """A crash may be for that reason too."""
    return stop.is_vague or any(words in stop.text for words in LOST_SIZE)


def _computed_size(stop: Clue, messages: Sequence[Message]) -> Clue | None:
    """A size that a node computes is zero to Aidge, which says so for a Slice or a Resize."""
    empty = [m for m in messages if _ZERO_SIZE.search(m.text)]
    signs = empty or sizes_given_as_inputs(messages, stop.op or "")
    return _with_zero_sizes(stop, signs[0]) if signs else None


def _with_zero_sizes(stop: Clue, sign: Message) -> Clue:
    words = f"{stop.words} The model computes a size while it runs, which Aidge takes to be zero."
    return replace(
        stop,
        text=f"{sign.text}\n{stop.text}",
        words=words.strip(),
        quoted=(sign, *stop.quoted),
        likeliest="data-dependent-shape",
    )


def _is_a_size_conflict_of_the_trial_run(stop: Clue, messages: Sequence[Message]) -> bool:
    """Layouts are not changed before the export itself, so they cannot be the cause there."""
    is_conflict = _SIZE_CONFLICT.search(stop.text)
    is_adapted = any("adapt_graph" in message.text for message in messages)
    return bool(is_conflict and not is_adapted and sizes_given_as_inputs(messages, "Reshape"))


def _misfit(stop: Clue, messages: Sequence[Message]) -> Clue | None:
    """Aidge goes on after a node whose input does not fit, and knows no size from there on."""
    errors = (m for m in messages if m.kind is Kind.ERROR and m.text.startswith("Wrong input"))
    if (error := next(errors, None)) is None:
        return None
    earlier = describe(error, [])
    words = f"{earlier.words} No later size can be worked out."
    return replace(earlier, words=words, quoted=(error, *stop.quoted))


def shape_chain(shape: Clue, messages: Sequence[Message]) -> Clue:
    """Widens a missing Shape kernel to the arithmetic that follows from it."""
    chain = list(_unsized_nodes(messages, _SHAPE_ARITHMETIC))
    return replace(
        shape,
        rule="data-dependent-shape",
        words="The model computes a shape while it runs, starting at a Shape node. Aidge has no "
        "kernel for that and needs every size before it writes any code.",
        nodes=tuple(dict.fromkeys([*shape.nodes, *chain])),
    )


def sizes_given_as_inputs(messages: Sequence[Message], op: str) -> list[Message]:
    """Aidge's warnings that it could not tell a node's output size from attributes alone."""
    warnings = ((m, _SIZE_IS_AN_INPUT.search(m.text)) for m in messages if "_Op: un" in m.text)
    return [message for message, found in warnings if found and onnx_type(found[1]) == op]


def _unsized_nodes(messages: Sequence[Message], ops: Sequence[str]) -> Iterator[str]:
    listing = next((m.text for m in messages if "compute output dims for nodes" in m.text), "")
    nodes = _UNSIZED_NODE.findall(listing)
    return (name for op in ops for name, kind in nodes if kind == op)


def wrong_size_of_a_convolution(
    stop: Clue, messages: Sequence[Message], overview: Overview
) -> Clue | None:
    errors = [(m, found) for m in messages if (found := _WRONG_SIZE.search(m.text))]
    if not errors:
        return None
    first, found = errors[0]
    dims, wanted = [int(size) for size in found["dims"].split(",")], int(found["channels"])
    traced = replace(
        stop,
        op="Conv",
        is_vague=False,
        quoted=(first, *stop.quoted),
        also_lines=tuple(message.line for message, _ in errors),
    )
    seen = f"A convolution over {wanted} channels is handed a tensor of shape {dims}"
    multiplies = "DepthWise" in found["type"] and dims[1] > 0 and wanted % dims[1] == 0
    # When the layout is at fault, the channels turn up on another axis, perhaps padded.
    channels_moved = any(wanted <= size <= wanted + 16 for size in dims[2:])
    if multiplies and not (channels_moved and overview.version == "0.9"):
        words = f"{seen}: Aidge took a depthwise Conv's output channels for its input's."
        return replace(traced, rule="grouped-convolution", words=words)
    if overview.version == "0.10" and is_before_the_export(first, messages) and dims[-1] == wanted:
        words = "the script's input has its channels last, and the model takes them first"
        advice = f"give an input of shape {[dims[0], wanted, *dims[1:-1]]}"
        return replace(traced, words=words, outside_advice=advice, blame="script")
    words = f"{seen}: the channels are on the wrong axis."
    if overview.version == "0.9":
        keeper = "The service's script" if overview.hosted_service else "The script"
        words += f" {keeper} {MISPADS}"
    words += " No later size can be worked out, hence the memory error."
    advice = SERVICE_ADVICE if overview.hosted_service else ""
    return replace(traced, rule="layout-mismatch", words=words, script_advice=advice)
