"""Turns the demand on a tensor into the rows and columns that a kernel may leave out."""

import math
from collections.abc import Sequence
from dataclasses import replace

from doctor.exporter.compiler.views import Stride, View, Wanted


def marked(view: View, lengths: dict[int, str]) -> View:
    """`lengths` has, for some axes, C++ for how much of that axis matters."""
    if not lengths and not view.wanted:
        return view
    found = []
    for axis, length in lengths.items() if _is_forward(view.strides) else ():
        stride, period = view.stride(axis), view.stride(axis) * view.shape[axis]
        others = [other for other in range(view.rank) if other != axis]
        if stride and _reach(view, others, period) < stride:
            found.append(Wanted(view.offset, stride, period, length))
    return replace(view, wanted=tuple(found))


def wanted_along(view: View, axes: Sequence[int]) -> str | None:
    """For these axes counted through as one, a Wanted as kernels/common/wanted.hpp has it."""
    if not view.wanted or not _is_forward(view.strides):
        return None
    for place, axis in enumerate(axes):
        inner = math.prod(view.shape[other] for other in axes[place + 1 :])
        for wanted in sorted(view.wanted, key=lambda each: -each.stride):
            if period := _period(view, axis, wanted):
                room = wanted.period // wanted.stride
                used = f"std::min<long long>({wanted.length}, {room}) * {wanted.stride}"
                return f"wanted<{period}, {inner}>({used}, {view.strides[axis]})"
    return None


def _period(view: View, axis: int, wanted: Wanted) -> int | None:
    """After how many indices the axis is back at the start of what is wanted, if it tells that."""
    stride, size = view.stride(axis), view.shape[axis]
    if size == 1 or not 0 < stride < wanted.period or size * stride <= wanted.stride:
        return None
    period = min(size, wanted.period // stride) if wanted.period % stride == 0 else size
    others = [other for other in range(view.rank) if other != axis]
    start = (view.offset - wanted.origin) % wanted.period + _reach(view, others, wanted.period)
    return period if size % period == 0 and start + (period - 1) * stride < wanted.period else None


def _reach(view: View, axes: Sequence[int], period: int) -> int:
    """How far these axes move within a period."""
    inside = (axis for axis in axes if view.stride(axis) % period)
    return sum((view.shape[axis] - 1) * view.stride(axis) for axis in inside)


def _is_forward(strides: Sequence[Stride]) -> bool:
    return all(isinstance(stride, int) and stride >= 0 for stride in strides)
