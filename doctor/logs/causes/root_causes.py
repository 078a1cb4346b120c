"""Aidge's last error is often a consequence. These go back from it to what went wrong first."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from doctor.logs.causes.aidge_names import onnx_type
from doctor.logs.causes.clues import Clue, describe
from doctor.logs.causes.integers import with_sizes_in_mind
from doctor.logs.causes.kernel_keys import with_types_read
from doctor.logs.causes.outside_phrases import SET_A_BACKEND
from doctor.logs.causes.overview import Overview
from doctor.logs.text.messages import Kind, Message

_WRONG_SIZE = re.compile(
    r"Wrong input size \(\[(?P<dims>\d{1,9}(?:, \d{1,9})+)\]\) for (?P<type>\w+) operator\. "
    r"Expected dims are \[x, (?P<channels>\d{1,9})"
)
_SIZE_IS_AN_INPUT = re.compile(r"(\w+)_Op: unable to forwardDims\(\) because .* data dependent")
_UNSIZED_NODE = re.compile(r'"([^" ]+) \((\w+)\)"')
_PADDED_CONV_UNSIZED = re.compile(r"token-based .* node _PadConv")
_SHAPE_ARITHMETIC = ("Gather", "Slice", "Squeeze", "Unsqueeze", "Concat", "Reshape")
_LOST_SIZE = ("token-based", "known input rank", "be forwarded", "No input associated")
_SIZE_ERRORS = (
    *_LOST_SIZE,
    *("Wrong number of input features", "does not match input size", "Incompatible"),
    *("Permutation vector", "Not applicable on scalars", "'NoneType' object", "Dimension mismatch"),
)
_SIZE_CONFLICT = re.compile(r"Incomp?atible (?:dimensions|Tensor shape|matrices)|Bad dimension")
_DENSE_MISMATCH = re.compile(r"Wrong number of input features|nbInputFeatures == inChannels")
_UNFUSED_AND_UNSIZED = re.compile(r"token-based .* \(of type (?:Conv[12]D|FC|ReLU)\)")
_QUANTIZER = re.compile(r"(?i)quantize(?:linear|r)\b")
_IN_A_QUANTIZER = re.compile(r"Select input out of range|Not applicable on scalars")
_CHECK_THE_INPUT = "first check that the script gives its input the shape that the model declares"
_IMPORT_ERRORS = ("mandatory input", "No available specs")
_MISPADS = (
    "keeps channels first, Aidge moves them last for its kernel, and the padding then goes on the"
    " wrong axes."
)
_SERVICE_ADVICE = (
    "the service's script is the cause; the next command rewrites the model to get round it, so "
    "upload its fixed.onnx"
)
_OWN_SCRIPT_ADVICE = "give forward_dims() shapes for the model's own inputs only"


def trace_back(
    stop: Clue, messages: Sequence[Message], missing: Sequence[Clue], overview: Overview
) -> Clue:
    if stop.is_vague:
        stop = _before_a_signal(stop, messages)
    stop = with_types_read(stop)
    if stop.outside_advice == SET_A_BACKEND:
        return next((_because_of(each, stop) for each in missing if _names(stop, each)), stop)
    if stop.outside_advice or stop.rule or stop.suspects:
        return stop
    if "(pads) must be of type Int64" in stop.text:
        return _float_pads(stop, overview)
    lacks_a_size = any(words in stop.text for words in _LOST_SIZE) or stop.is_vague
    if lacks_a_size and (wrong_size := _wrong_size(stop, messages, overview)):
        return wrong_size
    for operator in missing:
        if _follows_from(stop, operator):
            return _because_of(operator, stop)
    if overview.hosted_service and _PADDED_CONV_UNSIZED.search(stop.text):
        # Only the log's tail: the line with the wrong size is cut off.
        how = f"The service's script {_MISPADS}"
        words = f"Aidge could not work out a padded convolution's size. {how}"
        return replace(stop, rule="layout-mismatch", words=words, script_advice=_SERVICE_ADVICE)
    if lacks_a_size and (earlier := _computed_size(stop, messages) or _misfit(stop, messages)):
        return earlier
    if _is_a_size_conflict_of_the_trial_run(stop, messages):
        return _with_zero_sizes(stop, sizes_given_as_inputs(messages, "Reshape")[0])
    return with_sizes_in_mind(stop, messages) or _with_the_script_in_mind(stop, messages)


def _because_of(operator: Clue, stop: Clue) -> Clue:
    return replace(operator, quoted=(*operator.quoted, *stop.quoted))


def _names(stop: Clue, operator: Clue) -> bool:
    """An operator that was not imported has no implementation, whatever the script does."""
    return operator.at_import and f" {operator.op}" in stop.text


def _before_a_signal(stop: Clue, messages: Sequence[Message]) -> Clue:
    """Aidge goes on after some of its errors, and then crashes."""
    last = stop.quoted[-1]
    errors = [m for m in messages if m.kind is Kind.ERROR and m.line < last.line]
    earlier = describe(errors[0], []) if errors else None
    if earlier and earlier.outside_advice:
        return replace(earlier, quoted=(errors[0], last))
    is_in_the_export = any("adapt_graph" in message.text for message in messages)
    return replace(stop, likeliest="layout-mismatch") if is_in_the_export else stop


def _computed_size(stop: Clue, messages: Sequence[Message]) -> Clue | None:
    """A size that a node computes is zero to Aidge, which says so for a Slice."""
    empty = [m for m in messages if "empty slice detected" in m.text]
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


def _with_the_script_in_mind(stop: Clue, messages: Sequence[Message]) -> Clue:
    if "mandatory input" in stop.text:
        return replace(stop, likeliest="several-inputs")
    if _DENSE_MISMATCH.search(stop.text):
        return replace(stop, op="Gemm", script_advice=_CHECK_THE_INPUT)
    misfits = (m for m in messages if m.kind is Kind.ERROR and m.text.startswith("Wrong "))
    if (misfit := next(misfits, None)) and _is_before_the_export(misfit, messages):
        return replace(stop, script_advice=_CHECK_THE_INPUT, quoted=(misfit, *stop.quoted))
    if _UNFUSED_AND_UNSIZED.search(stop.text) and not any(m.kind is Kind.NOTICE for m in messages):
        words = "the script plans memory before the sizes of the tensors are known"
        advice = "call graph.forward_dims() with the shape of each input first"
        return replace(stop, words=words, outside_advice=advice, blame="script")
    if any(map(_QUANTIZER.search, (m.text for m in messages))) and _IN_A_QUANTIZER.search(
        stop.text
    ):
        return replace(stop, rule="quantized-operator")
    if "given new shape is" in stop.text:
        return replace(stop, likeliest="data-dependent-shape")
    return stop


def _follows_from(stop: Clue, operator: Clue) -> bool:
    if operator.op == stop.op:
        return True
    if stop.missing_kernel:
        return False
    if operator.at_import:
        return any(error in stop.text for error in (*_SIZE_ERRORS, *_IMPORT_ERRORS))
    return operator.op == "Shape" and any(error in stop.text for error in _SIZE_ERRORS)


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


def _wrong_size(stop: Clue, messages: Sequence[Message], overview: Overview) -> Clue | None:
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
    if overview.version == "0.10" and _is_before_the_export(first, messages) and dims[-1] == wanted:
        words = "the script's input has its channels last, and the model takes them first"
        advice = f"give an input of shape {[dims[0], wanted, *dims[1:-1]]}"
        return replace(traced, words=words, outside_advice=advice, blame="script")
    words = f"{seen}: the channels are on the wrong axis."
    if overview.version == "0.9":
        keeper = "The service's script" if overview.hosted_service else "The script"
        words += f" {keeper} {_MISPADS}"
    words += " No later size can be worked out, hence the memory error."
    advice = _SERVICE_ADVICE if overview.hosted_service else ""
    return replace(traced, rule="layout-mismatch", words=words, script_advice=advice)


def _is_before_the_export(error: Message, messages: Sequence[Message]) -> bool:
    return any(m.line > error.line and "Using adapt_graph" in m.text for m in messages)


def _float_pads(stop: Clue, overview: Overview) -> Clue:
    script = "The service's script" if overview.hosted_service else "The script"
    how = (
        "Aidge splits each padded Conv or pool into a Pad and the operator, leaving the Pad's "
        f"optional inputs open. {script} turns them into float tensors, most likely by giving "
        "forward_dims() a shape for every open input."
    )
    stop = replace(stop, op="Pad", rule="float-pads")
    census = overview.imported
    if census is None:
        words = (
            "A Pad's sizes are float instead of int64. This part of the log does not list the "
            f"model's nodes; if it has no Pad node, it is not at fault. {how}"
        )
        return replace(stop, words=words)
    if "Pad" in census.counts:
        words = (
            "A Pad's sizes are float instead of int64. The model has Pad nodes, which may be the "
            f"cause, but so may the script. {how}"
        )
        return replace(stop, words=words, nodes=tuple(overview.nodes_of("Pad")))
    words = (
        "The model is not at fault: the log lists no Pad node in it "
        f"(operator count at line {census.line}). {how}"
    )
    advice = _SERVICE_ADVICE if overview.hosted_service else _OWN_SCRIPT_ADVICE
    return replace(stop, words=words, script_advice=advice, blame="script")
