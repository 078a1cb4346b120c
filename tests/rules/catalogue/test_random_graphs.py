"""A quick slice of the hunt: rewrites keep the outputs, converge, and change nothing twice."""

from random import Random

import pytest
from hypothesis import HealthCheck, given, settings

import doctor
from benchmarks.random_graphs import random_model, random_models
from tests.rules.harness import check_rewrite
from tests.rules.joining import batches, joined
from tests.tools import thinned


@settings(max_examples=200, derandomize=True, deadline=None, suppress_health_check=HealthCheck)
@given(random_models())
def test_rewrite_of_a_random_graph(model):
    check_rewrite(model, tolerance=1e-3)


def _of_seed(seed):
    return random_model(Random(seed))


@pytest.mark.parametrize("seeds", thinned(batches(range(200), _of_seed), 4), ids=lambda s: s[0])
def test_random_graphs_are_verified_in_the_program_that_ships(seeds, tmp_path, warnings_are_errors):
    model = joined(map(_of_seed, seeds))
    report = doctor.fix(model, tmp_path / "out", kernels="tuned", max_attempts=1)
    assert report.verdict == "verified", (report.reason, report.culprit, seeds)
