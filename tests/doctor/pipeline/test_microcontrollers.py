"""A model for a Cortex-M: what it is given, and what it is told when it does not fit."""

import json
import shutil
import subprocess

import pytest

import doctor
from benchmarks.quantize import quantize
from doctor.exporter import find_board
from doctor.rules.graph.notation import build_example
from doctor.rules.registry import find_rule
from tests.tools import needs_tools_for

pytestmark = needs_tools_for("cortex-m4")
OWN_BOARD = 'like = "cortex-m4"\ncpu = "cortex-m0plus"\nflags = "-mfloat-abi=soft"\nram = "64KiB"'


@pytest.fixture(scope="module")
def result(tmp_path_factory, relu6):
    folder = tmp_path_factory.mktemp("m4")
    return doctor.fix(relu6, folder, board="cortex-m4", name="wine"), folder / "cpp"


def test_both_programs_are_verified_and_the_stack_counts_as_ram(result):
    report, project = result
    assert (report.verdict, report.kernels, report.portable) == ("verified", "tuned", True)
    assert report.verification.emulated
    assert 1024 < report.resources.stack_bytes < report.resources.ram_bytes < 8192
    assert (project / "build/libwine.a").is_file()


def test_the_time_is_estimated_from_the_count_and_the_clock(result, doctor_command):
    report, project = result
    resources = report.resources
    assert 100 < resources.instructions < 10_000 and resources.clock_hz == 120e6
    assert resources.estimated_ms == pytest.approx(resources.instructions * 1.2 / 120e3)
    assert "estimated at 120 MHz" in (project.parent / "report.md").read_text()
    done = doctor_command("bench", project.parent, "--repeat", "3", "--format", "json")
    counts = [layer["instructions"] for layer in json.loads(done.stdout)["layers"]]
    assert len(counts) == len(resources.layers) and all(counts)
    assert sum(counts) == pytest.approx(resources.instructions, abs=1000)


def test_large_early_layers_are_fitted_into_the_ram_with_the_stack(make_model, tmp_path):
    text = """(float[1,1,48,48] x) => (float[1,2,12,12] y) {
        c = Conv<pads=[1,1,1,1]>(x, w) r = Relu(c) y = Conv<strides=[4,4]>(r, v)
    }"""
    quantize(make_model(text, w=(32, 1, 3, 3), v=(2, 32, 4, 4)), "qdq", tmp_path / "int8.onnx")
    options = {"board": "cortex-m4", "kernels": "tuned", "max_ram": "24KiB"}
    report = doctor.fix(tmp_path / "int8.onnx", tmp_path / "out", **options)
    assert report.has_succeeded and report.resources.ram_bytes <= 24 << 10, report.reason
    assert report.verification.layers.tensors == 3


def test_two_files_drop_into_a_c_project_without_a_heap(result, tmp_path):
    report, project = result
    shutil.copytree(project / "firmware", tmp_path, dirs_exist_ok=True)
    (tmp_path / "main.c").write_text(report.usage.example + "\n")
    gcc = ["arm-none-eabi-gcc", *find_board("cortex-m4").cpu_flags.split(), "-fno-exceptions"]

    def compile_with(*flags):
        command = [*gcc, *flags, "main.c", "wine.cpp", "-nostartfiles", "-emain", "-lm"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    done = compile_with("-Os")  # with no system calls to link, so malloc and printf would fail
    assert done.returncode == 0, done.stderr
    assert "with -O2" in compile_with("-O0").stderr
    assert "with -fno-fast-math" in compile_with("-Ofast").stderr


def test_a_board_of_your_own_is_kept_with_the_result(dense, tmp_path, doctor_command):
    (tmp_path / "pico.toml").write_text(OWN_BOARD)
    (tmp_path / "pyproject.toml").write_text('[tool.doctor]\nboard = "pico.toml"\nkernels="tuned"')
    (tmp_path / "m.onnx").write_bytes(dense.SerializeToString())
    assert doctor_command("fix", "m.onnx").returncode == 0
    assert "-mcpu=cortex-m0plus" in (tmp_path / "m.doctor/cpp/build/settings").read_text()
    (tmp_path / "pico.toml").unlink()
    assert "the binary, emulated" in doctor_command("verify", "m.doctor").stdout
    assert "needs a board with Linux" in doctor_command("bench", "m.doctor", "--on", "x").stderr


@pytest.mark.parametrize(
    ("size", "options", "reason"),
    [
        (300, {"max_flash": "256KiB"}, "of flash, and the budget is 256.0 KiB"),
        (300, {"max_ram": 1000}, "of RAM, and the budget is 1000 B"),
        (1100, {}, "of flash, and cortex-m4 has 4.0 MiB"),
    ],
)
def test_what_cannot_fit_is_told_before_the_build(make_model, tmp_path, size, options, reason):
    text = f"(float[1,{size}] x) => (float[1,{size}] y) {{ y = MatMul(x, w) }}"
    report = doctor.fix(make_model(text, w=(size, size)), tmp_path, board="cortex-m4", **options)
    assert report.verdict == "blocked" and reason in report.reason
    assert report.resources.budgets_exceeded
    assert not (tmp_path / "cpp/build").exists()


def test_threads_are_refused_before_any_work(dense, tmp_path):
    with pytest.raises(doctor.DoctorError, match="--threads would not link for cortex-m7"):
        doctor.fix(dense, tmp_path / "out", board="cortex-m7", threads=2)


def test_a_cpu_that_the_compiler_lacks_is_the_files_fault(dense, tmp_path):
    (tmp_path / "next.toml").write_text('like = "cortex-m4"\ncpu = "cortex-m999"')
    with pytest.raises(doctor.DoctorError, match=r"compiler refuses the board next: .*m999"):
        doctor.fix(dense, tmp_path / "out", board=tmp_path / "next.toml")


def test_a_model_with_bools_does_without_aidges_unaligned_arena(tmp_path):
    text = """float[1,7] x, float k = {0.3} -> t = Tanh(x) m = Greater(t, k) s = Sigmoid(x)
        e = Erf(s) w = Where(m, e, s) y = Mul(w, t)"""
    options = {"board": "cortex-m4", "kernels": "aidge", "max_attempts": 1}
    report = doctor.fix(build_example(text), tmp_path, **options)
    assert report.verdict == "verified", report.reason
    assert "steps that Aidge's own recipe does not have" in report.not_portable[0]


def test_a_forest_builds_where_int32_is_a_long(tmp_path):
    model = find_rule("tree-ensemble").examples()[0]
    report = doctor.fix(model, tmp_path, board="cortex-m4", kernels="tuned")
    assert report.verdict == "verified", report.reason
