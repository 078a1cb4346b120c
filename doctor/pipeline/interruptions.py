"""Tells a step that the machine stopped from one that the model made fail."""

import re
import signal

from doctor.errors import Interrupted
from doctor.exporter import BuildFailed, ExportFailed, RunFailed

_SENT_FROM_OUTSIDE = ("SIGKILL", "SIGTERM", "SIGINT", "SIGHUP")
_STEPS = {ExportFailed: "Aidge", BuildFailed: "the compiler", RunFailed: "the program"}
# As make, gcc and clang put it, under LC_ALL=C.
_KILLED_BUILD = re.compile(
    r"(?m)^make exited with -|(Killed|Terminated) signal terminated program"
    r"|^make.*\] (Killed|Terminated|Hangup|Interrupt)$|unable to execute command: Killed"
)
_FULL_DISK = re.compile(r"(?m)(: |\] |')(No space left on device|Disk quota exceeded)('|:|\)|$)")


def raise_if_interrupted(error: ExportFailed | BuildFailed | RunFailed) -> None:
    """Such a failure says nothing about the model, so it must not replace an earlier result."""
    step, text = _STEPS[type(error)], f"{error.message}\n{error.log}"
    if isinstance(error, BuildFailed):
        was_killed = bool(_KILLED_BUILD.search(text))
    else:
        was_killed = any(error.signal == getattr(signal, name) for name in _SENT_FROM_OUTSIDE)
    if was_killed:
        raise Interrupted(f"{step} was killed, perhaps for lack of memory; nothing was written")
    if full := _FULL_DISK.search(text):
        raise Interrupted(f"{step} could not write: {full[2].lower()}; nothing was written")
