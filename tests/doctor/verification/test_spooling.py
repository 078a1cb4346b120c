"""Large results wait on disk."""

import tracemalloc

import numpy as np

import doctor
from doctor.verification.spooling import spooled


def test_large_tensors_leave_memory_and_come_back_the_same():
    def results():
        large = np.arange(10**7, dtype=np.float32).reshape(2, -1).T
        return [np.array([True, False, True]), large, np.array(2**60), np.zeros((0, 4))]

    tracemalloc.start()
    kept = spooled(results())
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 10**5
    for actual, expected in zip([*kept[:1], *kept[1:]], results(), strict=True):
        np.testing.assert_array_equal(actual, expected, strict=True)


def test_results_on_disk_are_judged_as_those_in_memory(dense, tmp_path, monkeypatch):
    in_memory = doctor.fix(dense, tmp_path / "memory")
    monkeypatch.setattr("doctor.verification.spooling._MOST_BYTES_IN_MEMORY", 0)
    on_disk = doctor.fix(dense, tmp_path / "disk")
    assert on_disk.verdict == "verified" and on_disk.verification == in_memory.verification
