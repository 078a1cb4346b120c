import numpy as np
import onnx
import pytest


@pytest.fixture
def model():
    proto = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 17]>
        net (float[1, 20] x) => (float[1, 20] y) <float[1] b = {0.5}> {
            t = MatMul(x, w)
            y = Add(t, b)
        }
    """)
    weights = np.arange(400, dtype=np.float32).reshape(20, 20)
    proto.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    return proto


@pytest.fixture
def external_path(model, tmp_path):
    """The same model, with `w` in weights.bin."""
    path = tmp_path / "modèle 1" / "net.onnx"
    path.parent.mkdir()
    copy = onnx.ModelProto.FromString(model.SerializeToString())
    onnx.save(copy, path, save_as_external_data=True, location="weights.bin")
    return path
