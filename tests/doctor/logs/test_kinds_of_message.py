"""Messages by kind: a faulty script, a missing kernel for some types, and a bare assertion."""

import subprocess
import sys

import onnx
import pytest

from doctor import explain
from doctor.logs.text.cpp_names import with_readable_names
from doctor.rules.graph.notation import build_example
from tests.doctor.logs.sample_logs import join, raised, said

NET = """float[1,3,6,6] x, float[4,3,3,3] W, float[4] B ->
    c = Conv<kernel_shape=[3,3]>(x, W, B) y = Relu(c)"""
DRIVER = """
import sys, traceback
import aidge_backend_cpu, aidge_export_cpp, aidge_onnx, numpy as np
from aidge_core import *
for number, line in enumerate(sys.argv[1:]):
    g, x = aidge_onnx.load_onnx("net.onnx"), np.ones((1, 3, 6, 6), "f")
    with open(f"{number}.log", "w") as log:
        try:
            exec(line)
        except Exception:
            traceback.print_exc(file=log)
"""
MISTAKES = {
    "SequentialScheduler(g).forward(data=[Tensor(x)])": "never set a backend",
    'g.set_backend("cuda")': "a backend that it has not imported",
    'g.set_backend("cpu"); SequentialScheduler(g).forward(data=[Tensor(x.astype("d"))])': "float64",
    'g.compile("cpu", dtype.float32, [1, 3, 6, 6])': "compile() with the wrong arguments",
    "g.set_back_end()": "set_back_end, which this Aidge does not have",
    'g.set_backend("cpu"); SequentialScheduler(g).get_sequential_static_scheduling()': "schedule",
}


@pytest.fixture(scope="module")
def logs_of_mistakes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mistakes")
    onnx.save(build_example(NET), folder / "net.onnx")
    subprocess.run([sys.executable, "-c", DRIVER, *MISTAKES], cwd=folder, check=True)
    return {line: folder / f"{number}.log" for number, line in enumerate(MISTAKES)}


@pytest.mark.parametrize("line", MISTAKES, ids=MISTAKES.values())
def test_a_mistake_in_the_script_is_not_blamed_on_the_model(line, logs_of_mistakes):
    explanation = explain(logs_of_mistakes[line])
    assert MISTAKES[line] in explanation.sentence
    assert (explanation.blame, explanation.findings[0].rule) == ("script", None)
    assert explanation.findings[0].advice and explanation.stage
    assert explanation.next_command.startswith("doctor fix ")


def test_a_depth_to_space_is_told_by_its_failure_in_the_trial_run(tmp_path):
    text = "float[1,3,6,6] x -> c = Concat<axis=1>(x, x, x, x) y = DepthToSpace<blocksize=2>(c)"
    onnx.save(build_example(text), tmp_path / "net.onnx")
    run = 'g.set_backend("cpu"); SequentialScheduler(g).forward(data=[Tensor(x)])'
    subprocess.run([sys.executable, "-c", DRIVER, run], cwd=tmp_path, check=True)
    assert explain(tmp_path / "0.log").findings[0].rule == "missing-rearranging-kernel"


@pytest.mark.parametrize(
    ("earlier", "rule"),
    [("Sub", "layout-mismatch"), ("QuantizeLinear", "quantized-operator")],
)
def test_a_select_out_of_range_is_a_layout_unless_the_log_shows_a_quantizer(earlier, rule):
    notice = said("WARNING", f"not any backend available for node n (of type {earlier})")
    error = raised("RuntimeError: Select input out of range. Expected value in range [0, 4], got 9")
    assert explain(text=join(notice, error)).findings[0].rule == rule


def _no_kernel(operands, op):
    name = f"N5Aidge16OperatorImpl_cpuINS_{len(op) + 3}{op}_OpEFvmmmPKvS3_PvEFvvEEE"
    key = f"[{operands}], [float32, Default, []]"
    return raised(
        f'RuntimeError: missing or invalid registrar key: "{key}" for registrable object {name}'
    )


@pytest.mark.parametrize(
    ("operands", "op", "rule"),
    [
        ("float32, Default, [(1, 1)], int64, Default, [(1, 1)]", "Mul", "data-dependent-shape"),
        ("float32, NCW, [(2, 2), (9, 9)], int32, Default, []", "Div", "integer-tensor"),
        ("float16, NCHW, [(1, 1), (3, 3)]", "Sigmoid", "float-type"),
    ],
)
def test_a_missing_kernel_for_some_types_is_told_by_those_types(operands, op, rule):
    explanation = explain(text=join(_no_kernel(operands, op)))
    assert (explanation.findings[0].rule, explanation.operator) == (rule, op)
    assert (explanation.stage, explanation.blame) == ("trial run", "model")


@pytest.mark.parametrize(
    ("mangled", "readable"),
    [
        ("N5Aidge6LRN_OpE", "Aidge::LRN_Op"),
        ("N5Aidge16OperatorImpl_cpuINS_7Conv_OpILh3EEEFvRKSt5arrayImLm2EEEE", "Aidge::Conv_Op<3>"),
        ("class Aidge::OperatorImpl_cpu<class Aidge::Mul_Op,void (int)>", "Aidge::Mul_Op"),
        ("N5Aidge6TensorE", "N5Aidge6TensorE"),
    ],
)
def test_cpp_names_are_made_readable(mangled, readable):
    assert with_readable_names(f"for object {mangled}") == f"for object {readable}"


@pytest.mark.parametrize(
    "log",
    [
        join(said("ERROR", "Assertion failed: weights > 0 in /src/aidge_core/operator/FC.cpp:62")),
        "Assertion failed: weights > 0 in /src/aidge_core/operator/FC.cpp:62",
        "python: /src/operator/FC.cpp:62: bool forwardDims(): Assertion `weights > 0' failed.",
    ],
)
def test_a_bare_assertion_gives_the_stage_the_operator_and_the_next_command(log):
    explanation = explain("run.log", text=log)
    assert "weights > 0" in explanation.sentence
    assert (explanation.stage, explanation.operator) == ("adaptation", "Gemm")
    assert "gemm-form" in explanation.findings[0].candidates
    assert explanation.next_command == "doctor explain run.log --model MODEL.onnx"


def test_an_unknown_error_still_gives_the_operator_of_its_frame():
    log = raised("ZeroDivisionError: division by zero", "/lib/aidge_export_cpp/operators/Tile.py")
    explanation = explain(text=join(log))
    assert (explanation.recognised, explanation.operator) == (False, "Tile")
    assert explanation.stage and explanation.next_command
