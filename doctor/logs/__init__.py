"""Reads the log of a failed export and says what went wrong."""

from doctor.reports.explanation import Explanation, LogFinding

__all__ = ["Explanation", "LogFinding"]
