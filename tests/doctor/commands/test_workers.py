"""The pool that lint and fix share."""

import gc
import os
import signal
from functools import partial

from doctor.commands.workers import Breakdown, run_all


def test_a_worker_that_dies_or_raises_does_not_stop_the_rest():
    tasks = [partial(signal.raise_signal, signal.SIGKILL), partial(int, "2"), partial(int, "x")]
    killed, result, raised = run_all(tasks, jobs=1)
    assert (killed.status, result, raised.status) == (1, 2, 1)
    assert "died" in killed.message and "ValueError" in raised.message


def test_a_worker_that_exits_loses_no_earlier_result():
    first, dead, last = run_all([partial(abs, -1), partial(os._exit, 3), partial(abs, -2)], jobs=1)
    assert (first, last) == (1, 2)
    assert isinstance(dead, Breakdown) and "died" in dead.message


def test_a_worker_leaves_its_parents_garbage_alone(tmp_path):
    class Garbage:
        def __del__(self):
            (tmp_path / str(os.getpid())).touch()

    gc.disable()
    try:
        garbage = Garbage()
        garbage.itself = garbage
        del garbage
        run_all([gc.collect], jobs=1)
    finally:
        gc.enable()
    gc.collect()
    assert [path.name for path in tmp_path.iterdir()] == [str(os.getpid())]
