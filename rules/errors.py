"""The engine's errors. Each message is one line, ready to show to the user."""

from collections.abc import Iterable
from difflib import get_close_matches

EVAL_MODE = "export the model again in eval mode (in PyTorch, call model.eval() first)"
"""The advice for a layer that was left in training mode."""
_BEYOND_ANY_RUNTIME = 4


class RulesError(Exception):
    """Base of all errors that reach the user."""


class OptionError(RulesError):
    """An option names something that does not exist, or does not fit the model."""


class InvalidModelError(RulesError):
    """The model breaks ONNX's own rules."""


class LimitError(RulesError):
    """The model is far past one of the limits in `limits.py`."""


class CannotExport(RulesError):
    """The model is valid, and doctor cannot take it. A repair turns this into a blocker."""

    def __init__(self, reason: str, advice: str = "") -> None:
        super().__init__(reason)
        self.advice = advice


def past_a_limit(reason: str, times_the_limit: float) -> RulesError:
    """A runtime may well run a model that is a little too large for doctor."""
    if times_the_limit > _BEYOND_ANY_RUNTIME:
        return LimitError(reason)
    return CannotExport(reason, "use smaller inputs, or cut the model with --outputs")


class RuleFault(RulesError):
    """A bug in doctor: a rule broke on a node that is valid."""


class Declined(Exception):
    """Raised by a treatment that does not apply here, with the reason."""

    def __init__(self, reason: str = "", advice: str = "") -> None:
        super().__init__(reason)
        self.advice = advice
        """What the user can do about this reason, if no other treatment applies either."""


class NotStatic(Declined):
    """A rule asked for a shape or a value that is only known at run time."""


def unknown_name(kind: str, name: str, known: Iterable[str]) -> OptionError:
    choices = sorted(known)
    if nearest := get_close_matches(name, choices, n=1, cutoff=0.5):
        hint = f"did you mean {nearest[0]!r}?"
    elif 0 < len(choices) <= 8:
        hint = "choose from " + ", ".join(map(repr, choices))
    else:
        hint = "there is none like it"
    return OptionError(f"no {kind} is named {name!r}; {hint}")
