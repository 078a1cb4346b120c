"""`doctor fix --quantize`, as a user meets it."""

import json

import numpy as np
import onnx
import pytest
from PIL import Image

import doctor
from doctor.verification.reference.runtime import Session
from tests.tools import needs_tools_for

INT8 = {"quantize": "int8", "kernels": "tuned"}
WRITTEN = {"quantize": "int8", "until": "rewrite"}


def treatments(report):
    return {(x.node, name) for x in report.quantization.layers for name in x.treatments}


def save_photographs(folder, pixels, labels):
    for number, (frame, label) in enumerate(zip(pixels, labels, strict=True)):
        (folder / "abcd"[label]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(frame).save(folder / "abcd"[label] / f"{number}.png")


def test_from_class_folders_to_a_checked_integer_program(
    classifier, frames, doctor_command, tmp_path
):
    onnx.save(classifier, tmp_path / "net.onnx")
    save_photographs(tmp_path / "photos", *frames(120, 1))
    settings = 'quantize = "int8"\ninputs = "photos"\nimage = "x"\n'
    (tmp_path / "pyproject.toml").write_text(f"[tool.doctor]\n{settings}")
    done, folder = doctor_command("fix", "net.onnx"), tmp_path / "net.doctor"
    assert done.returncode == 0, done.stdout
    assert "the binary beside the float model, on 40 held-out samples" in done.stdout
    report = json.loads((folder / "report.json").read_text())
    assert report["steps"] == ["image", "quantize"]
    assert (
        report["operators_before"]["Conv"] == 3
        and "QuantizeLinear" not in report["operators_before"]
    )
    assert report["verification"]["layers"]["tensors"] >= 3
    kinds = [layer["kind"] for layer in report["resources"]["layers"] if layer["multiply_adds"]]
    assert kinds[:3] == ["IntegerConv", "IntegerDepthwiseConv", "IntegerConv"]
    accuracy = report["quantization"]["loss"]["accuracy"]
    assert accuracy["before"] > 80 and accuracy["least_loss"] < 0 < accuracy["most_loss"]
    assert "Each layer's error" in (folder / "report.html").read_text()
    onnx.checker.check_model(folder / "quantized.onnx", full_check=True)
    assert "is current" in doctor_command("fix", "net.onnx").stdout

    save_photographs(tmp_path / "others", *frames(24, 2))
    again = doctor_command("verify", "net.doctor", "--inputs", "others")
    assert again.returncode == 0 and "on 24 held-out samples" in again.stdout
    retrained = onnx.load(tmp_path / "net.onnx")
    retrained.doc_string = "retrained"
    onnx.save(retrained, tmp_path / "net.onnx")
    changed = doctor_command("verify", "net.doctor")
    assert changed.returncode == 1 and "has changed since it was quantized" in changed.stdout


def test_the_layer_that_plain_rounding_ruins_is_named_and_treated(classifier, pictures, tmp_path):
    report = doctor.fix(classifier, tmp_path, inputs=pictures[0], **WRITTEN)
    assert report.has_succeeded
    worst = max(report.quantization.layers, key=lambda layer: layer.before)
    assert (worst.node, worst.weights) == ("make_d", "depthwise")
    assert worst.before > 10 * worst.after
    assert ("make_d", "channel-scales") in treatments(report)
    assert any(fix.treatment == "channel-scales" and "make_d" in fix.nodes for fix in report.fixes)


def test_what_cannot_be_quantized_within_the_bound_fails_by_the_layers_name(hopeless, tmp_path):
    model, x = hopeless
    report = doctor.fix(model, tmp_path, inputs=x, **INT8)
    assert (report.verdict, report.has_succeeded) == ("mismatch", False)
    assert report.culprit.nodes == ("make_differences",)
    assert "It loses the most in make_differences (weights w)" in report.reason
    assert report.quantization.loss.of_binary
    assert doctor.fix(model, tmp_path, inputs=x, max_loss=100, **WRITTEN).has_succeeded


def test_a_cheap_layer_that_cannot_be_bytes_stays_float_alone(make_model, tmp_path):
    text = """(float[1,2,64,64] x) => (float[1,24,16,16] y) {
        wide = Conv(x, spread) r = Relu(wide) d = Conv<strides=[4,4]>(r, differences)
        t = Tanh(d) y = Conv<pads=[2,2,2,2]>(t, last)
    }"""
    spread = np.float32([[1, 0], [1, 0.004]] * 2).reshape(4, 2, 1, 1)
    differences = np.float32([[250, -250, 0, 0]] * 8).reshape(8, 4, 1, 1)
    model = make_model(text, spread=spread, differences=differences, last=(24, 8, 5, 5))
    x = np.random.default_rng(0).random((21, 2, 64, 64), np.float32)
    free = doctor.fix(model, tmp_path, inputs=x, **WRITTEN)
    assert free.has_succeeded and ("make_d", "float-input") in treatments(free)
    assert ("make_y", "float-input") not in treatments(free)


def test_floats_that_the_flash_has_no_room_for_are_left_out(make_model, tmp_path):
    text = """(float[1,64] x) => (float[1,1] y) {
        a = MatMul(x, w) r = Tanh(a) b = MatMul(r, v) s = Relu(b) y = MatMul(s, u)
    }"""
    random = np.random.default_rng(0)
    w = random.standard_normal((64, 64), np.float32) / 8
    w[0] = 1e4  # it meets only zeros, and takes the bits of all the others
    x = random.standard_normal((60, 64), np.float32) * (np.arange(64) > 0)
    model = make_model(text, w=w, v=(64, 256), u=(256, 1))
    options = {"quantize": "weights", "kernels": "tuned", "inputs": x}
    free = doctor.fix(model, tmp_path, **options)
    assert free.has_succeeded and ("make_a", "float-weights") in treatments(free)
    tight = doctor.fix(model, tmp_path, max_flash=free.resources.flash_bytes - 4096, **options)
    assert not tight.resources.budgets_exceeded and tight.verdict == "mismatch"
    assert "The budget has no room" in tight.culprit.detail


def test_held_out_samples_change_nothing_in_the_model(classifier, pictures, tmp_path, monkeypatch):
    from doctor.pipeline import held_out
    from doctor.quantizing.splitting import Split

    monkeypatch.setattr(held_out, "split", lambda *_: Split(range(40), range(40, 60)))
    x = pictures[0][:60]
    spoiled = np.concatenate([x[:40], 9 * x[40:]])
    reports = [
        doctor.fix(classifier, tmp_path / n, inputs=s, **WRITTEN)
        for n, s in (("a", x), ("b", spoiled))
    ]
    assert (tmp_path / "a/quantized.onnx").read_bytes() == (
        tmp_path / "b/quantized.onnx"
    ).read_bytes()
    assert reports[0].quantization.loss != reports[1].quantization.loss


@pytest.mark.parametrize("places", [range(12), [0, 1, 2] * 30], ids=["few", "copies"])
def test_too_few_samples_are_no_success(classifier, pictures, places, tmp_path):
    report = doctor.fix(classifier, tmp_path, inputs=pictures[0][list(places)], **WRITTEN)
    assert (report.verdict, report.has_succeeded) == ("unverified", False)
    assert "too few samples to tell" in report.reason


def test_the_time_limit_ends_the_search_and_not_the_measuring(classifier, pictures, tmp_path):
    report = doctor.fix(classifier, tmp_path, inputs=pictures[0], time_limit=1e-3, **WRITTEN)
    assert report.verdict == "mismatch" and "--time-limit" in report.culprit.detail


def test_weights_need_no_samples(make_model, tmp_path):
    text = """(int64[1,5] x) => (float[5,1,1,32] y) {
        e = Gather(table, x) t = Transpose<perm=[1,0,2]>(e) h = MatMul(t, w)
        y = LSTM<hidden_size=32>(h, gates, recurrent)
    }"""
    random = np.random.default_rng(0)
    shapes = {"table": (300, 64), "w": (64, 64), "gates": (1, 128, 64), "recurrent": (1, 128, 32)}
    weights = {name: random.standard_normal(s, np.float32) / 6 for name, s in shapes.items()}
    report = doctor.fix(make_model(text, **weights), tmp_path, quantize="weights", kernels="tuned")
    assert report.verdict == "verified" and "On generated samples" in report.reason
    stored = onnx.load(tmp_path / "quantized.onnx").graph.initializer
    assert {tuple(t.dims) for t in stored if len(t.dims) > 1 and t.data_type == t.INT8} == {
        *shapes.values()
    }
    assert any("on real data is not known" in note for note in report.notes)


def test_a_stream_is_calibrated_with_the_states_that_it_reaches(make_model, tmp_path):
    text = """(float[1,8] x, float[1,16] h) => (float[1,1] y, float[1,16] next) {
        a = MatMul(x, w) b = MatMul(h, keep) next = Add(a, b) y = MatMul(next, v)
    }"""
    model = make_model(text, w=(8, 16), keep=0.8 * np.eye(16, dtype=np.float32), v=(16, 1))
    x = np.random.default_rng(0).standard_normal((150, 8), np.float32)
    report = doctor.fix(model, tmp_path, inputs=x, state={"h": "next"}, **INT8)
    assert report.verdict == "verified"
    (loss,) = report.quantization.loss.outputs
    assert loss.outputs == ("y",) and 25 < loss.snr_db < 60


@pytest.mark.parametrize("saved_as", ["float16", "opset 9", "external data", "open batch"])
def test_a_model_as_people_save_it_quantizes_alike(make_model, saved_as, tmp_path):
    kind = "float16" if saved_as == "float16" else "float"
    batch = "N" if saved_as == "open batch" else 1
    text = f"""({kind}[{batch},3,6,6] x) => ({kind}[{batch},5,4,4] y) {{
        c = Conv(x, w) n = BatchNormalization(c, gain, shift, shift, gain) y = Relu(n)
    }}"""
    random, dtype = (
        np.random.default_rng(0),
        np.dtype(kind.replace("float", "float32", kind == "float")),
    )
    weights = {
        "w": random.standard_normal((5, 3, 3, 3)),
        "gain": 1 + random.random(5),
        "shift": random.random(5),
    }
    opset = 9 if saved_as == "opset 9" else 17
    model = make_model(text, opset, **{name: x.astype(dtype) for name, x in weights.items()})
    is_external = saved_as == "external data"
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=is_external, size_threshold=0)
    x = random.standard_normal((30, 3, 6, 6)).astype(dtype)
    report = doctor.fix(tmp_path / "m.onnx", inputs=x, **WRITTEN)
    assert report.has_succeeded and report.quantization.loss.outputs[0].snr_db > 24
    ops = [node.op_type for node in onnx.load(tmp_path / "m.doctor/quantized.onnx").graph.node]
    assert "QuantizeLinear" in ops and "BatchNormalization" not in ops


def test_it_goes_with_a_constant_input_and_a_cut(make_model, tmp_path):
    text = """(float[1,8] x, float[1] gain) => (float[1,2] y) {
        g = Mul(x, gain) a = MatMul(g, w) r = Relu(a) y = MatMul(r, v)
    }"""
    x = np.random.default_rng(0).standard_normal((45, 8), np.float32)
    options = {"constants": {"gain": 3}, "outputs": ["a"], "inputs": x}
    model = make_model(text, w=(8, 9), v=(9, 2))
    assert doctor.fix(model, tmp_path, **options, **WRITTEN).has_succeeded
    (a,) = Session(tmp_path / "quantized.onnx").run({"x": x[:1]})
    wanted = 3 * x[:1] @ onnx.numpy_helper.to_array(model.graph.initializer[0])
    np.testing.assert_allclose(a, wanted, atol=0.03 * np.abs(wanted).max())


@needs_tools_for("cortex-m4")
def test_a_float_model_over_its_budget_is_told_a_command_that_works(
    make_model, doctor_command, tmp_path
):
    text = "(float[1,128] x) => (float[1,1] y) { a = MatMul(x, w) r = Relu(a) y = MatMul(r, v) }"
    onnx.save(make_model(text, w=(128, 256), v=(256, 1)), tmp_path / "m.onnx")
    np.savez(tmp_path / "SAMPLES.npz", x=np.random.default_rng(0).standard_normal((60, 128)))
    options = "--board", "cortex-m4", "--max-flash", "64KiB", "--kernels", "tuned"
    refused = doctor_command("fix", "m.onnx", *options)
    assert refused.returncode == 1 and "In int8 the model would need about" in refused.stdout
    command = refused.stdout.partition("which fits. Run: doctor ")[2].splitlines()[0]
    assert doctor_command(*command.split()).returncode == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"inputs": None}, "needs real samples in --inputs"),
        ({"inputs": np.full((30, 6), np.nan, np.float32)}, "needs finite values"),
        ({"quantize": "int4"}, "takes int8, weights"),
        ({"quantize": None, "max_loss": 2}, "are about the loss of --quantize"),
        ({"kernels": "aidge"}, "does not go with --kernels aidge"),
        ({"labels": [0, 1]}, "--labels: there are 2 labels for 30 samples"),
        ({"labels": [4] * 30}, "a label is 4, and the model's classes are 0 to 3"),
    ],
)
def test_bad_usage_is_refused_with_its_cause(dense, options, message, tmp_path):
    x = np.random.default_rng(0).standard_normal((30, 6), np.float32)
    with pytest.raises(doctor.DoctorError, match=message):
        doctor.fix(dense, tmp_path, **{"inputs": x, **WRITTEN, **options})


def test_a_model_without_weights_or_with_bytes_already_is_refused(dense, make_model, tmp_path):
    x = np.random.default_rng(0).standard_normal((30, 6), np.float32)
    bare = make_model("(float[1,6] x) => (float[1,6] y) { y = Relu(x) }")
    with pytest.raises(doctor.DoctorError, match="found no float32 weights"):
        doctor.fix(bare, tmp_path, inputs=x, **WRITTEN)
    doctor.fix(dense, tmp_path / "first", inputs=x, **WRITTEN)
    with pytest.raises(doctor.DoctorError, match="quantized already"):
        doctor.fix(tmp_path / "first/quantized.onnx", tmp_path, inputs=x, **WRITTEN)
