"""The pairs of `--state`: which names they stand for, and whether each output fits its input."""

import re
from collections.abc import Mapping, Sequence

from doctor.exporter.errors import SettingsError
from doctor.exporter.records import ExportSettings, TensorSpec


def expanded(state: Mapping[str, str], inputs: Sequence[str]) -> dict[str, str]:
    """Each `*` of an output stands for the text that the same one of its input matched."""
    pairs = {}
    for before, after in state.items():
        if "*" not in before or before in inputs:
            pairs[before] = after
            continue
        if before.count("*") != after.count("*"):
            raise SettingsError(f"--state {before}={after}: both names need as many *")
        pattern = re.compile("(.*)".join(map(re.escape, before.split("*"))))
        if not (matches := list(filter(None, map(pattern.fullmatch, inputs)))):
            known = ", ".join(map(repr, inputs))
            raise SettingsError(f"--state: no input is like {before!r}; the inputs are {known}")
        for match in matches:
            parts = zip(after.split("*"), (*match.groups(), ""), strict=True)
            pairs[match[0]] = "".join(fixed + matched for fixed, matched in parts)
    return pairs


def checked_state(
    settings: ExportSettings, inputs: Sequence[TensorSpec], outputs: Sequence[TensorSpec]
) -> dict[str, tuple[int, ...]]:
    """For each input that grows, the shape of its buffer. Raises SettingsError."""
    grown = {}
    for input_name, output_name in settings.state.items():
        before, after = _find(inputs, input_name, "input"), _find(outputs, output_name, "output")
        if after.varying and not before.varying:
            raise SettingsError(
                f"--state: the length of output {output_name!r} varies, and input {input_name!r} "
                "has one size; for a state that grows, give a range, as in --dim NAME=0..N"
            )
        if (_form(before), before.dtype) != (_form(after), after.dtype):
            raise SettingsError(
                f"--state: input {input_name!r} is {before.dtype} {_form(before)}, but "
                f"output {output_name!r} is {after.dtype} {_form(after)}"
            )
        if before.varying:
            _check_growth(before, settings.ranges)
            grown[input_name] = tuple(map(max, before.shape, after.shape))
    if len(set(settings.state.values())) != len(settings.state):
        raise SettingsError("--state: one output cannot feed two inputs")
    return grown


def held_size(state: TensorSpec) -> int:
    """Which of the C API's sizes is the length of a state that grows."""
    return state.sums[0].index(1)


def _check_growth(state: TensorSpec, ranges: Mapping[str, tuple[int, int]]) -> None:
    if len(state.sums) > 1 or sum(state.sums[0]) > 1:
        raise SettingsError(f"--state: input {state.name!r} may have only one dimension in a range")
    name, (low, high) = list(ranges.items())[held_size(state)]
    if low:
        raise SettingsError(
            f"--state: input {state.name!r} starts empty, so it needs --dim {name}=0..{high}"
        )


def _form(spec: TensorSpec) -> str:
    sizes = ("N" if axis in spec.varying else str(size) for axis, size in enumerate(spec.shape))
    return f"[{', '.join(sizes)}]"


def _find(specs: Sequence[TensorSpec], name: str, side: str) -> TensorSpec:
    for spec in specs:
        if spec.name == name:
            return spec
    known = ", ".join(repr(spec.name) for spec in specs)
    raise SettingsError(f"--state: the model has no {side} {name!r}; its {side}s are {known}")
