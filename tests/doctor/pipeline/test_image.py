"""`--image`: a camera's rows in, held to what Pillow and torchvision's formula make of them."""

import numpy as np
import onnx
import onnxruntime
import pytest
from PIL import Image

import doctor
from doctor.commands.bench import benchmark
from doctor.exporter import HOST, as_built
from doctor.request.requests import FixRequest
from doctor.steps.image import find_pictures, with_pictures
from doctor.verification.samples.photographs import read_photographs

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
RANDOM = np.random.default_rng(0)


def frame_of(width, height, channels=3):
    return RANDOM.integers(0, 256, (height, width, channels), np.uint8)


def resized(frame, width, height):
    return np.asarray(Image.fromarray(frame).resize((width, height), Image.Resampling.BILINEAR))


@pytest.fixture
def prepared(make_model):
    """What the model's own nodes get, for an input of this type and these options."""

    def run(declared, frame, opset=17, **options):
        model = make_model(f"({declared} x) => ({declared} y) {{ y = Identity(x) }}", opset)
        pictures = find_pictures(model, FixRequest(model, **options))
        session = onnxruntime.InferenceSession(with_pictures(model, pictures).SerializeToString())
        return session.run(None, {"x": frame})[0]

    return run


@pytest.mark.parametrize("opset", [7, 21])
@pytest.mark.parametrize(("width", "height"), [(8, 6), (64, 48), (21, 5), (3, 2), (1, 1)])
def test_a_frame_is_resized_as_by_pillow_and_normalised(prepared, width, height, opset):
    frame = frame_of(width, height)
    options = {"image": f"x={width}x{height}", "mean": MEAN, "std": STD}
    x = prepared("float[N,3,6,8]", frame[None], opset, **options)
    levels = 255 * (x[0].transpose(1, 2, 0) * STD + MEAN)
    np.testing.assert_allclose(levels, resized(frame, 8, 6), atol=1.001)


def test_bgr_rows_reach_the_model_as_rgb(prepared):
    blue = np.tile(np.uint8([255, 0, 0]), (1, 2, 2, 1))
    x = prepared("float[1,3,2,2]", blue, image="x", bgr=True, mean="0.1,0.2,0.3", std="0.5")
    np.testing.assert_allclose(x[0, :, 0, 0], [-0.2, -0.4, 1.4], rtol=1e-6)


@pytest.mark.parametrize("bgr", [False, True], ids=["RGB camera", "BGR camera"])
def test_a_model_that_takes_blue_first_gets_that_from_any_camera(prepared, convnet, tmp_path, bgr):
    options = {"image": "x=2x2", "bgr": bgr, "model_bgr": True}
    (picture,) = find_pictures(convnet, FixRequest(convnet, **options))
    Image.new("RGB", (2, 2), "blue").save(tmp_path / "sky.png")
    frame = read_photographs(tmp_path / "sky.png", [picture], 200)[0]["x"][0]
    assert picture.camera_order == ("BGR" if bgr else "RGB")
    assert frame[0, 0, 0, 0] == 255 * bgr
    assert prepared("float[1,3,2,2]", frame, **options)[0, :, 0, 0].tolist() == [1, 0, 0]


def test_other_layouts_and_types(prepared):
    frame = frame_of(5, 4)[None]
    assert (prepared("float[1,4,5,3]", frame, image="x", std="1/255") == frame).all()
    assert (prepared("uint8[1,4,5,3]", frame, image="x") == frame).all()
    assert (prepared("int8[1,4,5,3]", frame, image="x") == frame.astype(int) - 128).all()
    grey = prepared("float16[1,4,5]", frame[0, :, :, :1], image="x")
    np.testing.assert_allclose(grey, frame[..., 0] / 255, atol=1e-3)
    assert prepared("float[N,3,H,W]", frame, image="x=5x4").shape == (1, 3, 4, 5)
    assert prepared("float[N,3,H,W]", frame, image="x=5x4", dims={"H": 2}).shape == (1, 3, 2, 5)


@pytest.mark.parametrize(
    ("declared", "options", "message"),
    [
        ("float[1,3,4,4]", {"image": "picture"}, "no input is named 'picture'"),
        ("float[1,3,4,4]", {"image": "x=640"}, "INPUT=WIDTHxHEIGHT, not 'x=640'"),
        ("float[1,3,4,4]", {"image": "x=0x4"}, "at least one pixel"),
        ("float[1,3,4,4]", {"image": "x=640x480"}, "ask the camera for a smaller one"),
        ("float[1,3,4,4]", {"image": "x", "mean": "124,116,104"}, "from 0 to 1 and not to 255"),
        ("float[1,3,4,4]", {"image": "x", "std": "1/0"}, "--std takes one number or three"),
        ("float[1,3,4,4]", {"mean": "0.5"}, "need --image"),
        ("float[1,1,4,4]", {"image": "x", "mean": MEAN}, "3 numbers, and 'x' has 1 channel"),
        ("float[1,1,4,4]", {"image": "x", "bgr": True}, "takes grey pixels"),
        ("float[1,3,H,W]", {"image": "x"}, "add --image x=WIDTHxHEIGHT"),
        ("float[1,3,H,W]", {"image": "x", "shapes": {"x": (1, 1, 4, 4)}}, "does not fit"),
        ("float[1,8,4,4]", {"image": "x"}, "with 1 or 3 channels"),
        ("uint8[1,3,4,4]", {"image": "x", "mean": "0.5"}, "takes bytes already"),
    ],
)
def test_a_mistake_is_named(make_model, tmp_path, declared, options, message):
    model = make_model(f"({declared} x) => ({declared} y) {{ y = Identity(x) }}")
    with pytest.raises(doctor.DoctorError, match=message):
        doctor.fix(model, tmp_path / "out", until="rewrite", **options)


@pytest.fixture
def convnet(make_model):
    text = "(float[N,3,H,W] x) => (float[N,4,H,W] y) { c = Conv(x, w) y = Relu(c) }"
    model = make_model(text, w=(4, 3, 1, 1))
    model.graph.node[1].name = ""
    return model


def test_the_program_takes_the_rows_and_the_report_says_so(convnet, tmp_path):
    for number in range(3):
        Image.fromarray(frame_of(30 + number, 17)).save(tmp_path / f"{number}.png")
    options = {"image": "x=20x15", "mean": MEAN, "std": STD, "bgr": True, "channels_last": True}
    shapes = {"x": (1, 3, 6, 8)}
    report = doctor.fix(convnet, tmp_path / "out", shapes=shapes, inputs=tmp_path, **options)
    assert (report.verdict, report.kernels, report.portable) == ("verified", "tuned", True)
    assert report.verification.samples_used == 3
    assert report.fixes[0].rule == "pixel-input" and "20x15 BGR" in report.fixes[0].reason
    assert report.operators_before == {"Conv": 1, "Relu": 1}
    assert "Relu#1" in report.resources.layers[-1].nodes + report.resources.layers[-2].nodes
    assert report.usage.declarations == ("void model_run(const uint8_t *in_x, float *out_y);",)
    assert report.resources.ram_bytes < 20 * 15 * 3 * 4  # no float copy of the frame

    frame = frame_of(20, 15)
    (produced,) = as_built(tmp_path / "out/cpp", HOST).run([[frame[None, :, :, ::-1]]])[0]
    x = ((resized(frame, 8, 6) / 255 - MEAN) / STD).transpose(2, 0, 1)[None].astype(np.float32)
    (wanted,) = onnxruntime.InferenceSession(convnet.SerializeToString()).run(None, {"x": x})
    np.testing.assert_allclose(produced, wanted, atol=0.06)


def test_bench_times_a_result_whose_model_has_lost_its_image_input(make_model, tmp_path):
    text = "(float[1,3,2,2] {0}) => (float[1,3,2,2] y) {{ y = Relu({0}) }}"
    onnx.save(make_model(text.format("x")), tmp_path / "m.onnx")
    doctor.fix(tmp_path / "m.onnx", image="x", kernels="tuned")
    onnx.save(make_model(text.format("renamed")), tmp_path / "m.onnx")
    assert benchmark(tmp_path / "m.doctor", repeat=3).onnxruntime_median_ms > 0


def test_photographs_as_people_have_them(convnet, tmp_path):
    (picture,) = find_pictures(convnet, FixRequest(convnet, image="x=2x1", bgr=True))
    upside_down = Image.fromarray(np.uint8([[[0, 0, 255], [255, 0, 0]]]))
    upside_down.getexif()[0x0112] = 3
    upside_down.save(tmp_path / "a.PNG", exif=upside_down.getexif())
    (tmp_path / "cats").mkdir()
    Image.fromarray(np.full((3, 3), 0x8000, np.uint16)).save(tmp_path / "cats/b.png")
    Image.new("CMYK", (9, 9)).save(tmp_path / "d.jpg")
    for other in ("labels.txt", "._a.png"):
        (tmp_path / other).write_text("no photograph")
    frames = read_photographs(tmp_path, [picture], 200)[0]["x"]
    assert frames[:, 0, 0, 0].tolist() == [[0, 0, 255], [128] * 3, [255] * 3]

    (tmp_path / "e.jpg").write_bytes((tmp_path / "d.jpg").read_bytes()[:200])
    with pytest.raises(doctor.DoctorError, match=r"e\.jpg is no whole photograph"):
        read_photographs(tmp_path, [picture], 200)
    with pytest.raises(doctor.DoctorError, match="photographs need --image"):
        read_photographs(tmp_path, [], 200)


@pytest.mark.parametrize("shape", [(5, 6, 8, 3), (5, 3, 6, 8), (5, 1, 6, 8, 3)])
def test_channels_last_takes_samples_in_either_order(convnet, tmp_path, shape):
    options = {"shapes": {"x": (1, 3, 6, 8)}, "channels_last": True, "until": "rewrite"}
    report = doctor.fix(convnet, tmp_path / "out", inputs=RANDOM.random(shape), **options)
    assert report.verification.samples_used == 5
