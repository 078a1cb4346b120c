"""The exceptions that doctor's API raises on purpose."""

import errno


class DoctorError(Exception):
    """Bad usage or unreadable input. The command line shows it as one line, with exit status 2."""


class Interrupted(DoctorError):
    """A child was killed, or the disk filled up. Trying again may work; the exit status is 1."""


class InternalError(DoctorError):
    """A bug in doctor, and no fault of the model's. The exit status is 1."""

    def __str__(self) -> str:
        return f"internal error, a bug in doctor ({self.args[0]}); DOCTOR_TRACEBACK=1 shows where"


def one_line(error: object, limit: int = 400) -> str:
    """An error's text, safe to print: one line, no control characters, of bounded length."""
    text = "".join(c if c.isprintable() else " " for c in str(error))
    text = " ".join(text.split())
    return text if len(text) <= limit else text[: limit - 3] + "..."


def describe_failure(error: Exception) -> tuple[str, int]:
    """The line to show for an exception, and the exit status that goes with it."""
    if isinstance(error, DoctorError):
        return one_line(error, 2000), 1 if isinstance(error, Interrupted | InternalError) else 2
    if isinstance(error, MemoryError):
        return "out of memory", 1
    if isinstance(error, OSError) and error.strerror:
        message = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
        return one_line(message), 1 if error.errno == errno.ENOSPC else 2
    return str(InternalError(one_line(f"{type(error).__name__}: {error}"))), 1
