"""The versions of doctor and of the tools that decide its results."""

from functools import cache
from importlib import metadata

_PACKAGES = {
    "doctor": "export-doctor",
    "aidge": "aidge-core",
    "onnx": "onnx",
    "onnxruntime": "onnxruntime",
}


@cache
def installed_version(tool: str) -> str | None:
    try:
        return metadata.version(_PACKAGES[tool])
    except metadata.PackageNotFoundError:
        return None


def installed_versions(*tools: str) -> dict[str, str]:
    return {tool: version for tool in tools if (version := installed_version(tool))}


def describe_versions() -> str:
    from doctor.exporter import compiler_version

    lines = [f"{tool} {installed_version(tool) or 'not installed'}" for tool in _PACKAGES]
    return "\n".join([*lines, f"compiler {compiler_version() or 'not found'}"])
