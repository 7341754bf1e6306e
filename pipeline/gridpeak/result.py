"""What a command returns."""

from dataclasses import dataclass
from typing import Any

from .log import Log
from .model import Model


@dataclass(frozen=True, eq=False)
class Result:
    output: str
    model: Model
    summary: dict[str, Any]

    def report(self, projection: str = "pca") -> str:
        """The page of report.html."""
        return ""

    def announce(self, log: Log) -> None:
        """Close a run with its finding."""
        log.say("done", f"{self.summary['n_clusters']} clusters in {self.output}")
