"""The pool that lint and fix share."""

import gc
import os
from functools import partial

from doctor.commands.workers import Breakdown, run_all


def test_a_worker_that_dies_does_not_stop_the_rest():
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
