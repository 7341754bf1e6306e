"""What a command returns."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from gridpeak_algorithms.errors import InputError

from .log import Log
from .model import Model
from .model_file import load_model
from .storage import manifest
from .storage.location import Location
from .storage.manifest import LABELS, REPORT, SUMMARY, WORK
from .words import headline


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    output: str
    model: Model
    summary: dict[str, Any]  # the content of summary.json
    compared: tuple[Model, ...] = ()  # all the models of a comparison
    label_files: tuple[str, ...] = ()  # reading these gives this whole result, or an error

    @classmethod
    def load(
        cls, output: str | Path | Location, storage_options: Mapping[str, Any] | None = None
    ) -> Self:
        """The result in an earlier OUTPUT. Of a comparison, only the saved model comes back."""
        folder = Location.of(output, storage_options)
        with folder.errors("read"):
            marker = manifest.marker(folder)
            model, summary = load_model(folder), json.loads((folder / SUMMARY).read())
            names = manifest.listed(marker) or [
                f"{LABELS}/{one}" for one in (folder / LABELS).files()
            ]
            if manifest.marker(folder) != marker or (not marker and (folder / WORK).exists()):
                raise InputError(f"a run is replacing the result in {folder}; try again after it")
        files = [str(folder / name) for name in names if name.startswith(f"{LABELS}/")]
        return cls(str(folder), model, summary, label_files=tuple(files))

    @property
    def n_clusters(self) -> int:
        return self.summary["n_clusters"]

    @property
    def scores(self) -> dict[str, float | None]:
        return self.summary["scores"]

    @property
    def labels_path(self) -> str:
        """The folder of labelled rows that `run`, `predict` and `update` write."""
        return f"{self.output}/{LABELS}"

    @property
    def report_path(self) -> str:
        return f"{self.output}/{REPORT}"

    @property
    def clusters(self) -> Any:
        """A pandas DataFrame of the listed clusters by id, with a column `centre_x` for each x."""
        import pandas as pd

        listed, names = self.summary["clusters"], self.model.digest.reader.names
        table = pd.DataFrame(listed, columns=["id", "size", "weight", "radius", "silhouette"])
        centres = pd.DataFrame([one["centre"] for one in listed], columns=names)
        return table.join(centres.add_prefix("centre_")).set_index("id")

    def report(self, projection: str = "pca") -> str:
        """The page of report.html."""
        from .report import page

        return page(self, projection)

    def announce(self, log: Log) -> None:
        """Close a run with its finding and a table of the clusters."""
        from .closing import announce

        if not log.quiet:
            announce(self.summary, self.model.digest.reader.names, self.output, log)

    def __repr__(self) -> str:
        return f"<Result: {headline(self.summary)}, in {self.output}>"

    def _repr_html_(self) -> str:
        from .report import card

        return card(self)
