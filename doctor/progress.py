"""doctor's events, sent to the standard `doctor` logger. INFO is progress; DEBUG is detail.

An event's keywords become attributes of its record. structlog renders them, and is imported only
by those who ask for that: it takes longer to load than a small model takes to repair.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_logger = logging.getLogger("doctor")
_model: ContextVar[str] = ContextVar("model", default="")


class _Events:
    def info(self, event: str, **fields: Any) -> None:
        _logger.info(event, extra=_with_model(fields), stacklevel=2)

    def warning(self, event: str, **fields: Any) -> None:
        _logger.warning(event, extra=_with_model(fields), stacklevel=2)

    def debug(self, event: str, **fields: Any) -> None:
        _logger.debug(event, extra=_with_model(fields), stacklevel=2)


def _with_model(fields: dict[str, Any]) -> dict[str, Any]:
    return {**fields, "model": model} if (model := _model.get()) else fields


@contextmanager
def working_on(model: str) -> Iterator[None]:
    """Events inside the block name this model."""
    token = _model.set(model)
    try:
        yield
    finally:
        _model.reset(token)


log = _Events()
