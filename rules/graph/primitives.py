"""doctor's own operators, for tensors whose length depends on the data.

fixed.onnx defines each as a function, so any runtime can run it. The exporter has a kernel for it.
"""

import onnx
import onnx.parser
import onnx_ir as ir

DOMAIN = "doctor"
TRIM, SEAM, WITHIN = "Trim", "Seam", "Within"

_DEFINITIONS = {
    # The rows in use. In a finished graph it makes only outputs.
    TRIM: """<axes> (padded, counts) => (y) {
        axes = Constant<value_ints: ints = @axes>()
        zeros = Sub(counts, counts)
        y = Slice(padded, zeros, counts, axes) }""",
    # A copy, at which the check reads the program's values and puts in its own.
    SEAM: "<tensor, number> (x) => (y) { y = Identity(x) }",
    # Where it has to move a value, the program says that its result is not valid.
    WITHIN: "(x, low, high) => (y) { raised = Max(x, low) y = Min(raised, high) }",
    "FillUnused": """<axis> (x, count, filling) => (y) {
        axis = Constant<value_int: int = @axis>()
        zero = Constant<value_ints = [0]>()
        end = Constant<value_ints = [9223372036854775807]>()
        axes = Unsqueeze(axis, zero)
        used = Slice(x, zero, count, axes)
        rest = Slice(x, count, end, axes)
        shape = Shape(rest)
        filled = Expand(filling, shape)
        y = Concat<axis: int = @axis>(used, filled) }""",
    "PaddedNonZero": """<room> (x) => (places, count) {
        found = NonZero(x)
        rows = Transpose(found)
        places, count = doctor.PadRows<room: ints = @room>(rows) }""",
    "PaddedNonMaxSuppression": """<room, center_point_box>
        (boxes, scores, given, most, overlap, least) => (rows, count) {
        zero = Constant<value_ints = [0]>()
        one = Constant<value_ints = [1]>()
        two = Constant<value_ints = [2]>()
        given_boxes = Slice(boxes, zero, given, one)
        given_scores = Slice(scores, zero, given, two)
        kept = NonMaxSuppression<center_point_box: int = @center_point_box>(
            given_boxes, given_scores, most, overlap, least)
        rows, count = doctor.PadRows<room: ints = @room>(kept) }""",
    "PaddedUnique": """<room, sorted> (x, given) => (firsts, inverse, repeats, count) {
        zero = Constant<value_ints = [0]>()
        rows = Slice(x, zero, given, zero)
        values, a, b, c = Unique<axis = 0, sorted: int = @sorted>(rows)
        firsts, count = doctor.PadRows<room: ints = @room>(a)
        inverse, rows_again = doctor.PadRows<room: ints = @room>(b)
        repeats, count_again = doctor.PadRows<room: ints = @room>(c) }""",
    # Only the definitions above use it. `count` may be more than there is room for.
    "PadRows": """<room> (x) => (y, count) {
        zero = Constant<value_ints = [0]>()
        room = Constant<value_ints: ints = @room>()
        count = Shape<end = 1>(x)
        pads = Concat<axis = 0>(zero, room)
        long = Pad(x, pads, , zero)
        y = Slice(long, zero, room, zero) }""",
}


def is_primitive(node: ir.Node | onnx.NodeProto | None, op: str) -> bool:
    return node is not None and (node.domain, node.op_type) == (DOMAIN, op)


def is_trimmed(value: ir.Value) -> bool:
    return is_primitive(value.producer(), TRIM)


def define_primitives(model: ir.Model) -> None:
    """Adds the function of each one that the graph uses."""
    waiting = [node.op_type for node in model.graph if node.domain == DOMAIN]
    imports = f'"": {model.opset_imports[""]}, "{DOMAIN}": 1'
    while waiting:
        if (DOMAIN, op := waiting.pop(), "") in model.functions or op not in _DEFINITIONS:
            continue
        text = f'<domain: "{DOMAIN}", opset_import: [{imports}]> {op} {_DEFINITIONS[op]}'
        function = ir.serde.deserialize_function(onnx.parser.parse_function(text))
        model.functions[function.identifier()] = function
        model.opset_imports[DOMAIN] = 1
        waiting += [node.op_type for node in function if node.domain == DOMAIN]
