"""Shows doctor's events on stderr: as progress, as a detailed log, or as JSON lines."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from doctor.reports.formats.terminal import wants_color
from doctor.reports.wording import printable


@dataclass(frozen=True)
class EventStyle:
    verbose: bool = False
    as_json: bool = False
    quiet: bool = False
    shared: bool = False
    """Several models write at once, so each line names its model and none is overwritten."""
    may_prompt: bool = False
    """ssh may ask for a password on the terminal, where a spinner would wipe the question out."""


class _Progress(logging.Handler):
    """On a terminal, one line that each event replaces. Elsewhere, a line for each."""

    def __init__(self, shared: bool, is_animated: bool) -> None:
        super().__init__()
        self._shared = shared
        self._status = None
        if is_animated and not shared and sys.stderr.isatty():
            from rich.console import Console

            self._status = Console(stderr=True).status("")
            self._status.start()

    def emit(self, record: logging.LogRecord) -> None:
        model = getattr(record, "model", "") if self._shared else ""
        line = printable(f"{model}: {record.getMessage()}" if model else record.getMessage())
        if record.levelno >= logging.WARNING:
            sys.stderr.write(f"warning: {line}\n")  # rich puts it above its own line
        elif self._status:
            from rich.text import Text

            self._status.update(Text(line))
        else:
            sys.stderr.write(line + "\n")

    def close(self) -> None:
        if self._status:
            self._status.stop()
        super().close()


@contextmanager
def showing_events(style: EventStyle) -> Iterator[None]:
    logger = logging.getLogger("doctor")
    handler = _log_handler(style) if style.verbose or style.as_json else None
    is_quiet = style.quiet and handler is None
    handler = handler or _Progress(style.shared, is_animated=not is_quiet and not style.may_prompt)
    handler.setLevel(logging.WARNING if is_quiet else logging.DEBUG)
    logger.setLevel(logging.DEBUG if style.verbose else logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        handler.close()


def _log_handler(style: EventStyle) -> logging.Handler:
    import structlog

    console = structlog.dev.ConsoleRenderer(colors=wants_color(sys.stderr), repr_native_str=True)
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            processor=structlog.processors.JSONRenderer() if style.as_json else console,
            foreign_pre_chain=[
                structlog.stdlib.ExtraAdder(),
                structlog.stdlib.add_log_level,
                structlog.processors.TimeStamper(fmt="iso"),
            ],
        )
    )
    return handler
