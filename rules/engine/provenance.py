"""Who the user's nodes are: stable ids, and the PyTorch line that each came from."""

import re
from collections import Counter
from dataclasses import dataclass

import onnx

_FRAME = re.compile(r'File "([^"]+)", line (\d+), in \S+\n\s*(.*)|^(\S.*\.py)\((\d+)\): ()', re.M)


@dataclass(frozen=True)
class UserNode:
    id: str
    source: str


def user_nodes(graph: onnx.GraphProto) -> list[UserNode]:
    """A node without a name of its own is called after its type and place: `Relu#3`."""
    count = Counter(node.name for node in graph.node)
    return [
        UserNode(
            node.name
            if node.name and count[node.name] == 1
            else f"{node.name or node.op_type}#{i}",
            _source_line(node),
        )
        for i, node in enumerate(graph.node)
    ]


def _source_line(node: onnx.NodeProto) -> str:
    """The innermost frame outside PyTorch itself.

    torch.export lists frames outermost first; the TorchScript exporter innermost first.
    """
    trace = next((p.value for p in node.metadata_props if p.key.endswith("stack_trace")), "")
    frames = [m.groups() for m in _FRAME.finditer(trace)][::-1]
    frames += [m.groups() for m in _FRAME.finditer(node.doc_string)]
    places = [frame[:3] if frame[0] else frame[3:] for frame in frames]
    own = [place for place in places if not re.search(r"[\\/]torch[\\/]", place[0])]
    if not places:
        return ""
    path, line, code = (own or places)[0]
    return f"{path}:{line}: {code.strip()}".rstrip(": ")
