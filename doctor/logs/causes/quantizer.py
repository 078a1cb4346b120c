"""Failures of Aidge's own quantizer, and of what a script then does with its result."""

import re
from collections.abc import Sequence
from dataclasses import replace

from doctor.logs.causes.aidge_names import onnx_type
from doctor.logs.causes.clues import Clue
from doctor.logs.causes.phrases import Phrase
from doctor.logs.text.messages import Kind, Message

WAY_ROUND = "--quantize int8 --inputs SAMPLES"
_ADVICE = "`doctor fix --quantize int8` quantizes without Aidge's quantizer, and measures the loss"
_ITS_TRACE = re.compile(r"QUANT PTQ|quantize_network|set_to_q(?:dq|op)|_ProducerScaling|/PTQ/")
_NO_EQUALISING = "equalize=False leaves that step out"
_SIZES_FIRST = "run the float graph once before quantizing, so that it knows its sizes"

_REFUSALS = (
    Phrase(r"GraphView can't be quantized(?: : node type (?P<type>\w+))?",
           "Aidge's quantizer does not know {op}. It only logs that, and leaves the graph float"),
    Phrase(r"CheckPrecisionTag\(\).*has no attribute precision",
           "the script never told Aidge's quantizer which precision each node is to have",
           advice="call auto_assign_node_precision() first"),
    Phrase(r"Channel-wise PTQ is not yet supported for nodes of type (?P<type>\w+)",
           "Aidge's quantizer has no scale for each channel of {op} nodes"),
)  # fmt: skip
"""It logs these and returns, so whatever fails later only follows from them."""

_OWN_ERRORS = (
    Phrase(r"getRawInput\(\): (?P<type>\w+) operator has only 2 input",
           "Aidge's quantizer takes each {op} with a constant for a layer with weights, and its "
           "equalising asks for a bias that {op} does not have", advice=_NO_EQUALISING),
    Phrase(r"CLE: unexpected dimensions",
           "Aidge's quantizer equalises two layers whose channels do not correspond, as after a "
           "Concat, Slice or Reshape", advice=_NO_EQUALISING),
    Phrase(r"getAffineDataNode\(\).* node (?P<node>\S*)\[(?P<type>\w+)\]",
           "Aidge's quantizer needs a node before each {op} with a constant, and this one reads "
           "the model's input"),
    Phrase(r"No [Nn]ode named (?P<node>\S*_ProducerScaling\w*)",
           "Aidge's quantizer has lost track of a node that it added to scale some weights"),
    Phrase(r"Cannot treat operator of type (?P<type>\w+)",
           "Aidge cannot write a quantized {op} node as Q/DQ"),
    Phrase(r"was expected to have a Quantizer",
           "Aidge writes Q/DQ only for a graph that has a quantizer before each input and weight",
           advice="quantize with fake_quantize=True, fold_graph=False and rescale_inputs=True"),
)  # fmt: skip

_ERRORS_WITHIN = (
    Phrase(r"_M_range_check|map::at|Tensor::get<>.*out of range",
           "Aidge's quantizer looks for an axis, a channel or an input that one of the layers "
           "does not have"),
    Phrase(r"(?:qdq|qop)\.py", "Aidge cannot write this quantized graph as ONNX"),
    Phrase(r"should be associated with a Tensor",
           "Aidge's quantizer calibrates only the first input, and the model has several"),
)  # fmt: skip

# By the last step that it announced, for an error that says little.
_STEPS = (
    Phrase(r"Network is quantized",
           "Aidge quantized the graph, and cannot run or export the mix of integers and floats "
           "that it made"),
    Phrase(r"Computing the value ranges",
           "Aidge's quantizer runs the float graph to calibrate it, and that run fails"),
    Phrase(r"Inserting the scaling nodes",
           "Aidge's quantizer failed while it added scales, as channel_wise=True does on a graph "
           "whose sizes are not known yet", advice=_SIZES_FIRST),
    Phrase(r"Cross-Layer Equalization", "Aidge's quantizer failed while it equalised the layers",
           advice=_NO_EQUALISING),
    Phrase(r"QUANT PTQ|quantize_network", "Aidge's quantizer failed on this graph"),
)  # fmt: skip


def quantizers_failure(messages: Sequence[Message], endings: Sequence[Clue]) -> Clue | None:
    """None if the run failed before the quantizer, or for the machine's sake."""
    for message in messages:
        if clue := _first_of(_REFUSALS, Clue(message.text, (message,))):
            return clue
    for ending in endings:
        if clue := _first_of(_OWN_ERRORS, ending):
            return clue
    if not endings or endings[0].blame == "machine":
        return None
    ending = endings[0]
    before = [message for message in messages if message.line <= ending.quoted[-1].line]
    if not any(_ITS_TRACE.search(message.text) for message in before):
        return None
    return _first_of(_ERRORS_WITHIN, ending) or _by_its_step(ending, before)


def _by_its_step(ending: Clue, before: Sequence[Message]) -> Clue | None:
    announced = [message.text for message in before if message.kind is not Kind.PROGRESS]
    step = next((step for step in _STEPS if any(map(step.search, announced))), None)
    is_after = step is _STEPS[0]
    if step is None or (is_after and ending.blame == "script"):
        return None
    detail = ending.words if not ending.is_vague else ""
    clue = _blamed(step, ending, f"{step.words}: {detail}" if detail else step.words)
    return replace(clue, outside_advice=_with_the_way_round(step.advice or ending.outside_advice))


def _first_of(phrases: Sequence[Phrase], clue: Clue) -> Clue | None:
    for phrase in phrases:
        if match := phrase.search(clue.text):
            fields = match.groupdict()
            op = onnx_type(fields["type"]) if fields.get("type") else None
            clue = replace(clue, op=op, nodes=(fields["node"],) if fields.get("node") else ())
            return _blamed(phrase, clue, phrase.words.format(op=op or "one of the operators"))
    return None


def _blamed(phrase: Phrase, clue: Clue, words: str) -> Clue:
    advice = _with_the_way_round(phrase.advice)
    return replace(
        clue, words=words, outside_advice=advice, blame="model", is_of_the_quantizer=True
    )


def _with_the_way_round(advice: str) -> str:
    return f"{advice}. Or {_ADVICE}" if advice else _ADVICE
