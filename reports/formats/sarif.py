"""Findings as SARIF 2.1.0, for code scanning services and editors."""

import hashlib
import json
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Any
from urllib.parse import quote

from doctor.reports.report import LintReport, Unreadable
from doctor.reports.wording import name_list, printable, shorten
from doctor.rules.records import Finding

_LEVELS = {"wrong": "error", "fails": "error", "unknown": "warning", "waste": "note"}
_LONGEST_DESCRIPTION = 1000  # GitHub takes 1,024 characters


def lint_to_sarif(
    reports: Sequence[LintReport],
    unreadable: Sequence[Unreadable] = (),
    *,
    version: str,
    reasons: Mapping[str, str] = MappingProxyType({}),
    lenient: Collection[str] = (),
) -> str:
    """`version` is doctor's own, and `reasons` has each rule's explanation.

    In the `lenient` models, only a blocker is an error.
    """
    findings = (finding for report in reports for finding in report.findings)
    rules = {f.rule: _rule(f, reasons.get(f.rule, "")) for f in findings}
    index = {name: position for position, name in enumerate(rules)}
    notifications = [
        {"level": "error", "message": _message(bad.message), "locations": [_location(bad.model)]}
        for bad in unreadable
    ]
    run = {
        "tool": {"driver": {"name": "doctor", "version": version, "rules": list(rules.values())}},
        "invocations": [
            {"executionSuccessful": not unreadable, "toolExecutionNotifications": notifications}
        ],
        "results": [
            _result(finding, report.model, index[finding.rule], identity, report.model in lenient)
            for report in reports
            for finding, identity in zip(report.findings, _identities(report), strict=True)
        ],
    }
    schema = "https://json.schemastore.org/sarif-2.1.0.json"
    return json.dumps({"$schema": schema, "version": "2.1.0", "runs": [run]}, indent=1) + "\n"


def _identities(report: LintReport) -> list[str]:
    """The same for a finding after the model is trained again, and different for any two."""
    seen: Counter[str] = Counter()
    identities = []
    for finding in report.findings:
        place = json.dumps([Path(report.model).as_posix(), finding.rule, finding.nodes])
        seen[place] += 1
        identities.append(f"{hashlib.sha256(place.encode()).hexdigest()[:16]}:{seen[place]}")
    return identities


def _rule(finding: Finding, why: str) -> dict[str, Any]:
    return {
        "id": finding.rule,
        "shortDescription": _message(finding.summary),
        "fullDescription": _message(shorten(f"{finding.summary}. {why}", _LONGEST_DESCRIPTION)),
        "help": _message(f"Run `doctor explain {finding.rule}`."),
        "defaultConfiguration": {"level": _LEVELS[finding.consequence]},
    }


def _result(
    finding: Finding, model: str, rule_index: int, identity: str, is_lenient: bool
) -> dict[str, Any]:
    passes = is_lenient and finding.consequence.is_error and not finding.blocker
    place = f"{name_list(finding.nodes)}: " if finding.nodes else ""
    parts = (finding.summary, finding.detail, finding.source, finding.advice)
    location = _location(model)
    location["logicalLocations"] = [{"name": node} for node in dict.fromkeys(finding.nodes)]
    return {
        "ruleId": finding.rule,
        "ruleIndex": rule_index,
        "level": "warning" if passes else _LEVELS[finding.consequence],
        "message": _message(place + "; ".join(part.rstrip(".") for part in parts if part)),
        "locations": [location],
        "partialFingerprints": {"primaryLocationLineHash": identity},
        "properties": {
            "consequence": finding.consequence,
            "nodes": finding.nodes,
            "blocker": finding.blocker,
        },
    }


def _location(model: str) -> dict[str, Any]:
    path = Path(model)
    uri = path.as_uri() if path.is_absolute() else quote(path.as_posix(), errors="surrogateescape")
    # A model has no lines, but GitHub shows only results that have one.
    region = {"startLine": 1, "startColumn": 1, "endLine": 1, "endColumn": 2}
    return {"physicalLocation": {"artifactLocation": {"uri": uri}, "region": region}}


def _message(text: str) -> dict[str, str]:
    """Even in plain text, SARIF reads `{0}` as a placeholder and `[a](b)` as a link."""
    return {"text": printable(text).replace("{", "{{").replace("}", "}}").replace("](", "] (")}
