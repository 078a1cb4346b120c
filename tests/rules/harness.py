"""What every rule's tests share: repair a model, and hold the result to the original."""

import numpy as np
import onnx
import onnx_ir as ir
import onnxruntime

from doctor.exporter.aidge.targets import load_target
from doctor.rules.graph.notation import build_example
from doctor.rules.options import Options
from doctor.rules.repair import repair
from doctor.verification.judging.measure import differences
from doctor.verification.reference.draws import draws_of, fixed_with_draws, original_with_draws
from doctor.verification.reference.original import reference_model
from doctor.verification.reference.restating import safe_for_the_runtime

TARGET = load_target()
ABOUT_BUILD_FLAGS = {"fast-math-hazard", "infinite-constant"}
"""No rewrite cures these, so a repaired model still has them."""
PRECAUTIONS = frozenset(["nan-dropped", "running-mean", "pool-loses-infinity", "erf-at-zero"])
"""A second repair may take these needlessly: formulas hide the ranges that the first one knew."""


def repaired(model, plan=(), target=TARGET, **options):
    """`model` may be the text of an example."""
    model = build_example(model) if isinstance(model, str) else model
    return repair(model, target, Options(**options), plan)


def proto(result):
    return ir.serde.serialize_model(result.model)


def operators(result):
    return [node.op_type for node in result.model.graph]


def rules_found(result):
    return {finding.rule for finding in result.findings}


def session(model):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    return onnxruntime.InferenceSession(safe_for_the_runtime(model).SerializeToString(), options)


def numpy_type(spec):
    name = spec.type.removeprefix("tensor(").removesuffix(")")
    return np.dtype({"float": "float32", "double": "float64"}.get(name, name))


def random_inputs(runtime, seed=0, scale=1.0):
    rng, feeds = np.random.default_rng(seed), {}
    for spec in runtime.get_inputs():
        dtype, shape = numpy_type(spec), [d if isinstance(d, int) else 1 for d in spec.shape]
        whole = rng.integers(0, 3 if dtype == np.int64 else 100, shape)
        feeds[spec.name] = np.asarray(
            scale * rng.standard_normal(shape) if dtype.kind == "f" else whole, dtype
        )
    return feeds


def error(expected, actual):
    if expected.shape != actual.shape:
        return np.inf
    sizes = np.abs(expected.astype(np.float64))
    return differences(expected, actual).max() / sizes.max(where=np.isfinite(sizes), initial=1e-3)


def check_rewrite(model, tolerance=1e-4, scale=1.0, plan=(), target=TARGET, **options):
    """The repair is valid, computes the same, keeps the interface and needs no second repair."""
    model = build_example(model) if isinstance(model, str) else model
    untouched = model.SerializeToString()
    result = repaired(model, plan, target, **options)
    assert not result.blockers
    fixed = proto(result)
    assert model.SerializeToString() == untouched
    onnx.checker.check_model(fixed, full_check=True)

    reference, _ = reference_model(model, Options(**options), result.labels)
    draws = draws_of(result.model.graph)
    before = session(original_with_draws(reference, draws))
    after = session(fixed_with_draws(fixed, draws))
    assert [o.name for o in after.get_outputs()] == [o.name for o in before.get_outputs()]
    feeds = random_inputs(after, scale=scale)
    given = feeds | result.constants
    expected = before.run(
        None, {s.name: given[s.name].astype(numpy_type(s)) for s in before.get_inputs()}
    )
    for right, actual in zip(expected, after.run(None, feeds), strict=True):
        right = (
            np.array([list(row.values()) for row in right]) if isinstance(right, list) else right
        )
        assert error(right, actual) <= tolerance

    if not result.not_portable:
        again = repaired(fixed, target=target, ignore=PRECAUTIONS)
        assert (rules_found(again) - ABOUT_BUILD_FLAGS, again.fixes) == (set(), [])
    return result
