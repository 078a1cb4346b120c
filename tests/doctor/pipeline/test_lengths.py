"""Results whose length depends on the data, from the model to the built program."""

import subprocess

import numpy as np
import pytest

import doctor
from doctor.exporter import build
from doctor.rules.graph.notation import build_example
from doctor.rules.registry import find_rule
from tests.rules.lengths.forms import FORMS, together
from tests.tools import needs_cross_tools, thinned

NEED_A_ROW = ["one row is stretched"]
GROUPS = [[name for name in FORMS if name not in NEED_A_ROW][start::3] for start in range(3)]


@pytest.mark.parametrize("names", thinned([*GROUPS, NEED_A_ROW], 3), ids=lambda names: names[0])
def test_forms_are_verified_with_both_kinds_of_kernels(names, tmp_path):
    report = doctor.fix(build_example(together(names)), tmp_path / "out", max_attempts=1)
    assert report.verdict == "verified", report.reason
    assert report.kernels == "tuned", report.notes
    assert not report.portable


KEPT = """float[6,2] x, float[6] s, float z = {0} -> k = Greater(s, z) r = Compress<axis=0>(x, k)
    y = Tanh(r)"""
ROWS = np.arange(12, dtype=np.float32).reshape(6, 2) / 10
CALLER = """
#include <stdio.h>
#include "model.h"
int main(void) {
    float x[MODEL_IN_X_SIZE] = {0}, s[MODEL_IN_S_SIZE] = {1, 0, 1}, y[MODEL_OUT_Y_SIZE];
    int32_t count;
    model_run(x, s, y, &count);
    printf("%d %d %d ", MODEL_OUT_Y_SIZE, (int)count, model_is_valid());
    s[3] = s[4] = 1;
    model_run(x, s, y, &count);
    printf("%d", model_is_valid());
}
"""


@pytest.fixture(scope="module")
def at_most_three(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rows") / "out"
    return doctor.fix(build_example(KEPT), folder, max_rows=3), folder / "cpp"


def _run_model(project, folder, scores):
    np.tile(ROWS, (len(scores), 1)).tofile(folder / "x")
    np.float32(scores).tofile(folder / "s")
    files = ["--input", "x", "--input", "s", "--output", "y", "--counts", "counts"]
    return subprocess.run([build(project).path, *files], cwd=folder, capture_output=True, text=True)


def test_the_verdict_states_the_bound_that_was_given(at_most_three):
    report, _ = at_most_three
    assert report.verdict == "verified"
    assert "as long as" in report.reason and "3" in report.reason


def test_the_check_sees_empty_partial_and_full_results(at_most_three):
    assert any(note.endswith("empty, partly filled, full.") for note in at_most_three[0].notes)


def test_run_model_writes_only_the_rows_in_use(at_most_three, tmp_path):
    scores = [[0, 1, 0, 0, 1, 0], [0] * 6, [1, 1, 1, 0, 0, 0]]
    assert _run_model(at_most_three[1], tmp_path, scores).returncode == 0
    assert np.fromfile(tmp_path / "counts", np.int32).tolist() == [2, 0, 3]
    written = np.fromfile(tmp_path / "y", np.float32).reshape(-1, 2)
    np.testing.assert_allclose(written, np.tanh(ROWS[[1, 4, 0, 1, 2]]), atol=1e-6)


def test_run_model_says_when_there_are_more_rows_than_the_bound(at_most_three, tmp_path):
    done = _run_model(at_most_three[1], tmp_path, [[1] * 6])
    assert done.returncode == 3
    assert "not valid" in done.stderr


def test_a_c_program_gets_the_count_and_whether_the_result_is_valid(at_most_three, tmp_path):
    project = at_most_three[1]
    subprocess.run(["make", "-s", "lib", "check"], cwd=project, check=True)
    (tmp_path / "main.c").write_text(CALLER)
    library = project / "build/libmodel.a"
    command = ["gcc", "-std=c99", f"-I{project}/include", "main.c", library, "-lm", "-o", "main"]
    subprocess.run(command, cwd=tmp_path, check=True)
    assert subprocess.check_output([tmp_path / "main"], text=True) == "6 2 1 0"


@needs_cross_tools
def test_a_selection_is_verified_on_the_pi(tmp_path):
    model = find_rule("data-dependent-length").examples()[1]
    report = doctor.fix(model, tmp_path / "out", board="rpi5", max_attempts=1)
    assert report.verdict == "verified", report.reason


def test_a_result_that_is_always_empty_proves_nothing(tmp_path):
    text = """int64[6] x, int64 key = {31415926}, int64 k = {7} -> m = Mul(x, x) r = Mod(m, k)
        e = Equal(r, key) y = NonZero(e)"""
    report = doctor.fix(build_example(text), tmp_path / "out")
    assert report.verdict == "unverified"
    assert "no rows" in report.reason and "--inputs" in report.reason


def test_a_stream_may_return_a_varying_number_of_rows(tmp_path):
    text = """float[4] x, float[4] h, float z = {0} -> s = Add(x, h) y2 = Tanh(s)
        k = Greater(x, z) y1 = Compress(s, k)"""
    report = doctor.fix(build_example(text), tmp_path / "out", state={"h": "y2"})
    assert report.verdict == "verified", report.reason


def test_a_quantized_detector_is_verified(tmp_path):
    text = """uint8[1,3,6,6] x, int8[5,3,1,1] W, float s = {0.02}, uint8 z = {128},
        float w = {0.01}, int8 o = {0}, float t = {0.03}, int64[3] flat = {1,5,36},
        int64[2] parts = {4,1}, int64[1] most = {9}, float[1] overlap = {0.3},
        float[1] least = {0.5} -> q = QLinearConv(x, s, z, W, w, o, t, z)
        d = DequantizeLinear(q, t, z) r = Reshape(d, flat) b, l = Split<axis=1>(r, parts)
        boxes = Transpose<perm=[0,2,1]>(b) scores = Sigmoid(l)
        y = NonMaxSuppression(boxes, scores, most, overlap, least)"""
    report = doctor.fix(build_example(text), tmp_path / "out", max_attempts=1)
    assert report.verdict == "verified", report.reason
    assert report.kernels == "tuned", report.notes


SQUEEZED = """float[1,6,4] boxes, float[1,1,6] scores, int64[1] most = {6}, int64[1] last = {2},
    float[1] overlap = {0.5}, float[1] least = {0.5}, int64[2] rows = {6,4}, float two = {2} ->
    kept = NonMaxSuppression(boxes, scores, most, overlap, least) c = Gather<axis=1>(kept, last)
    i = Squeeze(c) table = Reshape(boxes, rows) b = Gather(table, i) """


def test_a_squeeze_without_axes_keeps_a_single_row(verified):
    fixed = verified(SQUEEZED + "y = Mul(b, two)")
    boxes = np.float32([[[k, k, k + 1, k + 1] for k in range(6)]])
    for found in (0, 1, 3):
        scores = np.float32([[np.arange(6) < found]])
        ((y,),), (wanted,) = fixed.program.run([[boxes, scores]]), fixed.expected(boxes, scores)
        assert y.shape == (found, 4) and y.tobytes() == wanted.tobytes()


def test_a_squeeze_is_blocked_if_a_single_row_would_mean_something_else():
    report = doctor.lint(build_example(SQUEEZED + "y = Softmax<axis=0>(b)"))
    (blocker,) = (finding for finding in report.findings if finding.blocker)
    assert "the rank of its result depends on the data" in blocker.detail
