"""The layout rule, and its analysis for each way in which an exporter lays tensors out."""

from typing import Protocol

from doctor.rules.catalogue.whole_model.layout import by_rank, by_script, inherited
from doctor.rules.engine.sweep import Sweeper
from doctor.rules.engine.workspace import Workspace


class Analysis(Protocol):
    def survey(self, space: Workspace) -> None:
        """Reports the mismatches of the graph as given."""

    def place_fences(self, sweeper: Sweeper) -> None:
        """Cures those of the lowered graph."""


ANALYSES: dict[str, Analysis] = {"inherited": inherited, "by-rank": by_rank, "by-script": by_script}
"""By a target's `layout_model`."""
