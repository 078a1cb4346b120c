"""Edits of a graph in its protobuf form."""

import onnx.parser

from doctor.rules.graph.protos import rename_reads, subgraphs_of


def test_a_renamed_read_reaches_a_subgraph_unless_that_has_its_own_tensor():
    graph = onnx.parser.parse_graph("""outer (float x, float z, int64 n) => (float y, float z) {
        y = Loop(n, , x) <body = inner (int64 i, bool go, float x) => (bool go, float sum) {
            sum = Add(x, z)
        }>
    }""")
    rename_reads(graph, {"x": "new_x", "z": "new_z"})
    (body,) = subgraphs_of(graph.node[0])
    assert graph.node[0].input == ["n", "", "new_x"]
    assert body.node[0].input == ["x", "new_z"]
    assert [output.name for output in graph.output] == ["y", "new_z"]
