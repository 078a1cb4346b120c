"""Whatever is wrong with a model, lint gives a report or a one-line refusal.

A refusal that names no cause is allowed only for a model that ONNX Runtime cannot run either.
"""

from functools import cache

import numpy as np
import onnx
import onnxruntime
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import doctor
from doctor.reports.formats import annotations, json_format, markdown, sarif, terminal
from doctor.rules.registry import all_rules

NUMBERS = (0, 1, -1, 2, 3, -2, 5, -7, 16, 1000, 2**31, -(2**63), 2**63 - 1)
fuzz = settings(
    max_examples=400, deadline=None, derandomize=True, suppress_health_check=HealthCheck
)


@cache
def sound_models():
    return [model.SerializeToString() for rule in all_rules() for model in rule.examples()]


def change_operator(model, pick):
    pick(model.graph.node).op_type = pick([s.name for s in onnx.defs.get_all_schemas()] + [""])


def change_opset(model, pick):
    pick(model.opset_import).version = pick(range(-1, 30))


def rewire(model, pick):
    names = ["", *(v.name for v in (*model.graph.input, *model.graph.initializer))]
    names += [name for node in model.graph.node for name in node.output]
    node = pick(model.graph.node)
    ports = pick([node.input, node.output])
    at = pick(range(len(ports) + 1))
    ports[at : at + pick([0, 1])] = [pick(names)] * pick([0, 1])


def change_attribute(model, pick):
    node = pick(model.graph.node)
    known = onnx.defs.get_schema(node.op_type).attributes if onnx.defs.has(node.op_type) else ()
    name = pick([*(a.name for a in node.attribute), *sorted(known), "axis"])
    kept = [attribute for attribute in node.attribute if attribute.name != name]
    numbers = [pick(NUMBERS) for _ in range(pick(range(1, 5)))]
    value = pick([None, numbers[0], numbers, float(numbers[0]), float("nan"), "odd", b"\xff"])
    node.ClearField("attribute")
    node.attribute.extend(
        kept if value is None else [*kept, onnx.helper.make_attribute(name, value)]
    )


def change_input(model, pick):
    kind = pick(model.graph.input or model.graph.output).type.tensor_type
    if pick([True, False, False]):
        kind.elem_type = pick(range(30))
        return
    dims = kind.shape.dim
    dim = pick([*dims, None]) or dims.add()
    if (size := pick([*NUMBERS, "n", "a+b", "?", None])) is None:
        del dims[-1]
    else:
        setattr(dim, "dim_param" if isinstance(size, str) else "dim_value", size)


def change_weight(model, pick):
    if not model.graph.initializer:
        return
    tensor = pick(model.graph.initializer)
    array = onnx.numpy_helper.to_array(tensor).copy()
    if array.size and array.dtype in ("int64", "float32"):
        array.flat[pick(range(min(array.size, 8)))] = pick(NUMBERS)
    flat = array.ravel()
    array = pick([array, array, flat, flat[:1], flat[:0], array[None], array.T, array != 0])
    tensor.CopyFrom(onnx.numpy_helper.from_array(array, tensor.name))


CHANGES = (change_operator, change_opset, rewire, change_attribute, change_input, change_weight)


def damaged_model(pick):
    model = onnx.ModelProto.FromString(pick(sound_models()))
    for _ in range(pick([1, 1, 2]) if model.graph.node else 0):
        pick(CHANGES)(model, pick)
    return model.SerializeToString()


def damaged_bytes(pick):
    content = bytearray(pick(sound_models()))
    content[pick(range(len(content)))] = pick(range(256))
    return bytes(content)


def runs_in_onnx_runtime(content):
    try:
        session = onnxruntime.InferenceSession(content, enable_fallback=False)
        inputs = {v.name: v.type.tensor_type for v in onnx.load_from_string(content).graph.input}
        return bool(session.run(None, {name: ones(kind) for name, kind in inputs.items()}))
    except Exception:
        return False


def ones(kind):
    shape = [max(dim.dim_value, 1) for dim in kind.shape.dim]
    return np.broadcast_to(np.ones((), onnx.helper.tensor_dtype_to_np_dtype(kind.elem_type)), shape)


def check(content, path):
    path.write_bytes(content)
    try:
        reports = [doctor.lint(path)]
    except doctor.DoctorError as error:
        assert str(error).startswith(f"{path}: ") and str(error).isprintable()
        assert "a bug in doctor" not in str(error) or not runs_in_onnx_runtime(content)
        return
    for render in (terminal.lint_text, markdown.lint_to_markdown, annotations.lint_to_annotations):
        assert render(reports).replace("\n", "").isprintable()
    assert json_format.lint_to_json(reports) and sarif.lint_to_sarif(reports, (), version="0")


@fuzz
@given(st.sampled_from([damaged_model, damaged_bytes]), st.data())
def test_a_damaged_model_gets_a_report_or_a_refusal(tmp_path, damage, data):
    content = damage(lambda items: items[data.draw(st.integers(0, len(items) - 1))])
    check(content, tmp_path / "net.onnx")
