"""The faults that are planted in the integer layers of a tuned program."""

import re
from collections.abc import Iterator
from random import Random

from benchmarks.mutants import LAYER, Mutant, formula_named, in_layer, while_it_runs

# What becomes of `x`, the steps that a layer is about to round.
_FAULTY_ROUNDINGS = {
    "truncation for rounding": "as_floats(__builtin_convertvector(x, Integers))",
    "result's zero point off by 1": "rounded(x) + 1.0f",
    "layer's scale off by 1%": "rounded(x * 1.01f)",
}
_PRELUDE = """static int fault;
namespace {{ namespace tuned {{
__attribute__((noinline)) Vector faulty(Vector x) {{ {} return rounded(x); }}
template <int LOW, int HIGH> Integers faulty_quantized(Vector x, int zero)
{{
    return quantized<LOW, HIGH>(faulty(x), zero);
}}
struct Long {{ static constexpr bool IS_SHORT = false; }};
template <int LOW, int HIGH, bool HAS_ONE_SCALE, typename Result>
auto faulty_requantizer(Result result, const float *scales, int zero)
{{
    auto value = [=](auto lanes, Size, Size column, Vector x) {{
        const Vector scale = HAS_ONE_SCALE ? splat(*scales) : load(lanes, scales + column);
        return faulty_quantized<LOW, HIGH>(x * scale, zero);
    }};
    return Epilogue<Long, Result, decltype(value)>{{result, value}};
}}
}} }}
"""
_CHANNELS_TRIED = 4


def find(source: str, rng: Random) -> tuple[str, list[Mutant]]:
    """Also gives the source with the definitions that the mutants need."""
    mutants = []
    for layer in LAYER.finditer(source):
        mutants += [*_in_rounding(layer, source), *_in_constants(layer, source, rng)]
    faults = enumerate(_FAULTY_ROUNDINGS.values(), 1)
    prelude = _PRELUDE.format(" ".join(f"if (fault == {n}) return {code};" for n, code in faults))
    source = source.replace(" quantized<", " faulty_quantized<")
    return source.replace("#if __BYTE_ORDER__", f"{prelude}#if __BYTE_ORDER__"), mutants


def _in_rounding(layer: re.Match[str], source: str) -> Iterator[Mutant]:
    names = re.findall(r"Formula\d+", layer["call"])
    bodies = [formula_named(name, source) for name in names]
    if " quantized<" not in "".join(bodies) and "requantizer<" not in layer["call"]:
        return
    for number, kind in enumerate(_FAULTY_ROUNDINGS, 1):
        code = while_it_runs(layer, "fault", str(number))
        yield in_layer(kind, layer, "", code.replace("requantizer<", "faulty_requantizer<"))


def _in_constants(layer: re.Match[str], source: str, rng: Random) -> Iterator[Mutant]:
    call = layer["call"]
    for zero in re.findall(r"(?:BytePatches<.*, |WeightedBytes<.*\*\()(weight\d+)", call)[:1]:
        yield _mutant("input's zero point off by 1", layer, "", f"{zero}[0]", "right ^ 1")
    weighted = re.search(
        r"(?:Packed|Weighted)Bytes<(?:\d+, )?(\d+), .*(weight\d+), (weight\d+)}", call
    )
    if weighted is None:
        return
    scales = re.findall(r"(?:Matrix<const float, .*?>{|requantizer<.*}, )(weight\d+)", call)[:1]
    for channel in rng.sample(range(int(weighted[1])), min(int(weighted[1]), _CHANNELS_TRIED)):
        where = f" channel {channel}"
        yield _mutant("channel's bias dropped", layer, where, f"{weighted[3]}[{channel}]", "0")
        for scale in scales:
            element = f"{scale}[{channel} % std::size({scale})]"
            yield _mutant("channel's scale off by 10%", layer, where, element, "right * 0.9f")


def _mutant(kind: str, layer: re.Match[str], where: str, variable: str, wrong: str) -> Mutant:
    return in_layer(kind, layer, where, while_it_runs(layer, variable, wrong))
