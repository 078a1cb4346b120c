"""The backend that doctor ships: its own compiler, with its own kernels."""

import itertools
import textwrap
import traceback
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import onnx_ir as ir

from doctor.exporter.backend import Binding, BuildFlags, Code, Handover, LayerCode
from doctor.exporter.boards import Board, find_board
from doctor.exporter.compiler import denormals
from doctor.exporter.compiler.emitter import SPARE_BYTES, Emitter
from doctor.exporter.compiler.groups import group_nodes
from doctor.exporter.compiler.lowering import Lowered, Ports, is_in_float, lower
from doctor.exporter.compiler.memory.planning import best_lowering
from doctor.exporter.compiler.memory.stretches import Plan
from doctor.exporter.compiler.node import KernelNode, kernel_node
from doctor.exporter.compiler.tracing import Shown
from doctor.exporter.errors import ExporterError, ExportFailed
from doctor.exporter.interface import interface_of, is_done_by_the_api, to_last
from doctor.exporter.kernels import KERNELS, plain_types
from doctor.exporter.records import ExportSettings
from doctor.exporter.toolchain import float_flags
from doctor.rules.errors import RulesError
from doctor.rules.result import Repair
from doctor.rules.target import Target

# The compiler's time grows faster than the length of a function.
_LAYERS_A_FUNCTION = 64
_SLOW_TO_FUSE = ("cortex-m4", "cortex-m33")
_ABOUT_FORMULAS = "// Elementwise nodes that run as one. x is a layer's result, a0... are tensors."


def _takes(node: ir.Node) -> bool:
    try:
        return KERNELS.fast_kernel_for(kernel_node(node)) is not None
    except ExportFailed:  # a size is still open
        return False


TUNED_TARGET = Target(
    name="doctor's tuned kernels",
    kernels={
        op: ["any" if op == "Cast" else "float"]
        for op, kernels in KERNELS.fast.items()
        if any(kernel.is_listed for kernel in kernels)
    },
    takes=_takes,
    own_kernel_types=plain_types,
    keeps_small_types=True,
    approximates_functions=True,
    prefers_standard_operators=False,
)


@dataclass
class TunedBackend:
    threads: int = 1
    winograd: bool = True
    """Faster 3x3 convolutions, with larger weights and more rounding."""
    most_arena_bytes: int | None = None
    """Layers run in strips if that helps to stay within it."""
    half_nodes: Sequence[str] = ()
    """The user's nodes whose products may sum in half precision."""
    name = "tuned"
    author = "doctor's compiler"
    shows_tensors = True
    target = TUNED_TARGET

    def emit(self, model: Handover, settings: ExportSettings, scratch: Path) -> Code:
        try:
            repair = model.repaired_for(self.target)
        except RulesError as error:
            raise ExportFailed("import", str(error)) from error
        if repair.blockers:
            raise ExportFailed("import", f"no kernel takes {repair.blockers[0].detail}")
        try:
            return self._compile(repair, settings, scratch)
        except (ExporterError, RulesError, MemoryError, OSError):
            raise
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            place = f"{Path(frame.filename).name}:{frame.lineno}"
            raise ExportFailed("export", f"it crashed with {error!r} at {place}") from error

    def _compile(self, repair: Repair, settings: ExportSettings, scratch: Path) -> Code:
        graph = repair.model.graph
        interface = interface_of(graph, settings)
        nodes = [kernel_node(node) for node in graph if not is_done_by_the_api(node)]
        board, outputs = find_board(settings.board), {spec.name for spec in interface.parts}
        shown = Shown.of(repair, settings.traced)
        largest = max((spec.size for node in nodes for spec in node.outputs if spec), default=0)
        halves = {name for name, ids in repair.origins.items() if {*ids} & {*self.half_nodes}}

        def lower_as(plan: Plan) -> Lowered:
            with (scratch / f"weights{next(numbers)}.bin").open("wb") as weights:
                emitter = Emitter(weights, self.threads, self.winograd, 4 * largest, halves)
                ports = Ports.of_the_api(interface, settings)
                lowered = lower(graph, ports, KERNELS, emitter, plan, shown)
                weights.write(bytes(SPARE_BYTES if emitter.weights else 0))
                return lowered

        groups, numbers = group_nodes(nodes, outputs, KERNELS), itertools.count()
        # A strip is too little work to share, and its rows would pass between the cores' caches.
        # Nor can a strip follow a size that is known only at run time.
        has_cache = not board.is_microcontroller and self.threads == 1 and not settings.ranges
        lowered = best_lowering(lower_as, groups, outputs, self.most_arena_bytes, has_cache)
        emitter, layers = lowered.emitter, _layers(lowered, repair)
        starts = range(0, max(len(layers), 1), _LAYERS_A_FUNCTION)
        return Code(
            interface=interface,
            inputs=tuple(
                Binding(
                    f"input{number}",
                    to_last(spec.shape, 1) if settings.is_channels_last(spec) else None,
                )
                if spec.name in interface.used
                else None
                for number, spec in enumerate(interface.inputs)
            ),
            outputs=tuple(map(Binding, lowered.outputs)),
            functions=tuple(tuple(layers[at : at + _LAYERS_A_FUNCTION]) for at in starts),
            arenas={"arena": lowered.layout.bytes},
            weights=tuple(emitter.weights.values()),
            weights_file=Path(emitter.weights_file.name),
            kernel_headers=tuple(sorted({"isa/isa.hpp", *emitter.headers})),
            flags=BuildFlags("-O2", float_flags.AS_WRITTEN, warnings="-Wall -Wextra"),
            prelude=_prelude(nodes, board),
            preamble=f"#define DOCTOR_THREADS {self.threads} // scratch memory is laid out for it",
            definitions=_definitions(emitter.formulas),
            threads=self.threads,
            traced=tuple(lowered.traced),
        )


def _prelude(nodes: list[KernelNode], board: Board) -> str:
    lines = []
    if denormals.could_show(nodes):
        lines.append("#define DOCTOR_KEEPS_DENORMALS // in this model, a dropped one could show")
    if board.cpu in _SLOW_TO_FUSE:
        lines.append("#define DOCTOR_FUSES_SLOWLY // a product and a sum take less time apart")
    return "\n".join([*lines, '#include "kernels/isa/isa.hpp"'])


def _definitions(formulas: dict[str, str]) -> str:
    lines = ["namespace {", "using namespace tuned;", "", _ABOUT_FORMULAS]
    for body, name in formulas.items():
        lines += [f"struct {name} {{", textwrap.indent(body, "    "), "};", ""]
    return "\n".join([*lines, "} // namespace"])


def _layers(lowered: Lowered, repair: Repair) -> list[LayerCode]:
    """The layers have the user's own names for their nodes."""
    names = dict.fromkeys(name for origins in repair.origins.values() for name in origins)
    places = {name: place for place, name in enumerate(names)}
    layers, layout = [], lowered.layout
    for number, (call, group) in enumerate(zip(lowered.emitter.calls, lowered.groups, strict=True)):
        origins = {name for node in group.nodes for name in repair.origins[node.name]}
        layer = LayerCode(
            name=f"layer{number}_{call.kind}",
            kind=call.kind,
            nodes=tuple(sorted(origins, key=places.__getitem__)),
            code=layout.placed(call.code),
            result_bytes=layout.largest_made_by.get(number, 0),
            weights=call.weights,
            multiply_adds=call.multiply_adds,
            in_float=is_in_float(group),
        )
        layers.append(layer)
    return layers
