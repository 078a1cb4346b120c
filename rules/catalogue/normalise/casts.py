"""Casts to the floats that the generated code does not have."""

import numpy as np
import onnx_ir as ir

from doctor.rules import Builder, Declined, Node, Rule, Tensor
from doctor.rules.catalogue.shapes.doubles import keep_double
from doctor.rules.engine.rule import UNKNOWN, Match
from doctor.rules.graph.folding import WIDE_OR_NARROW_FLOATS, constant_value

CAST_TO_OTHER_FLOAT = Rule(
    "cast-to-other-float",
    on="Cast CastLike BitCast",
    summary="A tensor is cast to float16, bfloat16, double or the type of another tensor",
    why="Aidge's generated code computes in float32, and its importer does not know CastLike.",
    example="float[3,8] x -> h = Cast<to=11>(x) r = Relu(h) y = CastLike(r, x)",
)


@CAST_TO_OTHER_FLOAT.detects
def casts_to_other_float(n: Node) -> bool | Match:
    if n.op == "BitCast":
        widths = {ir.DataType(n.attr("to")).bitwidth, n.x.type.bitwidth}
        return n.attr("to") in WIDE_OR_NARROW_FLOATS or len(widths) > 1
    if n.attr("to") == ir.DataType.DOUBLE:
        return Match(consequence=UNKNOWN)
    return n.op == "CastLike" or n.attr("to") in WIDE_OR_NARROW_FLOATS


CAST_TO_OTHER_FLOAT.treatment("own-kernel", on="Cast")(keep_double)


@CAST_TO_OTHER_FLOAT.treatment("float32", exact=False)
def cast_to_float32(n: Node, g: Builder) -> Tensor:
    """Casts to float32 instead."""
    if n.op == "BitCast":
        raise Declined("it needs the bits of a float that is not float32")
    is_double = (
        n[1].value in g.doubles if n.op == "CastLike" else n.attr("to") == ir.DataType.DOUBLE
    )
    if is_double and n.x.is_constant and not n.x.is_float:
        return Tensor(constant_value(ir.Tensor(n.x.array.astype(np.float64))), g)
    return n.x.cast(n[1].type if n.op == "CastLike" else ir.DataType.FLOAT)
