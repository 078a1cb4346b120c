"""Whether a program fits: in the user's budgets, in the board, and within the linker's reach."""

import platform

from doctor.exporter import Board, Export
from doctor.exporter.systems import LINUX_ARM64
from doctor.reports.report import BudgetExcess
from doctor.reports.wording import MEMORY_NAMES, byte_size
from doctor.request.requests import FixRequest


def budgets_exceeded(
    used: dict[str, int], request: FixRequest, board: Board
) -> tuple[BudgetExcess, ...]:
    return _over(used, budgets_of(request, board))


def budgets_of(request: FixRequest, board: Board) -> dict[str, int | None]:
    given = {"ram": (request.max_ram, board.ram), "flash": (request.max_flash, board.flash)}
    return {
        memory: min((limit for limit in given[memory] if limit is not None), default=None)
        for memory in given
    }


def why_it_cannot_fit(export: Export, request: FixRequest, board: Board) -> str:
    """What the export alone shows. Under Linux, a program over a mere budget is still of use."""
    needs = {"ram": export.static_bytes, "flash": export.weight_bytes}
    excesses = _over(needs, {"ram": board.ram, "flash": board.flash})
    limiter = f"{board.name} has"
    if board.is_microcontroller and not excesses:
        excesses = _over(needs, {"ram": request.max_ram, "flash": request.max_flash})
        limiter = "the budget is"
    shortages = [
        f"{byte_size(each.used_bytes)} of {MEMORY_NAMES[each.memory]}, and {limiter} "
        f"{byte_size(each.limit_bytes)}"
        for each in excesses
    ]
    if shortages:
        return f"nothing was built, as the model needs at least {'; it needs '.join(shortages)}"
    if sum(needs.values()) > (reach := _linkers_reach(board)):
        return (
            f"nothing was built, as the weights and tensors take {byte_size(sum(needs.values()))}, "
            f"and a program for {board.name} links with at most {byte_size(reach)}"
        )
    return ""


def _over(used: dict[str, int], limits: dict[str, int | None]) -> tuple[BudgetExcess, ...]:
    return tuple(
        BudgetExcess(memory, limit, size)
        for memory, size in used.items()
        if (limit := limits[memory]) is not None and size > limit
    )


def _linkers_reach(board: Board) -> int:
    """How far from an instruction its data may lie."""
    is_arm64 = (
        board.system == LINUX_ARM64 if board.system else platform.machine() in ("aarch64", "arm64")
    )
    return 4 << 30 if is_arm64 else 2 << 30
