"""One pass over every element: a formula, or a copy into another order."""

import math
from collections.abc import Sequence

import numpy as np

from doctor.exporter.compiler.emitter import Emitter, statement, template
from doctor.exporter.compiler.formulas import Formula
from doctor.exporter.compiler.views import BYTES, View, merged

_HEADER = "elementwise/vector.hpp"
_USUAL_LANES = 8  # between NEON's 4 and AVX-512's 16, since one program serves them all
_MOST_WOVEN = 4
_LEAST_TRANSPOSED = 5


def compute(emitter: Emitter, formula: Formula, result: View) -> None:
    result, *operands = _across_columns(formula, result)
    emitter.add("Elementwise", _HEADER, _map(emitter, formula, operands, result, like=result))


def _map(
    emitter: Emitter, formula: Formula, operands: Sequence[View], result: View, like: View
) -> str:
    return statement("map", source(emitter, formula, operands), emitter.result(result, like))


def _across_columns(formula: Formula, result: View) -> list[View]:
    views = in_order(result.order, [result, *formula.operands])
    columns = cheapest_columns(views, formula.length)
    return [view.with_last(columns) for view in views]


def source(emitter: Emitter, formula: Formula, operands: Sequence[View]) -> str:
    return (
        f"{template('source', formula.name(emitter))}({', '.join(map(emitter.matrix, operands))})"
    )


def in_order(order: Sequence[int], views: Sequence[View]) -> list[View]:
    """Walks the views' axes in this order, with as few as possible but at least one."""
    few = merged([view.transposed(*order).compacted() for view in views])
    return [view if view.rank else view.broadcast([1]) for view in few]


def cheapest_columns(views: Sequence[View], length: int) -> int:
    """The axis to put a vector across. A strided one is loaded lane by lane, and a short one
    leaves lanes idle during the `length` instructions of a formula."""

    def cost(axis: int) -> float:
        size = views[0].shape[axis]
        strided = sum(view.strides[axis] not in (0, 1) and not view.is_constant for view in views)
        vectors = math.ceil(size / _USUAL_LANES)
        return 1.5 * strided + (len(views) + length) * vectors / size

    return min(reversed(range(views[0].rank)), key=cost)


def copy(emitter: Emitter, origin: View, result: View) -> None:
    if not result.size:
        return
    result, origin = in_order(result.order, [result, origin.broadcast(result.shape)])
    if result.buffer.dtype not in ("float32", *BYTES):
        code = statement("copy", emitter.matrix(origin), emitter.matrix(result, is_written=True))
        emitter.add("Copy", _HEADER, code)
    elif not _copy_transposed(emitter, origin, result):
        formula = Formula(result.shape)
        formula.let("{0}", origin)
        result, *operands = _across_columns(formula, result)
        like = operands[0] if operands and not result.wanted else result
        emitter.add("Copy", _HEADER, _map(emitter, formula, operands, result, like))


def fill(emitter: Emitter, result: View, value: float = 0) -> None:
    copy(emitter, View.of(np.array(value, result.buffer.dtype)), result)


def _copy_transposed(emitter: Emitter, origin: View, result: View) -> bool:
    """False unless the two are contiguous along different axes, and shuffles pay."""
    written = result.rank - 1
    if (
        result.strides[written] != 1
        or 1 not in origin.strides[:written]
        or origin.strides[written] == 1
    ):
        return False
    read = origin.strides.index(1)
    ways, length = result.shape[written], result.shape[read]
    like = (result if result.wanted else origin).with_last(read, written)
    origin, result = origin.with_last(written, read), result.with_last(read, written)
    woven = result.reshaped([*result.shape[:-2], length * ways])
    if woven and ways <= _MOST_WOVEN < length:
        kernel, result, like = "interleave", woven, woven
    elif min(ways, length) >= _LEAST_TRANSPOSED:
        kernel = "transpose"
    else:
        return False
    code = statement(kernel, emitter.matrix(origin), emitter.result(result, like))
    emitter.add("Transpose", _HEADER, code)
    return True


def arranged(emitter: Emitter, view: View, order: Sequence[int] = ()) -> View:
    """A dense copy in this order."""
    result = View.fresh(view.shape, order, view.buffer.dtype)
    copy(emitter, view, result)
    return result


def pad_into(emitter: Emitter, x: View, result: View, before: Sequence[int], value: View) -> None:
    """Puts `x` at `before` in the result, and `value` around it. What sticks out is cut off."""
    for axis in result.order:
        size = result.shape[axis]
        start = min(max(before[axis], 0), size)
        end = min(max(before[axis] + x.shape[axis], start), size)
        copy(emitter, value, result.part(axis, 0, start))
        copy(emitter, value, result.part(axis, end, size - end))
        if start == end:
            return
        result = result.part(axis, start, end - start)
        x = x.part(axis, start - before[axis], end - start)
    copy(emitter, x, result)
