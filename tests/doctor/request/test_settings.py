import pytest

from doctor.errors import DoctorError
from doctor.request.manners import FixManner
from doctor.request.options import options_of
from doctor.request.recording import recorded_options, restored_options
from doctor.request.requests import FixRequest, LintRequest
from doctor.request.settings import Project, find_project, overridden

SETTINGS = """
[tool.doctor]
target = "probe.json"
ignore = ["float-pads"]
exclude = ["old", "*.tmp.onnx"]
dim = { batch = 1 }

[tool.doctor.models."audio/*.onnx"]
ignore = "dynamic-split, layout-mismatch"
shape = { "input.1" = [1, 512], state = "2x1x128" }
const = { sr = 16000, training = false }
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(text, encoding="utf-8"):
        (tmp_path / "pyproject.toml").write_bytes(text.encode(encoding))
        return find_project(tmp_path / "audio" / "vad.onnx")

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_models_settings_add_to_the_projects(project, tmp_path, encoding):
    found = project(SETTINGS.replace("\n", "\r\n"), encoding)
    assert found.settings_for(tmp_path / "audio" / "vad.onnx", LintRequest) == {
        "target": str(tmp_path / "probe.json"),
        "ignore": ("float-pads", "dynamic-split", "layout-mismatch"),
        "shapes": {"input.1": (1, 512), "state": (2, 1, 128)},
        "dims": {"batch": 1},
        "constants": {"sr": "16000", "training": "false"},
    }
    assert found.settings_for(tmp_path / "net.onnx", FixRequest).keys() == {"target", "dims"}


EVERYTHING = """
[tool.doctor]
output = "build"
until = "verify"
fix-ignore = ["dead-node"]
keep-dynamic = false
image = "x=640x480"
mean = [0.5, 0.4, 0.3]
std = "1/255"
bgr = true
precision = "float32"
model-bgr = true
store-inputs = true
tolerance = 1e-4
inputs = "photos"
simplify = true
max-attempts = 2
time-limit = 10
name = "wine"
board = "boards/mine.toml"
kernels = "tuned"
threads = 4
channels-last = true
state = { h = "next_h" }
max-ram = "128KiB"
max-flash = 500_000
shape = { x = [1, 3] }
dim = { n = 1 }
const = { sr = 8000 }
outputs = ["y"]
max-rows = 9
target = "aidge-0.10"
jobs = 1
verbose = true
quiet = true
format = "text"
log-format = "json"
force = true
"""
QUANTIZING = """
[tool.doctor]
quantize = "int8"
inputs = "photos"
labels = "labels.csv"
max-loss = 2
"""


def test_every_option_of_fix_is_a_setting_unless_it_runs_code(project, tmp_path):
    found = project(EVERYTHING)
    settings = found.settings_for(tmp_path / "m.onnx", FixRequest)
    (tmp_path / "other").mkdir()
    (tmp_path / "other/pyproject.toml").write_text(QUANTIZING)
    model = tmp_path / "other/m.onnx"
    further = find_project(model).settings_for(model, FixRequest)
    assert options_of(FixRequest).keys() - {*settings, *further} == {"rules", "aidge_python"}
    assert FixRequest(model, **further).labels == tmp_path / "other/labels.csv"
    assert found.settings_for(tmp_path / "m.onnx", FixManner).keys() == options_of(FixManner).keys()
    request = FixRequest("m.onnx", **settings)
    assert (request.max_ram, request.std, request.ignore) == (131072, (1 / 255,), ("dead-node",))
    assert (request.inputs, request.output) == (tmp_path / "photos", str(tmp_path / "build"))
    assert (request.board, request.target) == (str(tmp_path / "boards/mine.toml"), "aidge-0.10")
    assert "ignore" not in found.settings_for(tmp_path / "m.onnx", LintRequest)

    folder = tmp_path / "build"
    restored = restored_options(recorded_options(request, folder), folder)
    assert recorded_options(FixRequest("m.onnx", **restored), folder)["inputs"] == "../photos"
    paths = {name: settings[name] for name in ("output", "inputs", "board")}
    assert FixRequest("m.onnx", **restored | paths) == request


def test_exclude_takes_folders_and_patterns(project, tmp_path):
    names = ["old/a/b.onnx", "x/a.tmp.onnx", "older/b.onnx"]
    assert [project(SETTINGS).excludes(tmp_path / name) for name in names] == [True, True, False]


def test_the_nearest_file_that_has_settings_wins(project, tmp_path):
    (tmp_path / "audio").mkdir()
    (tmp_path / "audio/pyproject.toml").write_text("[tool.ruff]\nbroken")
    assert project(SETTINGS).root == tmp_path
    (tmp_path / "audio/pyproject.toml").write_text("[tool.doctor]")
    assert project(SETTINGS) == Project(tmp_path / "audio")


def test_selecting_a_rule_outranks_a_setting_that_ignores_it():
    merged = overridden({"ignore": ("a", "b")}, {"select": ("a",)})
    assert merged == {"select": ("a",), "ignore": ("b",)}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[tool.doctor]\nignores = []", "no key 'ignores'; did you mean 'ignore'"),
        ('[tool.doctor.models."a"]\nshapes = {}', "did you mean 'shape'"),
        ("[tool.doctor]\nzzz = 1", "the keys are shape, dim"),
        ("[tool.doctor]\naidge-python = 'x'", "as doctor would run it; use --aidge-python"),
        ("[tool.doctor]\non = 'pi@pi'", "as doctor would log in to it; use --on"),
        ("[tool.doctor]\nmax-ram = 'lots'", "max-ram in .* takes a size"),
        ("[tool.doctor]\ninputs = 3", "inputs in .* takes a path"),
        ("[tool.doctor]\nignore = 3", "ignore in .* takes a name or a list"),
        ("[tool.doctor]\ntarget = 0.10", "target in .* takes a path or a name"),
        ("[tool.doctor]\nshape = [1, 3]", "shape must be a table"),
        ("[tool.doctor]\nshape.x = [1, 2.5]", "'2.5' is not a positive whole number"),
        ("[tool.doctor]\nshape = { input.1 = [1] }", 'needs quotes: "input.1"'),
        ("[tool.doctor]\nignore = [", "not valid TOML"),
        ("[tool.export-doctor]\nignore = []", r"did you mean \[tool.doctor\]"),
    ],
)
def test_a_mistake_is_named_with_its_file(project, text, message):
    with pytest.raises(DoctorError, match=r"pyproject\.toml: .*" + message):
        project(text)
