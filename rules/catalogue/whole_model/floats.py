"""The inputs and outputs that become float32: 16-bit floats, and doubles if those are narrowed."""

import onnx
import onnx_ir as ir

from doctor.rules.engine.rule import Match, Rule
from doctor.rules.engine.sweep import Sweeper
from doctor.rules.engine.workspace import Workspace
from doctor.rules.graph.folding import HALVES
from doctor.rules.graph.protos import element_types
from doctor.rules.graph.views import Tensor
from doctor.rules.records import Fix
from doctor.rules.target import FLOAT32_SUFFICES

_FLOAT, _DOUBLE = ir.DataType.FLOAT, ir.DataType.DOUBLE
_KEPT = "doctor keeps the doubles, and --precision float32 gives a portable file with 7 digits"
_NOTE = "The model now takes, computes and returns float32."

FLOAT_TYPE = Rule(
    "float-type",
    summary="The model computes in float16, bfloat16 or double",
    why="Aidge's generated code has no half type, and its kernels are not registered for double.",
    example="double[3,8] x, double[8,4] W -> m = MatMul(x, W) y = Relu(m)",
    symptom=r"half_float|with specs \[float(16|64)|dtype mismatch.*=float(16|64)",
    engine_treatments={
        "float32": "Makes 16-bit floats float32, and doubles too with `--precision float32`.",
        "double": "Keeps doubles, for the kernels that `double-needed` adds.",
    },
    is_required=True,
)


def narrow_inputs(space: Workspace) -> None:
    halves = [value for value in space.graph.inputs if value.dtype in HALVES]
    for value in halves:
        value.type = ir.TensorType(_FLOAT)
    names = tuple(value.name or "" for value in halves)
    if halves or space.had_halves:
        space.report(FLOAT_TYPE, names)
        space.record(FLOAT_TYPE, "float32", "16-bit floats are float32", names, exact=False)
        space.notes[_NOTE] = None
    doubles = [value for value in space.graph.inputs if value.dtype == _DOUBLE]
    if space.g.context.narrows_doubles:
        for value in doubles:
            _narrow_input(space, value)
    elif names := tuple(value.name or "" for value in doubles):
        space.report(FLOAT_TYPE, names, Match(_KEPT))
        space.record(FLOAT_TYPE, "double", "Doubles stay doubles", names)


def spell_out_casts_to_halves(space: Workspace, given: onnx.ModelProto) -> None:
    """Once a half is a constant or a float32, a CastLike no longer shows that it rounds."""
    casts = [n for n in space.graph.all_nodes() if (n.domain, n.op_type) == ("", "CastLike")]
    types = element_types(given) if casts else {}
    for node in casts:
        like = node.inputs[-1]
        name = "" if like is None else space.originals.get(like) or like.name or ""
        if types.get(name) in HALVES:
            node.op_type = "Cast"
            node.attributes["to"] = ir.AttrInt64("to", types[name])
            node.resize_inputs(1)


def _narrow_input(space: Workspace, value: ir.Value) -> None:
    """Its readers get a widened float, which `narrowed-double` goes on from."""
    value.type = ir.TensorType(_FLOAT)
    uses, widened = list(value.uses()), space.g.Cast(Tensor(value, space.g), to=int(_DOUBLE))
    widened.value.type = widened.value.shape = None  # the input's sizes have yet to be fixed
    _insert(space, next(iter(space.graph), None), value.name or "")
    for user, slot in uses:
        user.replace_input_with(slot, widened.value)


def narrow_outputs(sweeper: Sweeper) -> None:
    space = sweeper.space
    for index, value in enumerate(space.graph.outputs):
        if value.dtype == _DOUBLE and space.g.context.narrows_doubles:
            name = space.originals.get(value, "")
            narrowed = Tensor(value, space.g).cast(_FLOAT).value
            added = _insert(space, None, name)
            space.graph.outputs[index], space.originals[narrowed] = narrowed, name
            for cast in added:
                sweeper.settle(cast, ())


def _insert(space: Workspace, before: ir.Node | None, name: str) -> list[ir.Node]:
    space.report(FLOAT_TYPE, (name,))
    space.notes[_NOTE] = None
    space.g.assume(FLOAT32_SUFFICES)
    fix = Fix(FLOAT_TYPE.name, "float32", f"{name} is float32, not double", (name,), exact=False)
    return space.insert(before, (name,), fix, pinned=False)
