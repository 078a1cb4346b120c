"""Plants faults in a generated program. All are compiled in, and $MUTANT turns one of them on."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from random import Random

from doctor.exporter import Program
from doctor.exporter.c_text import C_TYPES

_LAYER = re.compile(
    r"(?P<pointers>(?:    \w+\* (?P<name>layer\d+_\w+)_output_\d+ = .*\n)+)"
    r"(?P<call>(?:.*\n)+?)(?=    end_layer)"
)
_ACTIVATIONS = ("Sigmoid", "Tanh", "LeakyReLU", "HardSigmoid", "Min", "Max")
_NARROWER = {
    "int64_t": ("int32_t", "int16_t", "int8_t", "float"),
    "int32_t": ("int16_t", "int8_t", "float"),
    "uint8_t": (),
}
_PRELUDE = """#include <algorithm>
#include <cstdlib>
extern "C" float model_weights[];
static const int mutant = getenv("MUTANT") ? atoi(getenv("MUTANT")) : -1;
"""


@dataclass(frozen=True)
class Mutant:
    kind: str
    where: str
    place: str
    """A layer's name, or "start" or "end" of an inference."""
    code: str
    replaces_the_layer: bool = False


@dataclass(frozen=True)
class _Layer:
    name: str
    ctype: str
    call: str
    macros: dict[str, str]

    @property
    def output(self) -> str:
        return f"{self.name}_output_0"

    def size(self, what: str) -> int:
        return int(self.macros.get(f"{self.output.upper()}_{what}", 0))

    @property
    def elements(self) -> int:
        rows = self.size("OUT_BATCH") * self.size("OUT_HEIGHT")
        return rows * self.size("OUT_WIDTH") * self.size("NB_OUTPUTS")


def plant(project: Path, program: Program, each_kind: int, rng: Random) -> list[Mutant]:
    """Rewrites the project's source. A mutant's number is its place in the list."""
    file = project / "src/model.cpp"
    source = file.read_text()
    found = [*_at_the_ports(source, program, rng)]
    for layer in _layers(project, source):
        found += [*_in_activation(layer), *_in_weights(layer, source, rng), *_in_values(layer)]
    mutants = some_of_each_kind(found, each_kind, rng)
    file.write_text(_with_mutants(source, mutants))
    return mutants


def some_of_each_kind(found: list[Mutant], each_kind: int, rng: Random) -> list[Mutant]:
    rng.shuffle(found)
    kinds = sorted({mutant.kind for mutant in found})
    return [m for kind in kinds for m in [m for m in found if m.kind == kind][:each_kind]]


def _layers(project: Path, source: str) -> Iterator[_Layer]:
    for match in _LAYER.finditer(source):
        header = (project / f"aidge/layers/{match['name']}.h").read_text()
        macros = dict(re.findall(r"#define (\w+) (.+)", header))
        yield _Layer(match["name"], match["pointers"].split("*")[0].strip(), match["call"], macros)


def _in_activation(layer: _Layer) -> Iterator[Mutant]:
    macro = f"{layer.name.upper()}_ACTIVATION"
    inputs = set(re.findall(r"\blayer\d+_\w+_output_\d+", layer.call)) - {layer.output}
    if not layer.macros.get(macro, "Linear").endswith("Linear"):
        code = layer.call.replace(macro, "export_cpp::ActivationFunction_T::Linear")
    elif layer.name.split("_")[1] in _ACTIVATIONS and len(inputs) == 1 and layer.elements:
        code = f"memmove({layer.output}, {inputs.pop()}, {layer.elements} * sizeof(float));"
    else:
        return
    yield Mutant("activation dropped", layer.name, layer.name, code, replaces_the_layer=True)


def _in_weights(layer: _Layer, source: str, rng: Random) -> Iterator[Mutant]:
    """The weights of a convolution or a dense layer are stored channel by channel."""
    weight = re.search(r"weight\d+_output_0", layer.call)
    if not weight or not re.search("Conv|FC", layer.name):
        return
    (start,) = map(int, re.findall(rf"{weight[0]}, model_weights \+ (\d+)", source))
    (count,) = map(int, re.findall(rf" {weight[0]}\[(\d+)\]", source))
    channels = layer.size("NB_OUTPUTS")
    for kind, factor in (("channel zeroed", "0.0f"), ("channel scaled by 0.9", "0.9f")):
        for channel in rng.sample(range(channels), min(channels, 16)):
            size = count // channels
            element = f"model_weights[{start // 4 + channel * size} + i]"
            code = f"for (int i = 0; is_first && i < {size}; ++i) {element} *= {factor};"
            yield Mutant(kind, f"{layer.name} channel {channel}", "start", code)


def _in_values(layer: _Layer) -> Iterator[Mutant]:
    yield from _narrowed(layer.output, layer.ctype, layer.elements, layer.name)
    rows, row = layer.size("OUT_HEIGHT"), layer.size("OUT_WIDTH") * layer.size("NB_OUTPUTS")
    if rows < 2 or not re.search("Conv|Pool", layer.name):
        return
    for border, neighbour in ((0, 1), (rows - 1, rows - 2)):
        wrong, other = (f"{layer.output} + {index * row}" for index in (border, neighbour))
        code = f"std::copy_n({other}, {row}, {wrong});"
        yield Mutant("border row wrong", f"{layer.name} row {border}", layer.name, code)


def _narrowed(pointer: str, ctype: str, count: int, place: str) -> Iterator[Mutant]:
    element = f"const_cast<{ctype} *>({pointer})[i]"
    narrower = [f"({each}){element}" for each in _NARROWER.get(ctype, ())]
    for value in [*narrower, f"{element} & 127"] if ctype in _NARROWER and count else ():
        code = f"for (int i = 0; i < {count}; ++i) {element} = {value};"
        yield Mutant("integer narrowed", value.replace(element, pointer), place, code)


def _at_the_ports(source: str, program: Program, rng: Random) -> Iterator[Mutant]:
    (parameters,) = re.findall(r"void model_run\(([^)]*)\)", source)
    names = re.findall(r"\*(\w+)", parameters)
    for name, spec in zip(names, program.inputs, strict=False):
        yield from _narrowed(name, C_TYPES[spec.dtype], spec.size, "start")
    outputs = list(zip(names[len(program.inputs) :], program.outputs, strict=True))
    for (a, one), (b, other) in itertools.combinations(outputs, 2):
        if (one.size, one.dtype) == (other.size, other.dtype):
            code = f"std::swap_ranges({a}, {a} + {one.size}, {b});"
            yield Mutant("two outputs swapped", f"{a} and {b}", "end", code)
    for name, spec in outputs:
        for at in rng.sample(range(1, spec.size), min(spec.size - 1, 6)):
            code = f"std::swap({name}[{at - 1}], {name}[{at}]);"
            yield Mutant("two outputs swapped", f"{name}[{at - 1}] and the next", "end", code)


def _with_mutants(source: str, mutants: list[Mutant]) -> str:
    def switches(place: str, replacing: bool = False) -> list[str]:
        return [
            f"if (mutant == {number}) {{ {mutant.code} }}\n"
            for number, mutant in enumerate(mutants)
            if (mutant.place, mutant.replaces_the_layer) == (place, replacing)
        ]

    def layer(match: re.Match[str]) -> str:
        choices = [*switches(match["name"], replacing=True), f"{{ {match['call']} }}\n"]
        return match["pointers"] + "else ".join(choices) + "".join(switches(match["name"]))

    def inference(match: re.Match[str]) -> str:
        start = f"static bool is_first = true;\n{''.join(switches('start'))}is_first = false;\n"
        return f"{match[1]}{start}{match[2]}{''.join(switches('end'))}}}"

    source = re.sub(
        r"(void model_run\([^)]*\)\n\{\n)((?:.*\n)*?)\}", inference, _LAYER.sub(layer, source)
    )
    source = source.replace(".pushsection .rodata", ".pushsection .data")
    return source.replace('#include "model.h"\n', f'#include "model.h"\n{_PRELUDE}')
