import json
import re
from dataclasses import replace
from urllib.parse import unquote

from markdown_it import MarkdownIt

from doctor.reports.formats.annotations import lint_to_annotations
from doctor.reports.formats.markdown import lint_to_markdown, report_to_markdown
from doctor.reports.formats.sarif import lint_to_sarif
from doctor.reports.report import Unreadable

BAD = Unreadable("empty.onnx", "empty.onnx: is empty")


def test_sarif_ties_each_result_to_its_rule_file_and_nodes(markup_lint):
    document = json.loads(lint_to_sarif([markup_lint], [BAD], version="1.2"))
    (run,) = document["runs"]
    assert document["version"] == "2.1.0"
    assert [result["level"] for result in run["results"]] == ["note", "error", "error"]
    for result, finding in zip(run["results"], markup_lint.findings, strict=True):
        assert run["tool"]["driver"]["rules"][result["ruleIndex"]]["id"] == finding.rule
        (location,) = result["locations"]
        uri = location["physicalLocation"]["artifactLocation"]["uri"]
        assert re.fullmatch(r"[\w%./]+", uri, re.ASCII) and unquote(uri) == markup_lint.model
        assert location["logicalLocations"] == [{"name": finding.nodes[0]}]
    assert not run["invocations"][0]["executionSuccessful"]


def test_sarif_has_what_github_requires(markup_lint):
    def results(findings):
        report = replace(markup_lint, findings=findings)
        return json.loads(lint_to_sarif([report], version="1"))["runs"][0]["results"]

    twice = results(markup_lint.findings * 2)
    assert len({result["partialFingerprints"]["primaryLocationLineHash"] for result in twice}) == 6
    (alone,) = results([replace(markup_lint.findings[1], detail="other weights")])
    assert alone["partialFingerprints"] == twice[1]["partialFingerprints"]
    region = alone["locations"][0]["physicalLocation"]["region"]
    assert region.keys() == {"startLine", "startColumn", "endLine", "endColumn"}


def test_a_name_is_no_link_or_placeholder_in_sarif(markup_lint):
    (run,) = json.loads(lint_to_sarif([markup_lint], version="1"))["runs"]
    text = run["results"][1]["message"]["text"]
    assert "{{0}}" in text and "](" not in text and text.isprintable()


def test_each_annotation_is_one_line(markup_lint):
    lines = lint_to_annotations([markup_lint], [BAD]).splitlines()
    assert [line.split()[0] for line in lines] == ["::error"] * 3 + ["::notice"]
    assert lines[1].startswith("::error file=my models/é%2C1%3A.onnx,title=wrong[clip-bounds-ign")
    assert "%250A" in lines[1]


def tags(markdown):
    return re.findall(r"<(\w+)", MarkdownIt("commonmark").enable("table").render(markdown))


def test_names_add_no_markup_to_markdown(report, markup_report, markup_lint):
    assert tags(report_to_markdown(markup_report)) == tags(report_to_markdown(report))
    plain = replace(markup_lint, findings=report.findings, notes=report.notes)
    assert tags(lint_to_markdown([markup_lint], [BAD])) == tags(lint_to_markdown([plain], [BAD]))
    assert "@you" not in report_to_markdown(replace(report, reason=markup_report.reason))


def test_markdown_fits_in_a_comment(report):
    fixes = tuple(replace(report.fixes[0], rule=f"rule-{i}") for i in range(2000))
    text = report_to_markdown(replace(report, fixes=fixes, findings=report.findings * 2000))
    assert text.startswith("### `net`: mismatch")
    assert "2,000 fixes" in text and "| `net` | binary, emulated | 0.25 **over** | 0.001 |" in text
    assert len(text) < 65_536
