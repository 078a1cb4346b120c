"""Functions that the model defines for itself."""

import onnx_ir as ir
from onnx_ir.passes.common import InlinePass

from doctor.rules import Rule
from doctor.rules.engine.loading import not_valid
from doctor.rules.engine.workspace import Trace, Workspace

_ORIGIN = "doctor.origin"

LOCAL_FUNCTION = Rule(
    "local-function",
    summary="The model calls functions of its own",
    why="""Aidge's importer does not look into a model's functions, so it takes them for unknown
        operators.""",
    example="""float[3,8] x -> y = local.Square(x)
        @ <domain: "local", opset_import: ["": 18]> Square(a) => (b) { b = Mul(a, a) }""",
    engine_treatments={"inline": "Puts each function's nodes in place of its calls."},
    is_required=True,
)


def inline(space: Workspace) -> None:
    model, graph = space.model, space.graph
    if not model.functions:
        return
    claimed = {op for rule in space.options.rules if space.is_on(rule) for op in rule.ops}

    def is_inlined(function: ir.Function) -> bool:
        """One that a rule of the user's is for stays a call, and serves only as the reference."""
        return f"{function.domain}.{function.name}" not in claimed

    inlined = {key for key, function in model.functions.items() if is_inlined(function)}
    calls = tuple(space.origins(node)[0] for node in graph if node.op_identifier() in inlined)
    for node in graph:  # the pass copies a call's metadata to the nodes that replace it
        node.metadata_props[_ORIGIN] = space.origins(node)[0]
    _align_opsets(model)
    try:
        InlinePass(is_inlined)(model)
    except (ValueError, ir.passes.PassError) as error:
        raise not_valid(error) from None
    model.functions.clear()
    for node in graph.all_nodes():
        origin = node.metadata_props.pop(_ORIGIN, None) or node.name or node.op_type
        space.traces.setdefault(node, Trace((origin,)))
    if calls:
        space.report(LOCAL_FUNCTION, calls)
        space.record(LOCAL_FUNCTION, "inline", "Functions are inlined", calls)


def _align_opsets(model: ir.Model) -> None:
    """ONNX Runtime reads a function's nodes in the model's opset, whichever the function names."""
    for function in model.functions.values():
        for domain in function.opset_imports.keys() & model.opset_imports.keys():
            function.opset_imports[domain] = model.opset_imports[domain]
