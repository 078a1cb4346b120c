"""No false pass, and no false alarm."""

import numpy as np
import pytest

from doctor.verification.comparison import compare
from doctor.verification.evidence import gather
from doctor.verification.reference import Reference
from doctor.verification.samples import Sample
from doctor.verification.tensors import input_ports


def evidence(model, *inputs):
    given = [Sample(f"sample {n}", [np.float32(x)]) for n, x in enumerate(inputs)]
    return gather(Reference(model, input_ports(model.graph)), 1e-3, given=given)


def judged(found, change):
    return compare(found, [change(*case.expected) for case in found.cases])


def test_the_tolerance_is_a_share_of_the_largest_expected_value(dense):
    assert judged(evidence(dense), lambda y: [y * 1.0009]).failed is None
    check = judged(evidence(dense), lambda y: [y * 1.002])
    assert check.failed and check.outputs[0].error == pytest.approx(0.002, rel=0.01)


@pytest.mark.parametrize(
    ("change", "detail"),
    [(lambda y: [y.T], "has shape [4,1], not [1,4]"), (lambda y: [y * np.nan], "holds NaN")],
)
def test_a_wrong_shape_or_a_nan_fails(dense, change, detail):
    assert detail in judged(evidence(dense), change).describe_failure()


def test_each_output_is_compared_in_its_own_position(make_model):
    model = make_model("(float[4] x) => (float[4] a, float[4] b) { a = Sin(x) b = Cos(x) }")
    assert len(judged(evidence(model), lambda a, b: [b, a]).wrong_outputs) == 2


def test_an_output_that_is_always_tiny_is_still_checked(make_model):
    model = make_model("(float[4] x) => (float[4] y) { s = Sin(x) y = Mul(s, k) }", k=1e-9)
    assert not evidence(model).weak_outputs()
    assert judged(evidence(model), lambda y: [y * 1.01]).failed


def test_a_label_must_be_exact_however_large(make_model):
    model = make_model("(float[9000] x) => (int64[1] y) { y = ArgMax(x) }")
    found = evidence(model, np.arange(9000), np.roll(np.arange(9000), -9))
    assert judged(found, lambda y: [y - 1]).failed


def test_a_tie_is_set_aside_and_a_real_error_is_not(make_model):
    model = make_model("(float[2] x) => (float[2] y) { y = Floor(x) }")
    found = evidence(model, [3.0, 1.5], [2.5, 7.5], [4.5, -2.5])
    right = [case.expected for case in found.cases]
    check = compare(found, [[np.float32([2, 1])], *right[1:]])
    assert check.failed is None and [case.label for case in check.unstable] == ["sample 0"]
    assert compare(found, [right[0], [np.float32([1, 7])], *right[2:]]).failed


def test_instability_excuses_only_an_error_of_its_own_size(make_model):
    model = make_model("(float[2] x) => (float[2] y) { y = Floor(x) }")
    found = evidence(model, [3.0, 100.5], [2.5, 7.5], [50.5, 1.5])
    assert compare(found, [[np.float32([3, 0])], *(c.expected for c in found.cases[1:])]).failed


def test_too_many_unstable_samples_leave_too_little(make_model):
    model = make_model("(float[2] x) => (float[2] y) { y = Floor(x) }")
    check = judged(evidence(model, [3, 1], [2, 7], [4, 5]), lambda y: [y - 1])
    assert check.failed is None and not check.has_enough_samples
