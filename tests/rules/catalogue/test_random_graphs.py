"""A quick slice of the hunt: rewrites keep the outputs, converge, and change nothing twice."""

from hypothesis import HealthCheck, given, settings

from benchmarks.random_graphs import random_models
from tests.rules.harness import check_rewrite


@settings(max_examples=200, derandomize=True, deadline=None, suppress_health_check=HealthCheck)
@given(random_models())
def test_rewrite_of_a_random_graph(model):
    check_rewrite(model, tolerance=1e-3)
