"""Marks for the tests that need a program which not every machine has, or much time."""

import shutil

import pytest

from doctor.exporter import find_board
from doctor.exporter.systems import SYSTEMS


def needs(*programs):
    return pytest.mark.skipif(
        not all(map(shutil.which, programs)), reason=f"needs {' and '.join(programs)}"
    )


def needs_tools_for(board):
    system = SYSTEMS[find_board(board).system]
    return needs(system.compiler, system.emulator)


def on_board(board, *more, marks=()):
    """A test's parameters, of which the first is a board."""
    return pytest.param(board, *more, id=board, marks=[needs_tools_for(board), *marks])


def thinned(cases, every):
    """Every so many of a sweep's cases for `make test`, and all of them for `make test-all`."""
    return [
        pytest.param(case, marks=[exhaustive] * bool(place % every))
        for place, case in enumerate(cases)
    ]


exhaustive = pytest.mark.exhaustive
needs_cross_tools = needs_tools_for("rpi4b")
needs_clang = needs("clang++")
