"""Gives every dimension of the inputs a size, or says which option would."""

import re
import shlex
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import onnx_ir as ir

from doctor.rules import Rule, limits
from doctor.rules.engine.rule import UNKNOWN, Match
from doctor.rules.engine.workspace import Workspace
from doctor.rules.errors import CannotExport, OptionError, past_a_limit, unknown_name
from doctor.rules.graph.analyses.constraints import requirements
from doctor.rules.graph.folding import byte_size
from doctor.rules.graph.size_sums import terms_of
from doctor.rules.graph.views import is_static
from doctor.rules.lengths import varying_inputs
from doctor.rules.options import Options
from doctor.rules.records import Fix

_BATCH_NAME = re.compile(r"batch|^(n|b|bs)$|^unk", re.IGNORECASE)

DYNAMIC_DIMENSION = Rule(
    "dynamic-dimension",
    summary="An input has a dimension without a size",
    why="""The generated code has fixed buffers. A leading dimension is taken to be the batch and
        pinned to 1, unless it is the only axis, as in a sound. Any other is never guessed: give it
        with --shape or --dim. With a range, as in --dim length=1..128, one program takes every size
        in it.""",
    example="float[batch,8] x -> y = Relu(x)",
    engine_treatments={
        "as-given": "Pins the sizes given with --shape or --dim.",
        "in-a-range": "Makes room for the largest size. An unmodified Aidge cannot export that.",
        "batch-of-one": "Pins a leading dimension to 1.",
    },
    is_required=True,
)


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


def apply_given_sizes(space: Workspace) -> list[OpenDimension]:
    """Applies `--shape` and `--dim`, and returns the dimensions that are still open."""
    inputs = {value.name or "": value for value in space.graph.inputs}
    for name, value in inputs.items():
        if not isinstance(value.type, ir.TensorType):
            advice = "export the model again with plain tensors as its inputs"
            raise CannotExport(f"the input {name!r} is not a tensor, so C++ cannot take it", advice)
        if value.type.dtype.numpy().kind == "c":
            advice = "export the model again with the real and imaginary parts as floats"
            raise CannotExport(f"the input {name!r} holds complex numbers", advice)
        if value.shape is None and name not in space.options.shapes:
            advice = f"add --shape {shlex.quote(name)}=N,N,... with its sizes"
            raise CannotExport(f"the input {name!r} has no shape", advice)
    sizes = _sizes_by_name(inputs, space.options)
    ranges, still_open = space.options.ranges, []
    largest = {name: high for name, (_, high) in ranges.items()}
    for name, value in inputs.items():
        declared = declared_dims(value)
        if value.shape is not None:
            space.declared_shapes[value] = value.shape
        dims: list[Any] = list(space.options.shapes.get(name, declared))
        dims = [_resolved(dim, sizes, ranges) if isinstance(dim, str) else dim for dim in dims]
        if any(isinstance(dim, str) and terms_of(dim, ranges) for dim in dims):
            space.varying_inputs[value] = dims
            dims = [_resolved(dim, largest, ()) if isinstance(dim, str) else dim for dim in dims]
        still_open += [OpenDimension(name, i, d) for i, d in enumerate(dims) if isinstance(d, str)]
        if dims != declared and value not in space.varying_inputs:
            _record_pin(space, name, "as-given", declared, dims)
        value.shape = ir.Shape([dim if isinstance(dim, int) else None for dim in dims])
        check_input_size(value)
    return still_open


def _resolved(dim: str, sizes: Mapping[str, int], ranges: Collection[str]) -> int | str:
    """With each size in place of its name. One that is a sum of others follows from those."""
    named = terms_of(dim, {*sizes, *ranges})
    terms = [sizes.get(term, term) if isinstance(term, str) else term for term in named]
    if terms and all(isinstance(term, int) for term in terms):
        return sum(map(int, terms))
    return " + ".join(map(str, terms)) or dim


def _sizes_by_name(inputs: Mapping[str, ir.Value], options: Options) -> dict[str, int]:
    names = {d for v in inputs.values() for d in declared_dims(v) if isinstance(d, str) and d}
    for name, size in options.dims.items():
        if name not in names:
            raise unknown_name("dynamic dimension", name, names)
        if size < 1:
            raise OptionError(f"--dim {name}={size}: a size must be at least 1")
    for name, (low, high) in options.ranges.items():
        if name not in names:
            raise unknown_name("dynamic dimension", name, names)
        if not 0 <= low < high < 2**31:
            raise OptionError(f"--dim {name}={low}..{high}: a range goes up, from 0 or more")
    sizes = dict(options.dims)
    for name, shape in options.shapes.items():
        if name not in inputs:
            raise unknown_name("input", name, inputs)
        declared = (
            declared_dims(inputs[name]) if inputs[name].shape is not None else [""] * len(shape)
        )
        check_given_shape(name, declared, shape)
        for dim, size in zip(declared, shape, strict=True):
            if isinstance(dim, str) and dim:
                if options.dims.get(dim, size) != size or dim in options.ranges:
                    raise OptionError(f"--shape {name} and --dim {dim} give {dim} different sizes")
                sizes.setdefault(dim, size)
    return sizes


def check_given_shape(name: str, declared: Sequence[int | str], shape: Sequence[int]) -> None:
    fixed = zip(declared, shape, strict=False)
    if len(declared) != len(shape) or any(isinstance(d, int) and d != s for d, s in fixed):
        raise OptionError(f"--shape {name}={_listed(shape)} does not fit [{_listed(declared)}]")
    if any(size < 1 for size in shape):
        raise OptionError(f"--shape {name}={_listed(shape)}: a size must be at least 1")


def give_ranges(space: Workspace) -> None:
    """Call it once no dimension is open."""
    for value, dims in space.varying_inputs.items():
        pinned = zip(dims, value.shape or (), strict=True)
        dims[:] = [
            d if isinstance(d, str) and terms_of(d, space.options.ranges) else int(str(size))
            for d, size in pinned
        ]
    if ranges := space.options.ranges:
        reason = ", ".join(f"{name} is {low} to {high}" for name, (low, high) in ranges.items())
        varying_inputs.unwrap(space, Fix(DYNAMIC_DIMENSION.name, "in-a-range", reason, ()))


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
        rule, nodes = DYNAMIC_DIMENSION, (dimension.input,)
        space.report(rule, nodes, Match(f"{dimension.key} will be pinned to 1", UNKNOWN))
        space.record(rule, "batch-of-one", f"{dimension.key} is pinned to 1", nodes)
        if dimension.name and not _BATCH_NAME.search(dimension.name):
            caveat = f"{dimension.key} was taken for the batch, and pinned to 1. --dim sets it."
            space.notes[caveat] = None
    return [dimension for dimension in dimensions if dimension.key not in leading]


def _names_a_batch(only_axis: OpenDimension, has_rows: bool) -> bool:
    """An input's only axis is its length, unless its name or a batch beside it says otherwise."""
    return "batch" in only_axis.name.lower() or (has_rows and not only_axis.name)


def keep_open(space: Workspace) -> None:
    """Dimensions that stay open get their own spelling back. Inner ones need none."""
    space.not_portable["it has dynamic dimensions, and Aidge needs fixed ones"] = None
    for value, declared in space.declared_shapes.items():
        sizes = zip(value.shape or (), declared, strict=True)
        value.shape = ir.Shape([now if isinstance(now, int) else given for now, given in sizes])
    for value in (value for node in space.graph for value in node.outputs):
        if not value.is_graph_output():
            value.shape = None


def _record_pin(space: Workspace, name: str, how: str, before: list[Any], after: list[Any]) -> None:
    reason = f"{name} is pinned from [{_listed(before)}] to [{_listed(after)}]"
    space.record(DYNAMIC_DIMENSION, how, reason, (name,))


def check_input_size(value: ir.Value) -> None:
    if is_static(value) and byte_size(value) > limits.TENSOR_BYTES:
        raise past_a_limit(
            f"the input {value.name!r} takes {byte_size(value) / limits.GIB:,.1f} GiB; "
            f"the limit is {limits.TENSOR_BYTES // limits.GIB} GiB",
            byte_size(value) / limits.TENSOR_BYTES,
        )


def _listed(dims: Any) -> str:
    return ",".join(str(dim) if dim != "" else "?" for dim in dims)


def block(space: Workspace, dimensions: Sequence[OpenDimension], cause: str = "") -> None:
    """A size other than the batch is never guessed: the user is told which option to add."""
    names = tuple(dict.fromkeys(dimension.input for dimension in dimensions))
    keys = ", ".join(dict.fromkeys(dimension.key for dimension in dimensions))
    causes = [f"no size is given for {keys}", cause, *size_hints(space, dimensions)]
    detail = "; ".join(filter(None, causes))
    flags = [shlex.quote(f"{d.name}=N") for d in dimensions]
    advice = " ".join(f"--dim {flag}" for flag in dict.fromkeys(flags))
    other = "; or, for one program that takes every size up to N, write 1..N in its place"
    if not all(dimension.name for dimension in dimensions):
        inputs = (value for value in space.graph.inputs if value.name in names)
        advice, other = " ".join(f"--shape {_shape_flag(value)}" for value in inputs), ""
    space.block(DYNAMIC_DIMENSION, names, detail, f"add {advice}, with your size for each N{other}")


def _shape_flag(value: ir.Value) -> str:
    dims = ",".join(str(dim) if isinstance(dim, int) else "N" for dim in value.shape or ())
    return shlex.quote(f"{value.name}={dims}")


def size_hints(space: Workspace, dimensions: Sequence[OpenDimension]) -> list[str]:
    return requirements(space.nodes(), {d.symbol: d.key for d in dimensions})
