"""A second run into a folder: it may be needless, or replace something else."""

import hashlib
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest

import doctor
from doctor.commands.earlier_result import current_report
from doctor.request.requests import FixRequest
from doctor.results.reports import read_report

OPTIONS = {"inputs": "x.npy", "kernels": "tuned", "name": "wine"}
FLAGS = ["--inputs", "x.npy", "--kernels", "tuned", "--name", "wine"]


@pytest.fixture(scope="module")
def project(tmp_path_factory, dense):
    folder = tmp_path_factory.mktemp("project")
    model = onnx.load_from_string(dense.SerializeToString())
    onnx.save(model, folder / "m.onnx", save_as_external_data=True, location="w", size_threshold=0)
    np.save(folder / "x.npy", np.random.default_rng(0).standard_normal((4, 6)))
    doctor.fix(folder / "m.onnx", **OPTIONS | {"inputs": folder / "x.npy"})
    return folder


@pytest.fixture
def result(project, tmp_path, monkeypatch):
    shutil.copytree(project, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path / "m.doctor"


def test_the_report_holds_the_options_and_the_models_hash(result, tmp_path):
    report = read_report(result)
    assert report.options == {"inputs": "../x.npy", "kernels": "tuned", "name": "wine"}
    both = (tmp_path / "m.onnx").read_bytes() + (tmp_path / "w").read_bytes()
    assert report.model_sha256 == hashlib.sha256(both).hexdigest()


def test_a_rerun_says_current_and_loads_no_heavy_library(result):
    command = [sys.executable, "-X", "importtime", "-m", "doctor", "fix", "m.onnx", *FLAGS]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "is current" in done.stdout and "verified: " in done.stdout
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert loaded.isdisjoint({"onnx", "numpy", "onnxruntime", "sympy"})


@pytest.mark.parametrize(
    "file", ["m.onnx", "w", "x.npy", "m.doctor/cpp/src/model.cpp", "m.doctor/cpp/build/run_model"]
)
def test_a_changed_or_missing_file_is_not_current(result, tmp_path, file):
    request = FixRequest("m.onnx", **OPTIONS)
    assert current_report(request, result)
    (tmp_path / file).write_bytes((tmp_path / file).read_bytes() + b" ")
    assert not current_report(request, result)
    (tmp_path / file).unlink()
    assert not current_report(request, result)


def test_other_options_or_flags_are_not_current(result, monkeypatch):
    assert not current_report(FixRequest("m.onnx", **OPTIONS, tolerance=1e-4), result)
    monkeypatch.setenv("CXXFLAGS", "-Os")
    assert not current_report(FixRequest("m.onnx", **OPTIONS), result)


def test_a_failure_is_never_current(dense, tmp_path):
    onnx.save(dense, tmp_path / "m.onnx")
    options = {"until": "export", "max_ram": 1}
    assert not doctor.fix(tmp_path / "m.onnx", **options).has_succeeded
    assert not current_report(FixRequest(tmp_path / "m.onnx", **options), tmp_path / "m.doctor")


def test_another_board_or_name_warns_with_the_earlier_options(result, doctor_command):
    arguments = ["fix", "m.onnx", "-q", "--until", "rewrite", "--board", "rpi5"]
    done = doctor_command(*arguments)
    assert done.stderr.startswith("warning: This run changes m.doctor's board from host to rpi5")
    assert "name from wine to model" in done.stderr and " ".join(FLAGS[:2]) in done.stderr
    assert "--name wine" in read_report(result).notes[0]
    again = doctor_command(*arguments, "--force")
    assert again.stderr == "" and "Checked" in again.stdout
