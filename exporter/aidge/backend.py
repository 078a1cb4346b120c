"""The backend that hands fixed.onnx to Aidge's exporter."""

import re
import shutil
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from doctor.exporter.aidge.bindings import bind_inputs, bind_outputs
from doctor.exporter.aidge.broadcast_loops import without_tables
from doctor.exporter.aidge.child.protocol import ChildJob, Greeting
from doctor.exporter.aidge.client import Aidge
from doctor.exporter.aidge.source_model import SourceModel, read_model
from doctor.exporter.aidge.targets import AidgeTarget
from doctor.exporter.backend import BuildFlags, Code, Handover, LayerCode, Weight
from doctor.exporter.c_text import C_TYPES
from doctor.exporter.cache import cache_folder
from doctor.exporter.errors import ExportFailed, SettingsError
from doctor.exporter.records import ExportSettings
from doctor.exporter.toolchain import float_flags

_LARGEST_ELEMENT = 8
# Aidge inlines every kernel into one function, whose compile time grows faster than its length.
_MOST_LAYERS_INLINED = 256
_NOT_INLINED = """// Inlining every kernel would make the build very slow.
// GCC 12 miscompiles a Cast of bools that it has cloned for constant addresses.
#define INLINE_DEFAULT __attribute__((noinline, noclone))"""
_DEBUG_DUMP = re.compile(r"^ *#if(def)? SAVE_OUTPUTS\n.*?#endif", re.DOTALL | re.MULTILINE)
_HEADERS = "out/dnn/include"
_NOTICE = """The files under aidge/, and the kernel calls in src/model.cpp, come from Eclipse Aidge
{version} (https://gitlab.eclipse.org/eclipse/aidge) or from its templates. Aidge is under the
Eclipse Public License 2.0, whose text is in aidge/LICENSE."""


@dataclass
class AidgeBackend:
    aidge: Aidge | None
    """None where no export is meant to happen."""
    target: AidgeTarget
    builds_quickly: bool = False
    """For a program that is not shipped. It then compiles in a quarter of the time."""
    name = "aidge"
    author = "Aidge"
    shows_tensors = False

    def emit(self, model: Handover, settings: ExportSettings, scratch: Path) -> Code:
        if self.aidge is None or self.aidge.version is None:
            problem = self.aidge.problem if self.aidge else "it was not started"
            raise ExportFailed("start", f"Aidge cannot be used ({problem})")
        source = read_model(model.file, settings, self.aidge.greeting["most_inputs"])
        job = self._job(model.file, source, self.aidge.greeting)
        answer = self.aidge.generate(job, scratch, settings.timeout, settings.log_path)
        constants = _append_constants(scratch / "weights.bin", source)
        layers = tuple(_layer(item, source, scratch) for item in answer["layers"])
        headers = {call.header for call in source.calls.values()}
        if source.watched:
            headers.add("selections/plain.hpp")
        is_inlined = len(layers) <= _MOST_LAYERS_INLINED and not self.builds_quickly
        if layers and (scratch / "LICENSE").exists():
            shutil.move(scratch / "LICENSE", scratch / _HEADERS)
        return Code(
            interface=source.interface,
            inputs=bind_inputs(source, answer["inputs"]),
            outputs=bind_outputs(source, answer["outputs"], constants),
            functions=(layers,),
            arenas=answer["arenas"],
            weights=(*(Weight(**weight) for weight in answer["weights"]), *constants.values()),
            weights_file=scratch / "weights.bin",
            kernel_headers=tuple(sorted(headers)),
            flags=BuildFlags("-O2" if self.builds_quickly else "-O3", float_flags.IEEE, "-w"),
            include_folders={"aidge": scratch / _HEADERS} if layers else {},
            preamble=_preamble(answer["headers"], is_inlined),
            notice=_NOTICE.format(version=self.aidge.version),
            is_stock=source.fits_stock_recipe,
        )

    @property
    def version(self) -> str | None:
        return self.aidge.version if self.aidge else None

    def _job(self, file: Path, source: SourceModel, abilities: Greeting) -> ChildJob:
        version, recipe = abilities["version"], self.target.recipe
        if recipe not in abilities["recipes"]:
            raise SettingsError(f"the {recipe} recipe is not for Aidge {version}")
        if source.calls and not abilities["takes_own_kernels"]:
            label = source.calls[min(source.calls)].label
            raise ExportFailed("import", f"Aidge {version} cannot take doctor's kernel for {label}")
        interface, cache = source.interface, cache_folder("templates")
        types = {} if source.fits_stock_recipe else source.types
        return {
            "model": str(file.absolute()),
            "inputs": [{**asdict(s), "used": s.name in interface.used} for s in interface.inputs],
            "outputs": [spec.name for spec in source.computed],
            "left_out": sorted(source.left_out),
            "types": {str(position): names for position, names in types.items()},
            "own_kernels": {str(position): asdict(call) for position, call in source.calls.items()},
            "recipe": recipe,
            "stock": source.fits_stock_recipe,
            "cache": str(cache) if cache else None,
        }


def _preamble(headers: list[str], is_inlined: bool) -> str:
    """The weights are declared in model.cpp, not in a header each."""
    lines = [] if is_inlined else [_NOT_INLINED]
    for path in (header.removeprefix("include/") for header in headers):
        if not path.startswith("parameters/"):
            lines.append(f"#include {path}" if path[0] in '<"' else f'#include "{path}"')
    return "\n".join(lines)


def _layer(item: dict[str, Any], source: SourceModel, scratch: Path) -> LayerCode:
    name, kind = item["name"], item["kind"]
    lines = (line.strip() for line in _DEBUG_DUMP.sub("", item["code"]).splitlines())
    code = without_tables("\n".join(filter(None, lines)), scratch / _HEADERS / f"layers/{name}.h")
    watched = [source.watched[at] for at in item["origins"] if at in source.watched]
    if watched and kind == "Identity":
        size, low, high = watched[0]
        code += f"\nis_valid &= own::lie_within({name}_output_0, {size}, {low}, {high});"
    nodes = tuple(source.node_names[at] for at in item["origins"])
    return LayerCode(name, kind, nodes, code, item["bytes"], tuple(item["weights"]), in_float=True)


def _append_constants(path: Path, source: SourceModel) -> dict[str, Weight]:
    """Stores the outputs that never change behind Aidge's weights."""
    weights: dict[str, Weight] = {}
    with path.open("ab") as file:
        for spec in dict.fromkeys(source.interface.parts):
            if (data := source.constants.get(spec.name)) is not None:
                file.write(bytes(-file.tell() % _LARGEST_ELEMENT))
                symbol, ctype = f"constant{len(weights)}", C_TYPES[spec.dtype]
                weights[spec.name] = Weight(symbol, ctype, file.tell(), len(data), spec.size)
                file.write(data)
    return weights
