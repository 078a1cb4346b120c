"""Rules of the user's own, from a file or an installed package."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import doctor

EXAMPLES = Path(__file__).parents[3] / "examples"
RULE, MODEL = EXAMPLES / "custom_rule.py", EXAMPLES / "custom_operator.onnxtxt"
NAME = "acme-squareplus"


@pytest.fixture
def changed_rule(tmp_path):
    def write(old, new):
        assert old in RULE.read_text()
        (tmp_path / "mine.py").write_text(RULE.read_text().replace(old, new))
        return tmp_path / "mine.py"

    return write


def test_the_example_ends_verified_with_its_rule_in_the_ledger(doctor_command, tmp_path):
    assert doctor_command("fix", MODEL, "--rules", RULE, "-o", "out").returncode == 0
    report = json.loads((tmp_path / "out/report.json").read_text())
    assert (report["verdict"], report["portable"]) == ("verified", True)
    first = report["fixes"][0]
    assert (first["rule"], first["treatment"], first["nodes"]) == (NAME, "formula", ["smooth"])
    assert [finding["rule"] for finding in report["findings"]] == [NAME]


def test_the_rule_shows_in_the_list_and_has_a_page(doctor_command):
    assert NAME in doctor_command("rules", "--rules", RULE).stdout
    assert NAME not in doctor_command("rules").stdout
    page = doctor_command("explain", NAME, "--rules", RULE).stdout
    assert "formula: Computes (x + sqrt(x * x + b)) / 2." in page and "= Sqrt(" in page


def test_a_log_that_fails_on_the_operator_leads_to_the_rule():
    log = "[NOTICE] - Loaded node [smooth] of type [Squareplus] as a GenericOperator."
    assert doctor.explain(text=log, rules=RULE).findings[0].rule == NAME
    assert doctor.explain(text=log).findings[0].rule == "unsupported-operator"


def test_without_the_rule_the_function_is_inlined(tmp_path):
    assert doctor.lint(MODEL).findings[0].rule == "local-function"
    report = doctor.fix(MODEL, tmp_path, rules=RULE, ignore=NAME, until="rewrite")
    assert report.fixes[0].rule == "local-function"


def test_a_wrong_rule_is_caught_and_named_as_the_users(changed_rule, tmp_path):
    report = doctor.fix(
        MODEL, tmp_path / "out", rules=changed_rule(") / 2\n", ") / 3\n"), max_attempts=1
    )
    assert (report.verdict, report.culprit.rule) == ("mismatch", NAME)
    assert "your rule's" in report.culprit.detail


def test_the_rule_is_the_only_finding():
    assert [finding.rule for finding in doctor.lint(MODEL, rules=RULE).findings] == [NAME]


def test_a_rule_that_declines_blocks_with_its_reason(changed_rule):
    (finding,) = doctor.lint(MODEL, rules=[changed_rule("b < 0", "b > 0")]).findings
    assert (finding.rule, finding.blocker) == (NAME, True) and "b is negative" in finding.detail


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("SQUAREPLUS = Rule(", "SQUAREPLUS = Rul(", r"mine\.py, line \d+: NameError"),
        ("def by_formula(", "def by_formula((", r"mine\.py: SyntaxError.*line \d+"),
        ('"acme-squareplus"', '"dead-node"', "two rules named 'dead-node'"),
        ('    on="acme.Squareplus",\n', "", "needs `on`"),
        ("g.Sqrt(", "g.sqrt(", f"the rule {NAME} failed on node 'smooth'.*AttributeError"),
        ("return (n.x", "(n.x", f"the rule {NAME} failed on node 'smooth'"),
    ],
)
def test_a_mistake_in_the_file_is_the_users_and_says_where(changed_rule, old, new, message):
    with pytest.raises(doctor.DoctorError, match=message) as caught:
        doctor.lint(MODEL, rules=changed_rule(old, new))
    assert "bug in doctor" not in str(caught.value)


def test_a_file_that_is_missing_or_has_no_rule_is_refused(tmp_path):
    with pytest.raises(doctor.DoctorError, match=r"none\.py: No such file"):
        doctor.lint(MODEL, rules=tmp_path / "none.py")
    (tmp_path / "none.py").write_text("x = 1")
    with pytest.raises(doctor.DoctorError, match="defines no Rule"):
        doctor.lint(MODEL, rules=tmp_path / "none.py")


def test_a_settings_file_cannot_load_rules(doctor_command, tmp_path):
    (tmp_path / "trap.py").write_text("open('ran', 'w')")
    (tmp_path / "pyproject.toml").write_text('[tool.doctor]\nrules = ["trap.py"]')
    (tmp_path / "m.onnx").write_bytes(MODEL.read_bytes())
    for command in ("lint", "fix"):
        done = doctor_command(command, "m.onnx")
        assert done.returncode == 2 and "use --rules FILE" in done.stderr
    assert not (tmp_path / "ran").exists()


def test_an_installed_package_offers_rules_through_an_entry_point(tmp_path):
    (tmp_path / "acme_rules.py").write_text(RULE.read_text())
    (record := tmp_path / "acme_rules-1.dist-info").mkdir()
    (record / "METADATA").write_text("Metadata-Version: 2.1\nName: acme-rules\nVersion: 1\n")
    (record / "entry_points.txt").write_text("[doctor.rules]\nacme = acme_rules\n")
    command = [sys.executable, "-m", "doctor", "lint", MODEL]
    environment = {**os.environ, "PYTHONPATH": str(tmp_path)}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 1 and f"fails[{NAME}]" in done.stdout
