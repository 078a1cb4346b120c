"""Writes cpp/: a backend's code, with a C API, the weights and build files around it."""

import functools
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import jinja2

from doctor.exporter import systems
from doctor.exporter.backend import Backend, Code, Handover, LayerCode
from doctor.exporter.boards import Board, built_in_boards, find_board
from doctor.exporter.c_text import string_literal
from doctor.exporter.manifest import Manifest, write_manifest
from doctor.exporter.project.firmware import write_firmware
from doctor.exporter.project.ports import (
    Parameter,
    SizeParameter,
    input_parameters,
    output_parameters,
    size_parameters,
)
from doctor.exporter.records import CallingGuide, Export, ExportSettings, Footprint, Layer

_TEMPLATES = Path(__file__).parent / "templates"
_KERNELS = Path(__file__).parents[1] / "kernels"
_RENDERED = """Makefile CMakeLists.txt README.md NOTICE src/model.cpp src/prelude.hpp
    tools/binding.cpp""".split()
_COPIED = """src/float_mode.hpp tools/run_model.cpp tools/bare_metal.cpp tools/bare_metal.ld
    tools/runner.hpp tools/basics.hpp tools/options.hpp tools/files.hpp tools/checking.hpp
    tools/sizes.hpp tools/timing.hpp""".split()
_LARGEST_LISTED = 5


@dataclass(frozen=True)
class _Project:
    """What the templates see."""

    code: Code
    settings: ExportSettings
    name: str
    board: Board
    boards: list[Board]
    """Those that `make BOARD=` can name."""
    sizes: list[SizeParameter]
    inputs: list[Parameter]
    outputs: list[Parameter]
    seams: list[Parameter]
    layers: list[LayerCode]
    has_firmware: bool

    def render(self, template: str) -> str:
        return _environment().get_template(f"{template}.jinja").render(vars(self))


def export(backend: Backend, model: Handover, folder: Path, settings: ExportSettings) -> Export:
    """Writes the project into `folder`, which is absent or empty.

    Raises ExportFailed, or SettingsError for a bad name, board or state.
    """
    with tempfile.TemporaryDirectory(prefix="doctor-export-") as scratch:
        project = _project(backend.emit(model, settings, Path(scratch)), settings)
        _write_sources(project, folder)
    code, interface, board = project.code, project.code.interface, project.board
    layers = tuple(_described(project))
    manifest = Manifest(
        name=settings.name,
        board=board.name,
        inputs=interface.inputs,
        outputs=interface.outputs,
        state=dict(settings.state),
        layers=layers,
        traced=code.traced,
        seams=interface.seams,
        ranges=dict(settings.ranges),
        has_draws=interface.has_draws,
        board_entry=board,
    )
    write_manifest(folder, manifest)
    return Export(
        folder=folder,
        inputs=interface.inputs,
        outputs=interface.outputs,
        layers=layers,
        arena_bytes=sum(code.arenas.values()),
        buffer_bytes=sum(port.buffer_bytes for port in project.inputs),
        weight_bytes=(folder / f"src/{settings.name}_weights.bin").stat().st_size,
        largest_tensors=_largest(
            Footprint(layer.nodes[-1] if layer.nodes else layer.name, layer.result_bytes)
            for layer in layers
        ),
        largest_weights=_largest(_weight_sizes(project)),
        threads=code.threads,
        is_stock=code.is_stock,
        guide=_guide(project),
    )


def _project(code: Code, settings: ExportSettings) -> _Project:
    board, inputs = find_board(settings.board), input_parameters(code, settings)
    holders = {settings.state[port.spec.name]: port.state for port in inputs if port.state}
    outputs = output_parameters(code, holders)
    weight_bytes = sum(weight.bytes for weight in code.weights)
    return _Project(
        code=code,
        settings=settings,
        name=settings.name,
        board=board,
        boards=[each for each in {**built_in_boards(), board.name: board}.values() if each.cpu],
        sizes=size_parameters(code, settings, inputs, outputs),
        inputs=inputs,
        outputs=outputs,
        seams=[Parameter(spec, "", None, None, is_seam=True) for spec in code.interface.seams],
        layers=[layer for function in code.functions for layer in function],
        has_firmware=board.is_microcontroller and weight_bytes <= (board.flash or 0),
    )


def _write_sources(project: _Project, folder: Path) -> None:
    code, name = project.code, project.name
    for part in ("include", "src", "tools"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    for path in _RENDERED:
        (folder / path).write_text(project.render(Path(path).name))
    (folder / f"include/{name}.h").write_text(project.render("api.h"))
    if not project.board.is_microcontroller:
        (folder / f"{name}.py").write_text(project.render("module.py"))
    for path in _COPIED:
        shutil.copyfile(_TEMPLATES / Path(path).name, folder / path)
    for header in code.kernel_headers:
        _copy_with_its_includes(header, folder / "src/kernels")
    shutil.move(code.weights_file, folder / f"src/{name}_weights.bin")
    for part, headers in code.include_folders.items():
        shutil.move(headers, folder / part)
    if project.has_firmware:
        write_firmware(folder, name, project.render("firmware"), ["src", *code.include_folders])


def _copy_with_its_includes(header: str, folder: Path) -> None:
    if (folder / header).exists():
        return
    text = (_KERNELS / header).read_text()
    (folder / header).parent.mkdir(parents=True, exist_ok=True)
    (folder / header).write_text(text)
    for included in re.findall(r'#include "kernels/(.*)"', text):
        _copy_with_its_includes(included, folder)


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        undefined=jinja2.StrictUndefined,
        keep_trailing_newline=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["literal"] = string_literal
    environment.filters["python"] = ascii
    environment.globals["systems"] = systems
    return environment


def _described(project: _Project) -> Iterator[Layer]:
    unread = {weight.symbol: weight.bytes for weight in project.code.weights}
    for layer in project.layers:
        yield layer.described(sum(unread.pop(symbol, 0) for symbol in layer.weights))


def _guide(project: _Project) -> CallingGuide:
    declarations = re.findall(r"(?m)^(?:void|bool|int32_t) [^;]*;", project.render("api.h"))
    example, command = (project.render(name).strip() for name in ("example.c", "link_command"))
    return CallingGuide(f"include/{project.name}.h", tuple(declarations), example, command)


def _weight_sizes(project: _Project) -> list[Footprint]:
    """Backends rewrite and rename weights, so each is named after the first node that reads it."""
    readers = {
        symbol: layer.nodes[0] if layer.nodes else layer.name
        for layer in reversed(project.layers)
        for symbol in layer.weights
    }
    return [Footprint(readers.get(w.symbol, w.symbol), w.bytes) for w in project.code.weights]


def _largest(sizes: Iterable[Footprint]) -> tuple[Footprint, ...]:
    return tuple(sorted(sizes, key=lambda size: -size.bytes)[:_LARGEST_LISTED])
