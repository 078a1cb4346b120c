"""Failures of which the script that drives Aidge is, or may be, the cause."""

import re
from collections.abc import Sequence
from dataclasses import replace

from doctor.logs.causes.clues import Clue
from doctor.logs.causes.overview import Overview
from doctor.logs.text.messages import Kind, Message

_PADDED_CONV_UNSIZED = re.compile(r"token-based .* node _PadConv")
_DENSE_MISMATCH = re.compile(r"Wrong number of input features|nbInputFeatures == inChannels")
_IN_THE_ADAPTATION = re.compile(r'adapt_graph\w*\.py", line')
_UNFUSED_AND_UNSIZED = re.compile(r"token-based .* \(of type (?:Conv[12]D|FC|ReLU)\)")
_CHECK_THE_INPUT = "first check that the script gives its input the shape that the model declares"
MISPADS = (
    "keeps channels first, Aidge moves them last for its kernel, and the padding then goes on the"
    " wrong axes."
)
SERVICE_ADVICE = (
    "the service's script is the cause; the next command rewrites the model to get round it, so "
    "upload its fixed.onnx"
)
_OWN_SCRIPT_ADVICE = "give forward_dims() shapes for the model's own inputs only"


def with_the_script_in_mind(stop: Clue, messages: Sequence[Message]) -> Clue | None:
    if _DENSE_MISMATCH.search(stop.text) and _IN_THE_ADAPTATION.search(stop.text):
        return replace(stop, op="Gemm", likeliest="layout-mismatch")  # its sizes fitted before
    if _DENSE_MISMATCH.search(stop.text):
        return replace(stop, op="Gemm", script_advice=_CHECK_THE_INPUT)
    misfits = (m for m in messages if m.kind is Kind.ERROR and m.text.startswith("Wrong "))
    if (misfit := next(misfits, None)) and is_before_the_export(misfit, messages):
        return replace(stop, script_advice=_CHECK_THE_INPUT, quoted=(misfit, *stop.quoted))
    if _UNFUSED_AND_UNSIZED.search(stop.text) and not any(m.kind is Kind.NOTICE for m in messages):
        words = "the script plans memory before the sizes of the tensors are known"
        advice = "call graph.forward_dims() with the shape of each input first"
        return replace(stop, words=words, outside_advice=advice, blame="script")
    return None


def mispadded_by_the_service(stop: Clue, overview: Overview) -> Clue | None:
    """For a log's tail, from which the line with the wrong size is cut off."""
    if not overview.hosted_service or not _PADDED_CONV_UNSIZED.search(stop.text):
        return None
    words = f"Aidge could not work out a padded convolution's size. The service's script {MISPADS}"
    return replace(stop, rule="layout-mismatch", words=words, script_advice=SERVICE_ADVICE)


def is_before_the_export(error: Message, messages: Sequence[Message]) -> bool:
    return any(m.line > error.line and "Using adapt_graph" in m.text for m in messages)


def float_pads(stop: Clue, overview: Overview) -> Clue:
    script = "The service's script" if overview.hosted_service else "The script"
    how = (
        "Aidge splits each padded Conv or pool into a Pad and the operator, leaving the Pad's "
        f"optional inputs open. {script} turns them into float tensors, most likely by giving "
        "forward_dims() a shape for every open input. A set_datatype() on the whole graph also "
        "makes floats of a Pad's sizes."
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
    advice = SERVICE_ADVICE if overview.hosted_service else _OWN_SCRIPT_ADVICE
    return replace(stop, words=words, script_advice=advice, blame="script")
