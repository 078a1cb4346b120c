"""However a log was saved, its diagnosis is the same."""

import gzip
import json
import re
import textwrap
import time
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from doctor import explain
from doctor.errors import DoctorError
from doctor.reports.formats.explanation_formats import to_json, to_text
from tests.doctor.logs.sample_logs import MISSING_LRN, SERVICE_LOGS, WRONG_LAYOUT

BAR = " 50%|█████     | 4/8 [00:01<00:01, 4.00it/s]"


def plain(log):
    return re.sub(r"\x1b\[\d+m", "", log)


def each_line(change):
    return lambda log: "".join(f"{change(line)}\n" for line in log.splitlines())


def prefixed(prefix):
    return each_line(lambda line: prefix + line)


def cut_at(width):
    cut = each_line(lambda s: "\n".join(s[i : i + width] for i in range(0, len(s), width)))
    return lambda log: cut(plain(log))


SAME_LINES = {
    "no colours": plain,
    "no escape byte": lambda log: log.replace("\x1b", ""),
    "cat -v": lambda log: log.replace("\x1b", "^["),
    "crlf": lambda log: log.replace("\n", "\r\n"),
    "doubled cr": lambda log: log.replace("\n", "\r\r\n"),
    "cr": lambda log: log.replace("\n", "\r"),
    "utf-8 mark": lambda log: log.encode("utf-8-sig"),
    "utf-16": lambda log: log.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 le, no mark": lambda log: log.encode("utf-16-le"),
    "utf-16 be, no mark": lambda log: log.encode("utf-16-be"),
    "utf-32": lambda log: log.encode("utf-32"),
    "utf-16 appended": lambda log: log[:200].encode() + log[200:].encode("utf-16-le"),
    "utf-16 that starts with a rule": lambda log: ("━" * 80 + "\r" + log).encode("utf-16"),
    "windows-1252": lambda log: log.replace("step", "étape").encode("cp1252"),
    "cp850": lambda log: log.replace("step", "über étape").encode("cp850"),
    "gbk": lambda log: log.replace("step", "步骤").encode("gbk"),
    "a stray byte": lambda log: log.encode() + b"\xff\x81",
    "from a web page": each_line(lambda line: " ".join(line.split()).replace(" ", "\xa0")),
    "github": prefixed("2026-03-01T10:20:30.1234567Z "),
    "gh run view": prefixed("export\tRun the script\t2026-03-01T10:20:30.1234567Z "),
    "gitlab": prefixed("2026-03-01T10:20:30.123456Z 01E "),
    "jenkins": prefixed("[10:20:30] "),
    "syslog": prefixed("Mar  1 10:20:30 pi export.sh[311]: "),
    "docker build": prefixed("#9 12.34 "),
    "docker compose": prefixed("exporter-1  | "),
    "quoted mail": prefixed("> > "),
    "unknown prefix": prefixed("(worker pid=77) "),
    "redrawn bars": prefixed(f"\r{BAR}\r"),
    "bars in the way": prefixed(BAR),
}
OTHER_LINES = {
    "80 columns": cut_at(80),
    "57 columns": cut_at(57),
    "word wrap": lambda log: each_line(lambda s: textwrap.fill(s, 72))(plain(log)),
    "interleaved": lambda log: re.sub(r"(?m)^(?=\[)", "_Conv2D_3_weights (Producer)\n", log),
    "double spaced": lambda log: log.replace("\n", "\n\n"),
}


def gist(explanation):
    findings = [(f.rule, f.fatal, f.nodes, f.detail[:40]) for f in explanation.findings]
    return findings, explanation.model, explanation.board, explanation.stage, explanation.target


@pytest.mark.parametrize("form", [*SAME_LINES, *OTHER_LINES])
def test_the_form_does_not_change_the_diagnosis(form, tmp_path):
    for log in SERVICE_LOGS.values():
        saved = (SAME_LINES | OTHER_LINES)[form](log)
        path = tmp_path / "saved.log"
        path.write_bytes(saved if isinstance(saved, bytes) else saved.encode())
        expected, actual = explain(text=log), explain(path)
        assert gist(actual) == gist(expected)
        if form in SAME_LINES:
            assert actual.findings == expected.findings


@pytest.mark.parametrize("rule", SERVICE_LOGS)
def test_the_tail_is_enough_for_the_fatal_cause(rule):
    tail = "\n".join(SERVICE_LOGS[rule].splitlines()[-3:])
    assert explain(text=tail).findings[0].rule == rule


def test_a_signal_after_the_longest_line_is_not_taken_for_its_wrapped_end():
    log = f"[NOTICE] - {'word ' * 17}end\nSegmentation fault\n"
    assert explain(text=log).findings[0].lines == (2,)


def test_a_line_wrapped_at_a_hyphen_is_rejoined():
    log = (
        "RuntimeError: Cannot generate memory with token-based producer-\n"
        "consumer model for node stem (of type Conv).\n"
    )
    assert explain(text=log).findings[0].nodes == ("stem",)


def test_gzip(tmp_path):
    (tmp_path / "run.log.gz").write_bytes(gzip.compress(MISSING_LRN.encode()))
    assert explain(tmp_path / "run.log.gz").findings == explain(text=MISSING_LRN).findings


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b" \r\n", "is empty"),
        (Random(0).randbytes(9000), "not a text file"),
        (b"PK\x03\x04rest", "zip archive"),
        (gzip.compress(b"some text")[:-9], "damaged gzip"),
    ],
    ids=["empty", "blank", "binary", "zip", "gzip"],
)
def test_unreadable_files_name_the_cause(content, cause, tmp_path):
    (tmp_path / "x.log").write_bytes(content)
    with pytest.raises(DoctorError, match=cause):
        explain(tmp_path / "x.log")


def test_a_failure_in_the_middle_of_100_megabytes_is_found_in_seconds():
    filler = "Processing node: _7_Conv2D_3[Conv2D], with backend: export_cpp]\n"
    count = 50_000_000 // len(filler)
    expected = explain(text=WRONG_LAYOUT).findings[0]
    started = time.process_time()
    found = explain(text=filler * count + WRONG_LAYOUT + filler * count).findings[0]
    assert time.process_time() - started < 15
    assert found.rule == expected.rule
    assert found.lines == tuple(line + count for line in expected.lines)


@pytest.mark.parametrize("unit", ["a", "a.", "[", "1", " ", "Node(name='", "> ", "9%|", "/a"])
def test_repetitive_lines_do_not_stall_the_patterns(unit):
    explain(text=MISSING_LRN)
    line = unit * (1900 // len(unit))
    started = time.process_time()
    explanation = explain(text=f"{line}\nValueError: {line}\n[ERROR] - {line}\n" * 20)
    assert time.process_time() - started < 3
    assert not explanation.recognised


KNOWN_LINES = sorted({line for log in SERVICE_LOGS.values() for line in log.splitlines()})
damaged_lines = st.builds(
    lambda line, at, junk, drop: line[:at] + junk + line[at + drop :],
    st.sampled_from(KNOWN_LINES),
    st.integers(0, 120),
    st.text(max_size=6),
    st.integers(0, 6),
)
lines = st.sampled_from(KNOWN_LINES) | damaged_lines | st.text(max_size=30)


@settings(max_examples=300, deadline=None, database=None)
@given(st.lists(lines, max_size=25).map("\n".join) | st.binary(max_size=200))
def test_any_input_gives_a_printable_explanation(log):
    explanation = explain(text=log)
    assert all(line.isprintable() for line in to_text(explanation).split("\n"))
    findings = json.loads(to_json([explanation], {}))["findings"]
    assert [f["fatal"] for f in findings[1:]] == [False] * len(findings[1:])
    assert explanation.recognised == any(f["fatal"] for f in findings)
