"""The list of public models, and fetching them."""

import hashlib
import tomllib
import urllib.request
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

LIST = Path(__file__).with_suffix(".toml")
_SECONDS_FOR_A_REPLY = 60


@dataclass(frozen=True)
class PublicModel:
    url: str
    sha256: str
    licence: str
    conversion: str = ""
    shapes: dict[str, list[int]] = field(default_factory=dict)
    constants: dict[str, Any] = field(default_factory=dict)
    tolerance: float | None = None

    def is_content(self, data: bytes) -> bool:
        return hashlib.sha256(data).hexdigest() == self.sha256


def read_list(path: Path = LIST) -> dict[str, PublicModel]:
    return {name: PublicModel(**entry) for name, entry in tomllib.loads(path.read_text()).items()}


def download(model: PublicModel, path: Path) -> str:
    """Why it could not be done. Empty if the file is there now."""
    if model.conversion:
        return f"convert {model.url} with {model.conversion}"
    try:
        with urllib.request.urlopen(model.url, timeout=_SECONDS_FOR_A_REPLY) as reply:
            data = reply.read()
    except OSError as error:
        return f"{model.url}: {error}"
    if not model.is_content(data):
        return f"{model.url} no longer has the listed hash"
    path.write_bytes(data)
    return ""
