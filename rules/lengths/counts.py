"""Whole numbers that are known only at run time, as sympy expressions with bounds."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import reduce
from typing import Any, TypeAlias

import numpy as np
import onnx_ir as ir

from doctor.rules.errors import Declined
from doctor.rules.graph.analyses.intervals import Interval, union
from doctor.rules.graph.builder import Builder
from doctor.rules.graph.held import held_within
from doctor.rules.graph.views import Tensor
from doctor.rules.target import within_max_rows

Size: TypeAlias = Any
"""An int, or a polynomial in symbols."""
_BEYOND_ANY_TENSOR = 2**31
ASK_FOR_A_BOUND = "add --max-rows N, with the most rows that you expect in any result"


def plain(size: Size) -> Size:
    """In a form in which equal sizes compare equal, and a constant is an int."""
    if isinstance(size, int | np.integer | np.bool_):
        return int(size)
    expanded = size.expand()
    return int(expanded) if expanded.is_Integer else expanded


def is_fixed(size: Size) -> bool:
    return isinstance(size, int)


def counts_of(g: Builder) -> Counts:
    return g.analysis(Counts)


class Counts:
    """What is not a polynomial, such as a minimum, gets a symbol of its own."""

    def __init__(self, g: Builder) -> None:
        self.g = g
        self.entries: dict[ir.Value, np.ndarray] = {}
        """The sizes that a small tensor of integers holds, where that has been worked out."""
        self.named: dict[str, Size] = {}
        """The symbol of each dimension that the caller chooses, within its range."""
        self._given: set[Size] = set()
        self._symbols: dict[Hashable, Size] = {}
        self._bounds: dict[Size, Interval] = {}
        self._makers: dict[Size, Callable[[], Tensor]] = {}
        self._shared: dict[Hashable, Sequence[Tensor]] = {}

    def symbol(self, key: Hashable, bounds: Interval, make: Callable[[], Tensor]) -> Size:
        """`make` computes it as int64[1], if that is ever needed."""
        import sympy

        if bounds.low == bounds.high:
            return int(bounds.low)
        if key not in self._symbols:
            symbol = self._symbols[key] = sympy.Symbol(f"n{len(self._symbols)}", integer=True)
            self._bounds[symbol], self._makers[symbol] = bounds, make
        return self._symbols[key]

    def given(self, name: str, bounds: Interval, make: Callable[[], Tensor]) -> Size:
        self.named[name] = self._derived(name, bounds, make, ())
        return self.named[name]

    def is_given(self, size: Size) -> bool:
        """Whether it follows from the sizes of the inputs, whatever their values."""
        return is_fixed(size := plain(size)) or size.free_symbols <= self._given

    def _derived(
        self, key: Hashable, bounds: Interval, make: Callable[[], Tensor], of: Sequence[Size]
    ) -> Size:
        symbol = self.symbol(key, bounds, make)
        if all(map(self.is_given, of)):
            self._given.add(symbol)
        return symbol

    def bounds(self, size: Size) -> Interval:
        if is_fixed(size := plain(size)):
            return Interval(size, size)
        if size not in self._bounds:
            self._bounds[size] = self._bounds_of_a_polynomial(size)
        return self._bounds[size]

    def _bounds_of_a_polynomial(self, size: Size) -> Interval:
        """Counted from each symbol's least value, the terms of n * n - n no longer cancel."""
        known = {symbol: self._bounds[symbol] for symbol in size.free_symbols}
        direct = _term_by_term(size, known)
        if not all(0 < each.low <= each.high < _BEYOND_ANY_TENSOR for each in known.values()):
            return direct
        shifted = size.xreplace({symbol: symbol + int(each.low) for symbol, each in known.items()})
        spans = {symbol: Interval(0, each.high - each.low) for symbol, each in known.items()}
        other = _term_by_term(plain(shifted), spans)
        return Interval(max(direct.low, other.low), min(direct.high, other.high))

    def tensor(self, size: Size) -> Tensor:
        """Its value at run time, as int64[1]."""
        if is_fixed(size := plain(size)):
            return self.g.constant([size])
        (tensor,) = self.shared(size, lambda: [self._computed(size)])
        return self.holding(size, tensor)

    def holding(self, size: Size, tensor: Tensor) -> Tensor:
        """Says that the tensor holds this size, so that it is not computed again."""
        self._shared[size], self.entries[tensor.value] = [tensor], np.array([size], object)
        return tensor

    def vector(self, sizes: Sequence[Size]) -> Tensor:
        return self.g.concat(list(map(self.tensor, sizes)), 0)

    def shared(self, key: Hashable, make: Callable[[], Sequence[Tensor]]) -> Sequence[Tensor]:
        """The tensors that were made under this key, unless they have been removed as unused."""
        if key not in self._shared or not all(map(self._is_in_the_graph, self._shared[key])):
            self._shared[key] = make()
        return self._shared[key]

    def least(self, a: Size, b: Size) -> Size:
        return self._extreme("Min", min, a, b)

    def greatest(self, a: Size, b: Size) -> Size:
        return self._extreme("Max", max, a, b)

    def quotient(self, a: Size, b: Size) -> Size:
        """Rounded towards zero."""
        a, b = plain(a), plain(b)
        if is_fixed(a) and is_fixed(b):
            return abs(a) // abs(b or 1) * (1 if a * b >= 0 else -1)
        exact = (a / b).cancel() if b != 0 else a
        if exact.as_numer_denom()[1] == 1:
            return plain(exact)
        above, below = self.bounds(a), self.bounds(b)
        most = int(above.magnitude) // max(int(abs(below).low), 1)
        is_positive = min(above.low, below.low) >= 0
        bounds = Interval(0 if is_positive else -most, most)
        if is_fixed(b) and b > 0:
            bounds = Interval(*(self.quotient(int(end), b) for end in (above.low, above.high)))
        return self._derived(("Div", a, b), bounds, lambda: self.tensor(a) / self.tensor(b), (a, b))

    def if_negative(self, tested: Size, then: Size, otherwise: Size) -> Size:
        tested, then, otherwise = plain(tested), plain(then), plain(otherwise)
        sign = self.bounds(tested)
        if sign.high < 0 or sign.low >= 0 or then == otherwise:
            return then if sign.high < 0 else otherwise

        def make() -> Tensor:
            is_negative = self.tensor(tested).compare("Less", 0)
            return self.tensor(then).where(is_negative, self.tensor(otherwise))

        bounds = union([self.bounds(then), self.bounds(otherwise)])
        operands = tested, then, otherwise
        return self._derived(("Where", *operands), bounds, make, operands)

    def within(self, size: Size, low: int, high: int, condition: str) -> Size:
        """Held to that range, and the program reports an inference in which it was outside."""
        if (bounds := self.bounds(size)).lies_within(Interval(low, high)):
            return plain(size)
        self.g.assume(condition)
        held = Interval(min(max(bounds.low, low), high), max(min(bounds.high, high), low))
        key, value = (condition, plain(size), low, high, self.g.guards.current), self.tensor(size)
        (tensor,) = self.shared(key, lambda: [held_within(value, low, high, condition)])
        held = Interval(low, high) if self.g.guards.current else held
        self.g.ranges.declared[tensor.value] = held
        return self.symbol((tensor.value, 0), held, lambda: tensor)

    def as_length(self, size: Size) -> Size:
        """For a length that a node chooses freely. --max-rows applies to it."""
        if self.is_given(size := self.greatest(size, 0)):
            return size
        if (most := self.g.context.max_rows) is not None:
            return self.within(size, 0, most, within_max_rows(most))
        if self.bounds(size).high >= _BEYOND_ANY_TENSOR - 1:
            raise Declined("the length of its result has no upper bound", ASK_FOR_A_BOUND)
        return size

    def _extreme(self, op: str, pick: Callable[..., Any], a: Size, b: Size) -> Size:
        a, b = plain(a), plain(b)
        difference = self.bounds(a - b)
        if difference.high <= 0 or difference.low >= 0:
            return a if (difference.high <= 0) == (op == "Min") else b
        x, y = self.bounds(a), self.bounds(b)
        return self._derived(
            (op, frozenset((a, b))),
            Interval(pick(x.low, y.low), pick(x.high, y.high)),
            lambda: self.g.op(op, self.tensor(a), self.tensor(b)),
            (a, b),
        )

    def _computed(self, size: Size) -> Tensor:
        if size.is_Symbol:
            return self._makers[size]()
        combine = Tensor.__add__ if size.is_Add else Tensor.__mul__
        return reduce(combine, map(self.tensor, _terms(size)))

    def _is_in_the_graph(self, tensor: Tensor) -> bool:
        node = tensor.value.producer()
        return node is None or node.graph is not None or node in self.g.pending


def product(sizes: Sequence[Size]) -> Size:
    return plain(math.prod(sizes))


def with_zero_for(zero: Size, sizes: Sequence[Size]) -> tuple[Size, ...]:
    """What these sizes come to when that one is 0."""
    return tuple(size if is_fixed(size) else plain(size.subs(zero, 0)) for size in sizes)


def _term_by_term(size: Size, known: Mapping[Size, Interval]) -> Interval:
    if is_fixed(size := plain(size)):
        return Interval(size, size)
    if size.is_Symbol:
        return known[size]
    combine = Interval.__add__ if size.is_Add else Interval.__mul__
    return reduce(combine, (_term_by_term(term, known) for term in _terms(size)))


def _terms(size: Size) -> list[Size]:
    """Of a sum, a product or a power."""
    return [size.base] * int(size.exp) if size.is_Pow else list(size.args)
