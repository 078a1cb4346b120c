"""For the scripts that write networks with random weights."""

from collections.abc import Callable

import torch


def settle_statistics(network: torch.nn.Module, run: Callable[[torch.nn.Module], object]) -> None:
    """With its initial statistics, a deep network's output hardly depends on its input."""
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = None
            layer.reset_running_stats()
    with torch.no_grad():
        run(network.train())
    network.eval()
