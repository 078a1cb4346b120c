"""An Aidge with none of doctor's patches, driven by the script that goes into a reproducer.

Importing Aidge takes longer than an export, so one process does that and forks for each model.
"""

import functools
import os
import runpy
import signal
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path


class StockAidge:
    def __init__(self, python=sys.executable):
        from doctor.repair_loop.reproducer import STOCK_SCRIPT

        self._server = subprocess.Popen(
            [python, "-P", __file__, STOCK_SCRIPT, "--one-call"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._server.communicate()

    def failure(self, model, feeds, folder):
        """Exports, builds with Aidge's own flags and compares. The log, or "" if all is right."""
        from doctor.repair_loop.examiner import Specimen
        from doctor.repair_loop.reproducer import save_specimen

        folder.mkdir()
        save_specimen(Specimen(model, feeds), folder)
        print(folder, file=self._server.stdin, flush=True)
        has_failed = int(self._server.stdout.readline())
        return (folder / "log").read_text(errors="replace") if has_failed else ""


def _run_in_a_fork(main, folder):
    with (folder / "log").open("a") as log:
        if not os.fork():
            os.chdir(folder)
            os.dup2(log.fileno(), 1)
            os.dup2(log.fileno(), 2)
            os._exit(_status_of(main))
        if os.WIFSIGNALED(status := os.wait()[1]):
            print(signal.strsignal(os.WTERMSIG(status)), file=log)  # as a shell would
    return status


def _status_of(main):
    try:
        main()
    except BaseException as ending:
        if isinstance(ending, SystemExit) and not ending.code:
            return 0
        sys.stdout.flush()
        traceback.print_exc()
        return 1
    return 0


def _hurry_the_libraries(cache):
    """Aidge spends most of an export compiling the same templates and drawing its memory plan."""
    import jinja2
    from matplotlib import pyplot

    jinja2.Environment.__init__ = functools.partialmethod(
        jinja2.Environment.__init__, bytecode_cache=jinja2.FileSystemBytecodeCache(cache)
    )
    pyplot.savefig = lambda *arguments, **options: None


if __name__ == "__main__":
    script = runpy.run_path(sys.argv.pop(1))
    with tempfile.TemporaryDirectory() as cache:
        _hurry_the_libraries(cache)
        for line in sys.stdin:
            print(_run_in_a_fork(script["main"], Path(line.rstrip("\n"))), flush=True)
