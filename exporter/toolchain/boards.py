"""The machines that an export can be built for."""

from dataclasses import dataclass

from doctor.exporter.errors import SettingsError

HOST = "host"


@dataclass(frozen=True)
class Board:
    """`cpu` is the name that both g++ -mcpu and qemu -cpu take; None means this machine."""

    name: str
    cpu: str | None


BOARDS = {
    board.name: board
    for board in (Board(HOST, None), Board("rpi4b", "cortex-a72"), Board("rpi5", "cortex-a76"))
}


def find_board(name: str) -> Board:
    if name not in BOARDS:
        raise SettingsError(f"unknown board {name!r}; choose from {', '.join(BOARDS)}")
    return BOARDS[name]
