"""The ledger, the plan, options, blockers and limits."""

import time

import onnx
import pytest

from doctor.rules import limits
from doctor.rules.catalogue.whole_model import blockers
from doctor.rules.engine.rule import WASTE, Phase, Rule
from doctor.rules.engine.sweep import Sweeper
from doctor.rules.errors import LimitError, OptionError, RuleFault
from doctor.rules.graph.notation import build_example
from doctor.rules.options import Choice
from tests.rules.harness import check_rewrite, operators, repaired

RELU6 = """float[1,8] x, float[8,8] W, float[8] B, float a = {0}, float b = {6} ->
    t = Gemm<transB=1>(x, W, B) y = Clip(t, a, b)"""


def test_ledger_entry_says_what_was_done_to_which_nodes():
    (fix,) = repaired(RELU6).fixes
    assert (fix.rule, fix.treatment, fix.nodes) == (
        "clip-bounds-ignored",
        "hard-sigmoid",
        ("clip1",),
    )
    assert [node.op for node in fix.removed] == ["Clip"]
    assert [node.op for node in fix.added] == ["HardSigmoid", "Div"]
    assert fix.reason and not fix.exact


def test_unnamed_nodes_get_stable_ids():
    model = build_example(RELU6)
    for node in model.graph.node:
        node.name = ""
    result = repaired(model)
    assert result.findings[0].nodes == ("Clip#1",)
    assert set(result.origins.values()) == {("Gemm#0",), ("Clip#1",)}
    assert {"t", "y"} <= set(result.tensors.values())


def test_plan_picks_another_treatment_or_none():
    other = check_rewrite(RELU6, plan=(Choice("clip1", "clip-bounds-ignored", "max-min"),))
    assert operators(other) == ["Gemm", "Relu", "Min"]
    assert operators(repaired(RELU6, (Choice("clip1", "clip-bounds-ignored", None),)))[1] == "Clip"


def test_ignored_rule_stays_off_and_a_typo_gets_the_nearest():
    assert "Clip" in operators(repaired(RELU6, ignore=frozenset(["clip-bounds-ignored"])))
    with pytest.raises(OptionError, match="did you mean 'clip-bounds-ignored'"):
        repaired(RELU6, ignore=frozenset(["clip-bound-ignored"]))


def test_a_rule_that_loops_is_named():
    rule = Rule(
        "endless", WASTE, phase=Phase.FUSE, summary="Loops", why="Tanh becomes Tanh.", on="Tanh"
    )
    rule.treatment("again")(lambda n, g: g.Tanh(n.x))
    space = repaired("float[3] x -> y = Tanh(x)")._space
    with pytest.raises(RuleFault, match="endless"):
        Sweeper(space, [rule], ()).sweep(Phase.FUSE)


def test_a_fault_inside_a_rule_blocks_its_node_and_is_called_a_bug():
    rule = Rule("faulty", WASTE, phase=Phase.FUSE, summary="Fails", why="It has a bug.", on="Tanh")
    rule.treatment("broken")(lambda n, g: [][0])
    space = repaired("float[3] x -> y = Tanh(x)")._space
    sweeper = Sweeper(space, [rule], ())
    sweeper.sweep(Phase.FUSE)
    assert blockers.report(sweeper, True)
    (detail,) = (finding.detail for finding in space.findings.values() if finding.blocker)
    assert "IndexError" in detail and "a bug in doctor, at test_engine.py:" in detail


@pytest.mark.parametrize("op", ["Dropout", "Identity", "Relu", "Elu", "Cast", "Gelu", "Shape"])
def test_an_operator_of_another_domain_is_not_taken_for_onnxs(op):
    model = build_example("float[3,8] x -> t = Tanh(x) m = Relu(t) y = Tanh(m)")
    model.graph.node[1].op_type, model.graph.node[1].domain = op, "acme"
    model.opset_import.add(domain="acme", version=1)
    (blocker,) = repaired(model).blockers
    assert (blocker.rule, blocker.nodes) == ("unsupported-operator", ("relu1",))


def test_a_whole_model_rule_is_ignored_or_refused():
    unused = "float[3] x -> t = Tanh(x) y = Relu(x)"
    assert "Tanh" in operators(repaired(unused, ignore=frozenset(["dead-node"])))
    with pytest.raises(OptionError, match="dynamic-dimension"):
        repaired(unused, ignore=frozenset(["dynamic-dimension"]))


def test_audio_of_one_axis_is_not_taken_for_a_batch():
    (blocker,) = repaired("float[T] x -> y = Tanh(x)").blockers
    assert blocker.rule == "dynamic-dimension"


def test_finding_carries_the_pytorch_source_line():
    model = build_example(RELU6)
    trace = 'File "net.py", line 12, in forward\n    return relu6(x)'
    model.graph.node[1].metadata_props.add(key="pkg.torch.onnx.stack_trace", value=trace)
    assert repaired(model).findings[0].source == "net.py:12: return relu6(x)"


def test_constant_input_decides_a_branch():
    text = """float[3,8] x, int64 rate, int64 wanted = {16000} ->
        c = Equal(rate, wanted) y = If(c) <
        then_branch = a () => (float[3,8] r) { r = Relu(x) },
        else_branch = b () => (float[3,8] t) { t = Tanh(x) }>"""
    assert operators(check_rewrite(text, constants={"rate": "16000"})) == ["Relu"]


def test_blocker_gives_the_cut_and_the_cut_works():
    text = """float[6] x, float z = {0}, float[2] s = {1,2} -> boxes = Relu(x) k = Greater(x, z)
        c = Compress(boxes, k) y = Einsum<equation="i,j">(c, s)"""
    (blocker,) = repaired(text).blockers
    assert (blocker.rule, blocker.nodes) == ("unbounded-shape", ("einsum3",))
    assert "--outputs c " in blocker.advice
    assert "Einsum" not in operators(check_rewrite(text, outputs=("c",)))


def test_loop_that_only_the_data_ends_is_blocked():
    (blocker,) = repaired("""float x, int64 most = {9223372036854775807}, bool go = {1},
        float top = {9} ->
        y = Loop(most, go, x) <body = b (int64 i, bool c, float v) => (bool d, float w) {
            w = Add(v, v) d = Less(w, top) }>""").blockers
    assert blocker.rule == "unbounded-shape" and "depends on the data" in blocker.detail


def test_pads_that_are_not_whole_are_a_blocker():
    (blocker,) = repaired("float[3,8] x, float[4] p = {0,0.5,0,1} -> y = Pad(x, p)").blockers
    assert blocker.rule == "float-pads" and "not whole numbers" in blocker.detail


def test_unknown_operator_is_a_blocker_and_what_follows_it_is_not():
    (blocker,) = repaired("float[3,8] x -> m = com.microsoft.Mystery(x) y = Elu(m)").blockers
    assert (blocker.rule, blocker.nodes) == ("unsupported-operator", ("mystery0",))


def test_a_tiny_model_cannot_ask_for_a_huge_constant():
    with pytest.raises(LimitError, match="GiB"):
        repaired("float[1] x, int64[1] s = {25000000000} -> c = ConstantOfShape(s) y = Add(x, c)")


def test_a_loop_past_the_limit_stays_a_loop():
    result = repaired(f"""float x, int64 trips = {{{limits.LOOP_TRIPS + 1}}} ->
        y = Loop(trips, , x) <body = b (int64 i, bool c, float v) => (bool d, float w) {{
            w = Tanh(v) d = Identity(c) }}>""")
    assert operators(result).count("Loop") == 1 and "Tanh" not in operators(result)
    assert result.not_portable and not result.blockers


def test_cost_grows_linearly():
    def seconds(blocks):
        nodes = " ".join(f"c{i} = Conv(t{i}, W) t{i + 1} = Clip(c{i}, a, b)" for i in range(blocks))
        model = onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["": 18]>
            g (float[1,1,4,4] t0) => (float[1,1,4,4] t{blocks})
            <float[1,1,1,1] W = {{0.5}}, float a = {{0}}, float b = {{6}}> {{ {nodes} }}""")
        start = time.process_time()
        assert len(operators(repaired(model))) == 2 * blocks + 1
        return time.process_time() - start

    seconds(10)
    assert seconds(1000) < 25 * seconds(100)
