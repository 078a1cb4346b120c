"""How much is spent on running a model: a large one gets fewer runs."""


def affordable(budget: float, cost: float, fewest: int, most: int) -> int:
    """How many runs of that cost fit in the budget."""
    return int(min(max(budget / max(cost, 1), fewest), most))
