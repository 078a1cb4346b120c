"""Entry point, run as a script by an interpreter in which doctor need not be installed."""

import sys
from pathlib import Path
from types import ModuleType

if __name__ == "__main__":
    # Empty stand-ins for the parent packages make this folder importable by its own name.
    for name in ("doctor", "doctor.exporter", "doctor.exporter.aidge"):
        sys.modules[name] = ModuleType(name)
        sys.modules[name].__path__ = [str(Path(__file__).parents[1])]
    sys.path[:] = [place for place in sys.path if Path(place) != Path(__file__).parent]

    from doctor.exporter.aidge.child.server import serve

    serve()
