"""Each elementwise operator as lines of a formula on vectors."""

import math
from collections.abc import Callable
from functools import reduce

import numpy as np

from doctor.exporter.compiler.formulas import Formula, Term, number_in
from doctor.exporter.compiler.node import KernelNode
from doctor.exporter.compiler.views import BYTES, View

EXPRESSIONS = {
    "Add": "{0} + {1}",
    "Sub": "{0} - {1}",
    "Mul": "{0} * {1}",
    "Div": "{0} / {1}",
    "Neg": "-{0}",
    "Abs": "absolute({0})",
    "Reciprocal": "1.0f / {0}",
    "Sqrt": "square_root({0})",
    "Round": "rounded({0})",
    "Relu": "at_least({0}, Vector{{}})",
    "PRelu": "{0} < 0.0f ? {0} * {1} : {0}",
    "Equal": "truth({0} == {1})",
    "Less": "truth({0} < {1})",
    "LessOrEqual": "truth({0} <= {1})",
    "Greater": "truth({0} > {1})",
    "GreaterOrEqual": "truth({0} >= {1})",
    "Where": "{0} != 0.0f ? {1} : {2}",
    **{op: op.lower() + "({0})" for op in "Floor Ceil Exp Log Sigmoid Tanh Erf Asin".split()},
}
_POWERS = {1: "{0}", 2: "{0} * {0}", 3: "{0} * {0} * {0}"}
# From the base's square root. LRN has the power 0.75.
_ROOTS = {
    0.5: "{0}",
    0.25: "square_root({0})",
    0.75: "{0} * square_root({0})",
    1.5: "{0} * {0} * {0}",
}
_HARD_SIGMOID = "at_most(at_least({0} * {1} + {2}, Vector{{}}), splat(1))"
_LARGEST_FLOAT = float(np.finfo(np.float32).max)


def is_in_floats(node: KernelNode) -> bool:
    """Vectors hold floats, and bools as 1 and 0."""
    return all(spec.dtype in ("float32", "bool") for spec in [*node.inputs, node.output] if spec)


def is_cast_of_vectors(node: KernelNode) -> bool:
    before, after = node.input(0).dtype, node.output.dtype
    narrows = before == "float32" and after in ("bool", *BYTES)  # a store cuts the fraction off
    return before != after and (after == "float32" or narrows)


def is_frozen_batch_norm(node: KernelNode) -> bool:
    is_training = len(node.outputs) > 1 or node.number("training_mode")
    is_by_channel = len(node.input(0).shape) > 1 and len(node.input(1).shape) == 1
    return (
        is_in_floats(node) and is_by_channel and node.has_constant_parameters() and not is_training
    )


def by_expression(formula: Formula, node: KernelNode, *terms: Term | None) -> str:
    return formula.let(EXPRESSIONS[node.op_type], *filter(None, terms))


def by_function(formula: Formula, node: KernelNode, *terms: Term | None) -> str:
    return FUNCTIONS[node.op_type](formula, node, *terms)


def cast(formula: Formula, node: KernelNode, x: Term) -> str:
    return formula.let("truth({0} != 0.0f)" if node.output.dtype == "bool" else "{0}", x)


def quantize(formula: Formula, node: KernelNode, x: Term, scale: Term, zero: Term) -> str:
    """The rules leave only those between floats and bytes, with one scale."""
    steps = "{0}" if number_in(scale) == 1 else "{0} / {1}"
    low, high = node.attributes["limits"]
    if (number := number_in(zero)) is None:
        return formula.let(f"quantized<{low}, {high}>(rounded({steps}) + {{2}}, 0)", x, scale, zero)
    return formula.let(f"quantized<{low}, {high}>({steps}, {int(number)})", x, scale)


def dequantize(formula: Formula, _: KernelNode, x: Term, scale: Term, zero: Term) -> str:
    steps = "{0}" if number_in(zero) == 0 else "({0} - {2})"
    return formula.let(steps if number_in(scale) == 1 else steps + " * {1}", x, scale, zero)


def _sum(formula: Formula, _: KernelNode, first: Term, *others: Term) -> str:
    return reduce(lambda a, b: formula.let("{0} + {1}", a, b), others, formula.let("{0}", first))


def _bounded(formula: Formula, x: Term, bound: Term, is_lower: bool) -> str:
    number = number_in(bound)
    if number is not None and not math.isnan(number):
        return formula.let("at_least({0}, {1})" if is_lower else "at_most({0}, {1})", x, bound)
    return formula.let("larger({0}, {1})" if is_lower else "smaller({0}, {1})", x, bound)


def _extreme(formula: Formula, node: KernelNode, first: Term, *others: Term) -> str:
    if not others:
        return formula.let("{0}", first)
    result = _bounded(formula, first, others[0], node.op_type == "Max")
    return _extreme(formula, node, result, *others[1:]) if others[1:] else result


def _clip(
    formula: Formula, _: KernelNode, x: Term, low: Term | None = None, high: Term | None = None
) -> str:
    raised = _bounded(formula, x, low or -_LARGEST_FLOAT, is_lower=True)
    return _bounded(formula, raised, high or _LARGEST_FLOAT, is_lower=False)


def _power(formula: Formula, node: KernelNode, base: Term, exponent: Term) -> str:
    number = number_in(exponent) or 0
    if number < 0 and -number in (1, *_ROOTS):
        return formula.let("1.0f / {0}", _power(formula, node, base, -number))
    if number in _POWERS:
        return formula.let(_POWERS[int(number)], base)
    if number in _ROOTS:  # unlike Sqrt, Pow gives no NaN for -inf, and no sign for -0
        root = formula.let("{0} == -INFINITE ? -{0} : square_root({0} + 0.0f)", base)
        return formula.let(_ROOTS[number], root)
    if number_in(base) == np.float32(math.e):  # how the rules' formulas write Exp
        return formula.let("exp({0})", exponent)
    return formula.let("power({0}, {1})", base, exponent)


def _leaky_relu(formula: Formula, node: KernelNode, x: Term) -> str:
    return formula.let(EXPRESSIONS["PRelu"], x, node.attributes.get("alpha", 0.01))


def _elu(formula: Formula, node: KernelNode, x: Term) -> str:
    """With t = tanh(x / 2), exp(x) - 1 is 2t / (1 - t), which loses no digits near 0."""
    t, alpha = formula.let("tanh({0} * 0.5f)", x), node.attributes.get("alpha", 1.0)
    return formula.let("{0} < 0.0f ? {1} / (1.0f - {1}) * {2} : {0}", x, t, 2.0 * alpha)


def _hard_sigmoid(formula: Formula, node: KernelNode, x: Term) -> str:
    alpha, beta = node.attributes.get("alpha", 0.2), node.attributes.get("beta", 0.5)
    return formula.let(_HARD_SIGMOID, x, alpha, beta)


def _hard_swish(formula: Formula, _: KernelNode, x: Term) -> str:
    return formula.let("{0} * {1}", x, formula.let(_HARD_SIGMOID, x, 1 / 6, 0.5))


def batch_norm(formula: Formula, node: KernelNode, x: Term, *constants: View) -> str:
    shape = (-1, *[1] * (len(node.output.shape) - 2))
    gain, bias, mean, variance = (view.values().reshape(shape) for view in constants)
    with np.errstate(all="ignore"):
        scale = gain * (1 / np.sqrt(variance + np.float32(node.attributes.get("epsilon", 1e-5))))
        shift = bias - mean * scale
    return formula.let("{0} * {1} + {2}", x, View.of(scale), View.of(shift))


FUNCTIONS: dict[str, Callable[..., str]] = {
    "Sum": _sum,
    "Max": _extreme,
    "Min": _extreme,
    "Clip": _clip,
    "Pow": _power,
    "LeakyRelu": _leaky_relu,
    "Elu": _elu,
    "HardSigmoid": _hard_sigmoid,
    "HardSwish": _hard_swish,
}
