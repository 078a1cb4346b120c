"""How a convolution or a pool moves over its input."""

from collections.abc import Sequence
from typing import NamedTuple

from doctor.exporter.compiler.node import KernelNode


class WindowAxis(NamedTuple):
    """Along one axis. `before` and `after` are the padding."""

    size: int
    results: int
    taps: int
    stride: int
    dilation: int
    before: int
    after: int

    @property
    def span(self) -> int:
        """The pixels from the first tap to the last."""
        return (self.taps - 1) * self.dilation + 1


def windows_of(node: KernelNode, kernel: Sequence[int]) -> list[WindowAxis]:
    """One window for the rows and one for the columns. A 1D operator has a single row."""
    sizes, results, rank = node.input(0).shape[2:], node.output.shape[2:], len(kernel)
    if rank not in (1, 2):
        node.refuse(f"it has {rank} spatial axes")
    strides = node.attributes.get("strides", [1] * rank)
    dilations = node.attributes.get("dilations", [1] * rank)
    pads = node.attributes.get("pads", [0] * 2 * rank)
    auto_pad = node.choice("auto_pad", ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"))
    windows = [WindowAxis(1, 1, 1, 1, 1, 0, 0)] * (2 - rank)
    for i in range(rank):
        before, after = pads[i], pads[rank + i]
        if auto_pad.startswith("SAME"):
            reach = (results[i] - 1) * strides[i] + (kernel[i] - 1) * dilations[i] + 1
            total = max(reach - sizes[i], 0)
            before = (total + (auto_pad == "SAME_LOWER")) // 2
            after = total - before
        sizing = sizes[i], results[i], kernel[i], strides[i], dilations[i]
        windows.append(WindowAxis(*sizing, before, after))
    return windows
