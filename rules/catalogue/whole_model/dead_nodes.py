"""Rules about the model as a whole. A step of the engine detects and repairs each."""

from doctor.rules.engine.rule import FAILS, UNKNOWN, WASTE, WRONG, Phase, Rule

COLLIDING_NAMES = Rule(
    "colliding-names",
    WRONG,
    Phase.WHOLE_MODEL,
    summary="Two tensors would get the same name and become one",
    why="Aidge turns `/`, `.` and `:` in names into `_`, and then looks tensors up by name.",
    example='float[3,8] x -> "a/b" = Relu(x) "a.b" = Tanh(x) y = Sub("a/b", "a.b")',
    fault=True,
    engine_treatments={"rename": "Gives every inner tensor a name that is a unique identifier."},
)

OUTPUT_OVERWRITTEN = Rule(
    "output-overwritten",
    WRONG,
    Phase.WHOLE_MODEL,
    summary="An output's memory is reused before the model has finished",
    why="""Aidge's memory plan frees a buffer once its readers have run, even if it is an output.
        That strikes an output that another node also reads, or that an operator makes in place.""",
    example="""float[3,8] x, float[8,8] A, float[8,8] B, float[8,8] C ->
        y1 = Gemm(x, A) s = Tanh(y1) t = Gemm(s, B) y2 = Gemm(t, C)""",
    fault=True,
    engine_treatments={"copy": "Copies the output into a buffer that nothing else uses."},
)

OUTPUT_WITHOUT_NODE = Rule(
    "output-without-node",
    FAILS,
    Phase.WHOLE_MODEL,
    summary="An output is a constant, an input or a second name for another output",
    why="Aidge returns only what a node of its own computes from an input.",
    example="float[3,8] x, float[2] y2 = {1,2} -> y1 = Relu(x)",
    engine_treatments={"copy": "Adds a node that makes the output."},
    is_required=True,
)

SEVERAL_INPUTS = Rule(
    "several-inputs",
    FAILS,
    Phase.WHOLE_MODEL,
    summary="The model has more than one input",
    why="""Aidge's own export recipe asserts that there is one. Its lower-level calls have no such
        limit, so doctor exports the model, but an unmodified Aidge cannot.""",
    example="float[3,8] a, float[3,8] b -> y = Sub(a, b)",
    symptom=r"more than 1 mandatory input.*this one has (?!0)",
    engine_treatments={"own-recipe": "Drives Aidge through its lower-level calls."},
    is_required=True,
)

SHARED_INTEGER_INPUT = Rule(
    "shared-integer-input",
    WRONG,
    Phase.WHOLE_MODEL,
    summary="An integer or bool input is read by several nodes, as token ids often are",
    why="Aidge's importer shares it out through an Identity, whose result it declares as float.",
    example="uint8[3,8] x -> a = Cast<to=1>(x) b = Cast<to=1>(x) s = Sqrt(a) y = Add(s, b)",
    fault=True,
    engine_treatments={"cast": "Shares it out through a Cast to its own type."},
)

INPUT_RANK = Rule(
    "input-rank",
    FAILS,
    Phase.WHOLE_MODEL,
    summary="An input has more than four axes",
    why="""Aidge's own export recipe knows no layout for it. doctor exports the model, but an
        unmodified Aidge cannot.""",
    example="float[1,2,3,4,5] x -> y = Relu(x)",
    engine_treatments={"own-recipe": "Drives Aidge through its lower-level calls."},
    symptom=r"in adapt_input_dformats.*\nIndexError",
    is_required=True,
)

FLOAT_TYPE = Rule(
    "float-type",
    FAILS,
    Phase.WHOLE_MODEL,
    summary="The model computes in float16, bfloat16 or double",
    why="Aidge's generated code has no half type, and its kernels are not registered for double.",
    example="double[3,8] x, double[8,4] W -> m = MatMul(x, W) y = Relu(m)",
    symptom=r"half_float|with specs \[float(16|64)|dtype mismatch.*=float(16|64)",
    engine_treatments={"float32": "Makes inputs, weights and outputs float32."},
    is_required=True,
)

DYNAMIC_DIMENSION = Rule(
    "dynamic-dimension",
    FAILS,
    Phase.WHOLE_MODEL,
    summary="An input has a dimension without a size",
    why="""The generated code has fixed buffers. A leading dimension is taken to be the batch and
        pinned to 1, unless it is the only axis, as in a sound. Any other is never guessed: give it
        with --shape or --dim.""",
    example="float[batch,8] x -> y = Relu(x)",
    engine_treatments={
        "as-given": "Pins the sizes given with --shape or --dim.",
        "batch-of-one": "Pins a leading dimension to 1.",
    },
    is_required=True,
)

UNBOUNDED_SHAPE = Rule(
    "unbounded-shape",
    FAILS,
    Phase.WHOLE_MODEL,
    summary="The size of a result depends on the data",
    why="""NonZero, NonMaxSuppression, Unique, or a loop that the data ends, give results that no
        fixed buffer fits. Cut the model before them with --outputs and do that step yourself.""",
    example="float[3,8] x -> r = Relu(x) y = NonZero(r)",
    is_required=True,
)

LOCAL_FUNCTION = Rule(
    "local-function",
    FAILS,
    Phase.WHOLE_MODEL,
    summary="The model calls functions of its own",
    why="""Aidge's importer does not look into a model's functions, so it takes them for unknown
        operators.""",
    example="""float[3,8] x -> y = local.Square(x)
        @ <domain: "local", opset_import: ["": 18]> Square(a) => (b) { b = Mul(a, a) }""",
    engine_treatments={"inline": "Puts each function's nodes in place of its calls."},
    is_required=True,
)

CONSTANT_INPUT = Rule(
    "constant-input",
    UNKNOWN,
    Phase.WHOLE_MODEL,
    summary="An input is given a fixed value with --const",
    why="An input such as a sample rate often decides shapes or branches, which must be fixed.",
    silent=True,
    engine_treatments={"freeze": "Replaces the input by its value."},
    is_required=True,
)

DEAD_NODE = Rule(
    "dead-node",
    WASTE,
    Phase.WHOLE_MODEL,
    summary="No output depends on these nodes",
    why="Aidge exports them all the same, and returns their results as extra outputs.",
    example="float[3,8] x -> unused = Tanh(x) y = Relu(x)",
    engine_treatments={"remove": "Removes them."},
)
