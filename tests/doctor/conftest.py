import subprocess
import sys

import numpy as np
import onnx
import onnx.parser
import pytest


def _make_model(text, opset=17, **weights):
    """A weight is an array, or a shape to fill with noise. Nodes are named after their output."""
    header = f'<ir_version: 9, opset_import: ["": {opset}, "ai.onnx.ml": 1]>'
    model = onnx.parser.parse_model(f"{header} g {text}")
    if all(node.domain == "" for node in model.graph.node):
        del model.opset_import[1]
    rng = np.random.default_rng(0)
    for node in model.graph.node:
        node.name = f"make_{node.output[0]}"
    for name, value in weights.items():
        is_shape = isinstance(value, tuple)
        array = rng.standard_normal(value) if is_shape else np.asarray(value)
        array = array.astype(np.float32) if is_shape or isinstance(value, float) else array
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    return model


@pytest.fixture(scope="session")
def make_model():
    return _make_model


@pytest.fixture(scope="session")
def dense():
    """A model that Aidge exports correctly as it is."""
    text = "(float[1,6] x) => (float[1,4] y) { h = Gemm(x, w, b) y = Tanh(h) }"
    return _make_model(text, w=(6, 4), b=(4,))


@pytest.fixture(scope="session")
def relu6():
    """A model that Aidge exports, and gets wrong: it ignores the bounds."""
    return _make_model(
        """(float[1,6] x) => (float[1,4] y) {
            h = Gemm(x, w, b)
            clipped = Clip(h, low, high)
            y = Gemm(clipped, v, c)
        }""",
        w=(6, 5),
        b=(5,),
        low=0.0,
        high=6.0,
        v=(5, 4),
        c=(4,),
    )


@pytest.fixture
def doctor_command(tmp_path):
    """Runs the real command, in the test's folder."""

    def run(*arguments, **options):
        command = [sys.executable, "-m", "doctor", *map(str, arguments)]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, **options)
        assert "Traceback" not in done.stderr
        return done

    return run
