"""The shape of the project: its layers, its names and its docs."""

import ast
import graphlib
import os
import re
import subprocess
import sys
import tomllib
from collections import Counter
from pathlib import Path

import pytest

from doctor.rules.catalogue import ORDER
from doctor.rules.engine.rule import Phase
from doctor.rules.registry import all_rules
from tests.tools import needs

ROOT = Path(__file__).parent.parent
FOLDERS = ("doctor", "rules", "exporter", "reports")
MAY_IMPORT = {
    "rules": ("doctor.rules",),
    "exporter": ("doctor.exporter", "doctor.rules"),
    "reports": ("doctor.reports", "doctor.rules.records"),
}
# From the bottom up. A part may import those of earlier rows, and none of its own row.
LAYERS = {
    "doctor.rules": [
        "errors limits records",
        "target",
        "graph",
        "options",
        "engine",
        "lengths rewrites",
        "classical",
        "catalogue integer_forms",
        "registry",
        "result",
        "repair",
    ],
    "doctor.exporter": [
        "cache errors processes records sizes systems",
        "boards",
        "manifest",
        "toolchain c_text state",
        "interface",
        "backend",
        "compiler project",
        "kernels",
        "aidge tuned",
    ],
    "doctor": [
        "errors layout progress text versions",
        "request verification",
        "onnx_files",
        "quantizing results steps",
        "logs pipeline",
        "repair_loop",
        "commands",
        "cli",
        "__main__",
    ],
}


def _source_files(folder):
    """Not through the links that `make setup` makes."""
    for parent, _, names in os.walk(ROOT / folder):
        if "__pycache__" not in parent:
            yield from (Path(parent, name) for name in names)


def _dotted(path):
    parts = [part for part in path.relative_to(ROOT).with_suffix("").parts if part != "__init__"]
    return ".".join(parts if parts[0] == "doctor" else ["doctor", *parts])


MODULES = {
    _dotted(path): ast.parse(path.read_text(encoding="utf-8"))
    for folder in FOLDERS
    for path in _source_files(folder)
    if path.suffix == ".py" and "templates" not in path.parts
}


def _imports(node):
    """Those that run, inside functions too. One for a type alone makes no dependency."""
    if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
        return
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        names = (f"{node.module}.{alias.name}" for alias in node.names)
        yield from (name if name in MODULES else node.module for name in names)
    for child in ast.iter_child_nodes(node):
        yield from _imports(child)


IMPORTS = {name: set(_imports(tree)) for name, tree in MODULES.items()}


def _part(module, package):
    """The child of `package` that the module is in. The three other folders are not doctor/'s."""
    if not module.startswith(f"{package}."):
        return None
    part = module.removeprefix(f"{package}.").split(".")[0]
    return None if package == "doctor" and part in MAY_IMPORT else part


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_folder_imports_only_what_it_may(folder):
    inside = (names for module, names in IMPORTS.items() if module.startswith(f"doctor.{folder}"))
    own = {name for names in inside for name in names if name.split(".")[0] == "doctor"}
    assert own
    assert not {name for name in own if not name.startswith(MAY_IMPORT[folder])}


@pytest.mark.parametrize("package", LAYERS)
def test_a_layer_imports_only_those_below_it(package):
    level = {part: n for n, row in enumerate(LAYERS[package]) for part in row.split()}
    assert {_part(module, package) for module in MODULES} - {None} == level.keys()
    pairs = {
        (module, name, _part(module, package), _part(name, package))
        for module, names in IMPORTS.items()
        for name in names
    }
    upward = {
        (module, name)
        for module, name, user, used in pairs
        if user and used and user != used and level[used] >= level[user]
    }
    assert upward == set()


def test_no_modules_import_each_other():
    graphlib.TopologicalSorter(IMPORTS).prepare()  # raises CycleError


def test_only_the_child_imports_aidge_and_it_imports_no_more_of_doctor():
    child = "doctor.exporter.aidge.child"
    for module, names in IMPORTS.items():
        if module.startswith(child):
            assert all(n.startswith(child) for n in names if n.startswith("doctor")), module
        else:
            assert not any(name.startswith("aidge") for name in names), module


RULE_KINDS = ("Rule", "Workaround")


def _rules_defined_in(tree):
    calls = (node.value for node in tree.body if isinstance(node, ast.Assign))
    made = (c for c in calls if isinstance(c, ast.Call) and ast.unparse(c.func) in RULE_KINDS)
    return [call.args[0].value for call in made]


def test_every_file_with_rules_is_listed_and_they_have_its_folders_phase():
    prefix = "doctor.rules.catalogue."
    listed = {f"{prefix}{folder}.{file}" for folder in ORDER for file in ORDER[folder].split()}
    defined = {module: _rules_defined_in(tree) for module, tree in MODULES.items()}
    assert {module for module, names in defined.items() if names} == listed
    phases = {name: Phase[m.split(".")[3].upper()] for m in listed for name in defined[m]}
    assert {rule.name: rule.phase for rule in all_rules()} == phases


def test_a_records_name_has_one_meaning():
    trees = MODULES.values()
    names = Counter(n.name for tree in trees for n in tree.body if isinstance(n, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []


def test_the_wheel_lists_every_folder_and_kind_of_file():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
    files = [path for folder in FOLDERS for path in _source_files(folder)]
    assert {_dotted(path.parent / "__init__.py") for path in files} == set(settings["packages"])
    patterns = ["*.py", *settings["package-data"]["*"]]
    assert [path for path in files if not any(map(path.match, patterns))] == []


@needs("clang-format-14")
def test_the_cpp_is_formatted():
    files = [path for path in _source_files("exporter") if path.suffix in (".hpp", ".cpp")]
    done = subprocess.run(["clang-format-14", "--dry-run", "-Werror", *files], capture_output=True)
    assert done.returncode == 0, f"run `make format`: {done.stderr.decode()[:500]}"


def test_no_folder_has_over_twenty_modules():
    folders = Counter(module.rpartition(".")[0] for module in MODULES)
    assert {name for name, count in folders.items() if count > 20} == set()


def test_each_folder_of_tests_mirrors_one_of_the_source():
    tests = (path.parent.relative_to(ROOT / "tests") for path in ROOT.glob("tests/*/**/test_*.py"))
    assert [folder for folder in tests if not (ROOT / folder / "__init__.py").exists()] == []


@pytest.mark.parametrize(
    "page", [*ROOT.glob("*.md"), *ROOT.glob("docs/*/*.md")], ids=lambda p: p.name
)
def test_what_a_page_points_to_exists(page):
    text = page.read_text(encoding="utf-8")
    for file, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / file if file else page
        assert target.exists(), file
        titles = (
            re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8")) if heading else [""]
        )
        assert heading in {re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles}
    paths = re.findall(
        r"`((?:doctor|rules|exporter|reports|tests|benchmarks|examples)/[\w./-]*)`", text
    )
    assert [path for path in paths if not (ROOT / path).exists()] == []


@pytest.mark.parametrize(("ci", "status"), [("true", 1), ("", 0)])
def test_a_skipped_test_fails_in_ci_alone(ci, status, tmp_path):
    (tmp_path / "test_it.py").write_text("import pytest\ndef test_it(): pytest.skip('no tool')")
    command = [sys.executable, "-m", "pytest", "-p", "tests.conftest", tmp_path / "test_it.py"]
    done = subprocess.run(command, cwd=ROOT, env={**os.environ, "CI": ci}, capture_output=True)
    assert done.returncode == status, done.stdout
