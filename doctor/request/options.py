"""An option is a field of a request. That one field is a keyword, a flag and a key in settings."""

from dataclasses import dataclass, field, fields
from typing import Any

from doctor.request.values import ValueKind


@dataclass(frozen=True)
class Option:
    kind: ValueKind
    usage: str
    """The flag, and a word for its value."""
    help: str
    panel: str | None = None
    default: Any = None
    runs_code: bool = False
    """Then it is never read from a file: doctor runs in checkouts that nobody has vetted."""
    setting: str = ""
    """Its key in settings, if that is not its name."""

    @property
    def flag(self) -> str:
        return self.usage.split()[0]

    @property
    def name(self) -> str:
        return self.flag.removeprefix("--")

    @property
    def key(self) -> str:
        return self.setting or self.name


def option(*description: Any, **details: Any) -> Any:
    described = Option(*description, **details)
    return field(default=described.default, metadata={"option": described})


def options_of(request: Any) -> dict[str, Option]:
    return {each.name: each.metadata["option"] for each in fields(request) if each.metadata}


class Checked:
    """A frozen dataclass of options, which checks their values. Raises DoctorError."""

    def __post_init__(self) -> None:
        for name, each in options_of(self).items():
            value = getattr(self, name)
            label = each.flag if each.name == name.replace("_", "-") else f"`{name}`"
            is_given = value is not None and value is not each.default
            checked = each.kind.checked(label, value) if is_given else each.default
            object.__setattr__(self, name, checked)
