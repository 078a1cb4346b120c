"""Plants faults in the integer layers of a tuned program, as `mutants.py` does in Aidge's."""

import re
from collections.abc import Iterator
from pathlib import Path
from random import Random

from benchmarks.mutants import Mutant, some_of_each_kind

_LAYER = re.compile(
    r"(?P<pointers>    //.*\n(?:    \w+\* layer\d+_\w+ = .*\n)*)"
    r"(?P<call>(?:.*\n)+?)"
    r"(?P<end>(?:    (?:show\(|const \w+ \*output).*\n)*    end_layer\((?P<number>\d+)\);)"
)
_START = "    profile_mark(-1);"
_ROUNDING = "at_least(rounded("
# What becomes of `x`, the steps that a layer is about to round.
_FAULTY_ROUNDINGS = {
    "truncation for rounding": "as_floats(__builtin_convertvector(x, Integers))",
    "result's zero point off by 1": "rounded(x) + 1.0f",
    "layer's scale off by 1%": "rounded(x * 1.01f)",
}
_PRELUDE = """#include <cstdlib>
#include <iterator>
static const int mutant = getenv("MUTANT") ? atoi(getenv("MUTANT")) : -1;
static int fault;
namespace {{ namespace tuned {{
__attribute__((noinline)) Vector faulty(Vector x) {{ {} return rounded(x); }}
}} }}
"""
_CHANNELS_TRIED = 4


def plant(project: Path, each_kind: int, rng: Random) -> list[Mutant]:
    """Rewrites the project's source. A mutant's number is its place in the list."""
    file = project / "src/model.cpp"
    source = file.read_text()
    layers = list(_LAYER.finditer(source, source.index(_START)))
    found = [m for layer in layers for m in _in_rounding(layer, source)]
    found += [m for layer in layers for m in _in_constants(layer, source, rng)]
    mutants = some_of_each_kind(found, each_kind, rng)
    file.write_text(_with_mutants(source, mutants))
    return mutants


def _in_rounding(layer: re.Match[str], source: str) -> Iterator[Mutant]:
    names = re.findall(r"Formula\d+", layer["call"])
    bodies = [re.findall(rf"struct {name} {{.*?\n}};", source, re.S)[0] for name in names]
    for number, kind in enumerate(_FAULTY_ROUNDINGS if _ROUNDING in "".join(bodies) else (), 1):
        yield _mutant(kind, layer, "", "fault", str(number))


def _in_constants(layer: re.Match[str], source: str, rng: Random) -> Iterator[Mutant]:
    call = layer["call"]
    for zero in re.findall(r"(?:BytePatches<.*, |WeightedBytes<.*\*\()(weight\d+)", call)[:1]:
        yield _mutant("input's zero point off by 1", layer, "", f"{zero}[0]", "right ^ 1")
    weighted = re.search(
        r"(?:Packed|Weighted)Bytes<(?:\d+, )?(\d+), .*(weight\d+), (weight\d+)}", call
    )
    if weighted is None:
        return
    scales = re.findall(r"Matrix<const float, .*?>{(weight\d+)}", call)[:1]
    for channel in rng.sample(range(int(weighted[1])), min(int(weighted[1]), _CHANNELS_TRIED)):
        where = f" channel {channel}"
        yield _mutant("channel's bias dropped", layer, where, f"{weighted[3]}[{channel}]", "0")
        for scale in scales:
            element = f"{scale}[{channel} % std::size({scale})]"
            yield _mutant("channel's scale off by 10%", layer, where, element, "right * 0.9f")


def _mutant(kind: str, layer: re.Match[str], where: str, variable: str, wrong: str) -> Mutant:
    """The variable is wrong only while this layer runs, as others may share it."""
    code = (
        f"const auto right = {variable}; {variable} = {wrong};\n{layer['call']}{variable} = right;"
    )
    return Mutant(kind, f"layer {layer['number']}{where}", layer["number"], code, True)


def _with_mutants(source: str, mutants: list[Mutant]) -> str:
    def layer(match: re.Match[str]) -> str:
        switches = [
            f"if (mutant == {number}) {{ {mutant.code} }}\n"
            for number, mutant in enumerate(mutants)
            if mutant.place == match["number"]
        ]
        return (
            match["pointers"] + "else ".join([*switches, f"{{ {match['call']} }}\n"]) + match["end"]
        )

    faults = enumerate(_FAULTY_ROUNDINGS.values(), 1)
    prelude = _PRELUDE.format(" ".join(f"if (fault == {n}) return {code};" for n, code in faults))
    start = source.index(_START)
    source = source[:start] + _LAYER.sub(layer, source[start:])
    source = source.replace(_ROUNDING, "at_least(faulty(").replace("extern const", "extern")
    source = source.replace(".pushsection .rodata", ".pushsection .data")
    return source.replace("#if __BYTE_ORDER__", f"{prelude}#if __BYTE_ORDER__")
