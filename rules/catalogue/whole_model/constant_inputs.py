"""Inputs that `--const` gives a value."""

import json
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx_ir as ir

from doctor.rules import Rule
from doctor.rules.catalogue.whole_model.dimensions import check_input_size, declared_dims
from doctor.rules.engine.rule import UNKNOWN
from doctor.rules.engine.workspace import Workspace
from doctor.rules.errors import OptionError, unknown_name
from doctor.rules.graph.folding import constant_value
from doctor.rules.graph.views import Array

CONSTANT_INPUT = Rule(
    "constant-input",
    UNKNOWN,
    summary="An input is given a fixed value with --const",
    why="An input such as a sample rate often decides shapes or branches, which must be fixed.",
    silent=True,
    engine_treatments={"freeze": "Replaces the input by its value."},
    is_required=True,
)


def bind_constants(space: Workspace) -> dict[str, Array]:
    by_name = {value.name or "": value for value in space.graph.inputs}
    bound, sizes = {}, _named_sizes(space)
    for name, given in space.options.constants.items():
        if name not in by_name:
            raise unknown_name("input", name, by_name)
        value = by_name[name]
        bound[name] = _parse_constant(value, given, sizes)
        freeze(space, value, bound[name])
        space.record(CONSTANT_INPUT, "freeze", f"{name} is now a constant", (name,))
    return bound


def freeze(space: Workspace, given: ir.Value, values: Array) -> None:
    given.replace_all_uses_with(constant_value(values), replace_graph_outputs=True)
    space.graph.inputs.remove(given)


def _named_sizes(space: Workspace) -> dict[str, int]:
    """Those that the options give to dynamic dimensions."""
    sizes = dict(space.options.dims)
    for value in space.graph.inputs:
        shape = space.options.shapes.get(value.name or "", ())
        given = zip(declared_dims(value), shape, strict=False)
        sizes |= {dim: size for dim, size in given if dim and isinstance(dim, str)}
    return sizes


def _shape_for(dims: list[int | str], values: Array, sizes: Mapping[str, int]) -> list[int]:
    """A dimension that no option fixes is as long as the values need, and otherwise 1."""
    shape = [dim if isinstance(dim, int) else sizes.get(dim, 0) for dim in dims]
    if shape.count(0) == 1 and values.ndim <= 1:
        length = values.size // math.prod(filter(None, shape))
        return [size or max(length, 1) for size in shape]
    given = (1,) * (len(dims) - values.ndim) + values.shape
    return [size or length for size, length in zip(shape, given, strict=True)]


def _parse_constant(value: ir.Value, given: Any, sizes: Mapping[str, int]) -> Array:
    try:
        if isinstance(given, str):
            text = given.lower()
            given = json.loads(f"[{text}]" if "," in text and not text.startswith("[") else text)
        assert value.dtype is not None
        with np.errstate(all="ignore"):
            array = np.asarray(given).astype(value.dtype.numpy())
        if array.dtype.kind in "iub" and not np.array_equal(array, given):
            raise ValueError
        dims = declared_dims(value)
        if value.shape is None or (not array.size and array.shape == value.shape):
            return array
        shape = _shape_for(dims, array, sizes)
        check_input_size(value)
        if array.size == math.prod(shape):
            return array.reshape(shape)
        return np.broadcast_to(array.squeeze() if array.size == 1 else array, shape).copy()
    except (ValueError, TypeError, OverflowError, IndexError):
        raise OptionError(
            f"--const {value.name}: {given!r} does not fit an input of type "
            f"{str(value.dtype).lower()} and shape {value.shape}"
        ) from None
