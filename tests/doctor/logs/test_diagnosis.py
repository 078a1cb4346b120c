"""What is concluded from a log, and what is not."""

import shlex

import pytest

from doctor import explain
from doctor.errors import DoctorError
from doctor.logs.causes.aidge_names import onnx_type
from doctor.reports.formats.explanation_formats import to_text
from tests.doctor.logs import sample_logs as logs
from tests.doctor.logs.sample_logs import join, raised, said


def rules_in(explanation):
    return [finding.rule for finding in explanation.findings]


def lines_with(log, *words):
    numbered = enumerate(log.splitlines(), 1)
    return tuple(number for number, line in numbered if any(word in line for word in words))


def test_the_run_is_described():
    explanation = explain(text=logs.WRONG_LAYOUT)
    assert (explanation.model, explanation.board) == ("doorbell.onnx", "rpi5")
    assert (explanation.aidge_version, explanation.stage) == ("0.9", "memory planning")
    assert explanation.next_command == "doctor fix doorbell.onnx --target aidge-0.9-field"


@pytest.mark.parametrize(
    ("rule", "log"),
    [*logs.SERVICE_LOGS.items(), ("dynamic-split", logs.WRONG_LAYOUT)],
    ids=lambda value: value.partition("\n")[0],
)
def test_each_of_the_five_patterns_is_named_beyond_doubt(rule, log):
    (finding,) = (each for each in explain(text=log).findings if each.rule == rule)
    assert finding.candidates == ()


def test_a_memory_error_is_traced_back_to_the_layout():
    explanation = explain(text=logs.WRONG_LAYOUT)
    assert rules_in(explanation) == ["layout-mismatch", "dynamic-split", "missing-flatten-kernel"]
    assert [finding.fatal for finding in explanation.findings] == [True, False, False]
    assert explanation.findings[0].lines == lines_with(logs.WRONG_LAYOUT, "Wrong in", "token-based")
    assert explanation.findings[1].nodes == ("halves",)
    assert explanation.noise[0].lines == lines_with(logs.WRONG_LAYOUT, "sed:", "make:")


@pytest.mark.parametrize("log", [logs.WRONG_LAYOUT, logs.FLOAT_PADS], ids=["layout", "pads"])
def test_the_services_script_is_named_as_the_cause(log):
    assert "the service's script is the cause" in explain(text=log).findings[0].advice


def test_the_version_decides_between_a_missing_kernel_and_a_refused_form():
    old = join(["aidge_core-0.9.1"], logs.no_implementation("up", "Resize"))
    assert rules_in(explain(text=old)) == ["missing-image-kernel"]
    refused = said("NOTICE", "Loaded node [up] of type [Resize] as a GenericOperator.")
    assert rules_in(explain(text=join(["aidge_core-0.10.1"], refused))) == ["resize-miscomputed"]


def test_a_depthwise_multiplier_is_not_taken_for_the_layout():
    log = join(
        logs.wrong_size([1, 4, 5, 5], "ConvDepthWise", 8),
        logs.no_memory_plan("_1_PadConvDw_0", "PadConvDw"),
    )
    assert rules_in(explain(text=log)) == ["grouped-convolution"]


def test_operators_that_aidge_never_reached_are_waiting():
    explanation = explain(text=logs.MISSING_LRN)
    assert rules_in(explanation) == ["missing-lrn-kernel", "missing-dropout-kernel"]
    assert [finding.nodes for finding in explanation.findings] == [("norm_a", "norm_b"), ("drop",)]


def test_an_operator_that_aidge_removed_is_not_waiting():
    assert rules_in(explain(text=logs.float_pads({"flat": "Flatten"}))) == ["float-pads"]


def test_shape_arithmetic_is_one_finding():
    (finding,) = explain(text=logs.SHAPE_CHAIN).findings
    assert (finding.rule, finding.nodes) == ("data-dependent-shape", ("size", "batch", "view"))


@pytest.mark.parametrize(
    ("nodes", "absolved"),
    [({"stem": "PaddedConv2D"}, True), ({"border": "Pad"}, False), ({}, False)],
)
def test_the_model_is_absolved_of_float_pads_only_when_it_is_seen_to_have_no_pad(nodes, absolved):
    detail = explain(text=logs.float_pads(nodes)).findings[0].detail
    assert detail.startswith("The model is not at fault") == absolved


def test_an_unknown_operator_falls_back_to_the_general_rule():
    explanation = explain(text=join(logs.no_implementation("odd", "Frobnicate")))
    assert rules_in(explanation) == ["unsupported-operator"]
    assert (explanation.aidge_version, explanation.target) == ("0.10", None)
    assert explanation.sentence == "Aidge has no C++ kernel for Frobnicate. [unsupported-operator]"


def test_a_failed_import_is_the_cause_of_the_error_that_follows():
    loaded = said("NOTICE", "Loaded node [odd] of type [Frobnicate] as a GenericOperator.")
    explanation = explain(text=join(loaded, logs.no_memory_plan("_Add_0", "Add")))
    assert [(f.rule, f.nodes) for f in explanation.findings] == [("unsupported-operator", ("odd",))]
    assert explanation.stage == "import"


@pytest.mark.parametrize(
    "line",
    [
        "Segmentation fault (core dumped)",
        "run.sh: line 3:  4242 Segmentation fault      python3 export.py",
        "Fatal Python error: Segmentation fault",
        "subprocess.CalledProcessError: Command 'x' died with <Signals.SIGSEGV: 11>.",
        "##[error]Process completed with exit code 139.",
        "exit status -11",
    ],
)
def test_a_bare_signal_is_reported_without_a_guess(line):
    explanation = explain("run.log", text=line)
    assert rules_in(explanation) == [None]
    assert "SIGSEGV" in explanation.sentence
    assert "instance-norm-crash" in explanation.findings[0].candidates
    assert explanation.next_command == "doctor explain run.log --model MODEL.onnx"


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("ModuleNotFoundError: No module named 'aidge_onnx'", "cannot import aidge_onnx"),
        ("g++: fatal error: Killed signal terminated program cc1plus", "lack of memory"),
        ("OSError: [Errno 28] No space left on device", "disk is full"),
        ("Illegal instruction (core dumped)", "this processor lacks"),
        ("make: g++: No such file or directory", "g++ is not installed"),
    ],
)
def test_troubles_of_the_machine_are_not_blamed_on_the_model(line, words):
    explanation = explain(text=line)
    assert rules_in(explanation) == [None]
    assert words in explanation.sentence
    assert explanation.findings[0].advice
    assert explanation.next_command is None


def test_an_unknown_error_is_quoted_and_not_blamed_on_an_earlier_notice():
    log = join(logs.unadapted("Flatten"), raised("KeyError: 'banana'"), logs.LOST_MAKEFILE)
    explanation = explain(text=log)
    assert not explanation.recognised
    assert (explanation.excerpt[-1].line, explanation.excerpt[-1].text) == (5, "KeyError: 'banana'")
    assert [(f.rule, f.fatal) for f in explanation.findings] == [("missing-flatten-kernel", False)]


@pytest.mark.parametrize(
    "log",
    [
        join(said("NOTICE", "Generated memory management info at: gen/stats.png")),
        join(logs.service_start({"SIGSEGV": "ReLU", "Killed": "Add"})),
        join(logs.LOST_MAKEFILE),
        "Dear diary, nothing happened.",
    ],
    ids=["success", "alarming names", "only consequences", "prose"],
)
def test_no_cause_is_invented(log):
    explanation = explain(text=log)
    assert (explanation.recognised, explanation.findings) == (False, ())


@pytest.mark.parametrize("word", ["Flatten", "Resize", "LSTM", "Dropout", "float16", "permutation"])
def test_an_operators_name_in_another_error_is_no_symptom(word):
    assert not explain(text=join(raised(f"KeyError: '{word}'"))).recognised


def test_a_stated_version_wins_over_an_inferred_one():
    log = join(["Successfully installed aidge_core-0.10.1 numpy-2.1.0"]) + logs.MISSING_LRN
    explanation = explain(text=log)
    assert (explanation.aidge_version, explanation.target) == ("0.10.1", None)


@pytest.mark.parametrize("name", ["a b; $(reboot).onnx", "--force.onnx"])
def test_a_model_name_stays_one_harmless_argument(name):
    command = explain(text=logs.MISSING_LRN.replace("doorbell.onnx", name)).next_command
    assert shlex.split(command)[2] in (name, f"./{name}")
    assert not shlex.split(command)[2].startswith("-")


def test_a_crowded_log_still_fits_a_screen():
    crowd = [logs.unadapted(f"Odd{kind}x", index) for kind in range(30) for index in range(20)]
    assert len(to_text(explain(text=join(*crowd) + logs.WRONG_LAYOUT)).splitlines()) <= 40


@pytest.mark.parametrize(
    ("aidge", "onnx"),
    [("PadConvDwAct", "Conv"), ("PaddedMaxPooling2D", "MaxPool"), ("Pad", "Pad"), ("Ln", "Log")],
)
def test_operator_names(aidge, onnx):
    assert onnx_type(aidge) == onnx


def test_text_given_as_a_path_is_refused():
    with pytest.raises(DoctorError, match="text="):
        explain(logs.MISSING_LRN)
