"""doctor's own operators: for varying lengths, classical models, transforms and random draws.

fixed.onnx defines each as a function, so any runtime can run it. The exporter has a kernel for it.
"""

import onnx
import onnx.parser
import onnx_ir as ir

DOMAIN, _RUNTIMES_DOMAIN = "doctor", "com.microsoft"
TRIM, SEAM, WITHIN = "Trim", "Seam", "Within"
SPREAD, LENGTH = "Spread", "Length"
FILL_UNUSED, APPEND = "FillUnused", "Append"
DRAW_UNIFORM, DRAW_NORMAL = "DrawUniform", "DrawNormal"
REASONS = {
    **dict.fromkeys((DRAW_UNIFORM, DRAW_NORMAL), "it draws random numbers, which Aidge cannot"),
    "Fourier": "its Fourier transform is too long for a table, and runs in a kernel of doctor's",
    "Invert": "it inverts a matrix in a kernel that doctor adds to Aidge",
    "WalkTrees": "its trees are walked by a kernel that doctor adds to Aidge",
    "RoundedLSTM": "its quantized LSTM runs in a kernel that doctor adds to Aidge",
    "CouplePairs": "its probabilities come from a kernel that doctor adds to Aidge",
}
"""Why an unmodified Aidge cannot export a model with one of those that are not for lengths."""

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
    # An input of a size in a range, in its buffer.
    SPREAD: """<room> (x) => (y) {
        room = Constant<value_ints: ints = @room>()
        shape = Shape(x)
        after = Sub(room, shape)
        before = Sub(room, room)
        pads = Concat<axis = 0>(before, after)
        y = Pad(x, pads) }""",
    # The size that has this name, which the C API takes as a parameter.
    LENGTH: """<axis, name> (x) => (y) {
        axis = Constant<value_ints: ints = @axis>()
        shape = Shape(x)
        y = Gather(shape, axis) }""",
    # The rows of `more` follow the first `count` of `x`. The result has room for both.
    APPEND: """<axis> (x, count, more) => (y) {
        axis = Constant<value_int: int = @axis>()
        zero = Constant<value_ints = [0]>()
        end = Constant<value_ints = [9223372036854775807]>()
        axes = Unsqueeze(axis, zero)
        used = Slice(x, zero, count, axes)
        rest = Slice(x, count, end, axes)
        y = Concat<axis: int = @axis>(used, more, rest) }""",
    DRAW_UNIFORM: """<tensor, stream> (shape) => (y) {
        zeros = ConstantOfShape(shape)
        y = RandomUniformLike(zeros) }""",
    DRAW_NORMAL: """<tensor, stream> (shape) => (y) {
        zeros = ConstantOfShape(shape)
        y = RandomNormalLike(zeros) }""",
    # The first bins of each frame's spectrum. The tables are for the kernel alone.
    "Fourier": """<step, length, frames, bins> (x, window, turns, chirp, filter) => (y) {
        step = Constant<value_int: int = @step>()
        length = Constant<value_int: int = @length>()
        frames = Constant<value_int: int = @frames>()
        bins = Constant<value_ints: ints = @bins>()
        zero = Constant<value_int = 0>()
        one = Constant<value_int = 1>()
        first = Constant<value_ints = [0]>()
        second = Constant<value_ints = [1]>()
        any = Constant<value_ints = [-1]>()
        two = Constant<value_ints = [2]>()
        width = Size(window)
        numbers = Range(zero, frames, one)
        starts = Mul(numbers, step)
        column = Unsqueeze(starts, second)
        offsets = Range(zero, width, one)
        places = Add(column, offsets)
        cut = Gather<axis = 1>(x, places)
        weights = Unsqueeze(window, second)
        weighed = Mul(cut, weights)
        outer = Shape<end = 2>(weighed)
        inner = Shape<start = 2>(weighed)
        as_rows = Concat<axis = 0>(any, inner)
        rows = Reshape(weighed, as_rows)
        wide = Cast<to = 11>(rows)
        exact = DFT(wide, length)
        whole = Cast<to = 1>(exact)
        kept = Slice(whole, first, bins, second)
        shape = Concat<axis = 0>(outer, bins, two)
        y = Reshape(kept, shape) }""",
    "Invert": "(x) => (y) { y = com.microsoft.Inverse(x) }",
    FILL_UNUSED: """<axis> (x, count, filling) => (y) {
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
    # See `exporter/kernels/classical/plain.hpp` for the table.
    "WalkTrees": """(x, roots, splits) => (leaves) {
        zero = Constant<value_int = 0>()
        one = Constant<value_ints = [1]>()
        rows = Shape<end = 1>(x)
        shape = Concat<axis = 0>(rows, one)
        starts = Expand(roots, shape)
        a, limits, b, c = Split<axis = 1, num_outputs = 4>(splits)
        columns = Cast<to = 7>(a)
        if_within = Cast<to = 7>(b)
        otherwise = Cast<to = 7>(c)
        go = Equal(zero, zero)
        ends = Loop(, go, starts) <body = step (int64 i, bool c0, int64[r, t] nodes) =>
            (bool more, int64[r, t] next) {
            is_leaf = Less(nodes, zero)
            places = Max(nodes, zero)
            column = doctor.LookUp(columns, places)
            limit = doctor.LookUp(limits, places)
            yes = doctor.LookUp(if_within, places)
            no = doctor.LookUp(otherwise, places)
            value = GatherElements<axis = 1>(x, column)
            is_within = LessOrEqual(value, limit)
            child = Where(is_within, yes, no)
            next = Where(is_leaf, nodes, child)
            highest = ReduceMax<keepdims = 0>(next)
            more = GreaterOrEqual(highest, zero) }>
        leaves = BitwiseNot(ends) }""",
    # A forward LSTM whose state is rounded to bytes before each step. It takes no lengths.
    "RoundedLSTM": """<hidden_size> (x, w, r, b, lengths, first_h, first_c, p) => (y, h, c) {
        zero = Constant<value_ints = [0]>()
        h, c, y = Scan(first_h, first_c, x) <num_scan_inputs = 1, body = step
            (float[1, n, k] past_h, float[1, n, k] past_c, float[n, m] row) =>
            (float[1, n, k] next_h, float[1, n, k] next_c, float[1, n, k] each) {
            codes, scale, offset = DynamicQuantizeLinear(past_h)
            rounded = DequantizeLinear(codes, scale, offset)
            rows = Unsqueeze(row, zero)
            all, next_h, next_c = LSTM<hidden_size: int = @hidden_size>(
                rows, w, r, b, , rounded, past_c, p)
            each = Identity(next_h) }> }""",
    "LookUp": """(column, places) => (y) {
        last = Constant<value_ints = [-1]>()
        found = Gather(column, places)
        y = Squeeze(found, last) }""",
    # For each matrix Q, the probabilities p that make p'Qp least, as far as libsvm looks.
    "CouplePairs": """(q) => (y) {
        sweeps = Constant<value_int = 100>()
        one = Constant<value_float = 1.0>()
        slack = Constant<value_float = 0.005>()
        last = Constant<value_ints = [-1]>()
        off_on = Constant<value_floats = [0.0, 1.0]>()
        shape = Shape<end = 2>(q)
        classes = Gather(shape, last)
        steps = Squeeze(classes)
        count = Cast<to = 1>(classes)
        share = Reciprocal(count)
        close_enough = Mul(slack, share)
        even = Expand(share, shape)
        diagonal = Einsum<equation = "rii->ri">(q)
        go = Equal(one, one)
        y = Loop(sweeps, go, even) <body = sweep (int64 s, bool c0, float[r, k] start) =>
            (bool more, float[r, k] end) {
            gaps = doctor.Gaps(q, start)
            sizes = Abs(gaps)
            widest = ReduceMax(sizes, last)
            is_far = GreaterOrEqual(widest, close_enough)
            moves = Cast<to = 1>(is_far)
            any = ReduceMax<keepdims = 0>(moves)
            more = Cast<to = 9>(any)
            end = Loop(steps, go, start) <body = step (int64 i, bool c1, float[r, k] p) =>
                (bool c2, float[r, k] next) {
                c2 = Identity(c1)
                at = Reshape(i, last)
                only = OneHot(at, classes, off_on)
                gap = doctor.Gaps(q, p)
                each = Div(gap, diagonal)
                chosen = Mul(only, moves)
                change = Mul(each, chosen)
                moved = Add(p, change)
                total = ReduceSum(moved, last)
                next = Div(moved, total) }> }> }""",
    "Gaps": """(q, p) => (y) {
        last = Constant<value_ints = [-1]>()
        slopes = Einsum<equation = "rij,rj->ri">(q, p)
        terms = Mul(p, slopes)
        value = ReduceSum(terms, last)
        y = Sub(value, slopes) }""",
    # `count` may be more than there is room for.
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
    waiting = [node.op_type for node in model.graph.all_nodes() if node.domain == DOMAIN]
    while waiting:
        if (DOMAIN, op := waiting.pop(), "") in model.functions or op not in _DEFINITIONS:
            continue
        domains = {"": model.opset_imports[""], DOMAIN: 1}
        domains |= {_RUNTIMES_DOMAIN: 1} if _RUNTIMES_DOMAIN in _DEFINITIONS[op] else {}
        imports = ", ".join(f'"{domain}": {version}' for domain, version in domains.items())
        text = f'<domain: "{DOMAIN}", opset_import: [{imports}]> {op} {_DEFINITIONS[op]}'
        function = ir.serde.deserialize_function(onnx.parser.parse_function(text))
        model.functions[function.identifier()] = function
        model.opset_imports.update(domains)
        waiting += [node.op_type for node in function.all_nodes() if node.domain == DOMAIN]
