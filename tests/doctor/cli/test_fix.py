"""The `doctor` command, as a process."""

import json
import os
import re
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import onnx
import pytest

import doctor
from doctor.cli import options
from doctor.cli.fix import result_folders
from doctor.errors import DoctorError, describe_failure


def test_help_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "doctor", "fix", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in loaded and loaded.isdisjoint({"onnx", "numpy", "aidge_core", "sympy"})


def test_version_names_the_tools(doctor_command):
    tools = [line.split()[0] for line in doctor_command("--version").stdout.splitlines()]
    assert {"doctor", "aidge", "compiler"} <= set(tools)


def test_a_file_that_is_not_a_model_is_one_line_and_status_2(doctor_command, tmp_path):
    (tmp_path / "m.onnx").write_text("not a model")
    done = doctor_command("fix", "m.onnx")
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr == "error: m.onnx: is not an ONNX model\n"
    assert not (tmp_path / "m.doctor").exists()


def test_one_bad_model_does_not_stop_the_rest(doctor_command, tmp_path, dense, make_model):
    onnx.save(dense, tmp_path / "a.onnx")
    onnx.save(make_model("(float[1,T] x) => (float[1,T] y) { y = Tanh(x) }"), tmp_path / "b.onnx")
    (tmp_path / "empty.onnx").touch()
    (tmp_path / "pyproject.toml").write_text('[tool.doctor.models."b.onnx"]\ndim = { T = 5 }')
    arguments = ["-o", "out", "--until", "rewrite", "--log-format", "json", "--jobs", "2"]
    done = doctor_command("fix", "empty.onnx", "a.onnx", "b.onnx", *arguments)
    assert done.returncode == 2 and "empty.onnx: is empty" in done.stdout
    assert {path.parent.name for path in tmp_path.glob("out/*/fixed.onnx")} == {
        "a.doctor",
        "b.doctor",
    }
    events = [json.loads(line) for line in done.stderr.splitlines()]
    assert {event["model"] for event in events} == {"a.onnx", "b.onnx"}


def processes_with(mark):
    found = []
    for environment in Path("/proc").glob("[0-9]*/environ"):
        try:
            found += [environment.parent.name] * (mark.encode() in environment.read_bytes())
        except OSError:
            continue
    return found


@pytest.mark.parametrize("models", [["a.onnx"], ["a.onnx", "b.onnx"]])
def test_ctrl_c_leaves_the_earlier_result_and_no_process(tmp_path, dense, models):
    for name in models:
        onnx.save(dense, tmp_path / name)
    doctor.fix(tmp_path / "a.onnx", until="rewrite")

    def contents():
        return {p: p.is_file() and p.read_bytes() for p in (tmp_path / "a.doctor").rglob("*")}

    before, mark = contents(), f"doctor-test-{os.getpid()}"
    with subprocess.Popen(
        [sys.executable, "-m", "doctor", "fix", *models],
        cwd=tmp_path,
        env={**os.environ, "MARK": mark},
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert any("compiling" in line for line in process.stderr)
        assert len(processes_with(mark)) > 1
        os.killpg(process.pid, signal.SIGINT)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == 130 and contents() == before
    deadline = time.monotonic() + 5
    while processes_with(mark) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not processes_with(mark)


def test_a_killed_child_leaves_the_earlier_result(dense, tmp_path, monkeypatch):
    doctor.fix(dense, tmp_path / "out", until="rewrite")
    before = (tmp_path / "out/report.json").read_bytes()
    compiler = tmp_path / "dying-compiler"
    compiler.write_text('#!/bin/sh\n[ "$1" = --version ] && echo 1 || kill -KILL $$\n')
    compiler.chmod(0o755)
    monkeypatch.setenv("CXX", str(compiler))
    with pytest.raises(DoctorError, match="the compiler was killed") as caught:
        doctor.fix(dense, tmp_path / "out")
    assert describe_failure(caught.value)[1] == 1
    assert (tmp_path / "out/report.json").read_bytes() == before


def test_without_aidge_its_kernels_cannot_be_shipped(doctor_command, tmp_path, relu6):
    onnx.save(relu6, tmp_path / "m.onnx")
    (tmp_path / "hidden").mkdir()
    for package in ("aidge_core", "aidge_backend_cpu"):
        (tmp_path / f"hidden/{package}.py").write_text("raise ImportError('not here')")
    path = os.pathsep.join(filter(None, [str(tmp_path / "hidden"), os.environ.get("PYTHONPATH")]))
    done = doctor_command(
        "fix", "m.onnx", "-v", "--kernels", "aidge", env={**os.environ, "PYTHONPATH": path}
    )
    assert done.returncode == 1 and "unverified" in done.stdout and "not here" in done.stdout
    assert (tmp_path / "m.doctor/fixed.onnx").exists() and "attempt ended" in done.stderr


def test_a_blockers_advice_works_as_typed(doctor_command, tmp_path, make_model):
    text = """(float[3,4] x) => (int32[3,1] y, int32[3,1] z) {
        "a b" = Relu(x) "-t:0" = Tanh(x) y = acme.Sample("a b") z = acme.Sample("-t:0") }"""
    model = make_model(text)
    model.opset_import.add(domain="acme", version=1)
    onnx.save(model, tmp_path / "m.onnx")
    advice = doctor.fix(tmp_path / "m.onnx", until="rewrite").findings
    (words,) = {re.search("--outputs .*(?= to cut)", f.advice)[0] for f in advice if f.blocker}
    assert doctor_command("fix", "m.onnx", *shlex.split(words), "-q").returncode == 0
    outputs = onnx.load(tmp_path / "m.doctor/fixed.onnx").graph.output
    assert [output.name for output in outputs] == ["a b", "-t:0"]


def test_probe_corrects_a_target_and_saves_it(doctor_command, tmp_path):
    from dataclasses import replace

    from doctor.exporter.aidge.targets import DEFAULT_TARGET, load_target

    rule, target = "clip-bounds-ignored", load_target(DEFAULT_TARGET)
    hopeful = replace(target, faults=target.faults | {rule: False})
    (tmp_path / "hopeful.json").write_text(hopeful.to_json())
    done = doctor_command("probe", rule, "Relu", "--target", "hopeful.json", "--save", "new.json")
    assert done.returncode == 1 and f"new fault     {rule}" in done.stdout
    assert "1 facts hold, 1 changed" in done.stdout
    assert load_target(str(tmp_path / "new.json")).faults == target.faults


def test_bench_needs_a_result_folder(doctor_command):
    done = doctor_command("bench", ".")
    assert done.returncode == 2 and "no report.json" in done.stderr


def test_an_unexpected_error_is_one_line_that_says_so():
    message, status = describe_failure(KeyError("a\nb\x1b[2J"))
    assert message.startswith("internal error") and message.isprintable() and status == 1


def test_outputs_takes_a_list():
    spread = options.spread_outputs(["fix", "--outputs", "a", "b", "m.onnx", "-o", "c"])
    assert spread == ["fix", "--outputs", "a", "--outputs", "b", "m.onnx", "-o", "c"]


def test_models_of_one_name_get_different_folders():
    folders = result_folders([Path("a/m.onnx"), Path("b/m.onnx")], ["out", "out"])
    assert folders == [Path("out/m.doctor"), Path("out/m.doctor-2")]


def test_a_flag_undoes_a_setting_and_until_passes_a_budget_by(doctor_command, tmp_path, dense):
    onnx.save(dense, tmp_path / "m.onnx")
    settings = "output = 'out'\nsimplify = true\nquiet = true\nmax-flash = 1\nname = 'wine'"
    (tmp_path / "pyproject.toml").write_text(f"[tool.doctor]\n{settings}")
    done = doctor_command("fix", "m.onnx", "--until", "rewrite", "--no-simplify")
    assert (done.returncode, done.stderr) == (0, "")
    report = json.loads((tmp_path / "out/report.json").read_text())
    assert report["options"] == {"until": "rewrite", "name": "wine"}
