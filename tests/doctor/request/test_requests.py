"""One request stands behind the API, the flags and the settings."""

import inspect
from dataclasses import dataclass

import numpy as np
import pytest
import typer
from typer.testing import CliRunner

import doctor
from doctor.cli.options import with_flags
from doctor.request import values
from doctor.request.options import option
from doctor.request.parsing import parse_shapes
from doctor.request.requests import FixRequest, public

# As released. A later release may only add to them.
SHARED = {"shapes": None, "dims": None, "constants": None, "outputs": (), "target": None}
RELEASED = {
    "lint": {**SHARED, "select": (), "ignore": ()},
    "fix": {
        **SHARED,
        **{"output": None, "ignore": (), "keep_dynamic": False, "until": "verify"},
        **{"tolerance": None, "inputs": None, "simplify": False, "max_attempts": 8},
        **{"time_limit": 300, "name": "model", "channels_last": False, "board": "host"},
        **{"state": None, "max_ram": None, "max_flash": None, "aidge_python": None},
    },
}


@pytest.mark.parametrize("name", RELEASED)
def test_the_released_keywords_keep_their_defaults(name):
    parameters = inspect.signature(getattr(doctor, name)).parameters
    assert {key: parameters[key].default for key in RELEASED[name]} == RELEASED[name]
    positional = [p.name for p in parameters.values() if p.kind is p.POSITIONAL_OR_KEYWORD]
    assert positional == {"fix": ["model", "output"], "lint": ["model"]}[name]


def test_a_new_field_is_a_checked_keyword_and_a_flag():
    @dataclass(frozen=True, kw_only=True)
    class Extended(FixRequest):
        threads: int = option(values.COUNT, "--threads N", "Threads to use.", default=1)

    run, app = public(Extended)(lambda request: request.threads), typer.Typer()
    app.command()(with_flags(Extended)(lambda **given: print(run("m.onnx", **given))))
    assert (run("m.onnx"), run("m.onnx", threads=4)) == (1, 4)
    assert CliRunner().invoke(app, ["--threads", "3"]).stdout == "3\n"
    with pytest.raises(doctor.DoctorError, match="--threads takes a whole number of at least 1"):
        run("m.onnx", threads=0)


def test_numpy_values_and_lists_become_plain_ones():
    request = FixRequest(
        "m.onnx",
        shapes=[("x", np.array([1, 3]))],
        dims={"n": np.int32(2)},
        outputs="y",
        ignore=iter(["dead-node"]),
        simplify=np.True_,
        tolerance=np.float32(0.5),
        max_ram=1000.5,
        max_flash=float("inf"),
    )
    options = request.options
    assert (options.shapes, options.dims, options.outputs) == ({"x": (1, 3)}, {"n": 2}, ("y",))
    assert {type(options.shapes["x"][0]), type(options.dims["n"])} == {int}
    assert (options.ignore, request.simplify, request.tolerance) == ({"dead-node"}, True, 0.5)
    assert (request.max_ram, request.max_flash) == (1000, None)


@pytest.mark.parametrize(
    ("text", "size"),
    [("256KiB", 2**18), ("1.5 MB", 1500000), ("9", 9), ("9b", 9), ("64k", 64000), ("2Mi", 2**21)],
)
def test_sizes(text, size):
    assert FixRequest("m.onnx", max_ram=text).max_ram == size


@pytest.mark.parametrize("text", ["", "lots", "1,5MB", "-1", "1e6", "1.2.3", "5 parsecs", "2Mbit"])
def test_what_is_no_size_is_refused(text):
    with pytest.raises(doctor.DoctorError, match="--max-ram takes a size"):
        FixRequest("m.onnx", max_ram=text)


def test_input_names_may_hold_any_character():
    shapes = parse_shapes(["a/b.c:0=1,3", "x=y=2x4", "scalar="])
    assert shapes == {"a/b.c:0": (1, 3), "x=y": (2, 4), "scalar": ()}


@pytest.mark.parametrize("text", ["x", "=1", "x=0", "x=1,,3", "x=-1", "x=1.5", "x=²"])
def test_a_bad_shape_is_refused(text):
    with pytest.raises(doctor.DoctorError, match="--shape"):
        parse_shapes([text])
