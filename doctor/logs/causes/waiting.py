"""The failures that would come next, once the fatal one is cured."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from doctor.logs.causes.aidge_names import onnx_type
from doctor.logs.causes.attribution import kernel_rules, rules_for, to_finding
from doctor.logs.causes.clues import Evidence
from doctor.logs.causes.overview import Overview
from doctor.logs.causes.root_causes import sizes_given_as_inputs
from doctor.logs.text.messages import Message
from doctor.reports.explanation import LogFinding
from doctor.rules.records import Consequence
from doctor.rules.targets.target import Target


def waiting_findings(
    fatal: Evidence | None,
    missing: Sequence[Evidence],
    messages: Sequence[Message],
    overview: Overview,
    target: Target,
) -> list[LogFinding]:
    known = [fatal, *missing] if fatal else list(missing)
    explained_nodes = {name for e in known if e.op == "Shape" for name in e.nodes}
    # A Gather that only picks from a Shape goes away with it.
    pending = [
        operator
        for operator in missing
        if not (fatal and fatal.missing_kernel and operator.op == fatal.op)
        and (operator.op == "Shape" or not _follows_shape(operator, known, explained_nodes))
    ]
    pending += _listed_without_kernel(overview, target, {evidence.op for evidence in known})
    pending = [_with_size_warnings(evidence, messages) for evidence in pending]
    findings = [
        to_finding(evidence, rules_for(evidence, target), fatal=False) for evidence in pending
    ]
    doubts = [*_dequantizers(overview)]
    if not any(evidence.op == "Shape" for evidence in known):
        doubts += _reshapes(messages, overview)
    for doubt in doubts:
        finding = to_finding(doubt, rules_for(doubt, target), fatal=False)
        findings.append(replace(finding, consequence=Consequence.UNKNOWN))
    return findings


def _follows_shape(operator: Evidence, known: Sequence[Evidence], chain: set[str]) -> bool:
    if not any(evidence.op == "Shape" for evidence in known):
        return False
    unnamed = all(name.startswith("_") for name in operator.nodes)
    return operator.op == "Gather" and (unnamed or chain.issuperset(operator.nodes))


def _with_size_warnings(evidence: Evidence, messages: Sequence[Message]) -> Evidence:
    warnings = sizes_given_as_inputs(messages, evidence.op or "")
    if not warnings:
        return evidence
    return replace(
        evidence,
        text=f"{evidence.text}\n{warnings[0].text}",
        words=f"{evidence.words} Its sizes are also an input, which Aidge treats as unknown.",
        also_lines=(*evidence.also_lines, *(message.line for message in warnings)),
    )


def _listed_without_kernel(
    overview: Overview, target: Target, reported: set[str | None]
) -> Iterator[Evidence]:
    """From the last count, because the passes before it remove some operators."""
    counts = overview.censuses[-1].counts if overview.censuses else {}
    for aidge_type, (count, line) in counts.items():
        op = onnx_type(aidge_type)
        if op not in reported and kernel_rules(op, target):
            yield Evidence(
                text="",
                quoted=(),
                words=f"The graph has {count} {op} node{'s' * (count != 1)}, which this Aidge "
                "cannot export.",
                op=op,
                nodes=tuple(overview.nodes_of(op)),
                missing_kernel=True,
                also_lines=(line,),
            )


def _dequantizers(overview: Overview) -> Iterator[Evidence]:
    counts = overview.imported.counts if overview.imported else {}
    if "Dequantizer" in counts and "Quantizer" not in counts:
        yield Evidence(
            text="",
            quoted=(),
            words="Weights pass through DequantizeLinear, which would run at every inference.",
            op="DequantizeLinear",
            nodes=tuple(overview.nodes_of("DequantizeLinear")),
            rule="dequantized-weights",
            also_lines=(counts["Dequantizer"][1],),
        )


def _reshapes(messages: Sequence[Message], overview: Overview) -> Iterator[Evidence]:
    if warnings := sizes_given_as_inputs(messages, "Reshape"):
        yield Evidence(
            text="",
            quoted=tuple(warnings),
            words="A Reshape takes its shape as an input. That is harmless if it is a constant, "
            "which the log does not show.",
            op="Reshape",
            nodes=tuple(overview.nodes_of("Reshape")),
            rule="data-dependent-shape",
        )
