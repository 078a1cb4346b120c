import io
from dataclasses import replace
from pathlib import Path

from doctor.reports.formats.terminal import fix_summary, fix_table, lint_text, wants_color
from doctor.reports.report import LintReport, OutputError, Unreadable, Verification
from doctor.rules.records import Consequence, Finding


def test_lint_groups_a_rules_findings_under_one_diagnosis():
    findings = tuple(
        Finding("clip-bounds-ignored", Consequence.WRONG, (f"Clip_{i}",), "Bounds are ignored")
        for i in range(35)
    )
    text = lint_text([LintReport(model="m.onnx", target="aidge-0.10", findings=findings)])
    assert text.splitlines() == [
        "wrong[clip-bounds-ignored]: 35 nodes would export, compile and compute wrong numbers",
        "  --> m.onnx: Clip_0, Clip_1, Clip_2 and 32 more",
        "   = why: Bounds are ignored",
        "   = fix: `doctor fix` repairs this; more in `doctor explain clip-bounds-ignored`",
        "",
        "m.onnx: 35 wrong (target aidge-0.10)",
    ]


def test_lint_puts_the_worst_first_and_promises_no_repair_of_a_blocker(report):
    text = lint_text([LintReport(model="m", target="t", findings=report.findings)])
    wrong, fails, waste, _ = text.split("\n\n")
    assert wrong.startswith("wrong[") and "= source: net" in wrong
    assert fails.startswith("fails[") and "= help: net" in fails and "cannot repair" in fails
    assert waste.startswith("waste[")


def test_names_cannot_start_a_line_or_send_an_escape(markup_report, markup_lint):
    bad = Unreadable(markup_report.model, markup_report.reason)
    for text in (
        lint_text([markup_lint]),
        fix_summary(markup_report, Path(markup_report.model)),
        fix_table([(markup_report, Path(markup_report.model)), (bad, None)]),
    ):
        assert r"\n::error::x\r\x1b[2J\u202e" in text
        assert all(line.isprintable() and not line.startswith("::") for line in text.split("\n"))


def test_the_summary_says_what_was_wrong_what_was_done_and_where_it_is(report):
    text = fix_summary(report, Path("out"))
    assert "wrong  clip-bounds-ignored  1 node" in text
    assert "1 rewrite by 1 rule; 3 nodes became 2" in text
    assert "the binary, emulated: error 0.25 on net, OVER the tolerance of 0.001" in text
    assert "RAM is 4,096 bytes and the limit is 1,024; largest tensors: net (2.0 KiB)" in text
    assert "out/: fixed.onnx, cpp/" in text
    assert text.endswith("mismatch: net: output net differs\n")


def test_the_summary_shows_a_failed_output_before_a_larger_error_that_passed(report):
    outputs = (OutputError("half", 0.005, 0.01), OutputError("float", 0.002, 0.001))
    text = fix_summary(replace(report, verification=Verification(0.01, 1, binary=outputs)))
    assert "error 0.002 on float, OVER" in text


def test_the_summary_stays_short_however_much_was_found(report):
    findings = tuple(
        Finding(f"rule-{i % 50}", Consequence.WRONG, (f"n{i}",), "") for i in range(2000)
    )
    text = fix_summary(replace(report, findings=findings, fixes=report.fixes * 2000))
    assert len(text.splitlines()) < 25
    assert "and 42 more rules" in text


def test_a_batch_has_one_row_for_each_model(report):
    text = fix_table([(report, Path("out")), (Unreadable("b.onnx", "b.onnx: is empty"), None)])
    lines = text.splitlines()
    assert lines[1].split() == ["net", "mismatch", "1", "0.25", "no", "out"]
    assert lines[2].split()[:2] == ["b.onnx", "error"]
    assert lines[-1] == "b.onnx: is empty"


def test_color_needs_a_terminal_and_obeys_no_color(report, monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    assert wants_color(Terminal()) and not wants_color(io.StringIO())
    assert "\x1b[1;31mmismatch\x1b[0m" in fix_summary(report, color=True)
    monkeypatch.setenv("NO_COLOR", "1")
    assert not wants_color(Terminal())
