"""The demo that the README shows, and the classifier."""

import shutil
import subprocess
import sys
from pathlib import Path

import onnx.parser
import pytest
from PIL import Image

import doctor

ROOT = Path(__file__).parent.parent


def test_demo_model_shows_the_field_failures_and_ends_verified(tmp_path):
    model = tmp_path / "demo.onnx"
    subprocess.run([sys.executable, ROOT / "examples/make_demo_model.py", model], check=True)
    report = doctor.fix(model, max_attempts=1)
    assert (report.verdict, report.portable) == ("verified", True)
    assert {finding.rule for finding in report.findings} >= {
        "data-dependent-shape",
        "dynamic-split",
        "float-pads",
        "layout-mismatch",
        "missing-flatten-kernel",
        "missing-lrn-kernel",
    }
    assert doctor.lint(tmp_path / "demo.doctor/fixed.onnx").findings == ()


@pytest.mark.skipif(not Path("/usr/include/stb").is_dir(), reason="needs libstb-dev")
def test_the_classifier_names_what_is_in_a_picture(tmp_path):
    """Its real model needs PyTorch, so one that names the strongest colour stands in."""
    shutil.copytree(ROOT / "examples/classifier", tmp_path, dirs_exist_ok=True)
    text = """<ir_version: 9, opset_import: ["": 17]>
        g (float[1,3,64,64] image) => (float[1,3] scores)
        { means = GlobalAveragePool(image) scores = Flatten(means) }"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "classifier.onnx")
    colours = ["red", "green", "blue"]
    (tmp_path / "labels.h").write_text("".join(f'"{colour}",' for colour in colours))
    (tmp_path / "photos").mkdir(exist_ok=True)
    for colour in colours:
        Image.new("RGB", (333, 500), colour).save(tmp_path / f"photos/{colour}.jpg")
    fix = f"{sys.executable} -m doctor fix classifier.onnx --inputs photos --kernels tuned"
    commands = f"{fix} && make -s && ./classify photos/*.jpg"
    printed = subprocess.check_output(commands, shell=True, cwd=tmp_path, text=True)
    assert all(f"{colour}.jpg: {colour} (class" in printed for colour in colours)
