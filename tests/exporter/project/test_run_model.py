"""The generated program's command line, and `make check`."""

import json

import numpy as np
import pytest

from doctor.exporter import RunFailed, store_reference, time_layers


@pytest.fixture(scope="module")
def built(aidge, bench_for, tmp_path_factory):
    bench = bench_for(aidge, tmp_path_factory.mktemp("run_model"))
    model = bench.convnet()
    export, program = bench.check(model)
    samples = bench.samples(export, 3)
    np.array(samples).tofile(export.folder / "three.bin")
    (export.folder / "short.bin").write_bytes(bytes(361))
    return program, samples, bench.expected(model, samples)


@pytest.fixture
def folder(built):
    return built[0].path.parents[1]


def test_a_file_of_many_samples_runs_them_all(built, folder, shell):
    shell("build/run_model --input three.bin --output y.bin", folder)
    produced = np.fromfile(folder / "y.bin", np.float32)
    np.testing.assert_allclose(produced, np.ravel(built[2]), atol=1e-3)


def test_repeat_prints_the_latency_as_json(folder, shell):
    times = json.loads(shell("build/run_model --repeat 20", folder).stdout)
    assert times["runs"] == 20
    assert 0 < times["min_ms"] <= times["median_ms"] <= times["p95_ms"]
    assert times["mean_ms"] >= times["min_ms"] and times["deviation_ms"] >= 0


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--input short.bin --output z.bin", "has 361 bytes, but image needs 360 bytes a sample"),
        ("--input /dev/null --output z.bin", "has 0 bytes"),
        ("--input absent.bin --output z.bin", "cannot read absent.bin"),
        ("--input src --output z.bin", "cannot read src"),
        ("--input three.bin --output absent/z.bin", "cannot write absent/z.bin"),
        ("--input three.bin", "expected 1 --output, got 0"),
        ("--repeat 0", "whole number from 1"),
        ("--repeat", "needs a value"),
        ("--stream", "exported with --state"),
        ("--fast", "unknown option"),
    ],
)
def test_bad_use_is_refused_with_its_cause(folder, shell, arguments, cause):
    done = shell(f"build/run_model {arguments}", folder, status=2)
    assert cause in done.stderr
    assert not (folder / "z.bin").exists()


def test_make_check_passes_only_with_the_right_outputs(built, folder, shell):
    _, samples, expected = built
    assert "no reference outputs" in shell("make check", folder, status=2).stderr
    store_reference(folder, samples, expected, 1e-3)
    assert "ok features" in shell("make check", folder).stdout
    for wrong in (expected[2][0] * 1.01, expected[2][0] * np.nan):
        store_reference(folder, samples, [*expected[:2], [wrong]], 1e-3)
        assert "FAILED features" in shell("make check", folder, status=2).stdout


def test_make_check_is_as_strict_about_labels_and_tiny_outputs_as_verification(bench, shell):
    model = bench.model(
        """(float[2] x, float[2] z) => (int64[2] label, float[2] tiny) {
            label = Cast<to=7>(x)
            tiny = Cast<to=1>(z)
        }"""
    )
    sample = [np.float32([5000, 1]), np.float32([1e-9, 2e-9])]
    folder, scales = bench.check(model, [sample])[0].folder, [[[1, 1], [2e-9, 2e-9]]]
    store_reference(folder, [sample], [sample], 1e-3, scales)
    shell("make check", folder)
    store_reference(folder, [sample], [[[5001, 1], [0, 0]]], 1e-3, scales)
    printed = shell("make check", folder, status=2).stdout
    assert "FAILED label" in printed and "FAILED tiny" in printed


def test_make_check_holds_each_value_to_its_own_scale(bench, shell):
    model = bench.model("(float[3] x) => (float[3] y) { y = Cast<to=1>(x) }")
    sample = [np.float32([4000, 0.5, -np.inf])]
    folder, scales = bench.export(model).folder, [[[4000, 0.5, 1]]]
    for expected, status in (
        ([4001, 0.5, -np.inf], 0),
        ([4000, 0.6, -np.inf], 2),
        ([4000, 0.5, -1e38], 2),
    ):
        store_reference(folder, [sample], [[expected]], 1e-3, scales)
        shell("make check", folder, status)


def test_each_layer_is_timed_without_touching_the_program(built, folder):
    program, samples, _ = built
    before = program.path.read_bytes()
    times = time_layers(program, folder, samples[0], repeat=50)
    assert [timed.layer.nodes for timed in times] == [("n0", "n1"), ("n2",)]
    assert all(timed.mean_ms > 0 for timed in times)
    assert program.path.read_bytes() == before


def test_a_sample_of_the_wrong_shape_is_refused(built):
    with pytest.raises(RunFailed, match=r"'image' has shape \[1, 3, 6, 5\]"):
        built[0].run([[np.zeros(7)]])
