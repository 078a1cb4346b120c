"""What the user asked for."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import TYPE_CHECKING

from doctor.errors import DoctorError

if TYPE_CHECKING:
    from doctor.rules.options import Options
    from doctor.verification.user_inputs import UserInputs

DEFAULT_MAX_ATTEMPTS = 8
DEFAULT_TIME_LIMIT = 300.0


class Until(StrEnum):
    """The last stage to run."""

    REWRITE = "rewrite"
    EXPORT = "export"
    VERIFY = "verify"


@dataclass(frozen=True, kw_only=True)
class Request:
    """The arguments of `doctor.fix`, which describes them."""

    options: "Options"
    until: Until = Until.VERIFY
    tolerance: float | None = None
    inputs: "UserInputs | None" = None
    simplify: bool = False
    max_attempts: int = DEFAULT_MAX_ATTEMPTS
    time_limit: float = DEFAULT_TIME_LIMIT
    name: str = "model"
    channels_last: bool = False
    board: str = "host"
    state: Mapping[str, str] = field(default_factory=dict)
    max_ram: int | None = None
    max_flash: int | None = None

    def __post_init__(self) -> None:
        if min(self.max_ram or 0, self.max_flash or 0) < 0:
            raise DoctorError("a budget cannot be below 0 bytes")
        if self.tolerance is not None and not 0 < self.tolerance < 1:
            raise DoctorError(f"--tolerance must be above 0 and below 1, not {self.tolerance:g}")
        if self.max_attempts < 1:
            raise DoctorError(f"--max-attempts must be at least 1, not {self.max_attempts}")
        if not 0 < self.time_limit < math.inf:
            raise DoctorError(f"--time-limit must be some seconds, not {self.time_limit:g}")
        if self.options.keep_dynamic and self.until is not Until.REWRITE:
            raise DoctorError("--keep-dynamic needs --until rewrite: the C++ has fixed shapes")
        if self.max_ram is not None and self.until is Until.REWRITE:
            raise DoctorError("--max-ram needs the export, which --until rewrite leaves out")
        if self.max_flash is not None and self.until is not Until.VERIFY:
            raise DoctorError(f"--max-flash needs the build, which --until {self.until} leaves out")
