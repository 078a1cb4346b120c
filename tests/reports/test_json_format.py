import json
from dataclasses import replace
from importlib.resources import files
from pathlib import Path

import jsonschema
import numpy as np
import pytest

from doctor.reports.formats.json_format import (
    ReportFormatError,
    lint_to_json,
    report_from_json,
    report_to_json,
)
from doctor.reports.report import OutputError, Unreadable, Verdict, Verification
from doctor.reports.schema import report_schema

SCHEMA = json.loads((files("doctor.reports") / "report.schema.json").read_text())
STORED = Path(__file__).parent / "stored" / "report-v1.json"


def test_a_report_survives_the_round_trip(markup_report):
    assert report_from_json(report_to_json(markup_report)) == markup_report


@pytest.mark.parametrize("error", [float("nan"), float("inf"), np.float32("nan")])
def test_an_error_that_is_not_finite_is_null_and_does_not_pass(report, error):
    check = Verification(1e-3, np.int64(2), binary=(OutputError("y", error, 1e-3),))
    text = report_to_json(replace(report, verification=check))
    document = json.loads(text, parse_constant=pytest.fail)
    assert document["verification"]["binary"][0]["error"] is None
    assert not report_from_json(text).verification.binary[0].passed


def test_a_stored_version_1_report_still_opens():
    stored = report_from_json(STORED.read_bytes())
    assert stored.verdict is Verdict.MISMATCH
    assert stored.fixes[0].added[0].op == "Relu"
    assert stored.verification.binary[1].error == 0.25
    assert stored.origins[0].added
    jsonschema.validate(json.loads(STORED.read_text()), SCHEMA)


def test_fields_added_later_are_skipped(report):
    document = json.loads(report_to_json(report)) | {"energy": 3}
    assert report_from_json(json.dumps(document)) == report


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{", "not valid JSON"),
        ("[]", "not a doctor report"),
        ('{"format_version": "1"}', "not a doctor report"),
        ('{"format_version": 2}', "format_version 2 .* upgrade doctor"),
        ('{"format_version": 1}', "damaged report: model"),
    ],
)
def test_what_is_not_a_report_is_named(text, message):
    with pytest.raises(ReportFormatError, match=message):
        report_from_json(text)


def test_the_published_schema_describes_the_current_fields():
    """Update it with `python -m doctor.reports.schema > reports/report.schema.json`."""
    assert report_schema() == SCHEMA


def test_the_schema_accepts_a_report_and_rejects_a_broken_one(markup_report):
    document = json.loads(report_to_json(markup_report))
    jsonschema.validate(document, SCHEMA)
    for damage in ({"verdict": "fine"}, {"portable": None}, {"fixes": [{"rule": "x"}]}):
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate(document | damage, SCHEMA)


def test_lint_json_is_one_list_of_findings_for_all_models(markup_lint):
    other = replace(markup_lint, model="b.onnx")
    document = json.loads(lint_to_json([markup_lint, other], [Unreadable("c.onnx", "is empty")]))
    assert [f["model"] for f in document["findings"]] == [markup_lint.model] * 3 + ["b.onnx"] * 3
    assert document["findings"][1]["nodes"] == list(markup_lint.findings[1].nodes)
    assert document["findings"][1]["consequence"] == "wrong"
    assert document["errors"] == [{"model": "c.onnx", "message": "is empty"}]


@pytest.mark.parametrize(
    ("portable", "reasons", "portability"),
    [
        (True, [], "yes"),
        (False, ["Sin"], "no"),
        (False, ["skipped, so this is not known"], "not known"),
    ],
)
def test_an_earlier_report_gets_its_portability_and_steps(portable, reasons, portability):
    fix = {"rule": "onnxsim", "treatment": "simplify", "reason": "", "nodes": []}
    stored = {"format_version": 1, "model": "m", "target": "t", "verdict": "verified"}
    stored |= {"portable": portable, "not_portable": reasons, "fixes": [fix]}
    report = report_from_json(json.dumps(stored))
    assert (report.portability, report.steps) == (portability, ("onnxsim",))
