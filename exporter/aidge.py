"""The parent's side of the Aidge child process."""

from pathlib import Path
from typing import Self

from doctor.exporter.records import Export, ExportSettings


class Aidge:
    """A running Aidge, in the interpreter `python` (default: this one). Starts at once."""

    def __init__(self, python: Path | str | None = None) -> None:
        raise NotImplementedError

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        raise NotImplementedError

    @property
    def version(self) -> str | None:
        """Waits for the child's imports. None when the interpreter has no Aidge."""
        raise NotImplementedError

    def export(self, model: Path, folder: Path, settings: ExportSettings | None = None) -> Export:
        """Write the C++ project into `folder`, which is absent or empty.

        Raises ExportFailed, or SettingsError for a bad name, board, state or recipe.
        """
        raise NotImplementedError
