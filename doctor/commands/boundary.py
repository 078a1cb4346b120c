"""Where each package's own errors become the API's one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from doctor.errors import DoctorError, InternalError, one_line
from doctor.rules.errors import RuleFault, RulesError


@contextmanager
def as_doctor_errors(*mistakes: type[Exception], about: str = "") -> Iterator[None]:
    """The engine's errors and `mistakes` are the user's. Any other is doctor's own."""
    prefix = f"{about}: " if about else ""
    try:
        yield
    except (DoctorError, MemoryError, OSError):
        raise
    except Exception as error:
        if isinstance(error, (RulesError, *mistakes)) and not isinstance(error, RuleFault):
            raise DoctorError(one_line(f"{prefix}{error}", limit=2000)) from error
        if os.environ.get("DOCTOR_TRACEBACK"):
            raise
        cause = error if isinstance(error, RuleFault) else f"{type(error).__name__}: {error}"
        raise InternalError(one_line(f"{prefix}{cause}", limit=1000)) from error
