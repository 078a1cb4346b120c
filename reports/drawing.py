"""Lays out the few nodes of one fix as a small left-to-right drawing."""

from collections.abc import Sequence
from dataclasses import dataclass

from doctor.reports.wording import printable, shorten
from doctor.rules.records import NodeSketch

MAX_NODES = 14
BOX_HEIGHT = 22
_ROW, _GAP, _MARGIN, _CHARACTER = 34, 22, 14, 7.3


@dataclass(frozen=True)
class Box:
    label: str
    x: int
    y: int
    width: int

    @property
    def middle(self) -> int:
        return self.y + BOX_HEIGHT // 2

    @property
    def right(self) -> int:
        return self.x + self.width


@dataclass(frozen=True)
class Drawing:
    """It holds no names, so that fixes of the same form share one."""

    width: int
    height: int
    boxes: tuple[Box, ...]
    edges: tuple[str, ...]
    """SVG path data."""
    left_out: int


def draw(nodes: Sequence[NodeSketch]) -> Drawing:
    shown = nodes[:MAX_NODES]
    producers = {name: i for i, node in enumerate(shown) for name in node.outputs if name}
    links = sorted(
        {
            (producers[name], consumer)
            for consumer, node in enumerate(shown)
            for name in node.inputs
            if producers.get(name, consumer) != consumer
        }
    )
    columns = _columns(len(shown), links)
    boxes = _boxes(shown, columns)
    edges = [_edge(boxes[a], boxes[b], skips=columns[b] - columns[a] > 1) for a, b in links]
    feeding = {producer for producer, _ in links}
    for index, (node, box) in enumerate(zip(shown, boxes, strict=True)):
        if any(name and name not in producers for name in node.inputs):
            edges.append(f"M{box.x - 12} {box.middle + (6 if columns[index] else 0)}h12")
        if index not in feeding:
            edges.append(f"M{box.right} {box.middle}h12")
    return Drawing(
        width=max((box.right for box in boxes), default=0) + _MARGIN,
        height=max((box.y for box in boxes), default=0) + BOX_HEIGHT + 4,
        boxes=tuple(boxes),
        edges=tuple(edges),
        left_out=len(nodes) - len(shown),
    )


def _columns(node_count: int, links: Sequence[tuple[int, int]]) -> list[int]:
    """Each node goes right of all that feed it, in whatever order they are listed."""
    columns = [0] * node_count
    for _ in range(node_count):
        for producer, consumer in links:
            columns[consumer] = max(columns[consumer], columns[producer] + 1)
    return columns


def _boxes(nodes: Sequence[NodeSketch], columns: Sequence[int]) -> list[Box]:
    boxes, x = {}, _MARGIN
    for column in sorted(set(columns)):
        members = [index for index, its_column in enumerate(columns) if its_column == column]
        labels = [shorten(printable(nodes[index].op), 24) for index in members]
        width = int(max(map(len, labels)) * _CHARACTER) + 16
        for row, (index, label) in enumerate(zip(members, labels, strict=True)):
            boxes[index] = Box(label, x, _MARGIN + row * _ROW, width)
        x += width + _GAP
    return [boxes[index] for index in range(len(nodes))]


def _edge(start: Box, end: Box, skips: bool) -> str:
    if not skips:
        bend = start.right + 8
        return f"M{start.right} {start.middle}H{bend}V{end.middle}H{end.x}"
    lane = start.y - 6  # between two rows, so that it crosses no box
    return f"M{start.right} {start.middle}h5V{lane}H{end.x - 11}V{end.middle - 6}H{end.x}"
