"""Dynamic dimensions: pinned, asked for, explained or kept."""

import numpy as np
import pytest

from doctor.rules.errors import OptionError
from doctor.rules.graph.notation import build_example
from tests.rules.harness import check_rewrite, error, operators, proto, repaired, session

FLATTEN = """float[batch_size,20,8,8] x, int64 i = {0}, int64[1] a = {0}, int64[1] rest = {-1} ->
    s = Shape(x) b = Gather(s, i) u = Unsqueeze(b, a) c = Concat<axis=0>(u, rest)
    r = Reshape(x, c) y = Softmax(r)"""
U_NET = """float[1,2,height,8] x, float[4] s = {1,1,4,1} ->
    down = MaxPool<kernel_shape=[4,1], strides=[4,1]>(x) up = Resize(down, , s)
    y = Concat<axis=1>(x, up)"""


def test_batch_is_pinned_and_recorded():
    result = check_rewrite(FLATTEN)
    assert result.model.graph.inputs[0].shape == [1, 20, 8, 8]
    assert "batch_size is pinned to 1" in [fix.reason for fix in result.fixes]


def test_data_dependent_shape_is_shown_as_an_expression():
    (finding,) = [f for f in repaired(FLATTEN).findings if f.rule == "data-dependent-shape"]
    assert "[batch_size, 1280]" in finding.detail
    assert finding.nodes == ("shape0", "gather1", "unsqueeze2", "concat3", "reshape4")


def test_other_dimension_is_never_guessed_and_its_valid_sizes_are_given():
    (blocker,) = repaired(U_NET).blockers
    assert "--dim height=N" in blocker.advice
    assert "height must be a multiple of 4" in blocker.detail
    check_rewrite(U_NET, dims={"height": 8})


def test_unnamed_dimension_is_asked_for_by_shape():
    (blocker,) = repaired("float[?,3,?] x -> y = Relu(x)").blockers
    assert "--shape x=1,3,N" in blocker.advice


def test_size_that_a_dense_layer_needs_is_solved():
    (blocker,) = repaired("""float[1,2,width] x, float[10,3] W ->
        f = Flatten(x) y = Gemm(f, W)""").blockers
    assert "width must be 5" in blocker.detail


def test_invalid_shape_names_the_node_that_it_breaks():
    with pytest.raises(OptionError, match=r"'concat2'.*height must be a multiple of 4"):
        repaired(U_NET, shapes={"x": (1, 2, 10, 8)})


@pytest.mark.parametrize("options", [{"dims": {"heigth": 8}}, {"shapes": {"xx": (1, 2, 8, 8)}}])
def test_mistyped_name_gets_the_nearest(options):
    with pytest.raises(OptionError, match="did you mean"):
        repaired(U_NET, **options)


@pytest.mark.parametrize("batch", [1, 2, 5])
def test_keep_dynamic_folds_what_holds_at_every_size(batch):
    result = repaired(FLATTEN, keep_dynamic=True)
    assert operators(result) == ["Reshape", "Softmax"]
    feeds = {"x": np.random.default_rng(0).standard_normal((batch, 20, 8, 8), np.float32)}
    (expected,), (actual,) = (
        session(m).run(None, feeds) for m in (build_example(FLATTEN), proto(result))
    )
    assert error(expected, actual) == 0


def test_keep_dynamic_does_not_assume_that_a_slice_is_full():
    result = repaired(
        """float[1,time] x, int64[1] s = {0}, int64[1] e = {5}, int64[1] a = {1} ->
        t = Slice(x, s, e, a) y = Shape(t)""",
        keep_dynamic=True,
    )
    (shape,) = session(proto(result)).run(None, {"x": np.zeros((1, 3), np.float32)})
    assert shape.tolist() == [1, 3]
