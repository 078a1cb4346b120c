"""A kernel that grows by 5% on a board fails here. The counts are those of GCC 12.

`python -m benchmarks.instructions` prints them. Lower one when you have made a kernel faster.
"""

import pytest

from benchmarks.instructions import instructions_of, small_networks
from tests.tools import on_board

THOUSANDS = {
    "cortex-m4": (1464, 1067),
    "cortex-m55": (660, 432),
    "rpi-armhf": (346, 376),
    "rpi4b": (191, 240),
    "rpi5": (192, 156),
}
"""In float and in int8."""


@pytest.fixture(scope="module")
def networks(tmp_path_factory):
    return small_networks(tmp_path_factory.mktemp("networks"))


@pytest.mark.parametrize("board", [on_board(board) for board in THOUSANDS])
def test_no_count_has_grown(networks, board):
    for network, known in zip(networks, THOUSANDS[board], strict=True):
        assert 0 < instructions_of(network, board) < 1.05 * 1000 * known, network.stem
