"""export.json: what building and running a project needs to know about it."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from doctor.exporter.boards import Board, find_board
from doctor.exporter.errors import ExporterError
from doctor.exporter.records import Layer, TensorSpec, TracedTensor

FILE_NAME = "export.json"
FORMAT_VERSION = 1


@dataclass(frozen=True)
class Manifest:
    name: str
    board: str
    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]
    state: dict[str, str]
    layers: tuple[Layer, ...]
    traced: tuple[TracedTensor, ...] = ()
    seams: tuple[TensorSpec, ...] = ()
    ranges: dict[str, tuple[int, int]] = field(default_factory=dict)
    has_draws: bool = False
    board_entry: Board | None = None
    """A user's board is kept whole, as its file may move. The first projects have only a name."""

    @property
    def built_for(self) -> Board:
        return self.board_entry or find_board(self.board)


def write_manifest(folder: Path, manifest: Manifest) -> None:
    content = {"format_version": FORMAT_VERSION, **asdict(manifest)}
    (folder / FILE_NAME).write_text(json.dumps(content) + "\n")


def read_manifest(folder: Path) -> Manifest:
    from pydantic import TypeAdapter

    try:
        content = json.loads((folder / FILE_NAME).read_bytes())
        if content["format_version"] != FORMAT_VERSION:
            raise ExporterError(f"{folder} was written by another version of doctor")
        return TypeAdapter(Manifest).validate_python(content)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise ExporterError(f"{folder} is not an exported project: no valid {FILE_NAME}") from error
