import os
import re
import shutil
import subprocess
from dataclasses import replace
from html.parser import HTMLParser

import pytest

from doctor.reports.drawing import MAX_NODES, draw
from doctor.reports.formats.html_page import report_to_html
from doctor.reports.report import Report, Verdict
from doctor.rules.records import NodeSketch


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.structure, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.structure.append((tag, [name for name, _ in attributes]))

    def handle_data(self, data):
        self.text += data + " "


def test_the_page_holds_every_part_of_the_report(report):
    text = " ".join(Page(report_to_html(report)).text.split())
    for part in (
        "mismatch net output net differs",
        "wrong clip-bounds-ignored No clip",
        "What to do: net",
        "net binary, emulated 0.25 0.001 over",
        "relus, changes rounding",
        "Clip 1 0",
        "RAM 4.0 KiB flash 3.0 MiB multiply-accumulates 1,200,000",
        "Over budget",
        "The failure starts at net",
        "doctor 0.1.0",
        "--name net --shape net=1,3 --bgr",
        "net (net, Cortex-A76) 41.5 ms 44 ms not measured",
        "this machine (Xeon) 2 ms 2.2 ms 4 ms 0.50x",
        "1 Conv net 1.5 ms 2.0 KiB 64 B",
    ):
        assert part in text


def test_only_a_program_that_may_be_used_comes_with_its_calling_example(report):
    assert "net_run" not in report_to_html(report)
    html = report_to_html(replace(report, verdict=Verdict.VERIFIED))
    assert "void net_run(void);" in html and "int main(void)\n{\n}" in html
    assert "doctor bench DIR --on USER@HOST" in html


def test_a_report_with_nothing_measured_claims_nothing():
    bare = Report(model="m", target="t", verdict=Verdict.BLOCKED, portable=False)
    assert "Nothing was compared" in Page(report_to_html(bare)).text


def test_names_add_no_markup_and_the_page_fetches_nothing(report, markup_report):
    html = report_to_html(markup_report)
    assert Page(html).structure == Page(report_to_html(report)).structure
    assert "<script>document.title" in Page(html).text
    assert not re.search(r'src=["\']|href="[^#]|url\([^#]|@import', html)


def test_chromium_shows_2000_fixes_and_runs_no_name(markup_report, tmp_path):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("needs chromium")
    page = tmp_path / "report.html"
    page.write_text(report_to_html(replace(markup_report, fixes=markup_report.fixes * 2000)))
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
    flags += ["--disable-background-networking", "--disable-component-update"]
    flags += ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    command = [chromium, *flags, f"--user-data-dir={tmp_path}/profile", "--dump-dom", page.as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    assert "<title>mismatch: " in dom
    assert dom.count('<li class="fix">') == 2000
    assert dom.count("<svg width=") - 1 == 2  # fixes of one form share their two drawings
    assert not {"script", "img"} & {tag for tag, _ in Page(dom).structure}


def test_a_drawing_runs_left_to_right_in_any_listed_order():
    nodes = [
        NodeSketch("add", "Add", ("a", "b"), ("y",)),
        NodeSketch("relu", "Relu", ("x",), ("a",)),
        NodeSketch("exp", "Exp", ("x",), ("b",)),
    ]
    add, relu, exp = draw(nodes).boxes
    assert relu.x == exp.x and relu.y != exp.y and relu.right < add.x


def test_a_large_fix_is_drawn_in_part():
    chain = [NodeSketch(f"n{i}", "Relu", (f"t{i}",), (f"t{i + 1}",)) for i in range(500)]
    drawing = draw(chain)
    assert (len(drawing.boxes), drawing.left_out) == (MAX_NODES, 500 - MAX_NODES)
