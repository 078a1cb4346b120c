import tracemalloc

import numpy as np
import onnx
import onnx_ir as ir
import onnxruntime
import pytest

from doctor.errors import DoctorError
from doctor.onnx_files.loading import load_model
from doctor.onnx_files.saving import save_model

X = np.linspace(-1, 1, 20, dtype=np.float32)[None]
EXPECTED = X @ np.arange(400, dtype=np.float32).reshape(20, 20) + 0.5


def run(path):
    return onnxruntime.InferenceSession(path).run(None, {"x": X})[0]


def add_weight(model, name, tensor):
    model.graph.register_initializer(ir.Value(name=name, const_value=tensor))


def lazy(make, size):
    return ir.LazyTensor(make, ir.DataType.FLOAT, ir.Shape([size]))


def test_the_file_holds_what_onnx_ir_would_serialize(model, tmp_path):
    del model.graph.initializer[0]  # its float_data would be saved as raw_data
    model.metadata_props.add(key="author", value="é")
    ir_model = ir.from_proto(model)
    arrays = [np.zeros((0, 3), np.float32), np.array(True), np.arange(6.0).reshape(2, 3).T]
    for index, array in enumerate(arrays):
        add_weight(ir_model, f"extra{index}", ir.tensor(array, name=f"extra{index}"))
    add_weight(ir_model, "labels", ir.StringTensor([b"cat"], shape=ir.Shape([1]), name="labels"))
    value = ir.tensor(np.ones(3, np.float16), name="c")
    ir_model.graph.append(ir.node("Constant", [], {"value": value}))
    before = ir.to_proto(ir_model)
    assert save_model(ir_model, tmp_path / "m.onnx") == [tmp_path / "m.onnx"]
    assert onnx.load(tmp_path / "m.onnx") == before == ir.to_proto(ir_model)


def test_external_data_is_brought_into_a_model_that_fits(external_path, tmp_path):
    save_model(ir.load(external_path), tmp_path / "m.onnx")
    external_path.with_name("weights.bin").unlink()
    np.testing.assert_allclose(run(tmp_path / "m.onnx"), EXPECTED, rtol=1e-4)


def test_a_model_past_the_limit_gets_a_data_file(external_path, tmp_path):
    path = tmp_path / "m.onnx"
    written = save_model(ir.load(external_path), path, max_file_bytes=1500)
    assert written == [path, tmp_path / "m.onnx.data"]
    assert load_model(path).proto.graph.initializer[0].raw_data  # small ones stay inside
    assert path.stat().st_size < 1500
    np.testing.assert_allclose(run(path), EXPECTED, rtol=1e-4)


def test_lazy_weights_are_in_memory_one_at_a_time(model, tmp_path):
    ir_model, megabyte = ir.from_proto(model), 2**20
    for index in range(16):
        tensor = lazy(lambda: ir.tensor(np.ones(megabyte // 4, np.float32)), megabyte // 4)
        add_weight(ir_model, f"lazy{index}", tensor)
    tracemalloc.start()
    save_model(ir_model, tmp_path / "m.onnx")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 4 * megabyte < 16 * megabyte < (tmp_path / "m.onnx").stat().st_size


def test_a_failed_save_leaves_the_earlier_file(model, tmp_path):
    (tmp_path / "m.onnx").write_text("earlier")
    ir_model = ir.from_proto(model)
    add_weight(ir_model, "short", lazy(lambda: ir.tensor(np.ones(2, np.float32)), 3))
    with pytest.raises(DoctorError, match="has 8 bytes, and its shape needs 12"):
        save_model(ir_model, tmp_path / "m.onnx")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]
