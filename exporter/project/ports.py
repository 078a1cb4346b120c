"""The parameters of the C API, each tied to where the layers have its tensor."""

import math
from dataclasses import dataclass, replace

from doctor.exporter.backend import Code
from doctor.exporter.c_text import C_TYPES, identifiers
from doctor.exporter.interface import Matrices, to_last, with_last
from doctor.exporter.records import ExportSettings, TensorSpec
from doctor.exporter.state import held_size


@dataclass(frozen=True)
class Parameter:
    """One parameter of the C API."""

    spec: TensorSpec
    identifier: str
    pointer: str | None  # as the layers have it; None for an input that nothing reads
    transposed: Matrices | None  # what to transpose on the way in or out, if anything
    channels_last: bool = False
    state: str | None = None  # the identifier of the input whose buffer holds it between steps
    count: "Parameter | None" = None  # the lengths of an output that varies
    is_seam: bool = False  # not of the C API: only run_model reaches it
    size_names: tuple[str, ...] = ()  # the identifiers of the sizes that an input may have
    room: tuple[int, ...] = ()  # the shape in which the C API keeps an input

    @property
    def arguments(self) -> str:
        return f"{self.identifier}, {self.count.identifier}" if self.count else self.identifier

    @property
    def ctype(self) -> str:
        return C_TYPES[self.spec.dtype]

    @property
    def is_exact(self) -> bool:
        """Narrower integers are quantized measurements, and have rounding."""
        return self.spec.dtype in ("bool", "int32", "uint32", "int64", "uint64")

    @property
    def shape(self) -> tuple[int, ...]:
        return with_last(self.spec.shape, 1) if self.channels_last else self.spec.shape

    @property
    def buffer_bytes(self) -> int:
        """The static memory that the C API keeps for an input."""
        copies = sum(map(bool, (self.transposed, self.state, self.is_spread)))
        return copies * replace(self.spec, shape=self.room).bytes

    def lengths(self, form: str = "{}") -> list[str]:
        """An input's true shape in C++, with the name of each size put into that form."""
        lengths = list(map(str, self.spec.shape))
        for axis, (*factors, number) in zip(self.spec.varying, self.spec.sums, strict=True):
            pairs = zip(self.size_names, factors, strict=True)
            terms = [form.format(name) for name, factor in pairs for _ in range(factor)]
            lengths[axis] = " + ".join([*terms, str(number)] if number else terms)
        return lengths

    @property
    def is_spread(self) -> bool:
        return bool(self.spec.sums and self.pointer)

    @property
    def room_size(self) -> int:
        return math.prod(self.room)


@dataclass(frozen=True)
class SizeParameter:
    """A dimension in a range."""

    name: str
    identifier: str
    low: int
    high: int
    states: list[tuple[Parameter, Parameter]]
    """The inputs and outputs that grow along it."""

    @property
    def is_held(self) -> bool:
        return bool(self.states)


def size_parameters(
    code: Code, settings: ExportSettings, inputs: list[Parameter], outputs: list[Parameter]
) -> list[SizeParameter]:
    results = {port.state: port for port in outputs}
    growing = [port for port in inputs if port.state and port.spec.varying]
    sizes = []
    for number, (name, (low, high)) in enumerate(settings.ranges.items()):
        states = [(x, results[x.state]) for x in growing if held_size(x.spec) == number]
        sizes.append(SizeParameter(name, code.interface.size_identifiers[name], low, high, states))
    return sizes


def input_parameters(code: Code, settings: ExportSettings) -> list[Parameter]:
    specs, parameters = code.interface.inputs, []
    names = identifiers("in", (spec.name for spec in specs))
    sizes = tuple(code.interface.size_identifiers.values())
    for spec, name, binding in zip(specs, names, code.inputs, strict=True):
        is_channels_last = settings.is_channels_last(spec)
        transposed = binding.transposed if binding else None
        if binding and is_channels_last:
            transposed = None if transposed else _reversed(to_last(spec.shape, 1))
        state = name if spec.name in settings.state else None
        pointer = binding.pointer if binding else None
        port = Parameter(spec, name, pointer, transposed, is_channels_last, state)
        room = code.interface.grown.get(spec.name, spec.shape)
        parameters.append(replace(port, size_names=sizes, room=room))
    return parameters


def output_parameters(code: Code, holders: dict[str, str]) -> list[Parameter]:
    """`holders` has, for each output that is a state, the identifier of the input that it feeds."""
    specs = code.interface.outputs
    wanted = [spec.name for spec in specs]
    names = identifiers("out", [*wanted, *(f"{name} count" for name in wanted)])
    parts = zip(code.interface.parts, code.outputs, strict=True)

    def next_part(name: str) -> Parameter:
        part, binding = next(parts)
        return Parameter(part, name, binding.pointer, _reversed(binding.transposed))

    parameters = []
    for spec, name, count_name in zip(specs, names, names[len(specs) :], strict=False):
        port = replace(next_part(name), spec=spec, state=holders.get(spec.name))
        parameters.append(replace(port, count=next_part(count_name)) if spec.varying else port)
    return parameters


def _reversed(matrices: Matrices | None) -> Matrices | None:
    return matrices and (matrices[0], matrices[2], matrices[1])
