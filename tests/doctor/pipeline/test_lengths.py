"""Results whose length depends on the data, from the model to the built program."""

import pytest

import doctor
from doctor.rules.graph.notation import build_example
from tests.rules.lengths.forms import FORMS, together

NEED_A_ROW = ["one row is stretched"]
GROUPS = [[name for name in FORMS if name not in NEED_A_ROW][start::3] for start in range(3)]


@pytest.mark.parametrize("names", [*GROUPS, NEED_A_ROW], ids=lambda names: names[0])
def test_forms_are_verified_with_both_kinds_of_kernels(names, tmp_path):
    report = doctor.fix(build_example(together(names)), tmp_path / "out", max_attempts=1)
    assert report.verdict == "verified", report.reason
    assert report.kernels == "tuned", report.notes
    assert not report.portable
