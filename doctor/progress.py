"""doctor's events, sent to the standard `doctor` logger. INFO is progress; DEBUG is detail."""

import logging

import structlog

log = structlog.wrap_logger(
    logging.getLogger("doctor"),
    wrapper_class=structlog.stdlib.BoundLogger,
    processors=[
        structlog.stdlib.filter_by_level,
        structlog.contextvars.merge_contextvars,
        structlog.stdlib.render_to_log_kwargs,
    ],
)
