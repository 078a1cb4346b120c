"""The shape of the project: who may import whom, and the example."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import doctor

ROOT = Path(__file__).parent.parent
MAY_IMPORT = {
    "rules": ("doctor.rules",),
    "exporter": ("doctor.exporter",),
    "reports": ("doctor.reports", "doctor.rules.records"),
}


def _imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module or ""


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_folder_imports_only_what_it_may(folder):
    names = {name for path in (ROOT / folder).rglob("*.py") for name in _imports(path)}
    own = {name for name in names if name.split(".")[0] == "doctor"}
    assert own
    assert not {name for name in own if not name.startswith(MAY_IMPORT[folder])}
    assert folder == "exporter" or not any(name.startswith("aidge") for name in names)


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
