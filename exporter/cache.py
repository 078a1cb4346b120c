"""Where work that is the same for every model is kept between runs."""

import os
from pathlib import Path


def cache_folder(name: str) -> Path | None:
    """None when there is nowhere to write, which only costs time."""
    try:
        root = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        folder = root.absolute() / "export-doctor" / name
        folder.mkdir(parents=True, exist_ok=True)
    except (OSError, RuntimeError):
        return None
    return folder if os.access(folder, os.W_OK) else None
