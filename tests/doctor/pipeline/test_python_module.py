"""`make shared`, and the module that calls it."""

import importlib.util
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from tests.doctor.pipeline.test_ranges import CACHE, DECODER, ENCODER, noise


def imported(fixed):
    subprocess.run(["make", "-s", "-C", fixed.folder / "cpp", "shared"], check=True)
    spec = importlib.util.spec_from_file_location("generated", fixed.folder / "cpp/model.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def test_sizes_come_from_the_arrays_and_bad_ones_are_refused(verified):
    fixed = verified(ENCODER, dims={"n": (1, 20)})
    model, x = imported(fixed), noise(1, 8, 7).transpose(0, 2, 1)
    np.testing.assert_allclose(model.run(x=x)["y"], fixed.expected(x.copy())[0], 1e-3, 1e-5)
    np.testing.assert_equal(model.run({"x": x.tolist()}), model.run(x=x))
    for inputs, error, message in [
        ({"z": x}, TypeError, r"the inputs are \['x'\]"),
        ({"x": x.astype(float)}, TypeError, "takes float32, not float64"),
        ({"x": x[0]}, ValueError, "has 3 axes, not 2"),
        ({"x": noise(1, 21, 8)}, ValueError, "n is 21, and the program takes 1 to 20"),
        ({"x": noise(1, 5, 9)}, ValueError, r"takes the shape \[1, 5, 8\]"),
    ]:
        with pytest.raises(error, match=message):
            model.run(inputs)


def test_a_stream_keeps_its_state_and_is_typed(verified, tmp_path):
    fixed = verified(DECODER, dims={"past": (0, 3)}, state=CACHE)
    model, cache = imported(fixed), [noise(1, 0, 8)] * 2
    stream = model.Stream()
    for x in noise(4, 1, 1, 8):
        model.run({"x": -x, "past.key": noise(1, 2, 8), "past.value": noise(1, 2, 8)})
        *cache, y = fixed.expected(x, *cache)
        np.testing.assert_allclose(stream.step(x=x)["y1"], y, 1e-3, 1e-5)
    with pytest.raises(ValueError, match="past is 4"):
        stream.step(x=x)
    model.Stream().step(x=x)
    with pytest.raises(RuntimeError, match="has ended"):
        stream.step(x=x)
    mypy = [sys.executable, "-m", "mypy", "--strict", fixed.folder / "cpp/model.py"]
    assert subprocess.run(mypy, cwd=tmp_path).returncode == 0


def test_draws_follow_the_seed_and_their_distribution(verified):
    fixed = verified(
        """float[1,3] x -> u = RandomUniform<shape=[20000], low=-2.0, high=4.0>()
        n = RandomNormal<shape=[20000], mean=1.0, scale=3.0>() s = ReduceSum(x)
        y1 = Add(u, s) y2 = Add(n, s) y3 = Multinomial<sample_size=20000>(x)"""
    )
    model, x = imported(fixed), np.float32([[1, 0, -1]])
    first, second = model.run(x=x), model.run(x=x)
    model.seed(0)
    np.testing.assert_equal(model.run(x=x), first)
    model.seed(1)
    uniform, normal, classes = (y.ravel() for y in first.values())
    for other in (second["y1"], model.run(x=x)["y1"], normal, np.roll(uniform, 1)):
        assert abs(np.corrcoef(uniform, other.ravel())[0, 1]) < 0.03
    shares = [0.023, 0.159, 0.5, 0.841, 0.977]
    np.testing.assert_allclose(np.quantile(uniform, shares), np.multiply(shares, 6) - 2, atol=0.08)
    np.testing.assert_allclose(np.quantile(normal, shares), [-5, -2, 1, 4, 7], atol=0.2)
    np.testing.assert_allclose(np.bincount(classes) / 20000, [0.665, 0.245, 0.09], atol=0.012)


def test_a_result_beyond_the_limits_raises(verified):
    fixed = verified("float[40] x -> r = Relu(x) y = NonZero(r)", max_rows=30)
    model = imported(fixed)
    assert model.run(x=np.float32([1, -1, 1] + [0] * 37))["y"].tolist() == [[0, 2]]
    with pytest.raises(model.NotValid, match="30"):
        model.run(x=np.ones(40, np.float32))


def test_whole_numbers_are_converted_only_if_they_fit(verified):
    fixed = verified("uint8[2] x, int32[2] k -> a = Cast<to=6>(x) y = Max(a, k)")
    model = imported(fixed)
    assert model.run(x=[255, 1], k=[-7, 2**31 - 1])["y"].tolist() == [255, 2**31 - 1]
    for x, k in ([256, 0], [0, 0]), ([-1, 0], [0, 0]), ([0, 0], [2**31, 0]):
        with pytest.raises(ValueError, match="cannot hold"):
            model.run(x=x, k=k)
    with pytest.raises(TypeError, match="takes int32, not float64"):
        model.run(x=[0, 0], k=[0.5, 1])


def test_two_programs_of_one_name_keep_apart(verified, tmp_path):
    first = imported(verified("float[1,4] x, float[4,4] W -> y = MatMul(x, W)", threads=2))
    x = noise(1, 4)
    before = first.run(x=x)["y"]
    other = verified("float[1,4] x -> y = Neg(x)", threads=2)
    second = imported(replace(other, folder=other.folder.rename(tmp_path / "second")))
    np.testing.assert_equal(second.run(x=x)["y"], -x)
    np.testing.assert_equal(first.run(x=x)["y"], before)
