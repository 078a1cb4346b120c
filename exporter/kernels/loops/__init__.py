"""A Loop, as a C++ loop round the layers of its body."""

import textwrap
from collections.abc import Sequence

import onnx_ir as ir

from doctor.exporter.c_text import C_TYPES
from doctor.exporter.compiler import passes
from doctor.exporter.compiler.fusion import FusedGroup
from doctor.exporter.compiler.groups import group_nodes
from doctor.exporter.compiler.kernel import Kernel, VectorKernel, any_form
from doctor.exporter.compiler.lowering import Lowered, Ports, lower
from doctor.exporter.compiler.node import kernel_node
from doctor.exporter.compiler.views import Buffer, View
from doctor.exporter.interface import spec_of


def _loop(fused: FusedGroup) -> None:
    """Its body reads nothing from outside, as rules/lengths/loops.py has made it."""
    node, emitter = fused.node, fused.emitter
    body: ir.Graph = node.attributes["body"]
    name, carried = f"trip{emitter.depth}", len(body.inputs) - 2
    lines, state = [], []
    for slot, (before, after) in enumerate(zip(body.inputs[2:], body.outputs[1:], strict=False)):
        given = fused.places.dense(node.input(2 + slot))
        # What never changes stays where it is.
        state.append(
            emitter.stored(given)
            if _passed_on(after) is before
            else passes.arranged(emitter, given)
        )
        lines.append(f"auto *const {name}_state{slot} = {emitter.pointer(state[-1])};")
    series = [
        View.fresh(spec.shape, dtype=spec.dtype) for spec in filter(None, node.outputs[carried:])
    ]
    for spec, view in zip(node.outputs, [*state, *series], strict=True):
        if spec:
            fused.places.bind(spec, view)
    lines += [f"auto *const {name}_series{i} = {emitter.pointer(x)};" for i, x in enumerate(series)]
    trips, first = (emitter.pointer(emitter.stored(fused.view(slot))) for slot in (0, 1))
    lowered, results = _lowered_body(fused, body, name)
    memory = emitter.pointer(View.fresh([lowered.layout.bytes], dtype="uint8"))
    inner = [lowered.layout.placed(call.code) for call in lowered.emitter.calls]
    inner += _hand_over(body, results, name)
    lines += [
        f"const std::int64_t {name}_trips = *({trips});",
        f"bool {name}_goes_on = *({first});",
        f"unsigned char *const {name}_arena = {memory};",
        f"for (std::int64_t {name} = 0; {name} < {name}_trips && {name}_goes_on; ++{name}) {{",
        f"    [[maybe_unused]] unsigned char *const arena = {name}_arena;",
        _nested(inner),
        "}",
    ]
    lines = [f"[[maybe_unused]] {line}" if line.startswith("auto") else line for line in lines]
    most = (
        fused.constant(0).item()
        if node.is_constant(0)
        else max((x.shape[0] for x in series), default=1)
    )
    work = most * sum(call.multiply_adds for call in lowered.emitter.calls)
    emitter.add("Loop", "common/tasks.hpp", f"{{\n{_nested(lines)}\n}}", work)


def _passed_on(result: ir.Value) -> ir.Value | None:
    """The input of the body that this is only a copy of."""
    maker = result.producer()
    source = maker.inputs[0] if maker is not None and maker.op_type == "Identity" else None
    return source if source is not None and source.is_graph_input() else None


def _lowered_body(
    fused: FusedGroup, body: ir.Graph, name: str
) -> tuple[Lowered, dict[ir.Value, str]]:
    """Also where each result lies that is more than its own input passed on."""
    symbols = [f"(&{name})", f"(&{name}_goes_on)"]
    symbols += [f"{name}_state{slot}" for slot in range(len(body.inputs) - 2)]
    inputs = {
        spec: View.whole(Buffer(spec.dtype, spec.size, symbol), spec.shape)
        for spec, symbol in zip(map(spec_of, body.inputs), symbols, strict=True)
    }
    owners = [*body.inputs[1:], *[None] * (len(body.outputs) + 1 - len(body.inputs))]
    made = [
        y for y, x in zip(body.outputs, owners, strict=True) if x is None or _passed_on(y) is not x
    ]
    ports, emitter = Ports(inputs, list(map(spec_of, made))), fused.emitter.nested()
    groups = group_nodes(list(map(kernel_node, body)), ports.output_names, fused.kernels)
    lowered = lower(body, ports, fused.kernels, emitter, [*groups])
    return lowered, dict(zip(made, lowered.outputs, strict=True))


def _hand_over(body: ir.Graph, results: dict[ir.Value, str], name: str) -> list[str]:
    """The results lie in the body's arena, so none of these copies spoils another."""
    lines, carried = [], len(body.inputs) - 2
    for slot, result in enumerate(body.outputs, -1):
        if result not in results:
            continue
        spec = spec_of(result)
        if slot < 0:
            place = f"&{name}_goes_on"
        elif slot < carried:
            place = f"{name}_state{slot}"
        else:
            place = f"{name}_series{slot - carried} + {name} * {spec.size}"
        lines.append(
            f"std::memcpy({place}, {results[result]}, {spec.size} * sizeof({C_TYPES[spec.dtype]}));"
        )
    return lines


def _nested(lines: Sequence[str]) -> str:
    return textwrap.indent("\n".join(lines), "    ")


KERNELS: list[Kernel] = [VectorKernel("Loop", _loop, any_form, is_listed=False)]
