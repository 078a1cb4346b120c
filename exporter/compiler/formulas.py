"""Elementwise nodes as C++ on vectors, so that a chain of them makes one pass through memory."""

import math
from dataclasses import dataclass, field

import numpy as np

from doctor.exporter.compiler.emitter import Emitter
from doctor.exporter.compiler.views import View, codes_of

Term = str | View | float
"""A value in a formula: a variable of it, a tensor to load, or a number."""

_LONG_FUNCTIONS = ("exp(", "log(", "sigmoid(", "tanh(", "erf(", "asin(", "power(")
_LENGTH_OF_A_FUNCTION = 20
_SHORT_LENGTH = 6
_LEAST_KEPT_SMALL = 2048  # elements. A smaller constant is likely a bias, which is read often


@dataclass
class Formula:
    """Its parameters are the layer's own result, if it ends a layer, and then the operands."""

    shape: tuple[int, ...]
    ends_a_layer: bool = False
    operands: list[View] = field(default_factory=list)
    _lines: list[str] = field(default_factory=list)

    LAYER = "x"

    def let(self, expression: str, *terms: Term) -> str:
        """Adds a line, and returns its variable. The expression has a `{0}` for each term."""
        self._lines.append(expression.format(*map(self._spelled, terms)))
        return f"v{len(self._lines) - 1}"

    def _spelled(self, term: Term) -> str:
        if isinstance(term, str):
            return term
        if not isinstance(term, View):
            return f"splat({literal(term)})"
        if (number := number_in(term)) is not None:
            return self._spelled(number)
        if term.is_constant and term.array().size >= _LEAST_KEPT_SMALL:
            return self._kept_small(term)
        return self._operand(term)

    def _kept_small(self, constant: View) -> str:
        """Stores it as the model does, if that is as float16 or as bytes of one scale."""
        if (halves := constant.halves()) is not None:
            return self._operand(View.of(halves))
        scales = constant.scales()
        if scales is None or np.ptp(scales) != 0:
            return self._operand(constant)
        codes = codes_of(constant.array(), scales)
        if codes is None or np.ptp(codes) > 255:
            return self._operand(constant)
        stored = self._operand(View.of((codes - codes.min()).astype(np.uint8)))
        return f"(({stored} + {literal(codes.min())}) * {literal(scales.flat[0])})"

    def _operand(self, term: View) -> str:
        if (operand := term.broadcast(self.shape)) not in self.operands:
            self.operands.append(operand)
        return f"a{self.operands.index(operand)}"

    @property
    def length(self) -> int:
        """Roughly, in instructions."""
        functions = sum(line.count(name) for line in self._lines for name in _LONG_FUNCTIONS)
        return len(self._lines) + _LENGTH_OF_A_FUNCTION * functions

    def name(self, emitter: Emitter) -> str:
        """Defines it as a struct, whose result is the last line's."""
        names = [f"a{number}" for number in range(len(self.operands))]
        if self.ends_a_layer:
            names.insert(0, self.LAYER)
        if len(names) == 1 and self._lines in ([], names):
            return "Unchanged"
        lines = [f"const Vector v{i} = {line};" for i, line in enumerate(self._lines[:-1])]
        parameters = ", ".join(f"[[maybe_unused]] Vector {name}" for name in names)
        is_short = "true" if self.length <= _SHORT_LENGTH else "false"
        body = [
            f"[[maybe_unused]] static constexpr bool IS_SHORT = {is_short};",
            f"TUNED_INLINE static auto of({parameters})",
            "{",
            *(f"    {line}" for line in [*lines, f"return {self._lines[-1]};"]),
            "}",
        ]
        return emitter.formula("\n".join(body))


def literal(number: float) -> str:
    if math.isnan(number):
        return "NOT_A_NUMBER"
    if math.isinf(number):
        return "INFINITE" if number > 0 else "-INFINITE"
    return f"{np.float32(number)!s}f"


def number_in(term: Term) -> float | None:
    """The value of a constant that has only one."""
    if isinstance(term, str):
        return None
    if not isinstance(term, View):
        return term
    return float(term.array().item()) if term.is_constant and term.array().size == 1 else None
