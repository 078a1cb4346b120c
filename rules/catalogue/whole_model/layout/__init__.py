"""The layout rule, and its analysis for each way in which an exporter lays tensors out."""

from typing import Protocol

from doctor.rules.catalogue.whole_model.layout import by_rank, by_script, inherited
from doctor.rules.engine.sweep import Sweeper
from doctor.rules.engine.workspace import Workspace
from doctor.rules.targets.target import Target


class Analysis(Protocol):
    def survey(self, space: Workspace) -> None:
        """Reports the mismatches of the graph as given."""

    def place_fences(self, sweeper: Sweeper) -> None:
        """Cures those of the lowered graph."""


def analysis_for(target: Target) -> Analysis:
    analyses: dict[str, Analysis] = {
        "inherited": inherited,
        "by-rank": by_rank,
        "by-script": by_script,
    }
    return analyses[target.layout_model]
