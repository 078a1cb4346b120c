"""What a new run leaves of the user's files and of the last verified result."""

import errno
import os
import shutil
import subprocess
from pathlib import Path

import onnx
import pytest

import doctor
from doctor.results.manifest import is_as_written
from doctor.results.reports import read_report
from tests.tools import needs_cross_tools

OWN_FILES = ("run_model.json", "run_model.sh", "libcamera.so", "libcamera.a", "main.o")


@pytest.fixture(scope="module")
def project(tmp_path_factory, dense):
    folder = tmp_path_factory.mktemp("project")
    assert doctor.fix(dense, folder, kernels="tuned").verdict == "verified"
    subprocess.run(["make", "-s", "lib"], cwd=folder / "cpp", check=True)
    return folder


@pytest.fixture
def result(project, tmp_path):
    return Path(shutil.copytree(project, tmp_path / "out"))


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


@pytest.mark.parametrize("remover", ["doctor", "make clean"])
def test_only_what_the_makefile_made_goes_from_its_folder(result, dense, remover):
    for name in OWN_FILES:
        (result / "cpp/build" / name).write_text("mine")
    if remover == "doctor":
        doctor.fix(dense, result, until="export")
    else:
        subprocess.run(["make", "-s", "clean"], cwd=result / "cpp", check=True)
    assert contents(result / "cpp/build") == {Path(name): b"mine" for name in OWN_FILES}


def test_the_last_verified_result_outlives_runs_that_fail(result, dense, make_model):
    before = contents(result)
    blocked = make_model("(float[n] x) => (float[n] y) { y = Relu(x) }")
    for model, options in ((blocked, {}), (dense, {"until": "rewrite"})):
        report = doctor.fix(model, result, **options)
        assert "kept whole in last-verified/" in report.notes[-1]
        assert contents(result / "last-verified") == before and not (result / "cpp").exists()
    assert is_as_written(result / "last-verified")

    over_budget = doctor.fix(dense, result, kernels="tuned", max_ram=1)
    assert over_budget.verdict == "verified" and contents(result / "last-verified") == before
    assert doctor.fix(dense, result, kernels="tuned").notes == ()
    assert not (result / "last-verified").exists()


@needs_cross_tools
@pytest.mark.parametrize(
    ("variable", "value", "board", "cause"),
    [
        ("CXX", "g++", "cortex-m4", "another kind of machine"),
        ("CXX", "aarch64-linux-gnu-g++", "rpi-armhf", "another kind of machine"),
        ("CXXFLAGS", "-march=nocona", "rpi4b", "nocona"),
        ("LDFLAGS", "-lno_such_library", "host", "no_such_library"),
    ],
)
def test_a_compiler_for_other_work_is_refused_first(
    result, dense, monkeypatch, variable, value, board, cause
):
    monkeypatch.setenv(variable, value)
    with pytest.raises(doctor.DoctorError, match=f"{variable}=.* for {board} .*{cause}.*unset"):
        doctor.fix(dense, result, board=board)
    assert read_report(result).verdict == "verified"


def test_no_target_of_the_makefile_writes_outside_the_project(result):
    for target in ("shared", "doctors-cache"):
        done = subprocess.run(["make", "-n", target], cwd=result / "cpp", capture_output=True)
        assert b"DOCTOR_SHARED" not in done.stdout


def test_a_disk_that_fills_while_a_folder_is_copied_is_no_bug(result, dense, monkeypatch):
    def across_disks(*_):
        raise OSError(errno.EXDEV, os.strerror(errno.EXDEV))

    def copy_until_full(source, destination, copy=shutil.copyfile, **options):
        if "aidge" in Path(destination).parts:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return copy(source, destination, **options)

    before = contents(result)
    with monkeypatch.context() as patch:
        patch.setattr(os, "rename", across_disks)
        patch.setattr(shutil, "copyfile", copy_until_full)
        with pytest.raises(doctor.DoctorError, match=r"^no space left on device"):
            doctor.fix(dense, result)
    assert contents(result) == before


def test_a_folder_with_a_latin_1_name_serves_like_any_other(dense, tmp_path, doctor_command):
    onnx.save(
        onnx.load_from_string(dense.SerializeToString()),
        tmp_path / "m.onnx",
        save_as_external_data=True,
        location="weights",
        size_threshold=0,
    )
    (folder := tmp_path / os.fsdecode(b"caf\xe9")).mkdir()
    for name in ("m.onnx", "weights"):
        (tmp_path / name).rename(folder / name)
    done = doctor_command("fix", folder / "m.onnx", "--kernels=tuned", "--simplify")
    assert done.returncode == 0, done.stderr
    assert doctor_command("verify", folder / "m.doctor").returncode == 0
