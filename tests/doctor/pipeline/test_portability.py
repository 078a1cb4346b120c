"""The run through Aidge decides portability, and nothing else."""

import json
import logging
import subprocess
import sys

import onnx
import pytest

import doctor
from doctor.commands.fix_job import run_job
from doctor.exporter import Aidge
from doctor.exporter.aidge.backend import AidgeBackend
from doctor.exporter.aidge.targets import load_target
from doctor.onnx_files.loading import load_model
from doctor.pipeline.build import exported, write_fixed
from doctor.pipeline.job import Approach, new_job
from doctor.pipeline.outcomes import Outcome
from doctor.repair_loop.loop import History, improve
from doctor.request.requests import FixRequest
from doctor.rules.graph.notation import build_example
from doctor.steps.source import Source
from tests.tools import needs_cross_tools


def test_a_failure_in_aidge_is_diagnosed_beside_a_verified_program(relu6, tmp_path):
    report = doctor.fix(relu6, tmp_path, ignore=["clip-bounds-ignored"], max_attempts=1)
    assert (report.verdict, report.kernels, report.portability) == ("verified", "tuned", "no")
    assert report.culprit.nodes == ("make_clipped",) and "Aidge fails on" in report.culprit.detail
    assert (tmp_path / "repro/reproduce.py").is_file() and (tmp_path / "aidge.log").is_file()


def test_a_cure_for_aidge_changes_the_file_that_is_shipped(relu6, tmp_path):
    report = doctor.fix(relu6, tmp_path, ignore=["clip-bounds-ignored"])
    assert (report.verdict, report.kernels, report.culprit) == ("verified", "tuned", None)
    assert report.attempts and "suspect-node" in {fix.rule for fix in report.fixes}


def test_aidge_is_skipped_where_the_answer_is_already_no(tmp_path):
    report = doctor.fix(build_example("float[3,8] x -> y = Sin(x)"), tmp_path)
    assert (report.verdict, report.portability) == ("verified", "no")
    assert "aidge.log" not in report.files


def test_past_the_time_limit_portability_is_not_known(dense, tmp_path):
    report = doctor.fix(dense, tmp_path, time_limit=0.01)
    assert (report.verdict, report.portability, report.portable) == ("verified", "not known", False)
    assert "--time-limit" in report.not_portable[0] and report.culprit is None


def test_a_model_too_large_for_aidge_is_not_searched_for_a_culprit(aidge, tmp_path):
    model = build_example(
        "float[13000,13000] x -> a = Sigmoid(x) b = Tanh(x) c = Sub(a, b) y = Mul(c, a)"
    )
    backend = AidgeBackend(aidge, load_target())
    job = new_job(Source(*load_model(model), None), FixRequest(model), backend, tmp_path)
    fixed = write_fixed(job, Approach())
    outcome = Outcome(fixed, exported(job, fixed, backend), fixed.check)
    assert "more room" in outcome.failure.message
    assert improve(job, outcome, None, History())[1] == History()


def test_without_aidge_the_program_is_made_and_holds_nothing_of_it(dense, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare"], check=True)
    with Aidge(tmp_path / "bare/bin/python") as absent:
        report = run_job(FixRequest(dense), tmp_path / "out", load_target(), absent)
    assert (report.verdict, report.portability) == ("verified", "not known")
    assert "not installed" in report.not_portable[0]
    project = tmp_path / "out/cpp"
    assert not (project / "aidge").exists() and "Eclipse" not in (project / "NOTICE").read_text()


@needs_cross_tools
def test_for_a_board_only_the_tuned_program_is_emulated(dense, tmp_path, caplog):
    with caplog.at_level(logging.INFO, "doctor"):
        report = doctor.fix(dense, tmp_path, board="rpi4b")
    assert (report.verdict, report.portable) == ("verified", True)
    assert [r.board for r in caplog.records if hasattr(r, "board")] == ["host", "rpi4b"]
    assert any("under emulation: 1 of" in message for message in caplog.messages)


def test_one_json_summary_for_all_models(dense, tmp_path, doctor_command):
    onnx.save(dense, tmp_path / "a.onnx")
    onnx.save(build_example("float[3] x -> y = acme.Sample(x)"), tmp_path / "b.onnx")
    (tmp_path / "c.onnx").write_text("no model")
    options = "--format", "json", "--until", "rewrite"
    done = doctor_command("fix", "a.onnx", "b.onnx", "c.onnx", *options)
    summary = json.loads(done.stdout)
    rows = [(m["folder"], m["succeeded"], m["portability"]) for m in summary["models"]]
    assert rows == [("a.doctor", True, "not known"), ("b.doctor", False, "no")]
    assert summary["models"][1]["blockers"][0]["rule"] == "unsupported-operator"
    assert ([error["model"] for error in summary["errors"]], done.returncode) == (["c.onnx"], 2)
    assert len(json.loads(doctor_command("fix", "a.onnx", *options).stdout)["models"]) == 1


def test_each_finding_says_whether_it_is_fixed(tmp_path):
    text = """float[3,8] x, float k = {60}, float a = {0}, float b = {6} ->
        d = Div(x, k) f = Floor(d) y = Clip(f, a, b)"""
    report = doctor.fix(build_example(text), tmp_path, until="rewrite")
    fixed = {finding.rule: finding.fixed for finding in report.findings}
    assert (fixed["clip-bounds-ignored"], fixed["fast-math-hazard"]) == (True, False)
    assert "not fixed" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("text", ["float[3,4,5] x -> y = Floor(x)", "float[11] x -> y = Sign(x)"])
def test_a_cast_of_bools_is_portable_in_the_quick_build(verified, text):
    assert verified(text).report.portability == "yes"
