"""Which program is shipped, and what the report says about that."""

import numpy as np
import onnx
import pytest

import doctor
from doctor.commands.bench import benchmark
from doctor.exporter import build
from doctor.exporter.kernels.elementwise.vector import EXPRESSIONS
from doctor.reports.formats.terminal import fix_summary
from doctor.rules.graph.notation import build_example


@pytest.fixture(scope="module")
def convolution(make_model):
    """Large enough for Winograd, which makes its 36 KiB of weights 144."""
    text = """(float[1,32,16,16] x) => (float[1,32,16,16] y) {
        c = Conv<pads=[1,1,1,1]>(x, w)
        y = Relu(c)
    }"""
    return make_model(text, w=(32, 32, 3, 3))


@pytest.fixture
def wrong_tuned_kernels(tmp_path, monkeypatch):
    """A compiler that builds Aidge's kernels rightly, and the tuned ones with a wrong formula."""
    compiler = tmp_path / "compiler"
    compiler.write_text(
        "#!/bin/sh\n"
        "[ -d src/kernels/isa ] && sed -i 's/return tanh(/return erf(/' src/model.cpp\n"
        'exec g++ "$@"\n'
    )
    compiler.chmod(0o755)
    monkeypatch.setenv("CXX", str(compiler))


def tunings(report):
    return {fix.treatment: fix.nodes for fix in report.fixes if fix.rule == "tuning"}


def test_the_tuned_program_is_shipped_recorded_and_timed(convolution, tmp_path):
    report = doctor.fix(convolution, tmp_path / "out", threads=2)
    assert (report.verdict, report.kernels, report.threads) == ("verified", "tuned", 2)
    assert report.portable
    assert tunings(report) == dict.fromkeys(["tuned-kernels", "winograd"], ("make_c", "make_y"))
    assert b"Winograd" in (tmp_path / "out/cpp/build/run_model").read_bytes()
    assert "Kernels  doctor's tuned ones, on 2 threads" in fix_summary(report)

    slowest = benchmark(tmp_path / "out", repeat=20).layers[0]
    assert (slowest.nodes, slowest.multiply_adds) == (("make_c", "make_y"), 256 * 32 * 32 * 9)
    assert slowest.multiply_adds_per_second == pytest.approx(
        1e3 * slowest.multiply_adds / slowest.mean_ms
    )


def test_the_choice_of_kernels_leaves_the_model_and_the_header_alone(relu6, tmp_path):
    plain = doctor.fix(relu6, tmp_path / "aidge", kernels="aidge")
    tuned = doctor.fix(relu6, tmp_path / "tuned", kernels="tuned")
    assert (plain.verdict, plain.kernels, plain.portable) == ("verified", "aidge", True)
    assert (tuned.verdict, tuned.kernels, tuned.portable) == ("verified", "tuned", False)
    assert "skipped" in tuned.not_portable[0]
    assert not tunings(plain) and not (tmp_path / "aidge/cpp/src/kernels/isa").exists()
    for name in ("fixed.onnx", "cpp/include/model.h"):
        assert (tmp_path / "aidge" / name).read_bytes() == (tmp_path / "tuned" / name).read_bytes()
    assert sum(layer.multiply_adds for layer in benchmark(tmp_path / "aidge", 3).layers) == 50


def test_a_wrong_tuned_program_is_named_as_doctors_fault(tmp_path, wrong_tuned_kernels):
    model = build_example(
        "float[1,6] x, float[6,4] W -> h = MatMul(x, W) t = Tanh(h) y = Softmax(t)"
    )
    report = doctor.fix(model, tmp_path)
    assert (report.verdict, report.kernels, report.portable) == ("verified", "aidge", True)
    assert any("With the tuned ones, in the program" in note for note in report.notes)
    assert not tunings(report) and not (tmp_path / "cpp/src/kernels/isa").exists()
    assert "doctor's compiler fails on Tanh:" in report.culprit.detail
    assert [node.op_type for node in onnx.load(tmp_path / "repro/repro.onnx").graph.node] == [
        "Tanh"
    ]
    assert "--kernels tuned" in (tmp_path / "repro/bug-report.md").read_text()


@pytest.mark.parametrize("options", [{"threads": 2}, {"kernels": "tuned"}], ids=str)
def test_nothing_stands_in_for_what_was_asked(dense, tmp_path, monkeypatch, options):
    monkeypatch.setitem(EXPRESSIONS, "Tanh", "tanh({1})")  # so that the compiler crashes
    report = doctor.fix(dense, tmp_path, **options)
    assert (report.verdict, report.has_succeeded) == ("blocked", False)
    assert report.culprit.nodes == ("make_y",) and "bug in doctor" in report.culprit.detail
    assert "repro/" in report.files


def test_winograd_gives_way_to_a_flash_budget(convolution, tmp_path):
    report = doctor.fix(convolution, tmp_path / "out", max_flash="100KiB", kernels="tuned")
    assert (report.verdict, report.resources.budgets_exceeded) == ("verified", ())
    assert list(tunings(report)) == ["tuned-kernels"]
    assert any("Winograd" in note and "over budget" in note for note in report.notes)


def test_aidges_program_is_shipped_if_only_it_keeps_a_budget(dense, tmp_path):
    """The tuned one rounds each buffer up to a cache line."""
    report = doctor.fix(dense, tmp_path / "out", max_ram=60)
    assert (report.kernels, report.resources.budgets_exceeded) == ("aidge", ())
    assert any("over --max-ram" in note for note in report.notes)


def test_a_nan_that_the_model_tests_for_stays_in_its_own_window(make_model, tmp_path):
    text = """(float[1,32,16,16] x) => (bool[1,32,16,16] y, bool[1,1,14,12] z) {
        c = Conv<pads=[1,1,1,1]>(x, w)
        y = IsNaN(c)
        d = Conv(x, v)
        z = IsNaN(d)
    }"""
    model = make_model(text, w=(32, 32, 3, 3), v=(1, 32, 3, 5))
    doctor.fix(model, tmp_path / "out", kernels="tuned", until="export")
    x = np.ones((1, 32, 16, 16), np.float32)
    x[0, 5, 7, 7] = np.nan
    ((y, z),) = build(tmp_path / "out/cpp").run([[x]])
    assert (y.sum(), z.sum()) == (32 * 3 * 3, 3 * 5)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"kernels": "fast"}, "--kernels takes auto, aidge, tuned"),
        ({"threads": 0}, "--threads takes a whole number from 1 to 64"),
        ({"threads": 2, "kernels": "aidge"}, "--threads needs the tuned kernels"),
        ({"threads": 2, "target": "aidge-0.9"}, "--threads needs .* aidge-0.9 cannot take"),
        ({"kernels": "tuned", "target": "aidge-0.9"}, "--kernels tuned needs"),
    ],
)
def test_options_that_cannot_work_are_refused(dense, tmp_path, options, cause):
    with pytest.raises(doctor.DoctorError, match=cause):
        doctor.fix(dense, tmp_path / "out", **options)
