"""The tuned program as it is written: its layers, its formulas and its weights."""

import hashlib
import math
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import IO

import numpy as np

from doctor.exporter.backend import Weight
from doctor.exporter.c_text import C_TYPES
from doctor.exporter.compiler.memory import arena
from doctor.exporter.compiler.views import Buffer, Stride, View, merged
from doctor.exporter.compiler.wanted import wanted_along

ALIGNMENT = 64
SPARE_BYTES = 64
"""The widest vector. Kernels may load a whole one from the last weight of a layer on."""
_C_TYPES = C_TYPES | {"float16": "DoctorHalf"}


_BUFFER, _WEIGHT = re.compile(r"@(\d+)@"), re.compile(r"\bweight\d+\b")


@dataclass(frozen=True)
class Call:
    """One layer. Until the arena is laid out, its code names a buffer by number, as `@3@`."""

    kind: str
    code: str
    multiply_adds: int

    @property
    def weights(self) -> tuple[str, ...]:
        return tuple(_WEIGHT.findall(self.code))


@dataclass(frozen=True)
class Layout:
    """Where the buffers lie in the arena."""

    bytes: int
    pointers: dict[int, str]
    largest_made_by: dict[int, int]
    """For a layer's number, the bytes of the largest buffer that begins its life there."""
    lifetimes: Sequence[arena.Lifetime]

    def placed(self, code: str) -> str:
        return _BUFFER.sub(lambda buffer: self.pointers[int(buffer[1])], code)


@dataclass
class Emitter:
    weights_file: IO[bytes]
    threads: int
    may_use_winograd: bool
    largest_tensor_bytes: int
    half_nodes: Collection[str] = ()
    """The products that may sum in half precision."""
    depth: int = 0
    """How many loops lie round its layers."""
    calls: list[Call] = field(default_factory=list)
    weights: dict[bytes, Weight] = field(default_factory=dict)
    """By their content, so that each is stored once."""
    formulas: dict[str, str] = field(default_factory=dict)
    """The name of each struct, by its body."""
    headers: set[str] = field(default_factory=lambda: {"common/tasks.hpp"})
    _buffers: dict[Buffer, int] = field(default_factory=dict)
    _overwrites: dict[Buffer, tuple[Buffer, int]] = field(default_factory=dict)

    def nested(self) -> "Emitter":
        """For a loop's body. It shares the weights, and has an arena of its own."""
        return replace(self, depth=self.depth + 1, calls=[], _buffers={}, _overwrites={})

    def add(self, kind: str, header: str, code: str, multiply_adds: int = 0) -> None:
        self.calls.append(Call(kind, code, multiply_adds))
        self.headers.add(header)

    def extend_last_call(self, code: str) -> None:
        self.calls[-1] = replace(self.calls[-1], code=f"{self.calls[-1].code}\n{code}")

    def may_overwrite(self, result: Buffer, source: Buffer, head_start: int) -> None:
        """The last call writes its result no more than so many bytes ahead of what it reads."""
        self._overwrites[result] = source, _in_whole_lines(head_start)

    def lay_out(self, results: Sequence[str]) -> Layout:
        """A buffer lives as long as calls name it. Those of the `results` live to the end."""
        uses: dict[int, list[int]] = {}
        for position, code in enumerate([*(call.code for call in self.calls), " ".join(results)]):
            for number in map(int, _BUFFER.findall(code)):
                uses.setdefault(number, []).append(position)
        buffers, lifetimes = list(self._buffers), []
        largest: dict[int, int] = {}
        places = {buffers[number]: place for place, number in enumerate(uses)}
        for number, positions in uses.items():
            size, first = buffers[number].bytes, positions[0]
            life = arena.Lifetime(_in_whole_lines(size), first, positions[-1])
            source, head_start = self._overwrites.get(buffers[number], (None, 0))
            if source and uses[self._buffers[source]][-1] == first and head_start < life.bytes:
                life = replace(life, overtakes=places[source], head_start=head_start)
            lifetimes.append(life)
            largest[first] = max(largest.get(first, 0), size)
        offsets = arena.place(lifetimes)
        pointers = {
            number: f"({C_TYPES[buffers[number].dtype]} *)(arena + {offset})"
            for number, offset in zip(uses, offsets, strict=True)
        }
        return Layout(arena.size_of_arena(lifetimes, offsets), pointers, largest, lifetimes)

    def formula(self, body: str) -> str:
        return self.formulas.setdefault(body, f"Formula{len(self.formulas)}")

    def weight(self, values: np.ndarray) -> str:
        """Stores the values, and returns their C++ name."""
        data = np.ascontiguousarray(values).reshape(-1).data
        key = hashlib.sha1(data).digest() + values.dtype.name.encode()
        if key not in self.weights:
            self.weights_file.write(bytes(-self.weights_file.tell() % ALIGNMENT))
            symbol, ctype = f"weight{len(self.weights)}", _C_TYPES[values.dtype.name]
            offset = self.weights_file.tell()
            self.weights[key] = Weight(symbol, ctype, offset, values.nbytes, values.size)
            self.weights_file.write(data)
        return self.weights[key].symbol

    def stored(self, view: View) -> View:
        """Stores a constant in the order of this view. Anything else stays."""
        if not view.is_constant:
            return view
        values = view.array()
        buffer = Buffer(values.dtype.name, values.size, self.weight(values))
        return View.whole(buffer, values.shape).broadcast(view.shape)

    def pointer(self, view: View) -> str:
        start = view.buffer.symbol or self._placeholder(view.buffer)
        return f"{start} + {view.offset}" if view.offset else start

    def _placeholder(self, buffer: Buffer) -> str:
        assert buffer.is_in_arena, "a constant has to be stored first"
        return f"@{self._buffers.setdefault(buffer, len(self._buffers))}@"

    def matrix(self, view: View, is_written: bool = False) -> str:
        """The view as a kernel takes it. Its last axis is the columns, and the others the rows."""
        return self.result(view, view) if is_written else self._matrix(view, False)

    def result(self, view: View, like: View) -> str:
        """A matrix to be written, of which as much is wanted as of one with the same shape."""
        whole, parts = self._matrix(view, True), (range(view.rank - 1), [view.rank - 1])
        rows, columns = (wanted_along(like, axes) for axes in parts)
        if rows is None and columns is None:
            return whole
        return f"partly({whole}, {rows or 'AllWanted{}'}, {columns or 'AllWanted{}'})"

    def _matrix(self, view: View, is_written: bool) -> str:
        view = self.stored(view)
        element = ("" if is_written else "const ") + _C_TYPES[view.buffer.dtype]
        columns = self.axis(view.shape[-1], 1 if view.shape[-1] == 1 else view.strides[-1])
        rows = self.axes(view, range(view.rank - 1))
        return template("Matrix", element, rows, columns) + braces(self.pointer(view))

    def axes(self, view: View, axes: Iterable[int]) -> str:
        (few,) = merged([view.transposed(*axes)])
        return f"Axes<{', '.join(map(self.axis, few.shape, few.strides))}>"

    def axis(self, size: int, stride: Stride) -> str:
        if isinstance(stride, int):
            return f"Axis<{size}, {stride}>"
        return f"Listed<{size}, {self.weight(np.array(stride, np.int32))}>"


def _in_whole_lines(size: int) -> int:
    return math.ceil(max(size, 1) / ALIGNMENT) * ALIGNMENT


def template(name: str, *arguments: object) -> str:
    return f"{name}<{', '.join(map(_spelled, arguments))}>"


def braces(*members: object) -> str:
    return "{" + ", ".join(map(_spelled, members)) + "}"


def statement(function: str, *arguments: object) -> str:
    return f"{function}(\n    " + ",\n    ".join(map(_spelled, arguments)) + ");"


def _spelled(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
