"""The model's inputs: pinned dimensions, `--const` values and float types."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx_ir as ir

from doctor.rules import limits
from doctor.rules.catalogue.whole_model import dead_nodes as whole_model
from doctor.rules.engine.rule import UNKNOWN, Match
from doctor.rules.engine.workspace import Workspace
from doctor.rules.errors import InvalidModelError, LimitError, OptionError, unknown_name
from doctor.rules.graph.folding import WIDE_OR_NARROW_FLOATS, byte_size, constant_value
from doctor.rules.graph.views import Array, Tensor, is_static
from doctor.rules.options import Options
from doctor.rules.records import Fix

_BATCH_NAME = re.compile(r"batch|^(n|b|bs)$|^unk", re.IGNORECASE)


@dataclass(frozen=True)
class OpenDimension:
    """A dimension of an input that neither the model nor the user has fixed."""

    input: str
    axis: int
    name: str
    """The model's own name for it, if it has a usable one."""

    @property
    def key(self) -> str:
        return self.name or f"{self.input}[{self.axis}]"

    @property
    def symbol(self) -> str:
        """The key as a name that can stand in an expression."""
        text = re.sub(r"\W", "_", self.key, flags=re.ASCII).rstrip("_")
        return text if text.isidentifier() else f"d{text}"


def declared_dims(value: ir.Value) -> list[int | str]:
    """Sizes, or names for the dynamic ones. `?`, -1 and the like name nothing."""
    dims = [dim if isinstance(dim, int) else dim.value or "" for dim in value.shape or ()]
    return [
        "" if (isinstance(d, int) and d <= 0) or d in ("?", "-1", "None", "*") else d for d in dims
    ]


def bind_constants(space: Workspace) -> dict[str, Array]:
    by_name = {value.name or "": value for value in space.graph.inputs}
    bound = {}
    for name, given in space.options.constants.items():
        if name not in by_name:
            raise unknown_name("input", name, by_name)
        value = by_name[name]
        bound[name] = _parse_constant(value, given)
        value.replace_all_uses_with(constant_value(bound[name]), replace_graph_outputs=True)
        space.graph.inputs.remove(value)
        space.record(whole_model.CONSTANT_INPUT, "freeze", f"{name} is now a constant", (name,))
    return bound


def _parse_constant(value: ir.Value, given: Any) -> Array:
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
        if value.shape is None or not all(isinstance(dim, int) for dim in dims):
            return array.reshape((1,) * (len(dims) - array.ndim) + array.shape)
        shape = [int(dim) for dim in dims]
        _check_input_size(value)
        return np.full(shape, array.ravel()[0]) if array.size == 1 else array.reshape(shape)
    except (ValueError, TypeError, OverflowError, IndexError):
        raise OptionError(
            f"--const {value.name}: {given!r} does not fit an input of type "
            f"{str(value.dtype).lower()} and shape {value.shape}"
        ) from None


def narrow_floats(space: Workspace) -> None:
    names = [v.name or "" for v in space.graph.inputs if v.dtype in WIDE_OR_NARROW_FLOATS]
    for value in space.graph.inputs:
        if value.dtype in WIDE_OR_NARROW_FLOATS:
            value.type = ir.TensorType(ir.DataType.FLOAT)
    if names or space.had_other_floats:
        space.report(whole_model.FLOAT_TYPE, tuple(names))
        reason = "Inputs, weights and outputs are float32"
        space.record(whole_model.FLOAT_TYPE, "float32", reason, tuple(names), exact=False)
        space.notes["The model now takes, computes and returns float32."] = None


def apply_given_sizes(space: Workspace) -> list[OpenDimension]:
    """Applies `--shape` and `--dim`, and returns the dimensions that are still open."""
    inputs = {value.name or "": value for value in space.graph.inputs}
    for name, value in inputs.items():
        if not isinstance(value.type, ir.TensorType):
            raise InvalidModelError(f"the input {name!r} is not a tensor, so C++ cannot take it")
        if value.shape is None and name not in space.options.shapes:
            raise OptionError(f"the input {name!r} has no shape; add --shape {name}=D0,D1,...")
    sizes = _sizes_by_name(inputs, space.options)
    still_open = []
    for name, value in inputs.items():
        declared = declared_dims(value)
        if value.shape is not None:
            space.declared_shapes[value] = value.shape
        dims: list[Any] = list(space.options.shapes.get(name, declared))
        dims = [sizes.get(dim, dim) if isinstance(dim, str) else dim for dim in dims]
        still_open += [OpenDimension(name, i, d) for i, d in enumerate(dims) if isinstance(d, str)]
        if dims != declared:
            _record_pin(space, name, "as-given", declared, dims)
        value.shape = ir.Shape([dim if isinstance(dim, int) else None for dim in dims])
        _check_input_size(value)
    return still_open


def _sizes_by_name(inputs: Mapping[str, ir.Value], options: Options) -> dict[str, int]:
    names = {d for v in inputs.values() for d in declared_dims(v) if isinstance(d, str) and d}
    for name, size in options.dims.items():
        if name not in names:
            raise unknown_name("dynamic dimension", name, names)
        if size < 1:
            raise OptionError(f"--dim {name}={size}: a size must be at least 1")
    sizes = dict(options.dims)
    for name, shape in options.shapes.items():
        if name not in inputs:
            raise unknown_name("input", name, inputs)
        declared = (
            declared_dims(inputs[name]) if inputs[name].shape is not None else [""] * len(shape)
        )
        fixed = zip(declared, shape, strict=False)
        if len(declared) != len(shape) or any(isinstance(d, int) and d != s for d, s in fixed):
            raise OptionError(f"--shape {name}={_listed(shape)} does not fit [{_listed(declared)}]")
        if any(size < 1 for size in shape):
            raise OptionError(f"--shape {name}={_listed(shape)}: a size must be at least 1")
        for dim, size in zip(declared, shape, strict=True):
            if isinstance(dim, str) and dim:
                if options.dims.get(dim, size) != size:
                    raise OptionError(f"--shape {name} and --dim {dim} give {dim} different sizes")
                sizes.setdefault(dim, size)
    return sizes


def pin(space: Workspace, dimensions: list[OpenDimension], sizes: Mapping[str, int | str]) -> None:
    """Gives each open dimension the size, or the symbol, listed under its key."""
    inputs = {value.name: value for value in space.graph.inputs}
    for dimension in dimensions:
        value = inputs[dimension.input]
        dims: list[Any] = list(value.shape or ())
        dims[dimension.axis] = sizes[dimension.key]
        value.shape = ir.Shape(dims)


def pin_batch(space: Workspace, dimensions: list[OpenDimension]) -> list[OpenDimension]:
    """Pins leading dimensions to 1, with any that share their name. Returns the others."""
    ranks = {value.name: len(value.shape or ()) for value in space.graph.inputs}
    first = [dimension for dimension in dimensions if dimension.axis == 0]
    has_rows = any(ranks[dimension.input] > 1 for dimension in first)
    leading = {d.key: 1 for d in first if ranks[d.input] > 1 or _names_a_batch(d, has_rows)}
    batch = [dimension for dimension in dimensions if dimension.key in leading]
    pin(space, batch, leading)
    for dimension in batch:
        rule, nodes = whole_model.DYNAMIC_DIMENSION, (dimension.input,)
        space.report(rule, nodes, Match(f"{dimension.key} will be pinned to 1", UNKNOWN))
        space.record(rule, "batch-of-one", f"{dimension.key} is pinned to 1", nodes)
        if dimension.name and not _BATCH_NAME.search(dimension.name):
            caveat = f"{dimension.key} was taken for the batch, and pinned to 1. --dim sets it."
            space.notes[caveat] = None
    return [dimension for dimension in dimensions if dimension.key not in leading]


def _names_a_batch(only_axis: OpenDimension, has_rows: bool) -> bool:
    """An input's only axis is its length, unless its name or a batch beside it says otherwise."""
    return "batch" in only_axis.name.lower() or (has_rows and not only_axis.name)


def restore_dimension_names(space: Workspace) -> None:
    """Dimensions that stay open get their own spelling back. Inner ones need none."""
    for value, declared in space.declared_shapes.items():
        sizes = zip(value.shape or (), declared, strict=True)
        value.shape = ir.Shape([now if isinstance(now, int) else given for now, given in sizes])
    for value in (value for node in space.graph for value in node.outputs):
        if not value.is_graph_output():
            value.shape = None


def check_inputs(space: Workspace) -> None:
    """Reports the inputs that Aidge's own recipe refuses or misreads."""
    for value in _shared_integer_inputs(space):
        readers = tuple(space.origins(user)[0] for user in value.consumers())
        space.report(whole_model.SHARED_INTEGER_INPUT, readers)
    inputs = space.graph.inputs
    unusual = tuple(v.name or "" for v in inputs if len(v.shape or ()) > 4)
    several = tuple(v.name or "" for v in inputs) if len(inputs) > 1 else ()
    for rule, names, reason in (
        (whole_model.SEVERAL_INPUTS, several, "it has more than one input"),
        (whole_model.INPUT_RANK, unusual, "it has an input with more than four axes"),
    ):
        if names and rule.holds_for(space.target):
            space.report(rule, names)
            space.not_portable[f"{reason}, which Aidge's own recipe refuses"] = None


def _shared_integer_inputs(space: Workspace) -> list[ir.Value]:
    inputs = space.graph.inputs if space.is_on(whole_model.SHARED_INTEGER_INPUT) else ()
    return [v for v in inputs if v.dtype != ir.DataType.FLOAT and len(v.uses()) > 1]


def share_integer_inputs(space: Workspace) -> None:
    rule = whole_model.SHARED_INTEGER_INPUT
    for value in _shared_integer_inputs(space):
        uses, shared = list(value.uses()), Tensor(value, space.g)
        copy = space.g.Cast(shared, to=int(shared.type))
        origins = space.origins(uses[0].node)
        space.insert(space.graph[0], origins, Fix(rule.name, "cast", rule.summary, origins))
        for user, index in uses:
            user.replace_input_with(index, copy.value)


def _record_pin(space: Workspace, name: str, how: str, before: list[Any], after: list[Any]) -> None:
    reason = f"{name} is pinned from [{_listed(before)}] to [{_listed(after)}]"
    space.record(whole_model.DYNAMIC_DIMENSION, how, reason, (name,))


def _check_input_size(value: ir.Value) -> None:
    if is_static(value) and byte_size(value) > limits.TENSOR_BYTES:
        raise LimitError(
            f"the input {value.name!r} takes {byte_size(value) / limits.GIB:,.1f} GiB; "
            f"the limit is {limits.TENSOR_BYTES // limits.GIB} GiB"
        )


def _listed(dims: Any) -> str:
    return ",".join(str(dim) if dim != "" else "?" for dim in dims)
