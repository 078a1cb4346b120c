"""The demo that the README shows."""

import subprocess
import sys
from pathlib import Path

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
